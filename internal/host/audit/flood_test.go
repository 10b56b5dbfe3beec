package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/base/units"
)

func by(subject string, argumentBytes int) Record {
	r := sample("c")
	r.Subject, r.Arguments = subject, json.RawMessage(`{"code":"`+strings.Repeat("\x7f", argumentBytes)+`"}`)
	return r
}

func logSize(t *testing.T, home string) int64 {
	t.Helper()
	size, err := place(home).sizeFrom(0)
	must(t, err)
	return size
}

// runUntilFull returns how many calls ran, and the refusal of the next.
func runUntilFull(t *testing.T, l *Log, r Record) (int, *FullError) {
	t.Helper()
	for ran := range 1000 {
		err := l.Started(t.Context(), r.Call)
		if full, ok := errors.AsType[*FullError](err); ok {
			return ran, full
		}
		must(t, errors.Join(err, l.Finish(r)))
	}
	t.Fatal("the log never filled")
	return 0, nil
}

func TestRejectedCallsAreCutBoundedAndAllCounted(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	huge := strings.Repeat("\x7f", 100<<10)
	flood := by("mallory", len(huge))
	flood.Outcome, flood.Isolation, flood.Tool, flood.Reason, flood.TraceParent = "busy", "", huge, huge, huge
	flood.Session, flood.Commands = &Session{Name: huge}, []string{huge}
	for range 1000 {
		must(t, l.Rejected(flood))
	}
	other := sample("other")
	other.Outcome = "busy"
	flood.Outcome = "denied"
	must(t, errors.Join(l.Rejected(other), l.Rejected(flood), l.Close()))

	all := everything(t, home)
	if len(all) != rejectionBurst+3 {
		t.Fatalf("%d lines", len(all))
	}
	for _, e := range all {
		if len(e.JSON) > 10<<10 {
			t.Fatalf("a refused call took %d bytes", len(e.JSON))
		}
	}
	if !strings.Contains(string(all[0].Arguments), hashOf(flood.Arguments)) || string(all[rejectionBurst].Arguments) != string(other.Arguments) {
		t.Errorf("the arguments are on record as %s and %s", all[0].Arguments, all[rejectionBurst].Arguments)
	}
	if sum := all[len(all)-1]; sum.Event != EventRefused || sum.Subject != "mallory" || sum.Kind != "busy" || sum.Suppressed != 1000-rejectionBurst {
		t.Errorf("the rest is summed up as %s", sum.JSON)
	}
	wantIntact(t, home, thisBoot)
}

func TestRejectedCallsOfManySubjectsAreBoundedInAll(t *testing.T) {
	const subjects = 3 * overallBurst
	home := t.TempDir()
	l := openLog(t, home, Config{})
	for i := range subjects {
		must(t, l.Rejected(by(fmt.Sprint(i), 1)))
	}
	must(t, l.Close())
	all, counted := everything(t, home), 0
	for _, e := range all {
		counted += max(1, e.Suppressed)
	}
	if len(all) != overallBurst+maxCounted+1 || counted != subjects || len(l.rejections.limiters) > overallBurst {
		t.Errorf("%d lines stand for %d calls, with %d limiters", len(all), counted, len(l.rejections.limiters))
	}
}

func TestCuttingLeavesNoPartOfAToken(t *testing.T) {
	token := "eyJhbGciOiJFZERTQSJ9.eyJ" + strings.Repeat("Body", 5000) + "." + strings.Repeat("Sig-_", 17) + " "
	l := openLog(t, t.TempDir(), Config{})
	if got := l.cut(strings.Repeat(token, 10), maxRefusalField); strings.Contains(got, "eyJ") {
		t.Errorf("got %q", got)
	}
}

