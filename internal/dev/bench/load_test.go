//go:build bench

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func (b *bench) dryPool(t *testing.T) {
	s := start(t)
	s.do(t, printOne)
	s.settle()
	var all series
	for range 200 {
		all.time(func() { s.do(t, printOne) })
	}
	b.targetInB("200 `print(1)` back to back, so that the pool runs dry, mean", all.mean(), 8)
	b.costs.add("`print(1)` on a dry pool: p50, p95, p99", fmt.Sprintf("%s, %s, %s ms", short(all.median()), short(all.percentile(95)), short(all.percentile(99))))
}

func (b *bench) launch(t *testing.T) {
	home := harness.NewHome(t)
	token := home.Token(t)
	var initialized, answered series
	for range 9 {
		launched := time.Now()
		server := harness.Stdio(t, harness.Options{Home: home, Token: token, Args: []string{"--pool", *poolSize}})
		s := subject{server, server.Connect(t)}
		initialized.add(time.Since(launched))
		s.do(t, printOne)
		answered.add(time.Since(launched))
		s.Stop(t)
	}
	b.targetInB("`initialize` answered after launch, p50", initialized.median(), 5)
	b.targetInB("first call answered after launch, p50", answered.median(), 50)
}

func (b *bench) memory(t *testing.T) {
	s := start(t)
	s.do(t, printOne)
	idle := func(fields ...string) (most float64) {
		time.Sleep(3 * time.Second) // after a lull, every VM rehearses every usual kind
		s.settle()
		for _, vm := range s.vms() {
			most = max(most, megabytes(vm, "smaps_rollup", fields...))
		}
		return most
	}
	b.target("private memory of a waiting VM, the largest", idle("Private_Clean", "Private_Dirty"), "MB", 64, 1, "MB")
	b.target("the server's resident memory with no load", megabytes(s.PID, "status", "VmRSS"), "MB", 50, 1, "MB")

	const window = 10 * time.Second
	before := s.vmTime()
	time.Sleep(window)
	b.target("CPU of a waiting VM", 100*(s.vmTime()-before).Seconds()/window.Seconds()/float64(len(s.vms())), "%", 1, 1, "%")

	s.do(t, code("python", groupBy, "71786"))
	// One VM alone maps the snapshot's pandas pages, which are page cache all the same.
	b.target("dirty private memory of a waiting VM once pandas is in demand", idle("Private_Dirty"), "MB", 64, 1, "MB")
}

// scale compares each kind of work with ten times as much of it.
func (b *bench) scale(t *testing.T) {
	page, heading := realPage(t)
	head, body, _ := strings.Cut(page, "<body")
	_, body, _ = strings.Cut(body, ">")
	body, _, _ = strings.Cut(body, "</body>")
	site := serve(t, map[string]string{"/1": page, "/10": head + "<body>" + strings.Repeat(body, 10)})
	log := writeLog(t, t.TempDir(), 1e6)
	s := start(t, filepath.Dir(log), "--allow-host", site.Listener.Addr().String())

	tenfold := func(what string, time func(times int) float64) {
		var small, large float64
		grown := s.growth(t, func() { small, large = time(1), time(10) })
		b.target(fmt.Sprintf("ten times the %s (from %s ms; server grew by %s MB)", what, short(small), short(grown)), large, "ms", 10, small, "×")
	}
	tenfold("output", func(n int) float64 {
		return s.timeWarm(t, always(code("python", fmt.Sprintf("print(('x' * 99 + '\\n') * %d, 'end')", 1000*n), " end\n")))
	})
	tenfold("page", func(n int) float64 { return s.timeWarm(t, site.fresh(fmt.Sprint("/", n), heading)) })
	tenfold("file range", func(n int) float64 {
		return s.timeWarm(t, always(work{"read_file", harness.Args{"path": log, "head": 90 * n, "max_length": 100000}, logLine(90 * n)}))
	})
	tenfold("callers, each making 20 calls", func(n int) float64 {
		s.settle()
		var callers sync.WaitGroup
		began := time.Now()
		for range n {
			callers.Go(func() {
				for range 20 {
					if r, err := s.client.Try(t.Context(), printOne.tool, printOne.args); err != nil || r.Meta.Outcome != tools.OK || r.Content() != "1\n" {
						t.Errorf("got %q, %v", r.Text, err)
					}
				}
			})
		}
		callers.Wait()
		return time.Since(began).Seconds() * 1000
	})
}

const logLineBytes = 100

func logLine(n int) string { return fmt.Sprintf("%09d the pump ran", n) }

func writeLog(t *testing.T, dir string, size int) string {
	file := must(os.Create(filepath.Join(dir, fmt.Sprint(size, ".log"))))
	defer file.Close()
	buffered := bufio.NewWriter(file)
	for n := range size / logLineBytes {
		fmt.Fprintf(buffered, "%-*s\n", logLineBytes-1, logLine(n+1))
	}
	if err := errors.Join(buffered.Flush(), file.Sync()); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func (b *bench) bulk(t *testing.T) {
	const smallBytes, largeBytes, download = 1e6, 1 << 30, 50e6
	dir := t.TempDir()
	small, large := writeLog(t, dir, smallBytes), writeLog(t, dir, largeBytes)
	site := serve(t, map[string]string{"/big": strings.Repeat("x", download)})
	s := start(t, dir, "--allow-host", site.Listener.Addr().String(), "--timeout", "5m")

	read := func(path string, args harness.Args, line int) float64 {
		args["path"] = path
		return s.timeWarm(t, always(work{"read_file", args, logLine(line)}))
	}
	b.target("head of a 1 GiB log", read(large, harness.Args{"head": 20}, 20), "ms", 2, read(small, harness.Args{"head": 20}, 20), "× a 1 MB log's")
	b.target("tail of a 1 GiB log", read(large, harness.Args{"tail": 20}, largeBytes/logLineBytes), "ms",
		2, read(small, harness.Args{"tail": 20}, smallBytes/logLineBytes), "× a 1 MB log's")
	var counting series
	for range 5 {
		counting.time(func() { check(t, command("wc", "wc", "-l", large), fmt.Sprint(largeBytes/logLineBytes)) })
	}
	const middle = largeBytes / logLineBytes / 2
	b.target("20 lines from its middle", read(large, harness.Args{"offset": middle, "limit": 20}, middle), "ms", 3, counting.median(), "× `wc -l`")

	var took series
	s.settle()
	grown := s.growth(t, func() {
		took.time(func() { s.do(t, code("bash", "curl -sS "+site.URL+"/big | wc -c", fmt.Sprint(int(download)))) })
	})
	b.target("the server's growth during a 50 MB download through the broker", grown, "MB", 20, 1, "MB")
	b.costs.add("that download, by `curl` in the VM", short(took[0]/1000)+" s")

	const spin, total = "print(sum(i * i for i in range(2_000_000)))", "2666664666667000000"
	var native series
	for range 3 {
		native.time(func() { check(t, jailedPython(spin), total) })
	}
	emulated := s.timeWarm(t, always(code("python", spin, total)))
	b.costs.add("CPU-bound Python", fmt.Sprintf("%s ms, %s × the %s ms under bubblewrap", short(emulated), short(emulated/native.median()), short(native.median())))
	b.costs.add("starting a process in the VM: `python3 -c 'print(1)'` from bash", short(s.timeWarm(t, always(code("bash", "python3 -c 'print(1)'", "\n1\n"))))+" ms")
	plot := code("python", "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\nplt.show()", "1 picture")
	b.costs.add("a matplotlib plot, returned as a picture", short(s.timeWarm(t, always(plot)))+" ms")
}
