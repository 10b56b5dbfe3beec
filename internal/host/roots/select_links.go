package roots

import (
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"cofferdam/internal/wire"
)

// follow returns what a link comes as. One that leads to something else that is
// brought in stays a link, and one that leads elsewhere in the roots is a copy.
func (c *selector) follow(link Item, in scope) (Item, error) {
	_, leads := c.leadsTo[link.Path]
	mayStay := !leads && !c.named[link.Path] && link.Path != wire.OutFolder
	_, inner := under(c.named, path.Join(path.Dir(link.Path), link.Target))
	// In the copy of a linked folder, a target may mean something else.
	at, _ := c.place(link.HostPath)
	inner = inner && mayStay && !path.IsAbs(link.Target) && at == link.Path

	n, err := c.resolve(filepath.Dir(link.HostPath), filepath.Base(link.HostPath), false)
	if err != nil {
		if inner && kindOf(err) != Denied {
			err = nil // as broken as it is on the host
		}
		return link, err
	}
	defer n.close()
	if target, ok := c.place(n.path); ok && mayStay {
		if !inner {
			link.StandsIn, link.HostTarget = true, link.Target
			link.Target, err = filepath.Rel(path.Dir(link.Path), target)
		}
		return link, err
	}
	for above := in.above; above != nil; above = above.above {
		if above.id == n.identity() {
			return link, syscall.ELOOP
		}
	}
	if n.info().Special {
		return link, syscall.EINVAL
	}
	standIn := Item{Path: link.Path, HostPath: n.path, StandsIn: true}
	standIn.describe(&n.status)
	c.journaled[n.path] = n.isRegular() // its folder may never be listed
	return standIn, nil
}

// place returns where in the box a host's path goes, if it is under a named one.
func (c *selector) place(hostPath string) (string, bool) {
	top, ok := under(c.placed, hostPath)
	if !ok {
		return "", false
	}
	return path.Join(c.placed[top], relative(hostPath, top)), true
}

// under returns the nearest key that is a clean path or a folder above it.
func under[V any](tops map[string]V, name string) (top string, ok bool) {
	for name != ".." && !strings.HasPrefix(name, "../") {
		if _, ok := tops[name]; ok {
			return name, true
		}
		if name == "." || name == "/" {
			break
		}
		name = path.Dir(name)
	}
	return "", false
}

// depthOf counts the names of a path in a box.
func depthOf(name string) int {
	if name == "." {
		return 0
	}
	return 1 + strings.Count(name, "/")
}
