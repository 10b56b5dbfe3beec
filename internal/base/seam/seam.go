//go:build !controls

// Package seam lets the lab's controls take one guard away at a time, to show that
// a chain is stopped by that guard and by nothing else.
//
// That works only in a build with the tag "controls", which a test makes and throws
// away. In any other, Off is false, and the compiler drops the branch behind it.
// A seam reaches no further than the lab's own process: not into a box or a jail.
package seam

// Off reports whether a guard has been taken away. The name must be a literal, since
// a test pairs each one in the source with a chain.
func Off(string) bool { return false }

// Without runs f, with the guard taken away if this build allows it.
func Without(_ string, f func()) { f() }
