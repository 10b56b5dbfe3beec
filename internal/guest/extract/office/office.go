// Package office reads the text of docx, xlsx and pptx files. It trusts nothing
// in them: sizes are checked before a part is unpacked, nothing is unpacked to
// disk, and no macro, formula or outside reference is followed.
//
// Text is written as it is read, so a caller that has enough can stop the work
// by failing a write.
package office

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// Caps on what the parts that are read may unpack to.
const (
	maxUnpacked = 512 << 20
	// The XML of real files shrinks 5 to 50 times, and a bomb's about 1,000. Below
	// harmless, the ratio does not matter.
	maxRatio = 200
	harmless = 8 << 20
)

var (
	// ErrOtherArchive is returned for a ZIP archive that is none of the three formats.
	ErrOtherArchive = errors.New("not a docx, xlsx or pptx file")
	// ErrTooLarge is wrapped by the error for a file that unpacks to too much.
	ErrTooLarge = errors.New("the file is too large once unpacked, and may be a zip bomb")
)

// A File is an open docx, xlsx or pptx file.
type File struct {
	// Format is "docx", "xlsx" or "pptx".
	Format string

	main     string
	write    func(*File, io.Writer) error
	parts    map[string]*zip.File
	unpacked uint64
}

// Open finds out which format a ZIP archive is in.
func Open(r io.ReaderAt, size int64) (*File, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("the file starts as a ZIP archive or Office file, but is damaged or cut short (%w)", err)
	}
	f := &File{parts: make(map[string]*zip.File, len(archive.File))}
	for _, part := range archive.File {
		f.parts[partKey(part.Name)] = part
	}
	top, err := f.relationships("")
	if err != nil {
		return nil, err
	}
	for _, format := range []struct {
		name, usual string
		write       func(*File, io.Writer) error
	}{
		{"docx", "word/document.xml", writeDocument},
		{"xlsx", "xl/workbook.xml", writeWorkbook},
		{"pptx", "ppt/presentation.xml", writePresentation},
	} {
		main := top.target("officeDocument", format.usual)
		if path.Dir(main) == path.Dir(format.usual) && path.Ext(main) == ".xml" && f.parts[partKey(main)] != nil {
			f.Format, f.main, f.write = format.name, main, format.write
			return f, nil
		}
	}
	return nil, ErrOtherArchive
}

// WriteText writes the file's text to w, and returns w's error as it is.
func (f *File) WriteText(w io.Writer) error { return f.write(f, w) }

// partKey allows for part names not being case-sensitive, and for Windows' slashes.
func partKey(name string) string {
	return strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), "/"))
}

// open starts on a part. An optional one that is missing reads as empty.
func (f *File) open(name string, required bool) (*cursor, error) {
	part := f.parts[partKey(name)]
	if part == nil {
		if required {
			return nil, fmt.Errorf("the file is damaged: its part %q is missing", name)
		}
		return newCursor(name, strings.NewReader("")), nil
	}
	// archive/zip fails a part that outgrows its declared size, so that can be believed.
	size := part.UncompressedSize64
	if f.unpacked += min(size, maxUnpacked+1); f.unpacked > maxUnpacked || size > harmless && size/maxRatio > part.CompressedSize64 {
		return nil, fmt.Errorf("%w: its part %q grows from %d bytes to %d", ErrTooLarge, name, part.CompressedSize64, size)
	}
	r, err := part.Open()
	if err != nil {
		return nil, fmt.Errorf("the file is damaged: its part %q cannot be unpacked (%w)", name, err)
	}
	return newCursor(name, r), nil
}

// A relationship leads from one part to another, or to an outside address.
type relationship struct{ kind, target string }

// relationships are those of one part, by ID and in order.
type relationships struct {
	byID map[string]string
	all  []relationship
}

func (f *File) relationships(part string) (relationships, error) {
	folder, name := path.Split(part)
	x, err := f.open(folder+"_rels/"+name+".rels", false)
	if err != nil {
		return relationships{}, err
	}
	rels := relationships{byID: map[string]string{}}
	for e := range x.descendants() {
		if e.name != "Relationship" {
			continue
		}
		target := e.attr("Target")
		switch {
		case e.attr("TargetMode") == "External":
		case strings.HasPrefix(target, "/"):
			target = target[1:]
		default:
			target = path.Join(folder, target)
		}
		rels.byID[e.attr("Id")] = target
		rels.all = append(rels.all, relationship{path.Base(e.attr("Type")), target})
	}
	return rels, x.err
}

// target returns the first part of a kind, or else usual.
func (r relationships) target(kind, usual string) string {
	for _, rel := range r.all {
		if rel.kind == kind {
			return rel.target
		}
	}
	return usual
}
