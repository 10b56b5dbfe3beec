//go:build cluster

package cluster

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var calls = flag.Int64("calls", 5000, "how many calls to make at least")

// slowRate is the calls_per_minute of the subject "slow".
const slowRate = 2

func TestReplicasKeepEveryPromiseThroughFaults(t *testing.T) {
	makeBridge(t)
	w := &work{t: t, root: t.TempDir(), hits: map[string]int{}, answered: map[string]bool{}, tally: map[string]int{}}
	must(t, os.WriteFile(filepath.Join(w.root, "private"), []byte("private"), 0o600))
	listener, err := net.Listen("tcp", siteAddr)
	must(t, err)
	site := &http.Server{Handler: w}
	go site.Serve(listener)
	defer site.Close()

	grants := fmt.Sprintf("roots = [%q]\nallow_host = [%q]\n", w.root, siteAddr)
	g := newRig(t, fmt.Sprintf(`timeout = "2m"
max_running = 2
sessions = 1
%[1]s
[profiles.reader]
subjects = ["reader"]
code_network = "public"
%[1]s
[profiles.slow]
subjects = ["slow"]
limits.calls_per_minute = %d
%[1]s`, grants, slowRate))
	w.connect(g.admin)

	w.phase(calm, *calls/10, func() { w.revokeOne() })
	w.phase(rolling, *calls*3/10, func() {
		for _, r := range g.replicas {
			r.stop(syscall.SIGTERM)
			r.start()
			r.awaitReady()
		}
	})
	w.phase(faults, *calls*5/10, func() {
		for _, fault := range []func(){
			func() { g.replicas[0].stop(syscall.SIGKILL); time.Sleep(7 * time.Second); g.replicas[0].start() },
			func() { g.valkey.stop(syscall.SIGKILL); time.Sleep(2 * time.Second); g.valkey.start() },
			func() { g.replicas[1].stop(syscall.SIGKILL); g.replicas[1].start() },
			func() { g.valkey.cutOff(8 * time.Second) },
			func() { g.replicas[2].cutOff(8 * time.Second) },
		} {
			w.revokeOne()
			fault()
			g.awaitReady()
		}
	})
	// By now the leases of whatever was killed have run out.
	time.Sleep(6 * time.Second)
	w.phase(calm, *calls/10, func() { w.revokeOne() })

	w.checkQuota()
	w.checkLogs(g)
	for mark, n := range w.hits {
		if n > 1 {
			t.Errorf("%s ran %d times", mark, n)
		}
	}
	for _, seen := range []string{"session found its state", "output read", "replay refused", "over its quota", "revoked token refused", "failed in faults"} {
		if w.tally[seen] == 0 {
			t.Errorf("never seen: %s", seen)
		}
	}
	t.Logf("%d calls: %v", w.made.Load(), w.tally)
}

// phase makes calls until there have been this many more, and meanwhile has ended.
func (w *work) phase(p phase, count int64, meanwhile func()) {
	began, end := time.Now(), w.made.Load()+count
	var over atomic.Bool
	var workers sync.WaitGroup
	w.now = p
	for worker := range 6 {
		workers.Go(func() {
			for !w.t.Failed() && (!over.Load() || w.made.Load() < end) {
				w.step(worker)
			}
		})
	}
	func() {
		defer workers.Wait()
		defer over.Store(true)
		meanwhile()
	}()
	w.t.Logf("%s: %d calls in %v", p, w.made.Load()-end+count, time.Since(began).Round(time.Second))
	if w.t.Failed() {
		w.t.FailNow()
	}
}

// checkQuota looks for one call too many that lay wholly within a minute.
func (w *work) checkQuota() {
	for _, first := range w.slow {
		within := slices.DeleteFunc(slices.Clone(w.slow), func(s span) bool { return s.from.Before(first.from) || s.to.Sub(first.from) >= time.Minute })
		if len(within) > slowRate {
			w.t.Fatalf("%d calls ran in the minute from %v", len(within), first.from)
		}
	}
}

func (w *work) checkLogs(g *rig) {
	recorded := map[string]int{}
	for _, r := range g.replicas {
		r.stop(syscall.SIGTERM)
		if out := r.home.Run(w.t, "audit", "verify"); out.Code != 0 {
			w.t.Errorf("%s: %+v", r.name, out)
		}
		records := r.home.Records(w.t)
		for _, record := range records {
			recorded[record.CallID]++
		}
		w.t.Logf("%s has %d records", r.name, len(records))
	}
	for id := range w.answered {
		if recorded[id] != 1 {
			w.t.Errorf("call %s has %d records", id, recorded[id])
		}
	}
}
