// Package released holds this tree to the released commit: what that version
// stored opens whole, what it offered still works, and its configs and tokens
// gain nothing. It trusts the checkout's history. `make compat` runs its tests,
// which have the build tag compat.
//
// Every list of what was released is taken from the released binary or its
// source. Where a test needs values, as for config keys and tool arguments, it
// first checks that the values leave nothing on that list out.
package released
