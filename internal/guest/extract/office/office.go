// Package office reads the documents that are ZIP archives of XML. It trusts
// nothing in them: sizes are checked before a part is unpacked, nothing is
// unpacked to disk, and no macro, formula or outside reference is followed.
//
// Whatever changes the meaning is kept, or marked as left out, in the notation
// that web pages get.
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
	"slices"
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
	// ErrOtherArchive is returned for a ZIP archive that is not a document.
	ErrOtherArchive = errors.New("not a document")
	// ErrTooLarge is wrapped by the error for a file that unpacks to too much.
	ErrTooLarge = errors.New("the file is too large once unpacked, and may be a zip bomb")
)

// A File is an open document.
type File struct {
	// Format is "docx", "xlsx", "pptx", "odt", "ods", "odp" or "epub".
	Format string
	// Notes say how the text written so far differs from the file.
	Notes []string
	// Inserted, if set, gives the text of a file that a docx holds whole as part of its body.
	Inserted func(file []byte) (string, error)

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
	return f, f.openByMediaType()
}

// openByMediaType knows the formats that name themselves in their first part.
func (f *File) openByMediaType() error {
	var mediaType string
	if part := f.parts["mimetype"]; part != nil && part.UncompressedSize64 < 100 {
		b, err := f.read("mimetype")
		if err != nil {
			return err
		}
		mediaType = strings.TrimSuffix(strings.TrimSpace(string(b)), "-template")
	}
	switch strings.TrimPrefix(mediaType, "application/vnd.oasis.opendocument.") {
	case "text":
		f.Format, f.write = "odt", writeOpenText
	case "spreadsheet":
		f.Format, f.write = "ods", writeOpenSheets
	case "presentation", "graphics":
		f.Format, f.write = "odp", writeOpenSlides
	case "application/epub+zip":
		f.Format, f.write = "epub", writeBook
		return nil
	default:
		return ErrOtherArchive
	}
	manifest, err := f.tree("META-INF/manifest.xml", false)
	if manifest.find("encryption-data") != nil {
		return errors.New("the file is encrypted with a password; save a copy without one")
	}
	return err
}

func (f *File) note(text string) {
	if !slices.Contains(f.Notes, text) {
		f.Notes = append(f.Notes, text)
	}
}

// WriteText writes the file's text to w, and returns w's error as it is.
func (f *File) WriteText(w io.Writer) error { return f.write(f, w) }

// partKey allows for part names not being case-sensitive, and for Windows' slashes.
func partKey(name string) string {
	return strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(name, `\`, "/"), "/"))
}

// open starts on a part. An optional one that is missing reads as empty.
func (f *File) open(name string, required bool) (*cursor, error) {
	if !required && f.parts[partKey(name)] == nil {
		return newCursor(name, strings.NewReader("")), nil
	}
	r, err := f.unpack(name)
	if err != nil {
		return nil, err
	}
	return newCursor(name, r), nil
}

// tree returns the whole of a part, as the child of a node with no name.
func (f *File) tree(name string, required bool) (*node, error) {
	x, err := f.open(name, required)
	if err != nil {
		return nil, err
	}
	n := x.tree(element{})
	return n, x.err
}

func (f *File) read(name string) ([]byte, error) {
	r, err := f.unpack(name)
	if err != nil {
		return nil, err
	}
	b, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("the file is damaged: its part %q cannot be unpacked (%w)", name, err)
	}
	return b, nil
}

// unpack is the one way to a part's bytes.
func (f *File) unpack(name string) (io.Reader, error) {
	part := f.parts[partKey(name)]
	if part == nil {
		return nil, fmt.Errorf("the file is damaged: its part %q is missing", name)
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
	return r, nil
}

// A relationship leads from one part to another, or to an outside address.
type relationship struct{ kind, target string }

// relationships are those of one part, by ID and in order.
type relationships struct {
	byID map[string]string
	// addresses are the targets, by ID, that are not in the file.
	addresses map[string]string
	all       []relationship
}

func (f *File) relationships(part string) (relationships, error) {
	folder, name := path.Split(part)
	x, err := f.open(folder+"_rels/"+name+".rels", false)
	if err != nil {
		return relationships{}, err
	}
	rels := relationships{byID: map[string]string{}, addresses: map[string]string{}}
	for e := range x.descendants() {
		if e.name != "Relationship" {
			continue
		}
		target := e.attr("Target")
		switch {
		case e.attr("TargetMode") == "External":
			rels.addresses[e.attr("Id")] = target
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
