package roots

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// A draft's name with one of these after it is in use for a moment.
const (
	// OutgoingSuffix is for what has left a path, in a swap that takes several steps.
	OutgoingSuffix = ".old"
	// The trial files on which an exchange is tried.
	emptyTrial, longTrial = ".0", ".1"
)

func (n name) with(suffix string) name { return name{n.folder, n.base + suffix} }

func (n name) status() (status, error) {
	return statusAt(n.folder.fd(), n.base, unix.AT_SYMLINK_NOFOLLOW)
}

func (n name) unlink() error { return unix.Unlinkat(n.folder.fd(), n.base, 0) }

// Swap has path and draft trade places. Before and after say which of them exist.
// Nothing is overwritten: whatever was at path is then at draft.
//
// That is one step where the file system can exchange two names. Elsewhere path
// is missing for a moment, and a swap that fails or is cut short needs Mend.
func (w *Writer) Swap(path, draft string, before, after State) error {
	if !isDraft(draft) {
		return notADraft()
	}
	return w.write(path, after, draft, func(path, draft name) error {
		if after.Type == Nothing {
			return rename(path, draft)
		}
		switch exchanges := w.canExchange(draft); {
		case exchanges && before.Type == Nothing:
			return rename(draft, path)
		case exchanges:
			return renameError(unix.Renameat2(draft.folder.fd(), draft.base, path.folder.fd(), path.base, unix.RENAME_EXCHANGE))
		case before.Type == Nothing:
			return place(draft, path)
		}
		outgoing := draft.with(OutgoingSuffix)
		if err := rename(path, outgoing); err != nil {
			return err
		}
		if err := place(draft, path); err != nil {
			return err
		}
		return rename(outgoing, draft)
	})
}

// canExchange tries it on two files beside a draft. Some shared folders drop the
// flags of a rename and report success, so that an exchange destroys one side.
func (w *Writer) canExchange(draft name) bool {
	device := draft.folder.identity().device
	if can, known := w.exchanges[device]; known {
		return can
	}
	empty, long := draft.with(emptyTrial), draft.with(longTrial)
	var err error
	for size, trial := range []name{empty, long} {
		fd, failure := unix.Openat(trial.folder.fd(), trial.base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if failure == nil {
			failure = errors.Join(unix.Ftruncate(fd, int64(size)), unix.Close(fd))
		}
		err = errors.Join(err, failure)
	}
	if err == nil {
		err = unix.Renameat2(empty.folder.fd(), empty.base, long.folder.fd(), long.base, unix.RENAME_EXCHANGE)
	}
	st, missing := empty.status()
	// The kernel's cache of names believes the file system. Only a removal asks it again.
	can := errors.Join(err, missing, empty.unlink(), long.unlink()) == nil && st.Size == 1
	if w.exchanges == nil {
		w.exchanges = map[uint64]bool{}
	}
	w.exchanges[device] = can
	return can
}

// place is rename for a file system that may overwrite in spite of the flag. A
// hard link cannot, but a folder has none, and nor have some file systems.
func place(from, to name) error {
	if unix.Linkat(from.folder.fd(), from.base, to.folder.fd(), to.base, 0) != nil {
		return rename(from, to)
	}
	return from.unlink()
}

// rename overwrites nothing. Where the flag for that is unknown or ignored, it
// does not cover something that is made at to between its look and its step.
func rename(from, to name) error {
	if _, err := to.status(); err == nil {
		return Changed("")
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := unix.Renameat2(from.folder.fd(), from.base, to.folder.fd(), to.base, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		err = unix.Renameat(from.folder.fd(), from.base, to.folder.fd(), to.base)
	}
	return renameError(err)
}

func renameError(err error) error {
	switch {
	case errors.Is(err, unix.EEXIST), errors.Is(err, unix.ENOENT):
		return Changed("")
	case errors.Is(err, unix.EXDEV):
		return &Error{Kind: Unreadable, Reason: "a move cannot cross from one mounted file system to another"}
	}
	return err
}

// Mend leaves a swap that stopped between its steps either made or not made, and
// does nothing to any other. If something new has come to path meanwhile, what had
// left it stays under the draft's name and OutgoingSuffix.
func (w *Writer) Mend(path, draft string) error {
	outgoing := draft + OutgoingSuffix
	var at [3]State
	for i, each := range [...]string{path, draft, outgoing} {
		var err error
		if at[i], _, err = w.Inspect(each, 0); err != nil {
			return err
		}
	}
	// Shared folders may number a file's two names differently, so its bytes must tell.
	linked := func(other State) bool { return other.Type != Nothing && other.Type != Folder && other.Same(at[0]) }
	if linked(at[2]) {
		return w.Discard(outgoing)
	}
	if linked(at[1]) {
		if err := w.Discard(draft); err != nil {
			return err
		}
		at[1] = State{}
	}
	switch {
	case at[2].Type == Nothing:
	case at[1].Type == Nothing:
		return w.Swap(outgoing, draft, at[2], State{})
	case at[0].Type == Nothing:
		return w.Swap(path, outgoing, State{}, at[2])
	}
	return nil
}

// Move renames from, which Survey found as want, to a path where nothing is.
func (w *Writer) Move(from, to string, want State) error {
	if now, err := w.Survey(from, to); err != nil {
		return err
	} else if !now.Same(want) {
		return Changed(from)
	}
	return w.write(to, want, from, func(to, from name) error { return rename(from, to) })
}

// Discard removes a draft, if it is there. A folder must be empty.
func (w *Writer) Discard(draft string) error {
	if !isDraft(draft) {
		return notADraft()
	}
	err := w.write(draft, State{}, draft, func(at, _ name) error {
		// A kill may have left these. Nearly always they are not there.
		for _, trial := range [...]string{emptyTrial, longTrial, OutgoingSuffix + emptyTrial, OutgoingSuffix + longTrial} {
			_ = at.with(trial).unlink()
		}
		err := at.unlink()
		if errors.Is(err, unix.EISDIR) {
			return unix.Unlinkat(at.folder.fd(), at.base, unix.AT_REMOVEDIR)
		}
		return err
	})
	if err != nil && kindOf(err) == Missing {
		return nil
	}
	return err
}

func notADraft() *Error { return invalid("a draft's name must start with " + DraftPrefix) }
