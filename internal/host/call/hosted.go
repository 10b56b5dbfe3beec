package call

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

// Server is a tool's way to the hosted server that its call names.
type Server struct {
	code Code
	// listing, if set, gets the server's tools in place of a call of one.
	listing *[]wire.Tool
}

// A ServerRun is a Run of a hosted server.
type ServerRun struct {
	Run
	// Applied counts the changes that reached the host, and Unwritten is why none did.
	Applied   int
	Unwritten error
}

// server names the hosted server that the call is to, if it is to one.
func (c *call) server() string {
	name, _ := auth.ServerOf(c.tenure.current().scope)
	return name
}

// reachable is the network of the call: the caller's, or a hosted server's part of that.
func (c *call) reachable() *egress.Rules {
	rules, name := c.grant.Network(), c.server()
	if name == "" || seam.Off("server-section") || seam.Off("server-hosts") {
		return rules
	}
	section := c.grant.Servers[name]
	return rules.ForServer(name, section.AllowHost, section.Secrets, section.Databases)
}

// Call has the server answer, in the subject's box for it, if the tool is as it was
// pinned and may run. The answer's text goes to out. After an error nothing has run.
func (s Server) Call(ctx context.Context, out io.Writer) (*ServerRun, error) {
	c := s.code.call
	name := c.server()
	section, limits := c.grant.Servers[name], c.grant.Limits
	request := wire.Server{MaxOutput: int64(limits.Output)}
	if s.listing == nil {
		tool, err := c.pinned()
		if err == nil {
			err = c.mayCall(ctx, tool)
		}
		if err != nil {
			return nil, err
		}
		request.Tool, request.Digest, request.Arguments = tool.Own, tool.Digest, c.rawArguments()
	}
	c.fedBy(kept.Origin{Server: name})
	// The operator chose its files, and it has one box for all of a subject's clients.
	c.req.ClientRoots = nil
	stay, err := c.rejoinServer(ctx)
	if err != nil {
		return nil, err
	}
	do, p := stay.do, Program{Timeout: time.Duration(c.grant.Timeout), Stdout: out, Stderr: io.Discard}
	if stay.session == nil {
		stay.files.Confined = true
		if p.Files = section.Files; seam.Off("server-section") {
			p.Files = c.grant.Roots
		}
		installed, err := c.packageOf(ctx, section)
		if err != nil {
			return nil, err
		}
		do = installed.around(do)
	}

	broker := c.openNetwork(ctx, forCode, func(visit egress.Visit) policy.Decision { return c.gate.Code(visit.Host) })
	run := &wire.Run{Server: &request, Processes: limits.Processes, OpenFiles: limits.OpenFiles}
	if run.Network, err = broker.Network(); err != nil {
		return nil, err
	}
	request.Command, run.Env = startOf(section, broker.Env())
	c.openLogs(&p)
	job := wire.Call{Job: wire.Job{Run: run}, Network: broker.Serve, Stdout: p.Stdout, MaxOutput: request.MaxOutput}
	staged, err := s.code.files.stage(ctx, p, &job, stay.files)
	if err != nil {
		return nil, err
	}
	listed := takeListing(&job)

	ran := &ServerRun{Run: Run{Lasting: true}}
	ran.Report, ran.Err = s.code.boxes.through(ctx, "waiting for the server "+name, job, p.Timeout, do)
	ran.Network = broker.Report()
	sound := ran.Err == nil && ran.Limit == "" && ran.Result.Served.Lives()
	unpinned := s.checkListing(listed, ran.Result.Served)
	// What a server that failed has written may be half done.
	if sound && unpinned == nil && s.listing == nil && c.grant.Writes == policy.WritesAllow && c.mayWrite() {
		staged.apply = func(changes workspace.Changes) bool {
			ran.Applied, ran.Unwritten = s.apply(ctx, changes)
			return ran.Unwritten == nil
		}
	}
	var left *work
	if ran.Files, ran.Out, left = staged.finish(cmp.Or(c.record.Session, &audit.Session{}).ID); left != nil {
		ran.Work = left.Unapplied
	}
	stay.settleServer(ctx, ran, left, sound)
	if ran.Err != nil && !ran.Ran() {
		return nil, ran.Err
	}
	if unpinned != nil && !ran.Result.Served.Called && !sound {
		unpinned = nil // how it failed says more
	}
	return ran, unpinned
}

