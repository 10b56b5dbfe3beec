//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
)

var htmlHeadingRE = regexp.MustCompile(`<h2>(?:<span[^>]*>[^<]*</span>)?([\w ]+)<`)

const groupBy = `import pandas as pd
df = pd.DataFrame({"region": [f"r{i % 7}" for i in range(1000)], "sales": range(1000)})
print(df.groupby("region")["sales"].sum().max())`

func (b *bench) warmCalls(t *testing.T) {
	file := filepath.Join(t.TempDir(), "notes.txt")
	write(t, file, strings.Repeat(strings.Repeat("low water ", 6)+"...\n", 63)+"the last line\n")
	page, heading := realPage(t)
	site := serve(t, map[string]string{"/page": page})
	s := b.start(t, filepath.Dir(file), "--allow-host", site.Listener.Addr().String())

	// With no yardstick given, it is the first peer.
	measure := func(t *testing.T, name string, rounds int, w func() work, by *yardstick, most limits, peers ...peer) series {
		// This loads the peers' files, and shows the pool what is in demand.
		for _, p := range peers {
			check(t, p, w().want)
		}
		s.do(t, w())
		ours, stages := b.compare(t, s, name, rounds, w, peers...)
		b.time(&b.calls, name, ours.median(), cmp.Or(by, b.yardstick(name, peers[0].name)), most)
		cells, rest := []any{name, "`" + b.driver + "`"}, ours.median()
		for _, stage := range stageNames {
			cells, rest = append(cells, stages[stage].median()), rest-stages[stage].median()
		}
		b.stages.add(append(cells, max(0, rest))...)
		return ours
	}
	t.Run("python", func(t *testing.T) {
		others := sandboxRuntime(t, "/usr/bin/python3 -c 'print(1)'")
		for _, p := range others {
			for range 3 {
				b.yardstick(printOneName, p.name).times.time(func() { check(t, p, printOne.want) })
			}
			b.addBar(bar{printOneName, p.name, b.yardstick(printOneName, p.name).times.median(), false})
		}
		ours := measure(t, printOneName, 3**rounds, always(printOne), b.coldPython(), limits{gvisor: 0.2, emulated: 0.5}, b.image.peer(printOne))
		b.time(&b.calls, printOneName+", the slowest", ours.percentile(100), b.coldPython(), both(3))
	})
	t.Run("bash", func(t *testing.T) {
		w := code("bash", "echo 42", "\n42\n")
		measure(t, "bash `echo`", *rounds, always(w), b.coldPython(), limits{gvisor: 0.5, emulated: 0.9}, b.image.peer(w))
	})
	t.Run("javascript", func(t *testing.T) {
		w := code("javascript", "console.log(42)", "\n42\n")
		measure(t, "JavaScript `console.log`", *rounds, always(w), b.coldPython(), both(2), b.image.peer(w))
	})
	t.Run("file", func(t *testing.T) {
		w := work{"read_file", harness.Args{"path": file}, "the last line"}
		measure(t, "reading a 4 KB file", *rounds, always(w), b.coldPython(), both(0.75), referenceFilesystem(t, file))
	})
	t.Run("page", func(t *testing.T) {
		reference := referenceFetch(t, harness.Args{"url": site.URL + "/page", "max_length": 100000})
		measure(t, fmt.Sprintf("fetching a %d KB page", len(page)/1000), *rounds, site.fresh("/page", heading), nil, both(1), reference)
	})
	t.Run("pandas", func(t *testing.T) {
		w := code("python", groupBy, "\n71786\n")
		measure(t, "a pandas group-by", *rounds, always(w), nil, both(0.5), b.image.peer(w))
	})
}

func (b *bench) session(t *testing.T) {
	s := b.start(t, "--sessions", "1")
	steps := 0
	step := func() {
		steps++
		s.do(t, work{"run_code", harness.Args{"session": "bench", "code": "n = globals().get('n', 0) + 1\nprint(n)"}, fmt.Sprintf("\n%d\n", steps)})
	}
	step()
	var apart, together series
	for range *rounds {
		s.settle()
		apart.time(step)
	}
	for range 100 {
		together.time(step)
	}
	most := limits{gvisor: 0.2, emulated: 0.5}
	b.time(&b.calls, "a later call in a session", apart.median(), b.coldPython(), most)
	b.time(&b.calls, "100 calls in a session, back to back: the mean", together.mean(), b.coldPython(), most)
	s.Stop(t)

	// With no pool, the session's is the only box.
	s = b.start(t, "--sessions", "1", "--pool", "0")
	s.do(t, work{"run_code", harness.Args{"session": "bench", "language": "bash", "code": "while :; do :; done & echo left"}, "left"})
	b.amount("CPU of a frozen session that left a busy loop", s.idleCPU(2*time.Second), "%", both(0))
}

func (b *bench) dryPool(t *testing.T) {
	s := b.start(t)
	s.do(t, printOne)
	s.settle()
	var all series
	for range 9 * *rounds {
		all.time(func() { s.do(t, printOne) })
	}
	b.time(&b.calls, fmt.Sprint(len(all), " `print(1)` back to back, so that the pool runs dry: the mean"), all.mean(), b.coldPython(), limits{gvisor: 6, emulated: 4.8})
}

func (b *bench) launch(t *testing.T) {
	home := harness.NewHome(t)
	token := home.Token(t)
	var initialized, answered series
	for range (*rounds + 1) / 2 {
		launched := time.Now()
		server := harness.Stdio(t, harness.Options{Home: home, Token: token, Args: []string{"--pool", *poolSize, "--driver", b.driver}})
		s := subject{server, server.Connect(t)}
		initialized.add(time.Since(launched))
		s.do(t, printOne)
		answered.add(time.Since(launched))
		s.Stop(t)
	}
	b.time(&b.calls, "from launch to the answer to `initialize`", initialized.median(), b.coldPython(), both(5))
	b.time(&b.calls, "from launch to the first result", answered.median(), b.coldPython(), both(50))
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
