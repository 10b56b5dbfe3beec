package jail

import (
	"slices"

	"cofferdam/internal/box/proctree"
)

// chain lists the jail's processes from the outermost bubblewrap down to the
// program, which must have started. They stay the same for the jail's life.
func (p *Process) chain() []int {
	p.findChain.Do(func() {
		for next := []int{p.cmd.Process.Pid}; len(next) > 0; next = proctree.Children(next[0]) {
			if p.pids = append(p.pids, next[0]); proctree.ReadStatus(next[0]).Name() != "bwrap" {
				break
			}
		}
		if p.nests {
			p.nested = proctree.Children(p.pids[len(p.pids)-1])
		}
	})
	return p.pids
}

// Runnable says that nobody has killed or stopped the jail, once its program has
// answered. It learns of that sooner than Exited does. A nested sandbox may be
// stopped, since it may be dozing.
func (p *Process) Runnable() bool {
	return !slices.ContainsFunc(p.chain(), func(pid int) bool { return !proctree.ReadStatus(pid).Runnable() }) &&
		!slices.ContainsFunc(p.nested, func(pid int) bool { return !proctree.ReadStatus(pid).Alive() })
}

// FiltersItself says that the program, once it has answered, has added a seccomp
// filter to those that it was started with, which its parent has too. It is
// false before Linux 5.9, which does not count them.
func (p *Process) FiltersItself() bool {
	pids := p.chain()
	filters := func(fromEnd int) int { return proctree.ReadStatus(pids[len(pids)-fromEnd]).SeccompFilters() }
	return len(pids) > 1 && filters(1) > filters(2)
}
