package state

import (
	"context"
	"maps"
	"sort"
	"sync"
	"time"
)

// nonceTable forgets with its process. That is safe only while the key that
// signs the nonces does too.
type nonceTable struct {
	now func() time.Time

	mu    sync.Mutex
	spent map[string]time.Time
	swept time.Time
}

func (t *nonceTable) Spend(ctx context.Context, nonce string, expires time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	if now.After(expires) {
		return ErrExpired
	}
	if _, spent := t.spent[nonce]; spent {
		return ErrSpent
	}
	if now.Sub(t.swept) > time.Minute {
		t.swept = now
		maps.DeleteFunc(t.spent, func(_ string, expires time.Time) bool { return now.After(expires) })
	}
	t.spent[nonce] = expires
	return nil
}

// rateTable holds the times of each key's calls in the last minute. A token
// bucket would be smaller, but lets twice the rate through in its first minute.
type rateTable struct {
	now func() time.Time

	mu    sync.Mutex
	calls map[string][]time.Time
	swept time.Time
}

func (t *rateTable) Take(ctx context.Context, key string, perMinute int) (time.Duration, error) {
	if err := ctx.Err(); err != nil || perMinute <= 0 {
		return 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	since := now.Add(-time.Minute)
	if t.swept.Before(since) {
		t.swept = now
		maps.DeleteFunc(t.calls, func(_ string, calls []time.Time) bool { return calls[len(calls)-1].Before(since) })
	}
	calls := t.calls[key]
	calls = calls[sort.Search(len(calls), func(i int) bool { return calls[i].After(since) }):]
	if len(calls) >= perMinute {
		return calls[len(calls)-perMinute].Sub(since), nil
	}
	t.calls[key] = append(calls, now)
	return 0, nil
}
