package roots

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/denylist"
)

// A Type is what kind of thing is at a path.
type Type string

// The types.
const (
	Nothing Type = ""
	Regular Type = "file"
	Link    Type = "link"
	Folder  Type = "folder"
)

// A State is what is at a path. The journal stores it.
type State struct {
	Type Type        `json:"type,omitempty"`
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	// Sum is the SHA-256 of a file's bytes, in hex. Survey also gives a folder one.
	Sum    string `json:"sha256,omitempty"`
	Target string `json:"target,omitempty"`
	// Owner is nil for what is yet to be made.
	Owner *Owner `json:"owner,omitempty"`
}

// An Owner is a user and a group, by number.
type Owner struct {
	User  uint32 `json:"uid"`
	Group uint32 `json:"gid"`
}

// SameContent compares all but modes and owners.
func (s State) SameContent(other State) bool {
	return s.Type == other.Type && s.Sum == other.Sum && s.Target == other.Target
}

// Same also compares the modes of files.
func (s State) Same(other State) bool {
	return s.SameContent(other) && (s.Type != Regular || s.Mode == other.Mode)
}

// pin returns nil if nothing is at path, or if one of its folders is not one.
func (w *Writer) pin(path string) (*node, error) {
	if top, _ := w.l.holding(path); top == path {
		return w.folder(path)
	}
	folder, err := w.folder(filepath.Dir(path))
	var n *node
	if err == nil {
		folder.close()
		n, err = w.l.open(path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	return n, err
}

// Inspect says what is at path, and follows no link. It returns a file's bytes
// too if there are at most keep. It refuses what may not be replaced or removed
// for what it is; for its name, see Judge.
func (w *Writer) Inspect(path string, keep int64) (State, []byte, error) {
	n, err := w.pin(path)
	if err != nil {
		return State{}, nil, w.about(path, err)
	} else if n == nil {
		return State{}, nil, nil
	}
	defer n.close()
	state, err := w.describe(n)
	var data []byte
	if err == nil && state.Type == Regular {
		data, err = w.hash(n, &state, keep)
	}
	if err != nil {
		return State{}, nil, w.about(path, err)
	}
	return state, data, nil
}

func (w *Writer) describe(n *node) (state State, err error) {
	state = State{Mode: fs.FileMode(n.Mode).Perm(), Owner: &Owner{n.Uid, n.Gid}}
	switch {
	case n.isDir():
		state.Type = Folder
	case n.isLink():
		state.Type, state.Mode = Link, 0
		if state.Target, err = readLink(n); err == nil && !utf8.ValidString(state.Target) {
			err = notUTF8()
		}
	case !n.isRegular():
		err = denial("special-file", "it is a FIFO, socket or device, and no flag lets one be changed")
	case n.Nlink > 1 && !w.restoring:
		err = denial("hard-link", "the file has another name, which may lie outside the folder; a person can replace it with a copy of itself")
	case n.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 && !w.restoring:
		err = setuidDenial()
	default:
		state.Type, state.Size = Regular, int64(n.Size)
	}
	return state, err
}

func (w *Writer) hash(n *node, state *State, keep int64) ([]byte, error) {
	file, err := w.l.read(n)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if !w.restoring && isPrivateKey(file) && !w.allowedByName(denylist.Fold(n.path), nil) {
		return nil, denial("private-key", "the file is a private key; %s", allowWriteCure)
	}
	var data bytes.Buffer
	sum := sha256.New()
	var to io.Writer = sum
	if state.Size <= keep {
		data.Grow(int(state.Size))
		to = io.MultiWriter(sum, &data)
	}
	if size, err := io.Copy(to, io.LimitReader(file, state.Size+1)); err != nil {
		return nil, err
	} else if size != state.Size {
		return nil, Changed("")
	}
	state.Sum = hex.EncodeToString(sum.Sum(nil))
	return data.Bytes(), nil
}

// Entries returns the paths of all that a folder holds, hidden or not.
func (w *Writer) Entries(path string) ([]string, error) {
	folder, err := w.folder(path)
	if err != nil {
		return nil, w.about(path, err)
	}
	defer folder.close()
	names, complete, err := w.l.names(folder)
	if err == nil && !complete {
		err = tooManyEntries()
	}
	if err != nil {
		return nil, w.about(path, err)
	}
	for i, name := range names {
		names[i] = filepath.Join(path, name)
	}
	return names, nil
}

func tooManyEntries() *Error {
	return &Error{Kind: Unreadable, Reason: fmt.Sprintf("it holds more than %d entries, which is too many to check; move it in parts", MaxEntries)}
}

// Survey is Inspect for something that is to be moved. It judges all that would
// move, both where it is and where it would be: or else a move could take a file
// off the deny list, or put one where it runs. A folder's Sum covers the names
// and sizes of what is in it, but not the bytes, which a move cannot harm.
func (w *Writer) Survey(from, to string) (State, error) {
	sum, left := sha256.New(), MaxEntries
	var visit func(path string) error
	visit = func(path string) error {
		if left--; left < 0 {
			return tooManyEntries()
		}
		if err := w.Judge(path, State{}); err != nil {
			return err
		}
		n, err := w.pin(path)
		if err != nil {
			return err
		} else if n == nil {
			return fs.ErrNotExist
		}
		below := relative(path, from)
		state, err := w.describe(n)
		if err == nil {
			err = w.judgeUncovering(n, filepath.Join(to, below))
		}
		n.close()
		if err != nil {
			return err
		}
		if err := w.Judge(filepath.Join(to, below), state); err != nil {
			return err
		}
		fmt.Fprintf(sum, "%q %s %q %d\n", below, state.Type, state.Target, state.Size)
		if state.Type != Folder {
			return nil
		}
		entries, err := w.Entries(path)
		for i := 0; err == nil && i < len(entries); i++ {
			err = visit(entries[i])
		}
		return err
	}
	if err := visit(from); err != nil {
		// The error does not name an entry that a listing would hide.
		if e, ok := errors.AsType[*Error](err); ok && e.Path == to {
			return State{}, e
		}
		return State{}, w.about(from, err)
	}
	state, _, err := w.Inspect(from, 0)
	if state.Type == Folder {
		state.Sum = hex.EncodeToString(sum.Sum(nil))
	}
	return state, err
}
