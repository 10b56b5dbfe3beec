//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	gvisordriver "cofferdam/internal/box/gvisor"
)

const docsPage = "docs/figures.md"

var (
	drivers  = flag.String("drivers", gvisor+","+emulated, "the drivers to measure")
	rounds   = flag.Int("rounds", 9, "calls for each short workload; print(1) gets three times as many")
	poolSize = flag.String("pool", "4", "the server's --pool")
	publish  = flag.Bool("publish", false, "put the tables in "+docsPage+", and redraw its chart")
)

// A bench gathers the tables of one run.
type bench struct {
	image  nativeImage
	driver string

	yardsticks        map[string]*yardstick
	work, calls, load results
	stages            *table
	bars              []bar
}

var (
	printOne   = code("python", "print(1)", "\n1\n")
	stageNames = []string{"auth", "lease", "guest", "neutralize", "audit"}
)

func TestBench(t *testing.T) {
	b := &bench{
		image: unpackImage(t), yardsticks: map[string]*yardstick{},
		work: results{title: "Real work"}, calls: results{title: "Short calls"}, load: results{title: "Memory, size and load"},
		stages: newTable("Where a short call's time goes: medians in ms", slices.Concat([]string{"work", "driver"}, stageNames, []string{"the rest"})...),
	}
	for range 3 * *rounds {
		b.coldPython().times.time(func() { check(t, b.image.peer(printOne), printOne.want) })
	}
	names := strings.Split(*drivers, ",")
	for _, b.driver = range names {
		t.Run(b.driver, func(t *testing.T) {
			t.Run("work", b.realWork)
			t.Run("warm", b.warmCalls)
			t.Run("session", b.session)
			t.Run("dry", b.dryPool)
			t.Run("launch", b.launch)
			t.Run("memory", b.memory)
			t.Run("scale", b.scale)
			t.Run("bulk", b.bulk)
			t.Run("environment", b.environment)
			t.Run("project", b.project)
		})
	}

	report := fmt.Sprintf("\n### Machine\n\n%s\n%s%s%s", machine(t), b.work.table(names), b.calls.table(names), b.load.table(names))
	fmt.Print(report, b.stages)
	if *publish {
		const first, last = "<!-- from make bench -->\n", "\n<!-- end -->\n"
		before, rest, _ := strings.Cut(string(must(os.ReadFile(docsPage))), first)
		_, after, _ := strings.Cut(rest, last)
		write(t, docsPage, before+first+report+last+after)
		write(t, strings.TrimSuffix(docsPage, "md")+"svg", chart(b.bars))
	}
}

func machine(t *testing.T) string {
	model, _ := exec.Command("sh", "-c", `sed -n 's/^model name.*: //p' /proc/cpuinfo | head -1; qemu-system-$(uname -m) --version | grep -om1 '^QEMU[a-z ]*[0-9.]*'`).Output()
	_, released := gvisordriver.Find(t.Context())
	return fmt.Sprintf("%d cores, %sgVisor of %s, as user %d.", runtime.NumCPU(), strings.ReplaceAll(string(model), "\n", ", "), released.Format(time.DateOnly), os.Geteuid())
}

func check(t *testing.T, p peer, want string) {
	if answer := p.call(); !strings.Contains(answer, strings.TrimSpace(want)) {
		t.Fatalf("%s answered %.500q, without %q", p.name, answer, want)
	}
}

// yardstick returns the one that is kept for a peer's way of doing some work.
func (b *bench) yardstick(work, peer string) *yardstick {
	key := work + "\x00" + peer
	if b.yardsticks[key] == nil {
		b.yardsticks[key] = &yardstick{name: peer}
	}
	return b.yardsticks[key]
}

const printOneName = "Python `print(1)`"

// coldPython is what short calls are measured by.
func (b *bench) coldPython() *yardstick {
	y := b.yardstick(printOneName, bubblewrap)
	y.name = "cold Python"
	return y
}

// time records a time in ms.
func (b *bench) time(in *results, work string, ms float64, by *yardstick, most limits) {
	in.record(b.driver, ms, row{work: work, unit: "ms", yardstick: by, limits: most})
}

func (b *bench) amount(work string, figure float64, unit string, most limits) {
	b.load.record(b.driver, figure, row{work: work, unit: unit, limits: most})
}

// compare times the peers and then our call on a settled pool, round after
// round. It returns our times, and those of each stage.
func (b *bench) compare(t *testing.T, s subject, name string, rounds int, w func() work, peers ...peer) (ours series, stages map[string]series) {
	stages = map[string]series{}
	for range rounds {
		call := w()
		s.settle()
		for _, p := range peers {
			b.yardstick(name, p.name).times.time(func() { check(t, p, call.want) })
		}
		ours.time(func() {
			meta := s.do(t, call)
			if !meta.Warm {
				t.Logf("%s: a call was not warm; is the machine busy?", name)
			}
			for stage, us := range meta.TimingUS {
				stages[stage] = append(stages[stage], float64(us)/1000)
			}
		})
	}
	for _, p := range peers {
		b.addBar(bar{name, p.name, b.yardstick(name, p.name).times.median(), false})
	}
	b.addBar(bar{name, "Cofferdam, " + b.driver, ours.median(), true})
	return ours, stages
}

func always(w work) func() work { return func() work { return w } }
