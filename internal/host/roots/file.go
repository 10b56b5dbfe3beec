package roots

import (
	"io"
	"os"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/wire"
)

// A File is an open file or folder that has passed every check. A regular one is
// a wire.Source, with stand-ins for its credentials. Renaming or relinking its path no longer affects it.
type File struct {
	// Path is absolute, with its links resolved. It is untrusted text.
	Path string
	// Info is as it was on opening.
	Info Info

	set  *Set
	file *os.File
	id   identity
	// view is nil if `allow` lifts the masking.
	view *mask.View
}

// Open opens a regular file or a folder for reading. The path is absolute, a file
// URL, under "~", or relative to one of the roots.
func (s *Set) Open(path string) (*File, error) {
	l := s.lookup()
	f, err := l.find(path)
	if err != nil {
		return nil, err
	}
	defer f.close()
	file, err := l.read(f.node)
	if err != nil {
		return nil, about(path, err)
	}
	opened := &File{Path: f.path, Info: f.info(), set: s, file: file, id: f.identity()}
	if name, masked := l.maskedAs(f.path); masked {
		opened.view = mask.NewView(file, opened.Size(), name)
	}
	return opened, nil
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if f.view == nil {
		return f.file.ReadAt(p, offset)
	}
	return f.view.ReadAt(p, offset)
}

// Lines implements wire.Lined: masking moves no line end.
func (f *File) Lines() wire.Source { return io.NewSectionReader(f.file, 0, f.Size()) }

// Masks is false if `allow` lifts the masking.
func (f *File) Masks() bool { return f.view != nil }

// Masked returns the kinds of credentials that were replaced in what has been read.
func (f *File) Masked() []string {
	if f.view == nil {
		return nil
	}
	return f.view.Kinds()
}

// Size is the file's length when it was opened.
func (f *File) Size() int64 { return f.Info.Size }

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

// reopen pins again a file that was judged earlier, provided that it is still the
// one at its path.
func (l *lookup) reopen(path string, id identity) (*node, error) {
	n, err := l.open(path)
	if err == nil && n.identity() != id {
		n.close()
		return nil, changed()
	}
	return n, err
}
