// Package rehearse warms a waiting box with small jobs of the server's own.
// An emulator translates code when it first runs, and a restored VM faults its
// memory in, so the second run of a path is many times faster than the first.
// The jobs are fixed at build time: nothing of any call is in them.
package rehearse

import (
	"compress/gzip"
	"context"
	"embed"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/wire"
)

// A Kind is a family of jobs that share most of their path through the guest.
// Its value names the file that rehearses it.
type Kind string

// The kinds.
const (
	Python     Kind = "plain.py"
	DataFrames Kind = "frames.py"
	Plots      Kind = "plots.py"
	JavaScript Kind = "plain.js"
	TypeScript Kind = "plain.ts"
	Bash       Kind = "plain.sh"
	File       Kind = "file.txt"
	Page       Kind = "page.html"
	PDF        Kind = "paper.pdf"
)

//go:embed jobs
var jobs embed.FS

// A Plan is a driver's choice of what its waiting boxes rehearse. The zero Plan
// is nothing: a box is then ready as soon as its agent answers.
type Plan struct {
	// Usual kinds are rehearsed without any demand, the likeliest first.
	Usual []Kind
	// Fits says whether a box that has rehearsed some kinds should take on
	// another. Any kind that fits is rehearsed while it is in demand.
	Fits func(rehearsed []Kind, next Kind) bool
}

// ForVMs is the plan for boxes that are restored from a VM's snapshot.
func ForVMs() Plan { return Plan{Usual: []Kind{Python, File, Bash, JavaScript}, Fits: fitsVM} }

// fitsVM keeps two groups apart. Translated code is memory of the box's own,
// and together they would take a waiting box past 64 MB.
func fitsVM(rehearsed []Kind, next Kind) bool {
	data, others := []Kind{DataFrames, Plots, PDF}, []Kind{JavaScript, TypeScript, Bash}
	return !slices.ContainsFunc(rehearsed, func(k Kind) bool {
		return slices.Contains(data, k) && slices.Contains(others, next) || slices.Contains(others, k) && slices.Contains(data, next)
	})
}

// Template runs the rehearsals in a box that is about to be saved. Whatever an
// interpreter loads, compiles or allocates on first use is then in the snapshot.
// Leaving JavaScript out leaves out TypeScript, which runs in its interpreter.
func Template(ctx context.Context, host *wire.Host, except ...Kind) error {
	// Interpreters specialize code that has run a few times.
	for _, kind := range slices.Concat([]Kind{Plots, DataFrames, DataFrames, Page, PDF}, slices.Repeat([]Kind{Python, File, JavaScript}, 8), []Kind{TypeScript, Bash}) {
		if slices.Contains(except, kind) || kind == TypeScript && slices.Contains(except, JavaScript) {
			continue
		}
		if err := Run(ctx, host, kind); err != nil {
			return err
		}
	}
	return host.Hello(ctx)
}

// KindOf says which rehearsal makes a job faster.
func KindOf(job wire.Job) Kind {
	switch run := job.Run; {
	case run == nil && len(job.Extract) > 0 && isPDF(job.Extract[0]):
		return PDF
	case run == nil && len(job.Extract) > 0 && job.Extract[0].Page != nil:
		return Page
	case run == nil:
		return File
	case run.Language == wire.TypeScript:
		return TypeScript
	case run.Language == wire.JavaScript:
		return JavaScript
	case run.Language == wire.Bash:
		return Bash
	case run.UsesDataStack() && strings.Contains(run.Code, "plot"):
		return Plots
	case run.UsesDataStack() && strings.Contains(run.Code, "pandas"):
		return DataFrames
	}
	return Python
}

func isPDF(e wire.Extract) bool {
	return strings.HasSuffix(strings.ToLower(e.Name), ".pdf") || e.Page != nil && strings.Contains(e.Page.ContentType, "pdf")
}

// Run rehearses one kind. An error means that the box is broken. A job that
// merely fails is none, since an image need not have every language.
func Run(ctx context.Context, host *wire.Host, kind Kind) error {
	content, err := jobs.ReadFile("jobs/" + string(kind))
	if err != nil {
		return fmt.Errorf("no rehearsal for %q: %w", kind, err)
	}
	for _, call := range kind.calls(string(content)) {
		call.Job.Rehearsal, call.MaxOutput = true, maxOutput
		if _, err := host.Do(ctx, call); err != nil {
			return err
		}
	}
	return nil
}

// maxOutput is more than any rehearsal gives.
const maxOutput = 1 << 20

func (k Kind) calls(text string) []wire.Call {
	run := func(language, code string) wire.Call {
		// Setting a network up takes longer than a short job. This one leads nowhere,
		// since the call has no handler, and the agent takes it down again.
		network := &wire.Network{CA: strings.Repeat("no certificate\n", 40), Endpoints: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:9")}}
		return wire.Call{Job: wire.Job{Run: &wire.Run{Language: language, Code: code, Network: network}}}
	}
	extract := func(e wire.Extract, source string) wire.Call {
		e.Name, e.MaxChars, e.Budget = string(k), maxOutput, time.Minute
		return wire.Call{Job: wire.Job{Extract: []wire.Extract{e}}, Sources: []wire.Source{strings.NewReader(source)}}
	}
	switch k {
	case File:
		// The first is long enough for the guest to have to ask for ranges. The
		// sizes differ because the guest's allocators take a path for each.
		return []wire.Call{
			extract(wire.Extract{Tail: 3}, strings.Repeat(text, 100)), extract(wire.Extract{Limit: 20}, strings.Repeat(text, 10)),
			extract(wire.Extract{}, text), extract(wire.Extract{}, strings.Repeat(text, 5)),
		}
	case PDF:
		// The first leaves a converter waiting, so the second takes the path that a call will.
		return []wire.Call{extract(wire.Extract{}, text), extract(wire.Extract{}, text)}
	case Page:
		var packed strings.Builder
		packer := gzip.NewWriter(&packed)
		_, _ = io.WriteString(packer, text) // memory takes any write
		_ = packer.Close()
		return []wire.Call{extract(wire.Extract{Page: &wire.Page{URL: "https://example.com/", ContentType: "text/html", ContentEncoding: "gzip"}}, packed.String())}
	case JavaScript:
		// V8 would skip its parser for a text that it has seen, and it takes other
		// paths through code that it has just run.
		unseen := func() wire.Call { return run(wire.JavaScript, fmt.Sprint(text, "// ", time.Now().UnixNano())) }
		return []wire.Call{unseen(), unseen()}
	case TypeScript:
		return []wire.Call{run(wire.TypeScript, text)}
	case Bash:
		return []wire.Call{run(wire.Bash, text)}
	}
	return []wire.Call{run(wire.Python, text)}
}