func TestOneSubjectFillsOnlyItsShareAndNothingIsDeleted(t *testing.T) {
	const limit = units.MiB
	home, clock := t.TempDir(), new(clock)
	l := openLog(t, home, Config{MaxSize: limit, RotateAt: 64 * units.KiB, Now: clock.now})
	finish(t, l, 1)
	ran, full := runUntilFull(t, l, by("mallory", 2000))
	if size := logSize(t, home); !full.Share || size > int64(limit)/2+usualCall || size < int64(limit)/3 {
		t.Fatalf("one subject was stopped at %d bytes: %v", size, full)
	}
	must(t, errors.Join(l.Started(t.Context(), sample("c").Call), l.Finish(sample("c")), l.Check(t.Context())))

	for i := 0; l.Check(t.Context()) == nil; i++ {
		clock.move(measureEvery)
		n, _ := runUntilFull(t, l, by(fmt.Sprint(i), 0))
		ran += n
	}
	for range 100 {
		must(t, l.Rejected(by("mallory", 2000)))
	}
	if v := wantIntact(t, home, thisBoot); v.Calls != int64(ran+2) || logSize(t, home) > int64(limit) {
		t.Errorf("%d of %d calls are on record, in %d bytes", v.Calls, ran+2, logSize(t, home))
	}

	clock.move(92 * day)
	must(t, l.expire())
	must(t, errors.Join(l.Check(t.Context()), l.Started(t.Context(), by("mallory", 2000).Call)))
}

func TestALogFromBeforeTheCapIsKeptAndDoesNotCount(t *testing.T) {
	home := t.TempDir()
	old := openLog(t, home, Config{RotateAt: 8 * units.KiB})
	finish(t, old, 200)
	must(t, old.Close())
	c := old.chain.latest()
	c.Capped = 0
	stored, err := c.sign(old.chain.key)
	must(t, errors.Join(err, os.WriteFile(place(home).checkpoint(), stored, 0o600)))

	limit, calls := logSize(t, home)/2, 200
	for start := range 10 {
		l := openLog(t, home, Config{MaxSize: units.Size(limit), RotateAt: 8 * units.KiB})
		ran, _ := runUntilFull(t, l, sample("c"))
		must(t, errors.Join(l.expire(), l.Close()))
		if calls += ran; start == 0 && ran == 0 {
			t.Fatal("the upgraded server took no call")
		}
	}
	if v := wantIntact(t, home, thisBoot); v.Calls != int64(calls) || logSize(t, home) > 3*limit {
		t.Errorf("%d of %d calls are on record, in %d bytes", v.Calls, calls, logSize(t, home))
	}
}

func TestAHeldLockCostsEachWaiterOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := t.TempDir()
		l := openLog(t, home, Config{})
		unlock, err := dirlock.Exclusive(t.Context(), place(home).folder())
		must(t, err)
		within := func(limit time.Duration, want error, wait func() error) {
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() {
					began := time.Now()
					if err := wait(); !errors.Is(err, want) || time.Since(began) > limit+limit/10+time.Millisecond {
						t.Errorf("got %v after %s, want %v within %s", err, time.Since(began), want, limit)
					}
				})
			}
			wg.Wait()
		}
		refuse := func() error {
			l.Refused(Refusal{Kind: "missing"})
			return nil
		}
		within(briefPatience, nil, refuse)
		within(stalledPatience, nil, refuse)
		within(stalledPatience, errStalled, func() error { return l.Rejected(sample("c")) })
		within(dirlock.Patience, errStalled, func() error { return l.Started(t.Context(), sample("c").Call) })
		within(dirlock.Patience, errStalled, func() error { return l.Check(t.Context()) })
		within(time.Second, context.Canceled, func() error {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			return l.Started(ctx, sample("c").Call)
		})

		unlock()
		must(t, errors.Join(l.Check(t.Context()), l.Started(t.Context(), sample("c").Call), l.Close()))
		counted := 0
		for _, e := range everything(t, home) {
			counted += e.Suppressed
		}
		if counted != 30 {
			t.Errorf("%d of 30 refusals were counted", counted)
		}
	})
}
