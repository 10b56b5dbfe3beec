package call

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/pins"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/sessions"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
)

// Config is what a Pipeline is made of. Nothing in it may be nil.
type Config struct {
	// Policy returns the one in force.
	Policy func() *policy.Policy
	// Recheck says whether a caller's token still stands.
	Recheck func(context.Context, auth.Caller) error
	// Home is the folder in which things are kept across restarts.
	Home string
	// StateFlags are what the command line needs to find that, and the State.
	StateFlags []string
	Sharing    questions.Sharing
	State      *state.Store
	Approvals  *policy.Approvals
	Egress     *egress.Egress
	Boxes      Pool
	Audit      *audit.Log
	Signals    *telemetry.Signals
	Writes     *writes.Store
	// Hosted is what the tools of hosted servers run.
	Hosted func(context.Context, *Handle) (reply.Reply, error)
	// Installed says what is in an image, for descriptions.
	Installed func(image string) string
	// HasBrowser says whether an image can render pages.
	HasBrowser func(image string) bool
	// Image describes one, after building it if need be.
	Image        func(ctx context.Context, name string, progress image.Progress) (image.Info, error)
	Environments *environment.Builds

	// Emulated says that boxes run on an emulated CPU, which callers are told.
	Emulated bool
	Links    neutralize.Links

	Log *slog.Logger
	Now func() time.Time
}

func (c Config) check() error {
	for field, value := range reflect.ValueOf(c).Fields() {
		switch value.Kind() {
		case reflect.Func, reflect.Pointer, reflect.Interface:
			if value.IsNil() {
				return fmt.Errorf("the pipeline's config lacks %s", field.Name)
			}
		}
	}
	return nil
}

// A Pipeline takes every call through the same checks. It is safe for concurrent use.
type Pipeline struct {
	config    Config
	tools     []Tool
	kept      *kept.Store
	pins      *pins.Store
	questions *questions.Desk
	sessions  *sessions.Table[*sessionBox]
	jobs      jobs
}

// New returns a Pipeline with these tools, which must be closed.
func New(config Config, tools []Tool) (*Pipeline, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	p := &Pipeline{config: config, tools: tools, jobs: jobs{all: map[*job]kept.Key{}}}
	p.kept = kept.Open(kept.Config{Home: config.Home, Replicas: config.State.Replicas, Now: config.Now})
	p.questions = questions.New(questions.Config{Sharing: config.Sharing, State: config.State, Kept: p.kept, Audit: config.Audit, Policy: config.Policy, Now: config.Now})
	p.pins = pins.Open(config.Home)
	p.sessions = p.newSessionTable()
	return p, nil
}

// Close ends every job and session, and drops what else this process keeps.
func (p *Pipeline) Close() {
	p.jobs.close()
	p.sessions.Close()
	p.kept.Close()
}

// Definitions describes the tools that the caller's profile allows, as they are
// for that caller. It does not look at the token's scopes.
func (p *Pipeline) Definitions(caller auth.Caller) []Definition {
	offer := p.offer(p.config.Policy().For(caller))
	var definitions []Definition
	for _, t := range p.tools {
		if offer.lists(t) {
			definitions = append(definitions, t.definition(offer))
		}
	}
	return append(definitions, p.hostedDefinitions(offer)...)
}

// Scope names the scope that a tool takes, if there is such a tool.
func (p *Pipeline) Scope(name string) (string, bool) {
	t, ok := find(p.toolsFor(name), name)
	return t.Scope, ok
}

// UsesRoots reports whether a call with these arguments could touch a root, for a
// transport that must ask for the client's roots beforehand.
func (p *Pipeline) UsesRoots(req Request) bool {
	t, ok := find(p.tools, req.Tool)
	if !ok || t.UsesRoots == nil {
		return false
	}
	given, err := t.parse(p.offer(p.config.Policy().For(req.Caller)), req.Arguments)
	return err == nil && t.UsesRoots(given)
}

// Route names the other replica that has what a call is about, or nothing if this one
// will do. A session that no replica has is this one's to begin, so that first calls
// which arrive together meet in one line. Done must follow once the call is over, and
// gives that up unless the session has begun.
func (p *Pipeline) Route(ctx context.Context, req Request) (replica string, done func(), err error) {
	t, ok := find(p.toolsFor(req.Tool), req.Tool)
	if p.config.State.Replicas == nil || !ok || !req.Caller.Can(t.Scope) {
		return "", func() {}, nil
	}
	grant := p.config.Policy().For(req.Caller)
	given, _ := t.parse(p.offer(grant), req.Arguments) // Call says what is wrong
	switch key := t.subject(req.Caller, given); key.Kind {
	case nil:
	case kept.Session:
		return p.kept.Reserve(ctx, key, time.Duration(grant.SessionLife))
	default:
		replica, err = p.kept.Locate(ctx, key)
	}
	return replica, func() {}, err
}
