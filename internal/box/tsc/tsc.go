// Package tsc measures the rate of the host's time-stamp counter. An emulated
// guest reads that same counter, but is too slow and uneven to measure it.
// It trusts the host's monotonic clock.
package tsc

import "time"

func read() uint64

// interval gives about one part in a million, with readings good to 100 ns.
const interval = 100 * time.Millisecond

// KHz takes a tenth of a second.
func KHz() int64 {
	firstCount, firstTime := sample()
	time.Sleep(interval)
	lastCount, lastTime := sample()
	return int64(float64(lastCount-firstCount) / lastTime.Sub(firstTime).Seconds() / 1000)
}

// sample reads both clocks together, keeping the try that was least disturbed.
func sample() (count uint64, at time.Time) {
	best := time.Hour
	for range 100 {
		before := time.Now()
		now := read()
		if gap := time.Since(before); gap < best {
			best, count, at = gap, now, before
		}
	}
	return count, at
}
