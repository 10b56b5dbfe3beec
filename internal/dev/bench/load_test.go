//go:build bench

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func (b *bench) memory(t *testing.T) {
	s := b.start(t)
	s.do(t, printOne)
	largest := func() (most float64) {
		time.Sleep(3 * time.Second) // after a lull, every box rehearses every usual kind
		s.settle()
		for _, box := range s.boxes() {
			most = max(most, ownMemory(box))
		}
		return most
	}
	b.amount("a waiting box's own memory, the largest", largest()*1e6/units.MiB, "MiB", limits{gvisor: 60, emulated: 57})
	b.amount("the server's resident memory with no load", megabytes(s.PID, "status", "VmRSS"), "MB", both(50))
	b.amount("CPU of a waiting box", s.idleCPU(4*time.Second), "%", both(1))
	s.do(t, code("python", groupBy, "71786"))
	b.amount("a waiting box's own memory once pandas is in demand", largest()*1e6/units.MiB, "MiB", limits{emulated: 61})
}

// scale compares each kind of work with ten times as much of it.
func (b *bench) scale(t *testing.T) {
	page, heading := realPage(t)
	head, body, _ := strings.Cut(page, "<body")
	_, body, _ = strings.Cut(body, ">")
	body, _, _ = strings.Cut(body, "</body>")
	site := serve(t, map[string]string{"/1": page, "/10": head + "<body>" + strings.Repeat(body, 10)})
	log := writeLog(t, t.TempDir(), 1e6)
	s := b.start(t, filepath.Dir(log), "--allow-host", site.Listener.Addr().String())

	tenfold := func(what string, time func(times int) float64) {
		small := time(1)
		b.amount("time for ten times the "+what, time(10)/small, "×", both(10))
	}
	tenfold("output", func(n int) float64 {
		return s.timeWarm(t, always(code("python", fmt.Sprintf("print(('x' * 99 + '\\n') * %d, 'end')", 1000*n), " end\n")))
	})
	tenfold("page", func(n int) float64 { return s.timeWarm(t, site.fresh(fmt.Sprint("/", n), heading)) })
	tenfold("file range", func(n int) float64 {
		return s.timeWarm(t, always(work{"read_file", harness.Args{"path": log, "head": 90 * n, "max_length": 100000}, logLine(90 * n)}))
	})
	tenfold("callers, each making 5 calls", func(n int) float64 {
		s.settle()
		for range must(strconv.Atoi(*poolSize)) {
			s.do(t, printOne) // Both start from a dry pool.
		}
		var callers sync.WaitGroup
		began := time.Now()
		for range n {
			callers.Go(func() {
				for range 5 {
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
	s := b.start(t, dir, "--allow-host", site.Listener.Addr().String(), "--timeout", "5m")

	read := func(path string, args harness.Args, line int) float64 {
		args["path"] = path
		return s.timeWarm(t, always(work{"read_file", args, logLine(line)}))
	}
	brief := read(small, harness.Args{"head": 20}, 20)
	b.amount("time for the head of a 1 GiB log, against a 1 MB log's", read(large, harness.Args{"head": 20}, 20)/brief, "×", both(2))
	b.amount("time for its tail, against the same", read(large, harness.Args{"tail": 20}, largeBytes/logLineBytes)/brief, "×", both(2))
	counting := b.yardstick("count lines", "`wc -l`")
	for range 3 {
		counting.times.time(func() { check(t, command("wc", "wc", "-l", large), fmt.Sprint(largeBytes/logLineBytes)) })
	}
	const middle = largeBytes / logLineBytes / 2
	b.time(&b.load, "20 lines from its middle", read(large, harness.Args{"offset": middle, "limit": 20}, middle), counting, both(3))

	var took series
	s.settle()
	grown := s.growth(t, func() {
		took.time(func() { s.do(t, code("bash", "curl -sS "+site.URL+"/big | wc -c", fmt.Sprint(int(download)))) })
	})
	b.time(&b.load, "a 50 MB download by `curl`, through the broker", took[0], nil, nil)
	b.amount("the server's growth meanwhile", grown, "MB", both(20))
}
