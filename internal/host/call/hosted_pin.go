package call

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/pins"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

func (c *call) pinKey() pins.Key { return pins.Key{Profile: c.grant.Name, Server: c.server()} }

// pinned returns the tool that the call names, if a person has trusted it and it has not changed.
func (c *call) pinned() (pins.Tool, error) {
	key := c.pinKey()
	pin, err := c.pipeline.pins.Get(key)
	if err != nil {
		return pins.Tool{}, c.notTrusted("the server " + key.Server + " is not offered, since " + err.Error())
	}
	var names []string
	for _, tool := range pin.Offered() {
		if names = append(names, tool.Name); tool.Name == c.req.Tool {
			return tool, nil
		}
	}
	if slices.Contains(pin.Withheld, strings.TrimPrefix(c.req.Tool, key.Server+"_")) {
		return pins.Tool{}, c.notTrusted(hasChanged)
	}
	return pins.Tool{}, reply.Refuse(reply.Invalid, "There is no tool %s. That server's trusted tools are: %s.", c.req.Tool, reply.Sentence(strings.Join(names, ", ")))
}

const hasChanged = "the tool has changed since a person trusted it, so it is withheld"

func (c *call) notTrusted(reason string) error {
	return reply.Denial(policy.Decision{Rule: "pin", Reason: reason, Cure: "the operator can look at it with cofferdam server trust " + c.server()})
}

// mayCall asks a person, unless the tool is pinned as read-only or the section allows it.
func (c *call) mayCall(ctx context.Context, tool pins.Tool) error {
	name := c.server()
	if tool.ReadOnly || c.grant.Servers[name].Allows(tool.Own) {
		return nil
	}
	return c.agree(ctx, policy.Decision{
		Verdict: policy.AskFirst, Rule: "servers." + name, Question: policy.Ask{Kind: policy.AskTool, Digest: tool.Digest},
		Reason: "a person must approve a tool that is not pinned as read-only", Cure: fmt.Sprintf("add %q to allow in [servers.%s]", tool.Own, name),
	}, func() questions.Sheet {
		// As the server will read them, with no escape that hides a letter.
		var indented bytes.Buffer
		canonical := c.args.Canonical()
		_ = json.Indent(&indented, canonical, "", "  ") // it is JSON
		return questions.Sheet{
			Headline: questions.Headline("Let the server "+name+" run %s?", tool.Own),
			Size:     questions.Opening(fmt.Sprintf("With %s: %%s", reply.Count(len(c.args), "argument")), c.scrub(string(canonical))),
			Notes:    []string{"This tool is not pinned as read-only, so it may change what the server can reach."},
			Parts:    []questions.Part{{Title: "Arguments", Text: indented.String()}, {Title: "What the server says that it does", Text: tool.Description}},
		}
	})
}

// A listing takes the file in which the agent sends a server's tools.
type listing struct {
	text  []byte
	whole bool
}

// takeListing has job take a listing, and nothing from out/.
func takeListing(job *wire.Call) *listing {
	listed, save := new(listing), job.Save
	job.Job.Run.SendOut, job.MaxSaved = false, job.MaxSaved+2*wire.MaxToolsBytes
	job.Save = func(name string) (io.WriteCloser, error) {
		switch {
		case name == wire.ToolsName:
			*listed = listing{}
			return listed, nil
		case job.Job.Run.Workspace != nil && (name == wire.ReportName || name == wire.VerdictsName):
			return save(name)
		}
		return nil, fmt.Errorf("%w: a file that was not asked for", wire.ErrProtocol)
	}
	return listed
}

func (l *listing) Write(data []byte) (int, error) {
	if len(l.text)+len(data) > wire.MaxToolsBytes {
		return 0, fmt.Errorf("%w: tools past their cap", wire.ErrProtocol)
	}
	l.text = append(l.text, data...)
	return len(data), nil
}

func (l *listing) Close() error {
	l.whole = true
	return nil
}

// checkListing holds the tools that the server has listed, if it has, against the pin. It
// returns a denial if the call's own is among those that have changed.
func (s Server) checkListing(listed *listing, served wire.Served) error {
	c := s.code.call
	if !listed.whole && served.State != wire.ServerChanged && s.listing == nil {
		return nil
	}
	var tools []wire.Tool
	// Each takes some bytes of JSON and many more of memory, so they are counted first.
	var counted []struct{}
	if !listed.whole || json.Unmarshal(listed.text, &counted) != nil || len(counted) > wire.MaxTools || json.Unmarshal(listed.text, &tools) != nil {
		return fmt.Errorf("%w: its list of tools cannot be read", vmpool.ErrBoxLost)
	}
	key := c.pinKey()
	if s.listing != nil {
		*s.listing = tools
		return nil
	} else if seam.Off("server-pin") {
		_ = c.pipeline.pins.Trust(key, tools, time.Now())
	}
	news, err := c.pipeline.pins.Check(key, tools)
	if len(news) > 0 {
		var what []string
		for _, change := range news[:min(len(news), reply.MaxNotes)] {
			what = append(what, fmt.Sprintf("%s %.64q", change.Verb(), change.Name))
		}
		c.alert(audit.AlertPin, fmt.Sprintf("since it was trusted, the server %s has %s (%d in all); see cofferdam server trust %[1]s", key.Server, strings.Join(what, ", "), len(news)))
	}
	if err != nil {
		c.pipeline.config.Log.Error("a hosted server's pin cannot be kept", "server", key.Server, "error", err)
	}
	if _, err = c.pinned(); err == nil && served.State == wire.ServerChanged {
		err = c.notTrusted(hasChanged)
	}
	return err
}