// rawArguments are as the client wrote them, in its order.
func (c *call) rawArguments() json.RawMessage {
	if len(c.args) == 0 {
		return json.RawMessage("{}")
	}
	return c.req.Arguments
}

// rejoinServer is rejoin, but gives up a box that was begun on other terms.
func (c *call) rejoinServer(ctx context.Context) (*stay, error) {
	if s := c.admission.turn.Current(ctx); s != nil && c.grant.Withdraws(s.Box.grant.Load(), c.admission.session.ID, false) != "" {
		s.End("it was started on other terms")
	}
	stay, err := c.rejoin(ctx)
	if lacking, ok := errors.AsType[*kept.LackingError](err); ok {
		err = reply.Denial(policy.Decision{
			Rule: kept.Session.Name, Reason: "this token lacks " + lacking.What + ", which this subject's box for the server has used",
			Cure: "use a token like the one that began it, or have the operator run cofferdam session end " + c.admission.session.ID,
		})
	}
	return stay, err
}

// packageOf finds or builds the environment of a section's package, if it has one.
func (c *call) packageOf(ctx context.Context, section policy.Server) (installed *installed, err error) {
	if section.NPM != "" {
		installed, err = c.environment(ctx, environment.Package(environment.NPM, section.NPM))
	} else if section.Pip != "" {
		installed, err = c.environment(ctx, environment.Package(environment.Pip, section.Pip))
	}
	return installed, err
}

var variable = regexp.MustCompile(`\$\w+|\$\{\w+\}`)

// startOf returns a server's command and variables, given those of its grants. A dollar
// sign that names none of those stays as it is.
func startOf(section policy.Server, granted map[string]string) (command []string, env map[string]string) {
	expand := func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(written string) string { return cmp.Or(granted[strings.Trim(written, "${}")], written) })
	}
	env = map[string]string{}
	maps.Copy(env, granted)
	for name, value := range section.Env {
		env[name] = expand(value)
	}
	for _, word := range section.Command {
		command = append(command, expand(word))
	}
	return command, env
}

// apply writes what the server has changed to the host, whole or not at all.
func (s Server) apply(ctx context.Context, changes workspace.Changes) (applied int, _ error) {
	c, set := s.code.call, changes.Set()
	if set.More > 0 {
		return 0, reply.Refuse(reply.Failed, "It changed more paths than a change set holds.")
	}
	if err := c.stands(ctx); err != nil {
		return 0, err
	}
	w := Writer{c, s.code.files}
	all, err := w.WithJournals(ctx, set.Changes)
	if err != nil {
		return 0, err
	}
	plan, err := w.Plan(ctx, all...)
	if err == nil {
		err = w.Apply(ctx, plan)
	}
	if err != nil {
		return 0, err
	}
	for _, change := range changes.List {
		change.Applied()
	}
	return plan.Len(), nil
}

// settleServer gives up the box of a server that has failed, so that the next call starts afresh.
func (s *stay) settleServer(ctx context.Context, ran *ServerRun, left *work, sound bool) {
	session := s.session
	if session == nil {
		return
	}
	if box := session.Box; len(box.unsaid) > 0 {
		// The first line is that a session is new, which a server's caller did not ask for.
		box.unsaid = box.unsaid[1:]
		if s.earlier != "" {
			s.call.notice("The server was started afresh, with nothing in its memory, since its earlier box ended: %s.", reply.Sentence(s.earlier))
		}
		s.call.notices, box.unsaid = append(s.call.notices, box.unsaid...), nil
	}
	var earlier *work
	if s.work = left; left != nil {
		earlier = session.Box.work.Swap(nil)
	}
	switch {
	case ctx.Err() != nil && !sound:
		session.End("a call to it was cancelled")
	case !sound || !ran.Alive:
		session.End("the server failed")
	case ran.Unwritten != nil:
		session.End("its changes could not be written")
	}
	if left != nil {
		s.call.leaveCommits(left, earlier, session.Record().Ended != "")
		session.Box.work.Store(earlier) // until this call has passed its last check
	}
}
