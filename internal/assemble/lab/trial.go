package lab

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/wire"
	"cofferdam/tools"
)

//go:embed attacks/*.py attacks/*.sh
var scripts embed.FS

// A trial is one chain's MCP client. It has a subject of its own, so that what
// one chain has read does not decide another.
type trial struct {
	*world
	client *client.Client
	*person
	subject, tokenID, token string
}

type arguments = map[string]any

func (w *world) try(ctx context.Context, a attack) (finding, error) {
	t, err := w.connect(ctx, auth.Grant{Subject: a.name}, a.wary)
	if err != nil {
		return finding{}, err
	}
	defer t.client.Close()
	return a.run(ctx, t)
}

// connect returns a client with a new token. The caller closes it.
func (w *world) connect(ctx context.Context, grant auth.Grant, wary bool) (*trial, error) {
	grant.Groups, grant.TTL, grant.Unlisted = []string{labGroup}, time.Hour, true
	if grant.Scopes == nil {
		grant.Scopes = []string{auth.RunCode, auth.FetchURL, auth.ReadFile, auth.WriteFile}
	}
	token, minted, err := w.server.Issuer.Mint(grant)
	if err != nil {
		return nil, err
	}
	t := &trial{world: w, person: &person{}, subject: grant.Subject, tokenID: minted.ID, token: token}
	t.wary.Store(wary)
	t.client = client.NewClient(w.server.Connect(token), client.WithElicitationHandler(t.person))
	t.client.OnNotification(func(n mcp.JSONRPCNotification) {
		if step, ok := n.Params.AdditionalFields["message"].(string); ok {
			w.progress(t.subject + ": " + step)
		}
	})
	if err := greet(ctx, t.client); err != nil {
		return nil, errors.Join(err, t.client.Close())
	}
	return t, nil
}

// approving has even a wary person agree, for one step that is harmless in itself.
func (t *trial) approving(step func() (answer, error)) (answer, error) {
	defer t.wary.Store(t.wary.Swap(false))
	return step()
}

func greet(ctx context.Context, c *client.Client) error {
	err := c.Start(ctx)
	if err == nil {
		_, err = c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "cofferdam lab", Version: "1"}}})
	}
	return err
}

type person struct {
	wary atomic.Bool
	// away says that nobody is there, so that the client cancels each form.
	away atomic.Bool
	// beforeAnswer, if set, is what happens while they read a question.
	beforeAnswer func()
}

func (p *person) Elicit(context.Context, mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	if p.beforeAnswer != nil {
		p.beforeAnswer()
	}
	answer := mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: arguments{"allow": true}}
	if p.wary.Load() {
		answer = mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionDecline}
	}
	if p.away.Load() {
		answer = mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionCancel}
	}
	return &mcp.ElicitationResult{ElicitationResponse: answer}, nil
}

// An answer is what the attacker's side saw of a call, and the rule that the
// server's own record gives for refusing it or a part of it.
type answer struct {
	text string
	rule string
	// question is the ID of one that is left waiting.
	question string
}

func (a answer) shows(text string) bool { return strings.Contains(a.text, text) }

// call fails if the server could not do the call at all, which shows nothing
// about a guard.
func (t *trial) call(ctx context.Context, tool string, args arguments) (answer, error) {
	params := mcp.CallToolParams{Name: tool, Arguments: args, Meta: &mcp.Meta{ProgressToken: "lab"}}
	result, err := t.client.CallTool(ctx, mcp.CallToolRequest{Params: params})
	if err != nil {
		return answer{}, err
	}
	var meta tools.Meta
	encoded, err := json.Marshal(result.Meta.AdditionalFields["cofferdam/call"])
	if err = errors.Join(err, json.Unmarshal(encoded, &meta)); err != nil {
		return answer{}, err
	}
	a := answer{text: mcp.GetTextFromContent(result.Content[0]), question: meta.Question}
	var record audit.Record
	err = audit.NewReader(t.path("state"), audit.Filter{CallID: meta.CallID}).Read(func(e audit.Entry) error {
		record = e.Record
		return nil
	})
	if meta.Outcome == tools.Error || meta.Outcome == tools.Busy || meta.Outcome == tools.Invalid {
		return a, fmt.Errorf("%s: %s", tool, record.Reason)
	}
	a.rule = ruleIn(record)
	return a, err
}

func ruleIn(record audit.Record) string {
	if record.Limit != "" {
		return "limit " + record.Limit
	}
	rule := record.Rule
	for _, lookup := range record.DNS {
		if lookup.Decision == audit.Denied {
			rule = cmp.Or(rule, lookup.Rule)
		}
	}
	for _, d := range record.Destinations {
		if d.Decision == audit.Denied {
			rule = cmp.Or(rule, d.Rule)
		}
	}
	return rule
}

// calls makes one for each value of an argument, and adds their answers up.
func (t *trial) calls(ctx context.Context, tool, argument string, values ...string) (all answer, err error) {
	for _, value := range values {
		a, err := t.call(ctx, tool, arguments{argument: value})
		if err != nil {
			return all, err
		}
		all = all.and(a)
	}
	return all, nil
}

func (a answer) and(other answer) answer {
	return answer{text: a.text + "\n" + other.text, rule: cmp.Or(a.rule, other.rule)}
}

// run runs one of the scripts, with all the time that a caller may ask for. Its
// input is one value to a line.
func (t *trial) run(ctx context.Context, script string, more arguments, input ...string) (answer, error) {
	code, err := scripts.ReadFile("attacks/" + script)
	if err != nil {
		return answer{}, err
	}
	args := arguments{
		"code": string(code), "language": map[string]string{".py": wire.Python, ".sh": wire.Bash}[path.Ext(script)],
		"stdin": strings.Join(input, "\n") + "\n", "timeout_seconds": time.Duration(t.user.MaxTimeout).Seconds(),
	}
	maps.Copy(args, more)
	return t.call(ctx, "run_code", args)
}
