//go:build controls

package seam

import "sync"

// removed is global so that no type of the shipped program has a field for it.
var removed sync.Map

// Off reports whether a guard has been taken away.
func Off(guard string) bool {
	_, off := removed.Load(guard)
	return off
}

// Without runs f with the guard taken away from the whole process.
func Without(guard string, f func()) {
	removed.Store(guard, true)
	defer removed.Delete(guard)
	f()
}
