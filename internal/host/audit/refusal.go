package audit

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Anyone who can reach the port can be refused, so these bound how fast a
// stranger can fill the disk. They hold for each kind apart, so that a flood of
// one kind does not hide another.
const (
	refusalBurst    = 20
	refusalInterval = 5 * time.Second
	maxRefusalField = 300
)

// Refused records a refused request, or past a bounded rate only counts it. It
// has no error, since the request is refused either way.
func (l *Log) Refused(r Refusal) {
	var admitted bool
	if r.Suppressed, admitted = l.refusals.admit(r.Kind, l.config.Now()); !admitted {
		return
	}
	for _, field := range []*string{&r.Reason, &r.Remote, &r.Subject, &r.TokenID} {
		*field = clip(l.redact(*field), maxRefusalField)
	}
	l.report(l.write(EventRefused, r))
}

// flushRefusals records the counts that no later refusal has carried.
func (l *Log) flushRefusals() (err error) {
	for kind, n := range l.refusals.drain() {
		err = errors.Join(err, l.write(EventRefused, Refusal{Kind: kind, Suppressed: n}))
	}
	return err
}

type throttle struct {
	mu         sync.Mutex
	limiters   map[string]*rate.Limiter
	suppressed map[string]int
}

// admit also hands over the count of those turned down since the last one admitted.
func (t *throttle) admit(kind string, now time.Time) (suppressed int, admitted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.limiters[kind] == nil {
		t.limiters[kind] = rate.NewLimiter(rate.Every(refusalInterval), refusalBurst)
	}
	if !t.limiters[kind].AllowN(now, 1) {
		t.suppressed[kind]++
		return 0, false
	}
	suppressed = t.suppressed[kind]
	delete(t.suppressed, kind)
	return suppressed, true
}

func (t *throttle) drain() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.suppressed
	t.suppressed = map[string]int{}
	return counts
}

func newThrottle() *throttle {
	return &throttle{limiters: map[string]*rate.Limiter{}, suppressed: map[string]int{}}
}
