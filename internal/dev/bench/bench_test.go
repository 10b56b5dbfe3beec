//go:build bench

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
)

var (
	rounds    = flag.Int("rounds", 30, "calls for each warm workload; print(1) gets four times as many, for its p99")
	poolSize  = flag.String("pool", "4", "the server's --pool")
	chartFile = flag.String("chart", "", "write the warm medians to this SVG file")
)

// A bench gathers the tables of one run.
type bench struct {
	// baseline is cold Python under bubblewrap. Its median is B.
	baseline                     series
	warm, stages, targets, costs *table
	bars                         []bar
}

var (
	printOne      = code("python", "print(1)", "\n1\n")
	printOneCold  = jailedPython("print(1)")
	stageNames    = []string{"auth", "lease", "guest", "neutralize", "audit"}
	htmlHeadingRE = regexp.MustCompile(`<h2>(?:<span[^>]*>[^<]*</span>)?([\w ]+)<`)
)

func TestBench(t *testing.T) {
	b := &bench{
		warm:    newTable("Warm calls, whole, in ms", "work", "by", "calls", "p50", "p95", "p99", "p50 ÷ Cofferdam's"),
		stages:  newTable("Where a warm call's time goes: medians in ms", slices.Concat([]string{"work"}, stageNames, []string{"the rest"})...),
		targets: newTable("Targets", "work", "measured", "target", "met"),
		costs:   newTable("Other figures", "what", "measured"),
	}
	for range *rounds {
		b.baseline.time(func() { check(t, printOneCold, "1\n") })
	}
	t.Run("warm", b.warmCalls)
	t.Run("dry", b.dryPool)
	t.Run("launch", b.launch)
	t.Run("memory", b.memory)
	t.Run("scale", b.scale)
	t.Run("bulk", b.bulk)

	model, _ := exec.Command("sh", "-c", `sed -n 's/^model name.*: //p' /proc/cpuinfo | head -1; qemu-system-x86_64 --version | head -1`).Output()
	fmt.Printf("\n%d cores, %sB = %s ms\n", runtime.NumCPU(), strings.ReplaceAll(string(model), "\n", ", "), short(b.baseline.median()))
	for _, table := range []*table{b.targets, b.warm, b.stages, b.costs} {
		table.print()
	}
	if *chartFile != "" {
		write(t, *chartFile, chart(b.bars))
	}
}

func check(t *testing.T, p peer, want string) {
	if answer := p.call(); !strings.Contains(answer, strings.TrimSpace(want)) {
		t.Fatalf("%s answered %.500q, without %q", p.name, answer, want)
	}
}

// target records a figure that should be at most so many of a unit. A miss is
// reported and fails nothing: timings belong to the machine as much as to the code.
func (b *bench) target(work string, measured float64, in string, most, unit float64, unitName string) {
	shown := short(measured) + " " + in
	if unitName != in {
		shown += fmt.Sprintf(" = %.2f %s", measured/unit, unitName)
	}
	met := "yes"
	if measured > most*unit {
		met = "**no**"
	}
	b.targets.add(work, shown, fmt.Sprintf("≤ %v %s", most, unitName), met)
}

func (b *bench) targetInB(work string, ms, most float64) {
	b.target(work, ms, "ms", most, b.baseline.median(), "B")
}

// compare times our call and the peers' in turn, round after round, and returns
// our times and the first peer's.
func (b *bench) compare(t *testing.T, s subject, name string, rounds int, w func() work, peers ...peer) (ours, first series) {
	theirs, stages := make([]series, len(peers)), map[string]series{}
	// The first round loads the peers' files, and shows the pool what is in demand.
	for round := range rounds + 1 {
		if round == 1 {
			ours, stages = nil, map[string]series{}
			clear(theirs)
		}
		call := w()
		s.settle()
		for i, p := range peers {
			theirs[i].time(func() { check(t, p, call.want) })
		}
		ours.time(func() {
			meta := s.do(t, call)
			if !meta.Warm && round > 0 {
				t.Fatalf("a settled pool gave a call that was not warm: %+v", meta)
			}
			for stage, us := range meta.TimingUS {
				stages[stage] = append(stages[stage], float64(us)/1000)
			}
		})
	}

	row := func(by string, times series) {
		b.warm.add(name, by, len(times), times.median(), times.percentile(95), times.percentile(99), times.median()/ours.median())
		b.bars = append(b.bars, bar{name, by, times.median()})
	}
	row(ourName, ours)
	for i, p := range peers {
		row(p.name, theirs[i])
	}
	cells, rest := []any{name}, ours.median()
	for _, stage := range stageNames {
		cells, rest = append(cells, stages[stage].median()), rest-stages[stage].median()
	}
	b.stages.add(append(cells, max(0, rest))...)
	return ours, theirs[0]
}

