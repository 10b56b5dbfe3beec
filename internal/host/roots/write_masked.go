package roots

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"

	"cofferdam/internal/base/mask"
)

// A Former is a file as it is before a change, with and without its credentials.
type Former struct {
	mask.Masked
	exposure exposure
}

// An exposure is who is given a file's credentials.
type exposure int

const (
	toNobody exposure = iota
	toCode
	toAll
)

func (w *Writer) exposure(path string, size int64, head func() []byte) exposure {
	switch name, masked := w.l.maskedAs(path); {
	case !masked:
		return toAll
	case !w.l.maskedInBox(path, name, size, head):
		return toCode
	}
	return toNobody
}

func (w *Writer) exposureOf(path string, data []byte) exposure {
	return w.exposure(path, int64(len(data)), func() []byte { return headOf(bytes.NewReader(data)) })
}

// Former masks the content of the file at a resolved path, as read_file does.
func (w *Writer) Former(path string, data []byte) Former {
	name, masked := w.l.maskedAs(path)
	if !masked {
		return Former{mask.None(data), toAll}
	}
	f := Former{Masked: mask.New(data, name), exposure: toAll}
	if len(f.Found) > 0 {
		f.exposure = w.exposureOf(path, data)
	}
	return f
}

// Unmask returns what to write at a path for data, with the credentials of old in
// place of their stand-ins. Others gives the other files that the same change
// replaces or removes, from which a stand-in may have moved. No credential goes
// where more would be given it than now.
func (w *Writer) Unmask(path string, old Former, data []byte, others func() []Former) ([]byte, error) {
	name, masked := w.l.maskedAs(path)
	if !masked {
		name = filepath.Base(path)
	}
	restored, err := old.Restore(data, name)
	if errors.Is(err, mask.ErrUnknown) || err == nil && len(old.Found) == 0 && mask.MayHaveStandIns(data) {
		var moved []mask.Masked
		for _, other := range others() {
			if len(other.Found) > 0 && other.exposure >= w.exposureOf(path, data) {
				moved = append(moved, other.Masked)
			}
		}
		restored, err = old.Restore(data, name, moved...)
	}
	if err == nil && len(old.Found) > 0 && !bytes.Equal(restored, data) && w.exposureOf(path, restored) > old.exposure {
		err = errors.New("the file would no longer be taken for settings, and code would be given its credentials; keep its form, or take the stand-ins out")
	}
	if err != nil {
		return nil, &Error{Kind: Unreadable, Path: path, Reason: err.Error()}
	}
	return restored, nil
}

// judgeUncovering refuses to move a file to where fewer of its credentials would be masked.
func (w *Writer) judgeUncovering(n *node, to string) error {
	name, masked := w.l.maskedAs(n.path)
	if !masked || !n.isRegular() {
		return nil
	}
	file, err := w.l.read(n)
	if err != nil {
		return err
	}
	defer file.Close()
	size, head := n.info().Size, func() []byte { return headOf(file) }
	newName, _ := w.l.maskedAs(to)
	wider := w.exposure(to, size, head) > w.exposure(n.path, size, head)
	if !wider && mask.Alike(name, newName) {
		return nil
	}
	here, there := mask.NewView(file, size, name), mask.NewView(file, size, newName)
	const piece = 1 << 20
	a, b := make([]byte, min(size, piece)), make([]byte, min(size, piece))
	for offset := int64(0); offset < size; offset += piece {
		read, err := here.ReadAt(a, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(here.Kinds()) == 0 {
			continue
		}
		_, _ = there.ReadAt(b, offset) // if it fails, the two differ
		if wider || !bytes.Equal(a[:read], b[:read]) {
			return denial("masking", "a file holds credentials that would be masked less under its new name; a person can make this move by hand")
		}
	}
	return nil
}
