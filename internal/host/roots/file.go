package roots

import "os"

// A File is an open file or folder that has passed every check. A regular one is
// a wire.Source. Renaming or relinking its path no longer affects it.
type File struct {
	// Path is absolute, with its links resolved. It is untrusted text.
	Path string
	// Info is as it was on opening.
	Info Info

	set  *Set
	file *os.File
	id   identity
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
	return &File{Path: f.path, Info: f.info(), set: s, file: file, id: f.identity()}, nil
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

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
