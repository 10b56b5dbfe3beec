// Package released holds this tree to the released commit: what its user docs show
// still works, what it or an earlier format's commit stored opens whole, and their
// configs and tokens gain nothing. It trusts the checkout's history. `make compat`
// runs its tests, which have the build tag compat.
//
// A name is promised only if the released docs have it. Where a test needs values,
// as for config keys and tool arguments, it checks that they leave no such name out.
// Whatever is stored was stored by that commit's own binary.
package released
