package roots

import (
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/denylist"
	"cofferdam/internal/base/seam"
)

// MaxDepth is how many names below its root a path may have. It bounds what one
// path can cost the host, and is far beyond what real projects reach.
const MaxDepth = 256

// A lookup is one request's use of a Set. It remembers what it has learned of the
// server's own files and of file systems, and is not safe for concurrent use.
type lookup struct {
	*Set
	own    ownCheck
	system map[uint64]bool
	trail  trail
	// cursor is set while keepPlace lasts.
	cursor *cursor

	// gitFolders and checkouts are what is known of folders, by their paths.
	gitFolders map[string]bool
	checkouts  map[string]*checkout
	// sendsObject is set while a file is opened for the agent to take denied files out of.
	sendsObject bool
}

func (s *Set) lookup() *lookup {
	if seam.Off("roots") {
		s = &Set{guard: s.guard, roots: append([]root{{given: "/", real: "/"}}, s.roots...)}
	}
	return &lookup{Set: s, own: s.guard.own.check(), system: map[uint64]bool{}}
}

// A node is a file, folder or link that has passed every check. Its handle pins
// the file without opening it, so no driver ran and no FIFO blocked.
type node struct {
	handle *os.File
	// path is where the kernel says that it is.
	path string
	status
}

func (n *node) close() { _ = n.handle.Close() } // nothing was written

func (n *node) fd() int { return int(n.handle.Fd()) }

func (n *node) procPath() string { return "/proc/self/fd/" + strconv.Itoa(n.fd()) }

// open is the one function through which anything under a root is opened. The
// path is absolute, and its folders have passed through open already and were not
// links. If one has become a link since, os.Root keeps it from leading out of the
// root, and the kernel's name for what was opened gives it away.
//
// Deny patterns are not judged here, because an exception may lie below a denied
// folder: see judgePath.
func (l *lookup) open(path string) (*node, error) {
	rootPath, ok := l.holding(path)
	switch {
	case !ok:
		return nil, l.outsideDenial()
	case l.depth(path) > MaxDepth:
		return nil, tooDeep()
	case l.cursor != nil && path != rootPath:
		if n, err := l.cursor.open(l, path, rootPath); err == nil {
			return n, nil
		}
		l.cursor.drop() // its folder may have moved, so only the root can tell
	}
	return l.openFromRoot(path, rootPath)
}

func (l *lookup) openFromRoot(path, rootPath string) (*node, error) {
	// The final "/." keeps a FIFO that has taken the root's place from blocking.
	root, err := os.OpenRoot(rootPath + "/.")
	if err != nil {
		return nil, err
	}
	defer root.Close()
	handle, err := root.OpenFile(relative(path, rootPath), unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	return l.admit(handle, path, rootPath)
}

// admit makes a node of a handle, if that is at path and may be read. Otherwise
// it closes the handle.
func (l *lookup) admit(handle *os.File, path, rootPath string) (_ *node, err error) {
	n := &node{handle: handle}
	defer func() {
		if err != nil {
			n.close()
		}
	}()

	if n.path, err = os.Readlink(n.procPath()); err != nil {
		return nil, &Error{Kind: Unreadable, Reason: "its place cannot be checked: /proc is not mounted, or the path is too long"}
	}
	if n.path != path && (denylist.Fold(n.path) != denylist.Fold(path) || !within(n.path, rootPath)) {
		return nil, changed()
	}
	if n.status, err = statusAt(n.fd(), "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	device := n.identity().device
	system, known := l.system[device]
	if !known {
		if system, err = onSystemFS(n.fd(), &n.status); err != nil {
			return nil, err
		}
		l.system[device] = system
	}
	switch {
	case system:
		return nil, systemDenial()
	case l.own.holdsPath(n.path) || l.own.holds(&n.status):
		return nil, ownFileDenial()
	}
	return n, nil
}

// judgePath applies the checks that go by name. They come before the file system
// is asked, so that their denials cannot tell what exists.
func (l *lookup) judgePath(path string) error {
	if l.own.holdsPath(path) {
		return ownFileDenial()
	}
	if err := l.judgeWindowsNames(path); err != nil {
		return err
	}
	return denialFor(l.trail.judge(&l.guard.rules, path))
}

// read opens for reading the very file that a node pins.
func (l *lookup) read(n *node) (*os.File, error) {
	if !n.isRegular() && !n.isDir() {
		return nil, denial("special-file", "it is a FIFO, socket or device; only regular files and folders are readable, and no flag changes that")
	}
	if gitFolder, _ := l.objectIn(n.path); gitFolder != "" && n.isRegular() && !l.sendsObject {
		return nil, objectDenial()
	}
	// Without O_NONBLOCK, another process's lease on the file could hold this up.
	file, err := os.OpenFile(n.procPath(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if n.isRegular() && isPrivateKey(file) && !l.trail.judge(&l.guard.rules, n.path).Excepted {
		_ = file.Close() // nothing was written
		return nil, denial("private-key", "the file is a private key; %s", allowCure)
	}
	return file, nil
}

// isPrivateKey catches keys under names that no pattern foresees. Only how the
// file opens counts, so that code and prose about keys stay readable.
func isPrivateKey(file io.ReaderAt) bool {
	var start [64]byte
	n, _ := file.ReadAt(start[:], 0) // an error comes again when the file is read
	opening := strings.TrimLeft(string(start[:n]), "\ufeff \r\n")
	line, _, _ := strings.Cut(opening, "\n")
	return strings.HasPrefix(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY") ||
		strings.HasPrefix(line, "PuTTY-User-Key-File-") ||
		strings.HasPrefix(strings.Join(strings.Fields(opening), ""), `{"type":"service_account"`) // Google Cloud names these at random
}
