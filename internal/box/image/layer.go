package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// The names by which a layer deletes what earlier layers made, from the OCI
// image specification.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// applyLayer unpacks one layer over root. It refuses an entry that a link would
// take outside, and leaves out devices and FIFOs.
func applyLayer(root *os.Root, layer io.Reader) error {
	fresh := map[string]bool{} // what this layer made, which its whiteouts spare
	return eachEntry(layer, func(name string, header *tar.Header, content io.Reader) error {
		dir, base := path.Dir(name), path.Base(name)
		if base == opaqueMarker {
			return removeOlder(root, dir, fresh)
		}
		if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
			if hidden == "" || hidden == "." || hidden == ".." || fresh[path.Join(dir, hidden)] {
				return nil
			}
			return root.RemoveAll(path.Join(dir, hidden))
		}
		for p := name; p != "."; p = path.Dir(p) {
			fresh[p] = true
		}
		return placeEntry(root, name, header, content)
	})
}

// copyRegularFiles unpacks an archive whose files other code will open by path,
// and which may therefore hold no links.
func copyRegularFiles(root *os.Root, archive io.Reader) error {
	return eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		}
		return placeEntry(root, name, header, content)
	})
}

// eachEntry visits a tar's entries, with names that are clean and relative.
func eachEntry(archive io.Reader, visit func(name string, header *tar.Header, content io.Reader) error) error {
	entries := tar.NewReader(archive)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if name := entryName(header.Name); name != "." {
			if err := visit(name, header, entries); err != nil {
				return fmt.Errorf("%q: %w", header.Name, err)
			}
		}
	}
}

func entryName(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

func placeEntry(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	if err := makeParents(root, path.Dir(name)); err != nil {
		return err
	}
	if old, err := root.Lstat(name); err == nil && (!old.IsDir() || header.Typeflag != tar.TypeDir) {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}
	// Root will own everything, so what a container's own user could read must
	// be open to the box's.
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	if header.Uid != 0 {
		mode |= mode & 0o500 >> 6
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return errors.Join(root.MkdirAll(name, 0o700), root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(entryName(header.Linkname), name)
	case tar.TypeReg, tar.TypeGNUSparse:
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Chmod(mode|0o400), f.Close(), root.Chtimes(name, time.Time{}, header.ModTime))
	}
	return nil
}

// makeParents is MkdirAll without regard to the umask.
func makeParents(root *os.Root, dir string) error {
	if _, err := root.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(root, path.Dir(dir)); err != nil {
		return err
	}
	return makeFolder(root, dir)
}

// removeOlder empties dir of all that is not fresh.
func removeOlder(root *os.Root, dir string, fresh map[string]bool) error {
	entries, err := fs.ReadDir(root.FS(), dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !fresh[name] {
			err = errors.Join(err, root.RemoveAll(name))
		} else if entry.IsDir() {
			err = errors.Join(err, removeOlder(root, name, fresh))
		}
	}
	return err
}
