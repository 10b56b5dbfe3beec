package extract

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// pdfTraits are what a glance at a PDF's bytes shows. They only decide whether a
// closer look, which takes another program, is worth its time.
type pdfTraits struct {
	// remarks says that it may have form fields or comments.
	remarks bool
	// shifts says that it may have raised or lowered text.
	shifts bool
	// largeImages counts the pictures that could be a whole page.
	largeImages int
}

func traitsOf(path string) (t pdfTraits, err error) {
	file, err := os.Open(path)
	if err != nil {
		return t, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return t, err
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return t, fmt.Errorf("the PDF could not be read in the box: %w", err)
	}
	defer func() { err = unix.Munmap(data) }()
	t.glance(data, true)
	t.shifts = mayShiftText(data)
	return t, nil
}

// glance looks at the name after each /Subtype, also among the objects that are compressed.
func (t *pdfTraits) glance(data []byte, outermost bool) {
	const minScanWidth, maxInflated = 500, 64 << 20
	t.remarks = t.remarks || bytes.Contains(data, []byte("/XFA"))
	for rest := range after(data, "/Subtype") {
		name := bytes.TrimLeft(rest[:min(len(rest), 24)], " \r\n\t/")
		switch string(name[:len(name)-len(bytes.TrimLeftFunc(name, isLetter))]) {
		case "Widget", "Text", "StrikeOut", "Highlight", "Underline", "Squiggly", "Caret", "Stamp", "Redact", "Popup", "FileAttachment",
			"Ink", "Line", "Square", "Circle", "Polygon", "PolyLine":
			t.remarks = true
		}
	}
	if !outermost {
		return
	}
	for rest := range after(data, "/Width") {
		digits := bytes.TrimLeft(rest[:min(len(rest), 12)], " \r\n")
		if width, _ := strconv.Atoi(string(digits[:len(digits)-len(bytes.TrimLeft(digits, "0123456789"))])); width >= minScanWidth {
			t.largeImages++
		}
	}
	room := int64(maxInflated)
	for rest := range after(data, "/ObjStm") {
		if t.remarks {
			return
		}
		_, stream, _ := bytes.Cut(rest, []byte("stream"))
		var objects []byte
		z, err := zlib.NewReader(bytes.NewReader(bytes.TrimLeft(stream, "\r\n")))
		if err == nil {
			objects, err = io.ReadAll(io.LimitReader(z, room))
		}
		room -= int64(len(objects))
		t.remarks = err != nil || room == 0 // it may be encrypted, and then there is no telling
		t.glance(objects, false)
	}
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// after yields the rest of data after each place where word stands.
func after(data []byte, word string) func(func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for {
			_, rest, found := bytes.Cut(data, []byte(word))
			if data = rest; !found || !yield(rest) {
				return
			}
		}
	}
}

// withTicks finishes the empty ticks that the script has drawn on a page.
func (p *pdf) withTicks(page string, number int) string {
	if p.remarks[number] == "" {
		return page
	}
	return strings.NewReplacer("[¤]", "[ ]", "(¤)", "( )").Replace(page)
}

// readRemarks never fails the reading of the text, which is worth having without them.
func (p *pdf) readRemarks(ctx context.Context) {
	if !p.traits.remarks {
		return
	}
	var found struct {
		Pages map[int]string
		Notes []string
	}
	printed, err := p.runScript(ctx, "pdf_remarks.py")
	if err == nil {
		err = json.Unmarshal(printed, &found)
	}
	if p.remarks, p.notes = found.Pages, append(p.notes, found.Notes...); err != nil {
		p.notes = append(p.notes, sentence("any ticks, form values and comments may be missing, because "+err.Error()))
	}
}
