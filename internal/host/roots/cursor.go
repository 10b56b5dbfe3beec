package roots

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A cursor holds the folder of the last path that was opened. The next is reached
// from there, so a walk's work is linear in its names and takes one descriptor.
// Every folder that it passes is checked as any node is.
type cursor struct {
	dir *node
	// path is how dir was asked for, which the file system may spell otherwise.
	path string
}

// keepPlace has open use a cursor until release is called.
func (l *lookup) keepPlace() (release func()) {
	if l.cursor != nil {
		return func() {}
	}
	l.cursor = &cursor{}
	return func() {
		l.cursor.drop()
		l.cursor = nil
	}
}

func (c *cursor) drop() {
	if c.dir != nil {
		c.dir.close()
	}
	*c = cursor{}
}

// open opens a path below the top of a root.
func (c *cursor) open(l *lookup, path, rootPath string) (*node, error) {
	for parent := filepath.Dir(path); c.path != parent; {
		var next string
		var n *node
		var err error
		switch {
		case c.dir == nil || !within(c.path, rootPath):
			next = rootPath
			n, err = l.openFromRoot(next, rootPath)
		case within(parent, c.path):
			name, _, _ := strings.Cut(relative(parent, c.path), "/")
			next = filepath.Join(c.path, name)
			n, err = c.step(l, name, next, rootPath)
		default:
			next = filepath.Dir(c.path)
			n, err = c.step(l, "..", next, rootPath)
		}
		if err != nil {
			return nil, err
		}
		c.drop()
		c.dir, c.path = n, next
	}
	return c.step(l, filepath.Base(path), path, rootPath)
}

// step follows no link: nothing can be opened below a handle on one.
func (c *cursor) step(l *lookup, name, path, rootPath string) (*node, error) {
	fd, err := unix.Openat(c.dir.fd(), name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return l.admit(os.NewFile(uintptr(fd), path), path, rootPath)
}
