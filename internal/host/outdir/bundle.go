package outdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"cofferdam/internal/base/units"
)

const (
	// MaxFileBytes is the most for one file in a Bundle.
	MaxFileBytes = 128 * units.MiB
	// sniffBytes of a file decide whether it is text.
	sniffBytes = 4096
)

// A Bundle is one call's files, for its subject to read. They are all in one temporary
// file with no name, so they take no memory, no root can lead to them, and nothing is
// left when the server ends, however it does. They come one at a time. Once it is
// finished, it is safe for concurrent use.
type Bundle struct {
	room  int64
	spool *os.File

	files   []File
	taken   map[string]bool // true for a file and false for a folder
	current *keeper
	end     int64
	lost    int
	reason  string
}

// A File is one of a Bundle's.
type File struct {
	// Path is a safe form of its path under out/, and Name is the guest's word for it.
	Path, Name string
	Size       int64
	// Text says that it opens as UTF-8 text does.
	Text bool

	offset int64
}

// NewBundle returns a Bundle with room for that many bytes. It must be closed.
func NewBundle(room int64) *Bundle { return &Bundle{room: room, taken: map[string]bool{}} }

// Save is as Batch.Save, but always returns a writer.
func (b *Bundle) Save(name string) io.WriteCloser {
	b.abandon()
	b.current = &keeper{bundle: b, name: name}
	if len(b.files) == maxFiles {
		b.current.err = errTooMany
	} else if b.spool == nil {
		b.spool, b.current.err = namelessFile()
	}
	return b.current
}

func (b *Bundle) abandon() {
	if b.current != nil {
		b.current.err = errCutShort
		_ = b.current.Close() // it reports through lose
	}
}

func (b *Bundle) lose(err error) {
	if b.lost++; b.lost > 1 {
		return
	}
	b.reason = err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		b.reason = "the server's temporary folder could not be written: " + errno.Error()
	}
}

// place gives a file a safe path that clashes with no other, so that a client can
// save them all in one folder.
func (b *Bundle) place(name string) (placed string) {
	names := strings.Split(safePath(name), "/")
	for i, name := range names {
		last := i == len(names)-1
		for n := 1; ; n++ {
			next := path.Join(placed, numbered(name, n))
			if isFile, taken := b.taken[next]; !taken || !isFile && !last {
				placed, b.taken[next] = next, last
				break
			}
		}
	}
	return placed
}

// Finish follows the last file. Lost counts those that are not in the Bundle, and
// reason says why the first is not.
func (b *Bundle) Finish() (lost int, reason string) {
	b.abandon()
	b.taken = nil
	return b.lost, b.reason
}

// Files returns the files that came whole, in their order.
func (b *Bundle) Files() []File { return b.files }

// Size is that of all its files together.
func (b *Bundle) Size() int64 { return b.end }

// Open finds a file by its Path. Reading fails once the Bundle is closed.
func (b *Bundle) Open(path string) (_ File, _ *io.SectionReader, found bool) {
	i := slices.IndexFunc(b.files, func(f File) bool { return f.Path == path })
	if i < 0 {
		return File{}, nil, false
	}
	return b.files[i], io.NewSectionReader(b.spool, b.files[i].offset, b.files[i].Size), true
}

// Close frees the files' room on the disk.
func (b *Bundle) Close() error {
	if b.spool == nil {
		return nil
	}
	return b.spool.Close()
}

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "cofferdam-out-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// A keeper keeps its first error for Finish, so that the call goes on.
type keeper struct {
	bundle *Bundle
	name   string
	size   int64
	head   []byte
	err    error
}

func (k *keeper) Write(p []byte) (int, error) {
	b, size := k.bundle, k.size+int64(len(p))
	if k.err == nil && size > int64(MaxFileBytes) {
		k.err = fmt.Errorf("a file may be at most %v; compress or split it", MaxFileBytes)
	}
	if k.err == nil && b.end+size > b.room {
		k.err = fmt.Errorf("the server has room for %v of one call's results; leave fewer or smaller files", units.Size(b.room))
	}
	if k.err == nil {
		_, k.err = b.spool.WriteAt(p, b.end+k.size)
		k.size, k.head = size, append(k.head, p[:min(len(p), sniffBytes-len(k.head))]...)
	}
	return len(p), nil
}

func (k *keeper) Close() error {
	b := k.bundle
	if b.current != k {
		return nil
	}
	if b.current = nil; k.err != nil {
		b.lose(k.err)
		if b.spool != nil {
			_ = b.spool.Truncate(b.end) // or else the next file is written over it
		}
		return nil
	}
	b.files = append(b.files, File{Path: b.place(k.name), Name: k.name, Size: k.size, Text: isText(k.head), offset: b.end})
	b.end += k.size
	return nil
}

func isText(head []byte) bool {
	if len(head) == sniffBytes { // its last character may be cut
		for cut := 1; cut < utf8.UTFMax && !utf8.Valid(head); cut++ {
			head = head[:len(head)-1]
		}
	}
	return utf8.Valid(head) && !bytes.ContainsRune(head, 0) && !bytes.HasPrefix(head, []byte("%PDF-"))
}