func always(w work) func() work { return func() work { return w } }

const groupBy = `import pandas as pd
df = pd.DataFrame({"region": [f"r{i % 7}" for i in range(1000)], "sales": range(1000)})
print(df.groupby("region")["sales"].sum().max())`

func (b *bench) warmCalls(t *testing.T) {
	t.Run("python", func(t *testing.T) {
		peers := append([]peer{printOneCold}, sandboxRuntime(t, "/usr/bin/python3 -c 'print(1)'")...)
		var ours series
		ours, b.baseline = b.compare(t, start(t), "Python print(1)", 4**rounds, always(printOne), peers...)
		b.targetInB("warm Python `print(1)`, p50", ours.median(), 0.75)
		b.targetInB("warm Python `print(1)`, p99", ours.percentile(99), 3)
	})
	t.Run("bash", func(t *testing.T) {
		ours, _ := b.compare(t, start(t), "bash echo", *rounds, always(code("bash", "echo 42", "\n42\n")), jailed("bash", "bash", "-c", "echo 42"))
		b.targetInB("warm bash `echo`, p50", ours.median(), 2)
	})
	t.Run("javascript", func(t *testing.T) {
		const log = "console.log(42)"
		ours, _ := b.compare(t, start(t), "JavaScript console.log", *rounds, always(code("javascript", log, "\n42\n")), jailed("node", "node", "-e", log))
		b.targetInB("warm JavaScript `console.log`, p50", ours.median(), 2)
	})
	t.Run("pandas", func(t *testing.T) {
		ours, theirs := b.compare(t, start(t), "pandas group-by", *rounds, always(code("python", groupBy, "\n71786\n")), jailedPython(groupBy))
		b.target("warm pandas group-by, import included, p50", ours.median(), "ms", 0.5, theirs.median(), "× bubblewrap")
	})
	t.Run("file", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "notes.txt")
		write(t, file, strings.Repeat(strings.Repeat("low water ", 6)+"...\n", 63)+"the last line\n")
		read := work{"read_file", harness.Args{"path": file}, "the last line"}
		ours, _ := b.compare(t, start(t, filepath.Dir(file)), "read a 4 KB file", *rounds, always(read), referenceFilesystem(t, file))
		b.targetInB("warm `read_file`, 4 KB, p50", ours.median(), 0.75)
	})
	t.Run("page", func(t *testing.T) {
		page, heading := realPage(t)
		site := serve(t, map[string]string{"/page": page})
		args := harness.Args{"url": site.URL + "/page", "max_length": 100000}
		s := start(t, "--allow-host", site.Listener.Addr().String())
		name := fmt.Sprintf("fetch a %d KB page", len(page)/1000)
		ours, theirs := b.compare(t, s, name, *rounds, site.fresh("/page", heading), referenceFetch(t, args))
		b.target("warm `fetch_url`, a real page as Markdown, p50", ours.median(), "ms", 1, theirs.median(), "× the reference")
	})
}

// realPage returns the chapter that is nearest to 50 KB, and its last heading.
func realPage(t *testing.T) (page, heading string) {
	var pages []string
	for _, name := range must(filepath.Glob(".tools/pages/usr/share/doc/debian-policy/policy.html/ch-*.html")) {
		pages = append(pages, string(must(os.ReadFile(name))))
	}
	if len(pages) == 0 {
		t.Fatal("there are no pages; run this through `make bench`")
	}
	distance := func(page string) float64 { return math.Abs(float64(len(page)) - 50_000) }
	page = slices.MinFunc(pages, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	headings := htmlHeadingRE.FindAllStringSubmatch(page, -1)
	return page, headings[len(headings)-1][1]
}

type site struct{ *httptest.Server }

func serve(t *testing.T, pages map[string]string) site {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page, found := pages[r.URL.Path]; found {
			http.ServeContent(w, r, "page.html", time.Time{}, strings.NewReader(page))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return site{s}
}

// fresh asks for a new URL each time, so that no cache can answer.
func (s site) fresh(path, want string) func() work {
	return func() work {
		return work{"fetch_url", harness.Args{"url": fmt.Sprint(s.URL, path, "?", time.Now().UnixNano()), "max_length": 100000}, want}
	}
}
