package vmpool

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/wire"
)

func wantBusy(t *testing.T, err error, reason string) time.Duration {
	t.Helper()
	var busy *BusyError
	if !errors.As(err, &busy) || !strings.Contains(busy.Reason, reason) || busy.RetryAfter <= 0 {
		t.Errorf("got %#v, want busy with %q and a time to retry", err, reason)
		return 0
	}
	return busy.RetryAfter
}

func TestCallsPastTheQuotaQueueUpToABound(t *testing.T) {
	onFakePool(t, Config{}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
		quota := Quota{Concurrent: 8}
		began := time.Now()
		var calls sync.WaitGroup
		for range quota.Concurrent + maxQueuedPerSubject {
			calls.Go(func() {
				release, err := p.Admit(t.Context(), "a", quota)
				if err != nil {
					t.Error(err)
					return
				}
				defer release()
				time.Sleep(time.Second)
			})
		}
		synctest.Wait()
		_, err := p.Admit(t.Context(), "a", quota)
		wantBusy(t, err, "queued")
		release, err := p.Admit(t.Context(), "b", quota)
		if err != nil {
			t.Fatalf("another subject got %v", err)
		}
		release()
		if s := p.Status(); s.Queued != maxQueuedPerSubject || time.Since(began) != 0 {
			t.Errorf("got %+v after %v", s, time.Since(began))
		}
		calls.Wait()
		if want := time.Duration(1+maxQueuedPerSubject/quota.Concurrent) * time.Second; time.Since(began) != want {
			t.Errorf("took %v, want %v at eight at once", time.Since(began), want)
		}
	})
}

// queueUp sends one call for each letter, in order. It returns a func that gives
// the order of their answers, in upper case for refusals.
func queueUp(ctx context.Context, g *fairQueue, subjects string, cost func(rune) int64) func() string {
	var (
		calls sync.WaitGroup
		mu    sync.Mutex
		order string
	)
	for _, subject := range subjects {
		calls.Go(func() {
			leave, err := g.enter(ctx, string(subject), 0, cost(subject))
			mu.Lock()
			if err != nil {
				order += strings.ToUpper(string(subject))
				mu.Unlock()
				return
			}
			order += string(subject)
			mu.Unlock()
			time.Sleep(time.Second)
			leave()
		})
		time.Sleep(time.Millisecond)
	}
	return func() string {
		calls.Wait()
		return order
	}
}

func TestQueueOrder(t *testing.T) {
	cost := func(subject rune) int64 {
		if subject == 'x' {
			return 2
		}
		return 1
	}
	for name, c := range map[string]struct {
		capacity     int64
		maxQueued    int
		arrive, want string
	}{
		"subjects take turns":                 {1, 99, "aaaaabb", "ababaaa"},
		"a full queue drops from the longest": {1, 3, "aaaaab", "aAAbaa"},
		"a large call is not passed":          {2, 99, "axaa", "axaa"},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := newFairQueue(99, c.capacity, c.maxQueued, 99)
			if got := queueUp(t.Context(), g, c.arrive, cost)(); got != c.want || len(g.lines) != 0 || g.used != 0 {
				t.Errorf("%s: got %s, want %s; %d lines remain", name, got, c.want, len(g.lines))
			}
		})
	}
}

func TestNobodyQueuesForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newFairQueue(99, 0, 9, 9)
		leave, _ := g.enter(t.Context(), "a", 1, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := g.enter(ctx, "a", 1, 0); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		_, err := g.enter(t.Context(), "a", 1, 0)
		wantBusy(t, err, "queued for")
		leave()
		leave()
		if g.queued() != 0 || len(g.lines) != 0 {
			t.Errorf("%d are still queued", g.queued())
		}
	})
}

func TestAFloodDoesNotHoldUpAnotherSubject(t *testing.T) {
	for _, maxRunning := range []int{2, 16} {
		onFakePool(t, Config{Size: 1, MaxRunning: maxRunning}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			settle()
			var calls sync.WaitGroup
			for range 100 {
				calls.Go(func() { mustRun(t, p, job("flood", wire.Python, "")) })
			}
			time.Sleep(4 * fakeStartTime)
			if r := mustRun(t, p, job("b", wire.Python, "")); r.LeaseTime > 3*fakeStartTime {
				t.Errorf("with %d running, the other subject waited %v", maxRunning, r.LeaseTime)
			}
			calls.Wait()
		})
	}
}
