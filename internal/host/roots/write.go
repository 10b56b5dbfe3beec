package roots

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/denylist"
)

// DraftPrefix starts the name of a draft: a hidden file, link or folder that is
// about to take a path's place, or has just been put out of it.
const DraftPrefix = ".cofferdam-"

// A Writer changes what is in the folders of a Set, for one request. Its paths
// are absolute and have no links in them: see Resolve. It never writes into a
// file that exists. It makes a draft, and renames.
type Writer struct {
	l *lookup
	// restoring lifts the rules on names, links and modes.
	restoring bool
	// exchanges remembers, by device, what trying an exchange has shown.
	exchanges map[uint64]bool
}

// Writer treats all of s as writable.
func (s *Set) Writer() *Writer { return &Writer{l: s.lookup()} }

// Restorer is a Writer for putting back what the server's own journal says was
// in these folders, whatever the rules are now. It too follows no link.
func Restorer(folders []string) *Writer {
	s := &Set{guard: &Guard{rules: rules{Lists: denylist.Lists{Allow: []denylist.Pattern{denylist.NewPattern("*", "/**")}}}}}
	for _, folder := range folders {
		s.add(root{given: folder, real: folder})
	}
	return &Writer{l: s.lookup(), restoring: true}
}

// Folders returns the writable folders, with their links resolved.
func (w *Writer) Folders() []string {
	folders := make([]string, len(w.l.roots))
	for i, r := range w.l.roots {
		folders[i] = r.real
	}
	return folders
}

// A name is one entry of a folder that is held open.
type name struct {
	folder *node
	base   string
}

// write is the one function through which anything under a root is changed. It
// judges path for what is to be there, and gives change both names within
// folders that it holds open, so that no link can lead the change elsewhere. When
// it returns, the change is on the disk.
//
// It does not cover a process on the host that moves one of those folders out of
// the root between the two steps. The change then goes with the folder.
func (w *Writer) write(path string, after State, other string, change func(path, other name) error) error {
	// A draft has been judged under the name of its path.
	if err := w.Judge(path, after); err != nil && (!isDraft(path) || path != other) {
		return err
	}
	var names [2]name
	for i, each := range [...]string{path, other} {
		folder, err := w.folder(filepath.Dir(each))
		if err != nil {
			return w.about(path, err)
		}
		defer folder.close()
		names[i] = name{folder, filepath.Base(each)}
	}
	if err := change(names[0], names[1]); err != nil {
		return w.about(path, err)
	}
	err := syncFolder(names[0].folder)
	if names[1].folder.path != names[0].folder.path {
		err = errors.Join(err, syncFolder(names[1].folder))
	}
	if err != nil {
		return w.about(path, err)
	}
	return nil
}

// folder opens a folder through the one opener, a name at a time. It fails with
// ENOTDIR at a link.
func (w *Writer) folder(path string) (*node, error) {
	top, ok := w.l.holding(path)
	if !ok {
		return nil, w.outside()
	}
	for at := top; ; {
		n, err := w.l.open(at)
		if err != nil {
			return nil, err
		}
		if n.isDir() && at == path {
			return n, nil
		}
		n.close()
		if !n.isDir() {
			return nil, unix.ENOTDIR
		}
		next, _, _ := strings.Cut(relative(path, at), "/")
		at = filepath.Join(at, next)
	}
}

func syncFolder(folder *node) error {
	file, err := os.Open(folder.procPath())
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil && !errors.Is(err, unix.EINVAL) { // some file systems cannot
		return err
	}
	return nil
}

// Draft makes what is to be at path under the name draft, in a folder at or
// above path's. If it fails, part of the draft may be there.
func (w *Writer) Draft(draft, path string, after State, data []byte) error {
	if !isDraft(draft) {
		return notADraft()
	}
	if err := w.Judge(path, after); err != nil {
		return err
	}
	return w.write(draft, State{}, draft, func(at, _ name) error {
		switch after.Type {
		case Folder:
			err := unix.Mkdirat(at.folder.fd(), at.base, uint32(after.Mode))
			return errors.Join(err, adopt(at, after))
		case Link:
			err := unix.Symlinkat(after.Target, at.folder.fd(), at.base)
			return errors.Join(err, adopt(at, after))
		}
		fd, err := unix.Openat(at.folder.fd(), at.base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), draft)
		_, err = file.Write(data)
		return errors.Join(err, adopt(at, after), w.copyAttributes(path, fd), file.Chmod(after.Mode), file.Sync(), file.Close())
	})
}

func isDraft(path string) bool { return strings.HasPrefix(filepath.Base(path), DraftPrefix) }

// adopt gives a draft the owner of what it replaces. A new one that root makes
// gets its folder's, or else the folder's owner could not edit it.
func adopt(at name, after State) error {
	owner := after.Owner
	if owner == nil && os.Geteuid() == 0 {
		owner = &Owner{at.folder.Uid, at.folder.Gid}
	}
	st, err := statusAt(at.folder.fd(), at.base, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || owner == nil || *owner == (Owner{st.Uid, st.Gid}) {
		return err
	}
	err = unix.Fchownat(at.folder.fd(), at.base, int(owner.User), int(owner.Group), unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && after.Owner != nil {
		return &Error{Kind: Unreadable, Reason: "it belongs to another user or group, and replacing it would change that; run the server as its owner"}
	}
	return nil
}

// copyAttributes keeps the access list, the security label and the user's own
// extended attributes of the file at path, if there is one.
func (w *Writer) copyAttributes(path string, fd int) error {
	n, err := w.pin(path)
	if n == nil {
		return err
	}
	defer n.close()
	const most = 64 << 10 // the kernel's limit, on the list and on each value
	list, value := make([]byte, most), make([]byte, most)
	length, err := unix.Listxattr(n.procPath(), list)
	if err != nil || !n.isRegular() {
		return nil // the file system has none
	}
	for key := range strings.SplitSeq(string(list[:length]), "\x00") {
		if !strings.HasPrefix(key, "user.") && key != "system.posix_acl_access" && key != "security.selinux" {
			continue
		}
		if length, err = unix.Getxattr(n.procPath(), key, value); err == nil {
			err = unix.Fsetxattr(fd, key, value[:length], 0)
		}
		// Where a label cannot be set, the mount gives every file the same one.
		if err != nil && key != "security.selinux" {
			return err
		}
	}
	return nil
}

// Changed is the error for a path that is no longer as it was last seen.
func Changed(path string) *Error {
	return &Error{Kind: Unreadable, Path: path, Reason: "it has changed on the host meanwhile, and is left as it is; start again from what is there now"}
}

// about is the package's about, in the words of writing.
func (w *Writer) about(path string, err error) *Error {
	known, isKnown := errors.AsType[*Error](err)
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case isKnown && known.Rule == w.l.outsideDenial().Rule:
		err = w.outside()
	case isKnown && known.Rule == ownFileDenial().Rule:
		err = ownWriteDenial()
	case isKnown, errno == 0, errno == unix.ENOENT, errno == unix.ENOTDIR:
	case errors.Is(err, fs.ErrPermission):
		err = &Error{Kind: Unreadable, Reason: "the user that the server runs as has no permission to change it"}
	default:
		err = &Error{Kind: Unreadable, Reason: "it cannot be written: " + errno.Error()}
	}
	return about(path, err)
}
