package vmpool

import (
	"context"
	"fmt"
	"time"
)

// A queued call holds its arguments in memory, so the queues are bounded.
const (
	maxQueued           = 1024
	maxQueuedPerSubject = 256
	maxWaitingForRoom   = 512
	// maxQueueTime is longer than most clients wait for an answer.
	maxQueueTime = 2 * time.Minute
)

// A Quota is what one subject may ask of the pool. Zero is no limit.
type Quota struct {
	// PerMinute caps the calls admitted in any 60 seconds.
	PerMinute int
	// Concurrent calls run at once; the rest queue.
	Concurrent int
}

// A BusyError refuses a call before any of it has run, so it is safe to repeat.
// Its text is fit for the caller.
type BusyError struct {
	Reason     string
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason }

func errShuttingDown() error {
	return &BusyError{Reason: "the server is shutting down", RetryAfter: 5 * time.Second}
}

// Admit waits until the subject's quota has room for one more call, which it
// counts as running until release. The error is a *BusyError or ctx's.
func (p *Pool) Admit(ctx context.Context, subject string, quota Quota) (release func(), err error) {
	wait, err := p.rates.Take(ctx, subject, quota.PerMinute)
	if err != nil {
		return nil, err
	}
	if wait > 0 {
		return nil, &BusyError{
			Reason:     fmt.Sprintf("this subject has made its %d calls a minute", quota.PerMinute),
			RetryAfter: wait,
		}
	}
	return p.quotas.enter(ctx, subject, quota.Concurrent, 0)
}
