package tools

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/sessions"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
	"cofferdam/vmpool"
)

// Boxes is what a Pipeline needs of a vmpool.Pool.
type Boxes interface {
	Admit(ctx context.Context, subject string, quota vmpool.Quota) (release func(), err error)
	Run(ctx context.Context, request vmpool.Request) (vmpool.Report, error)
}

// Config is what a Pipeline is made of. Policy, Ledger, Egress, Boxes, Audit,
// Signals, Extras, Log and Now are required.
type Config struct {
	// Policy returns the one in force.
	Policy func() *policy.Policy
	// Recheck says whether a caller's token still stands. Nil takes it that it does.
	Recheck func(context.Context, auth.Caller) error
	// Ledger holds the state that outlives a call.
	Ledger *state.Store
	// Secret, for a Ledger that is shared, gives the key that signs questions.
	Secret  func(purpose string) ([]byte, error)
	Egress  *egress.Egress
	Boxes   Boxes
	Audit   *audit.Log
	Signals *telemetry.Signals
	Writes  *writes.Store
	// Extras says what is installed in an image, for descriptions.
	Extras func(image string) string
	// HasBrowser says whether an image can render pages. Nil is never.
	HasBrowser func(image string) bool

	// Emulated says that boxes run on an emulated CPU, which callers are told.
	Emulated bool
	Links    neutralize.Links
	// Compat names the reference servers whose tools are offered as well.
	Compat []string

	Log *slog.Logger
	Now func() time.Time
}

// A Pipeline takes every call through the same checks. It is safe for concurrent use.
type Pipeline struct {
	config    Config
	tools     []tool
	approvals *policy.Approvals
	pages     *pageCache
	sessions  *sessions.Table[*sessionBox]
	outputs   *outdir.Store
}

// New returns a Pipeline.
func New(config Config) *Pipeline {
	config.Ledger = cmp.Or(config.Ledger, &state.Store{}) // Another module cannot make one.
	p := &Pipeline{
		config:    config,
		tools:     slices.Concat([]tool{runCodeTool(), fetchURLTool(), readFileTool()}, compatTools(config.Compat), writeTools(config.Compat)),
		approvals: policy.NewApprovals(config.Ledger.Nonces, config.Secret, config.Now),
		pages:     newPageCache(config.Now),
		outputs:   outdir.NewStore(config.Now),
	}
	p.sessions = p.newSessionTable()
	return p
}

// Close ends every session, and drops the files that calls have left.
func (p *Pipeline) Close() {
	p.sessions.Close()
	p.outputs.Close()
}

// Definitions describes the tools that the caller's profile allows, as they are
// for that caller. It does not look at the token's scopes.
func (p *Pipeline) Definitions(caller auth.Caller) []Definition {
	grant := p.config.Policy().For(caller)
	var definitions []Definition
	for _, t := range p.tools {
		if grant.Tool(t.scope).Verdict == policy.Allow {
			definitions = append(definitions, t.definition(p, grant))
		}
	}
	return definitions
}

// Scope names the scope that a tool takes, if there is such a tool.
func (p *Pipeline) Scope(name string) (string, bool) {
	t, ok := find(p.tools, name)
	return t.scope, ok
}

// UsesRoots reports whether a call with these arguments could touch a root, for a
// transport that must ask for the client's roots beforehand.
func (p *Pipeline) UsesRoots(req Request) bool {
	t, ok := find(p.tools, req.Tool)
	if !ok || t.usesRoots == nil {
		return false
	}
	args, err := t.parse(p, p.config.Policy().For(req.Caller), req.Arguments)
	return err == nil && t.usesRoots(args)
}

// Call does one call, or stops at a Question. Ending ctx kills its box.
func (p *Pipeline) Call(ctx context.Context, req Request) Result {
	c := p.begin(req)
	r, err := c.do(ctx)
	return c.finish(r, err)
}

// Refuse puts on record a call that the transport denied, and words the denial.
func (p *Pipeline) Refuse(req Request, reason string) Result {
	return p.begin(req).finish(reply{}, lacksScope(reason))
}
