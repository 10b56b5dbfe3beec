package audit

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// How many lines may be written at once, and then how often one.
const (
	// Refused requests of each kind and subject.
	refusalBurst, refusalInterval = 20, 5 * time.Second
	// Refused calls of each subject and outcome.
	rejectionBurst, rejectionInterval = 100, 10 * time.Second
	// Either of the two, in all.
	overallBurst, overallInterval = 1000, 500 * time.Millisecond

	// maxCounted is how many subjects' counts are kept apart between two flushes.
	maxCounted = 64
)

// A refusalClass is throttled apart from the others, so that a flood of one does
// not hide another.
type refusalClass struct {
	kind string
	writer
}

// A throttle decides which refusals get a line, and counts the rest.
type throttle struct {
	burst    int
	interval time.Duration

	mu         sync.Mutex
	overall    *rate.Limiter
	limiters   map[refusalClass]*rate.Limiter
	suppressed map[refusalClass]int
}

func newThrottle(burst int, interval time.Duration) *throttle {
	return &throttle{
		burst: burst, interval: interval, overall: rate.NewLimiter(rate.Every(overallInterval), overallBurst),
		limiters: map[refusalClass]*rate.Limiter{}, suppressed: map[refusalClass]int{},
	}
}

// allow makes a limiter only for a line that it allows, which bounds their number.
func (t *throttle) allow(class refusalClass, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.overall.TokensAt(now) < 1 {
		return false
	}
	if t.limiters[class] == nil {
		t.limiters[class] = rate.NewLimiter(rate.Every(t.interval), t.burst)
	}
	return t.limiters[class].AllowN(now, 1) && t.overall.AllowN(now, 1)
}

func (t *throttle) count(class refusalClass, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.suppressed[class] == 0 && len(t.suppressed) >= maxCounted {
		class.writer = writer{}
	}
	t.suppressed[class] += n
}

// admit allows or counts. With a yes it hands over the count since the last one.
func (t *throttle) admit(class refusalClass, now time.Time) (suppressed int, admitted bool) {
	if !t.allow(class, now) {
		t.count(class, 1)
		return 0, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	suppressed = t.suppressed[class]
	delete(t.suppressed, class)
	return suppressed, true
}

// drain hands over all the counts, and drops the limiters that are as good as new.
func (t *throttle) drain(now time.Time) map[refusalClass]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.limiters, func(_ refusalClass, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(t.burst) })
	counts := t.suppressed
	t.suppressed = map[refusalClass]int{}
	return counts
}
