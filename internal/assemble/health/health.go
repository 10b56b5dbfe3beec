// Package health says whether a server could serve a call now. It trusts its
// checks. It does not trust whoever asks, who needs no token: they learn which
// check failed and not why, and cannot make the checks run more than once a second.
package health

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	// fresh is how long a verdict is given out again.
	fresh = time.Second
	// answerWithin is under the second that Kubernetes gives a probe by default.
	answerWithin = 500 * time.Millisecond
	// hungAfter is longer than any check waits by itself.
	hungAfter = 10 * time.Second
)

// A Check is one thing that every call needs.
type Check struct {
	// Problem is what anyone may be told when Run fails. Run's error is only logged.
	Problem string
	Run     func(context.Context) error
}

// A Monitor runs its checks when it is asked. It is safe for concurrent use.
type Monitor struct {
	checks []Check
	log    *slog.Logger

	mu sync.Mutex
	// done is closed at the end of the round that is under way, and else is nil.
	done chan struct{}
	// since is when that round began, or the last one ended.
	since   time.Time
	verdict error
}

// New returns a Monitor, which has nothing to close.
func New(log *slog.Logger, checks ...Check) *Monitor {
	return &Monitor{checks: checks, log: log, verdict: errors.New("the first checks have not ended")}
}

// Ready returns nil, or the Problem of the first check that failed. While the
// checks are slow it repeats its last verdict, so that busy is not taken for broken.
func (m *Monitor) Ready() error {
	if done := m.round(); done != nil {
		select {
		case <-done:
		case <-time.After(answerWithin):
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done != nil && time.Since(m.since) > hungAfter {
		m.conclude("the home folder does not answer", errors.New("a check has hung"))
	}
	return m.verdict
}

// round starts the checks if they are due, and returns what to wait on, if anything.
func (m *Monitor) round() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done == nil && time.Since(m.since) >= fresh {
		m.done, m.since = make(chan struct{}), time.Now()
		go m.run()
	}
	return m.done
}

func (m *Monitor) run() {
	ctx, cancel := context.WithTimeout(context.Background(), hungAfter)
	defer cancel()
	var problem string
	var cause error
	for _, check := range m.checks {
		if cause = check.Run(ctx); cause != nil {
			problem = check.Problem
			break
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conclude(problem, cause)
	close(m.done)
	m.done, m.since = nil, time.Now()
}

// conclude logs only a change, since probes come every few seconds.
func (m *Monitor) conclude(problem string, cause error) {
	was, failed := errors.AsType[failure](m.verdict)
	if cause == nil {
		if m.verdict = nil; failed {
			m.log.Info("ready again", "was", string(was))
		}
		return
	}
	if m.verdict = failure(problem); string(was) != problem {
		m.log.Error("not ready: "+problem, "cause", cause)
	}
}

type failure string

func (f failure) Error() string { return string(f) + "; the server's log has the cause" }

// Home checks that a file can be made in dir and filled.
func Home(dir string) Check {
	return Check{Problem: "the home folder is full or cannot be written", Run: func(context.Context) error {
		f, err := os.CreateTemp(dir, ".ready.*")
		if err != nil {
			return err
		}
		// Without a name, it cannot outlast a server that is killed.
		removed := os.Remove(f.Name())
		_, err = f.Write(make([]byte, 4<<10))
		return errors.Join(removed, err, f.Close())
	}}
}
