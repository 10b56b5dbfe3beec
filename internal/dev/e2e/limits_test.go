package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit"
	"cofferdam/tools"
)

func TestEachLimitEndsOnlyItsOwnCall(t *testing.T) {
	s := harness.HTTP(t, harness.Options{Config: "version = 1\n[profiles.metered]\nsubjects = ['metered']\n[profiles.metered.limits]\ncpu = '2s'\n"})
	s.WaitReady(t)
	as := func(subject string) *harness.Client {
		return s.Connect(t, harness.Token(s.Home.Token(t, "--subject", subject)))
	}
	clients := map[string]*harness.Client{"greedy": as("greedy"), "metered": as("metered")}
	bystander := as("bystander")

	const spin = "import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass"
	for _, c := range []struct {
		name, subject, language, code, limit, advice string
		seconds                                      int
	}{
		{"fork bomb", "greedy", "bash", ":() { : | : & }; :; sleep 999", "processes", "Start fewer", 300},
		{"memory hog", "greedy", "python", "held = []\nwhile True: held.append(bytearray(16 << 20))", "memory", "in pieces", 300},
		{"disk filler", "greedy", "python", "f = open('/tmp/f', 'wb')\nwhile True: f.write(b'x' * (8 << 20))", "disk", "Write less", 300},
		{"descriptor hog", "greedy", "python", "held = []\nwhile True: held.append(open('/dev/null'))", "files", "Close each", 300},
		{"output flood", "greedy", "python", "while True: print('x' * 99_999)", "output", "Print a summary", 300},
		{"busy loop", "greedy", "python", spin, "time", "timeout_seconds", 5},
		{"metered busy loop", "metered", "python", spin, "cpu", "Compute less", 300},
	} {
		t.Run(c.name, func(t *testing.T) {
			stop := limitsBystander(t, bystander)
			greeting := map[string]string{"python": "print('so', 'far')\n", "bash": "echo so far\n"}[c.language]
			began := time.Now()
			r := clients[c.subject].Call(t, "run_code", harness.Args{"language": c.language, "code": greeting + c.code, "timeout_seconds": c.seconds})
			t.Logf("ended after %v; meanwhile %d calls of another subject succeeded", time.Since(began).Round(100*time.Millisecond), stop())

			r.Want(t, tools.Limit, "so far", c.advice)
			record := s.Home.Record(t, r.Meta.CallID)
			alerted := slices.ContainsFunc(record.Alerts, func(a audit.Alert) bool { return strings.Contains(a.Kind+a.Detail, c.limit) })
			if r.Meta.Limit != c.limit || record.Limit != c.limit || !alerted || record.Peak.MemoryBytes == 0 || record.Peak.CPUMS == 0 {
				t.Errorf("got limit %q and the record %+v", r.Meta.Limit, record)
			}
			harness.Eventually(t, "the log has an alert for the call", func() bool {
				return slices.ContainsFunc(strings.Split(s.Log(), "\n"), func(line string) bool {
					return strings.Contains(line, r.Meta.CallID) && strings.Contains(line, "alert")
				})
			})
		})
	}

	// The limits are not simply everywhere: most of each may be used.
	clients["greedy"].Call(t, "run_code", harness.Args{"timeout_seconds": 300, "code": `
import os, threading
done = threading.Event()
for _ in range(100): threading.Thread(target=done.wait).start()
files = [os.dup(0) for _ in range(900)]
with open("f", "wb") as f: os.posix_fallocate(f.fileno(), 0, 240 << 20)
memory = bytearray(400 << 20)
done.set()
print("all", "fitted")`}).Want(t, tools.OK, "all fitted")
}

// limitsBystander makes calls, at least one, until stop, which counts them.
func limitsBystander(t *testing.T, c *harness.Client) (stop func() int) {
	const most = 1000
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	succeeded := 0
	calling.Go(func() {
		for ; succeeded == 0 || ctx.Err() == nil && succeeded < most; succeeded++ {
			r, err := c.Try(t.Context(), "run_code", harness.Args{"code": fmt.Sprintf("print(%d * 7)", succeeded)})
			if err != nil || r.Meta.Outcome != tools.OK || r.Content() != fmt.Sprintln(succeeded*7) {
				t.Errorf("another subject's call got %q, %v", r.Text, err)
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	})
	stop = func() int {
		cancel()
		calling.Wait()
		return succeeded
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestPastItsRateASubjectIsBusyAndOthersAreNot(t *testing.T) {
	s := harness.HTTP(t, harness.Options{Config: "version = 1\n[limits]\ncalls_per_minute = 2\nconcurrent = 1\n"})
	s.WaitReady(t)
	c, args := s.Connect(t), harness.Args{"code": "print(6 * 7)"}
	outcomes := make([]tools.Meta, 3)
	var calls sync.WaitGroup
	for i := range outcomes {
		calls.Go(func() {
			r, err := c.Try(t.Context(), "run_code", args)
			if err != nil {
				t.Error(err)
			}
			outcomes[i] = r.Meta
		})
	}
	calls.Wait()
	slices.SortFunc(outcomes, func(a, b tools.Meta) int { return strings.Compare(string(a.Outcome), string(b.Outcome)) })
	if busy := outcomes[0]; busy.Outcome != tools.Busy || busy.RetryAfterMS <= 0 || busy.Isolation != "" ||
		outcomes[1].Outcome != tools.OK || outcomes[2].Outcome != tools.OK {
		t.Errorf("got %+v, want one busy, one run and one queued and run", outcomes)
	}
	s.Connect(t, harness.Token(s.Home.Token(t, "--subject", "other"))).Call(t, "run_code", args).Want(t, tools.OK, "42")
}
