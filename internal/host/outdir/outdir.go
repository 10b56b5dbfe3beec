// Package outdir keeps the files that code leaves in out/: for a while in a Bundle,
// and for good in a Dir, in a new folder for each call. It trusts the folder that
// the operator named, and neither the names nor the bytes that come from a box.
//
// In a Dir it makes only regular files, never overwrites one, and sets no execute
// bit. It does not judge what they hold, and never deletes an earlier call's folder.
package outdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Results may be made from private data, so other users get no access.
	folderMode = 0o750
	fileMode   = 0o640

	// maxFiles bounds the inodes that one call can take on the host.
	maxFiles = 1000
)

var (
	errTooMany  = fmt.Errorf("at most %d files are saved; put them in one archive", maxFiles)
	errCutShort = errors.New("the call ended before the file had arrived whole")
)

// A Dir is the folder that --output-dir names.
type Dir struct{ path string }

// Open creates the folder if it is missing, and checks that it can be written.
func Open(dir string) (*Dir, error) {
	abs, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(abs, folderMode)
	}
	if err == nil {
		err = unix.Access(abs, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return nil, fmt.Errorf("--output-dir %s cannot be written: %w; name a folder that the server's user may write to", dir, err)
	}
	return &Dir{path: abs}, nil
}

// A Batch is one call's files. Its folder is made when the first one arrives.
type Batch struct {
	folder string

	mu       sync.Mutex
	root     *os.Root
	files    []*file
	delivery Delivery
}

// Begin starts the batch of a call. It touches nothing on disk.
func (d *Dir) Begin(callID string, now time.Time) *Batch {
	return &Batch{folder: filepath.Join(d.path, safeName(now.UTC().Format("20060102-150405-")+callID))}
}

// A Delivery says what became of a call's files.
type Delivery struct {
	// Folder is absolute, and empty if nothing was saved.
	Folder string
	Saved  []Saved
	// Lost counts the files that were not saved, and Reason says why the first was not.
	Lost   int
	Reason string
}

// Saved is one file on the host.
type Saved struct {
	// Name is what the guest called it, and Path where it is under the Delivery's
	// Folder. Both are untrusted text.
	Name, Path string
	Size       int64
}

// Save is a wire.Call's Save. It never fails the call: what cannot be saved is
// skipped, or removed if half written, and counted in the Delivery. A file counts as
// whole once its writer is closed.
func (b *Batch) Save(name string) (io.WriteCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, err := b.create(name)
	if err != nil {
		b.lose(err)
		return nil, nil // a nil writer skips the file
	}
	b.files = append(b.files, f)
	return f, nil
}

func (b *Batch) create(name string) (*file, error) {
	if len(b.files) == maxFiles {
		return nil, errTooMany
	}
	if b.root == nil {
		if err := b.makeFolder(); err != nil {
			return nil, err
		}
	}
	dir, base := path.Split(safePath(name))
	if dir != "" {
		if err := b.root.MkdirAll(dir, folderMode); err != nil {
			return nil, err
		}
	}
	// Different names can have the same safe form. There are at most maxFiles of them.
	for n := 1; ; n++ {
		safe := dir + numbered(base, n)
		out, err := b.root.OpenFile(safe, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		if err == nil {
			return &file{Saved: Saved{Name: name, Path: safe}, out: out}, nil
		}
		if !errors.Is(err, fs.ErrExist) || n > maxFiles {
			return nil, err
		}
	}
}

func (b *Batch) makeFolder() error {
	dir, name := filepath.Split(b.folder)
	if err := os.MkdirAll(dir, folderMode); err != nil { // it may have been cleared away
		return err
	}
	parent, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := parent.Mkdir(name, folderMode); err != nil {
		return err
	}
	b.root, err = parent.OpenRoot(name)
	return err
}

func (b *Batch) lose(err error) {
	if b.delivery.Lost++; b.delivery.Lost > 1 {
		return
	}
	// The rest of an operating system's error holds the guest's words.
	var errno syscall.Errno
	var pathErr *fs.PathError
	switch {
	case errors.As(err, &errno):
		b.delivery.Reason = "the output folder could not be written: " + errno.Error()
	case errors.As(err, &pathErr):
		b.delivery.Reason = "the output folder changed while it was being written"
	default:
		b.delivery.Reason = err.Error()
	}
}

// Finish ends the batch, once the call is over, and removes what is incomplete.
func (b *Batch) Finish() Delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.root == nil {
		return b.delivery
	}
	for _, f := range b.files {
		if !f.closed {
			_ = f.Close() // it is removed below
			f.err = errCutShort
		}
		if f.err != nil {
			_ = b.root.Remove(f.Path) // the Delivery already says that it is not to be trusted
			b.lose(f.err)
			continue
		}
		b.delivery.Saved = append(b.delivery.Saved, f.Saved)
	}
	_ = b.root.Close() // nothing is written through it
	b.root, b.files = nil, nil
	if len(b.delivery.Saved) > 0 {
		b.delivery.Folder = b.folder
	} else {
		_ = os.RemoveAll(b.folder) // only empty folders of this call's making
	}
	return b.delivery
}

// Discard removes what a finished batch has saved.
func (b *Batch) Discard() {
	if b.delivery.Folder != "" {
		_ = os.RemoveAll(b.folder) // it is this call's own, and nobody has been told of it
	}
}

// A file keeps its first error for the Delivery, so that a full disk loses the
// file and not the rest of the call's result.
type file struct {
	Saved
	out    *os.File
	err    error
	closed bool
}

func (f *file) Write(p []byte) (int, error) {
	if f.err == nil {
		_, f.err = f.out.Write(p)
		f.Size += int64(len(p))
	}
	return len(p), nil
}

func (f *file) Close() error {
	if !f.closed {
		f.closed, f.err = true, errors.Join(f.err, f.out.Close())
	}
	return nil
}
