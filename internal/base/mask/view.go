package mask

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
)

// IsPacked reports whether a file's first bytes are those of a format that is never
// shown as it is, and that a stand-in could damage: ZIP, PDF, PNG, JPEG, OLE, gzip,
// Zstandard, xz or SQLite. Its text is masked once it has been converted.
func IsPacked(head []byte) bool {
	for _, magic := range [...]string{
		"PK\x03\x04", "%PDF-", "\x89PNG\r\n\x1a\n", "\xff\xd8\xff", "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
		"\x1f\x8b\x08", "\x28\xb5\x2f\xfd", "\xfd7zXZ\x00", "SQLite format 3\x00",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return true
		}
	}
	return false
}

// A View is a file with its credentials replaced. Every range of it agrees with
// every other, and costs only its own length and a margin. It is safe for
// concurrent use.
type View struct {
	file io.ReaderAt
	size int64
	name string

	mu sync.Mutex
	// opened says that the file's first bytes have been seen.
	opened, packed bool
	kinds          []string
}

// NewView reads nothing yet. Name is as for Apply.
func NewView(file io.ReaderAt, size int64, name string) *View {
	return &View{file: file, size: size, name: name}
}

// Kinds returns those of the credentials in what has been read.
func (v *View) Kinds() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.kinds)
}

// ReadAt implements io.ReaderAt.
func (v *View) ReadAt(p []byte, offset int64) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if offset < 0 || offset >= v.size {
		return 0, io.EOF
	}
	whole := offset == 0 && int64(len(p)) >= v.size
	if !v.opened && !whole {
		var head [16]byte
		n, _ := v.file.ReadAt(head[:], 0) // an error comes again below
		v.opened, v.packed = true, IsPacked(head[:n])
	}
	if v.packed {
		return v.file.ReadAt(p, offset)
	}
	var data []byte
	var from int64
	var err error
	if whole {
		data, err = v.read(p[:v.size], 0)
	} else if data, from, err = v.around(offset, len(p), reach+lookBack); bytes.IndexByte(data, 0) >= 0 {
		data, from, err = v.around(offset, len(p), 4*(reach+lookBack)) // it may be wide text
	}
	if err != nil {
		return 0, err
	}
	if !whole || !IsPacked(data) {
		for _, f := range Apply(data, v.name) {
			if from+int64(f.End) > offset && from+int64(f.Start) < offset+int64(len(p)) && !slices.Contains(v.kinds, f.Kind) {
				v.kinds = append(v.kinds, f.Kind)
			}
		}
	}
	n := copy(p, data[min(offset-from, int64(len(data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (v *View) around(offset int64, length int, margin int64) (data []byte, from int64, err error) {
	from = max(offset-margin, 0)
	data, err = v.read(make([]byte, min(offset+int64(length)+margin, v.size)-from), from)
	return data, from, err
}

// read gives less than the buffer holds if the file has shrunk.
func (v *View) read(buffer []byte, from int64) ([]byte, error) {
	n, err := v.file.ReadAt(buffer, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffer[:n], err
}
