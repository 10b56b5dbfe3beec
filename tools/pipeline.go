package tools

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/telemetry"
	"cofferdam/vmpool"
)

// A tool is a schema and a function. The function gets its grants from the call
// (open, collect, fetch, codeNetwork), has a box do its job (inBox, extract) and
// returns a reply. Scopes, profiles, quotas, approvals, the audit record, caps
// and neutralizing are the pipeline's, so a new tool cannot leave one out.
type tool struct {
	name, title string
	// scope is what a token needs to call it, and what a profile must list.
	scope    string
	params   []param
	readOnly bool
	// openWorld says whether it can reach other machines. Nil is never.
	openWorld func(*policy.Grant) bool
	describe  func(*Pipeline, *policy.Grant) string
	// run may return a *refusal, a *question, a *roots.Error or an *egress.Denial
	// for the caller to see. Any other error is only logged.
	run func(context.Context, *call) (reply, error)
}

// Boxes is what a Pipeline needs of a vmpool.Pool.
type Boxes interface {
	Admit(ctx context.Context, subject string, quota vmpool.Quota) (release func(), err error)
	Run(ctx context.Context, request vmpool.Request) (vmpool.Report, error)
}

// Config is what a Pipeline is made of. All but Links and Compat are required.
type Config struct {
	// Policy returns the one in force. A call keeps the one that it began with.
	Policy  func() *policy.Policy
	Ledger  *policy.Ledger
	Egress  *egress.Egress
	Boxes   Boxes
	Audit   *audit.Log
	Signals *telemetry.Signals
	// Extras says what an image holds beyond the stock one, for descriptions.
	Extras func(image string) string

	Links neutralize.Links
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
}

// New returns a Pipeline, which has nothing of its own to close.
func New(config Config) *Pipeline {
	return &Pipeline{
		config:    config,
		tools:     append([]tool{runCodeTool(), fetchURLTool(), readFileTool()}, compatTools(config.Compat)...),
		approvals: policy.NewApprovals(config.Now),
		pages:     newPageCache(config.Now),
	}
}

// Definitions describes the tools that the caller's profile allows, as they are
// for that caller. It does not look at the token's scopes.
func (p *Pipeline) Definitions(caller auth.Caller) []Definition {
	grant := p.config.Policy().For(caller)
	var definitions []Definition
	for _, t := range p.tools {
		if grant.Tool(t.scope).Verdict == policy.Allow {
			definitions = append(definitions, Definition{
				Name: t.name, Title: t.title, Description: t.describe(p, grant), Scope: t.scope, Schema: schemaOf(t.params),
				ReadOnly: t.readOnly, OpenWorld: t.openWorld != nil && t.openWorld(grant),
			})
		}
	}
	return definitions
}

// Scope names the scope that a tool takes, if there is such a tool.
func (p *Pipeline) Scope(name string) (string, bool) {
	t, ok := find(p.tools, name)
	return t.scope, ok
}

func find(tools []tool, name string) (tool, bool) {
	if i := slices.IndexFunc(tools, func(t tool) bool { return t.name == name }); i >= 0 {
		return tools[i], true
	}
	return tool{}, false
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
