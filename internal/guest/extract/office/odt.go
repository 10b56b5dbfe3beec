package office

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"io"
	"strings"
)

// writeForPandoc writes an odt file again with only its text. Pandoc drops
// without a word what it does not know, so each such element is first replaced by
// the text that it would have on a slide.
func writeForPandoc(f *File, w io.Writer) error {
	o, err := f.openContent()
	if err != nil {
		return err
	}
	source, err := f.read("content.xml")
	if err != nil {
		return err
	}
	parts := map[string][]byte{"content.xml": o.plainer(source), "mimetype": []byte("application/vnd.oasis.opendocument.text")}
	if o.x.err != nil {
		return o.x.err
	}
	if parts["styles.xml"], err = f.read("styles.xml"); err != nil {
		parts["styles.xml"] = []byte(`<office:document-styles xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"/>`)
	}
	if bytes.Contains(parts["styles.xml"], []byte("<style:header>")) || bytes.Contains(parts["styles.xml"], []byte("<style:footer>")) {
		f.note("Page headers and footers are left out.")
	}
	archive := zip.NewWriter(w)
	for _, name := range []string{"mimetype", "content.xml", "styles.xml"} {
		part, err := archive.CreateHeader(&zip.FileHeader{Name: name})
		if err == nil {
			_, err = part.Write(parts[name])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// plainer copies source, of which o is at the start of the body, with replacements.
func (o *openText) plainer(source []byte) []byte {
	var out bytes.Buffer
	copied := 0
	offset := func() int { return int(o.x.dec.InputOffset()) }
	tagBefore := func(end int) int { return bytes.LastIndexByte(source[:end], '<') }
	// replace puts text in the place of what was read since start.
	replace := func(start int, text string, inParagraph bool) {
		out.Write(source[copied:start])
		tag := map[bool]string{false: "text:p", true: "text:span"}[inParagraph]
		if copied = offset(); text != "" {
			out.WriteString("<" + tag + ">")
			for i, line := range strings.Split(text, "\n") {
				out.WriteString(strings.Repeat("<text:line-break/>", min(i, 1)))
				_ = xml.EscapeText(&out, []byte(line)) // a buffer takes all
			}
			out.WriteString("</" + tag + ">")
		}
	}
	var walk func(inParagraph bool)
	walk = func(inParagraph bool) {
		for e := range o.x.descendants() {
			start := tagBefore(offset())
			format := o.formatOf(e, runFormat{})
			special := format.hidden == on || symbolRanges[strings.ToLower(format.font)] != nil
			switch name := e.name; {
			case name == "tracked-changes":
				if o.x.tree(e).find("changed-region") != nil {
					o.file.note(noteTracked)
				}
				replace(start, "", false)
			case name == "p" && (special || format.look() != look{}), name == "span" && special:
				var l line
				o.inline(&l, format, [2]string{})
				replace(start, l.String(), inParagraph)
			case name == "frame", name == "custom-shape", name == "g", name == "rect", name == "annotation", name == "forms":
				replace(start, enclose(o.joined(e, "\n"), [2]string{" ", " "}), inParagraph)
			case name == "section" && e.attr("display") == "none", name == "hidden-text":
				o.file.note(noteHidden)
				o.x.skip()
				replace(start, "", false)
			case name == "covered-table-cell":
				o.x.skip()
				out.Write(source[copied:start])
				out.WriteString("<table:table-cell><text:p>[merged]</text:p></table:table-cell>")
				copied = offset()
			case name == "table-cell":
				out.Write(source[copied:start]) // without its spans, as the places that it covers are cells now
				out.WriteString("<table:table-cell>")
				copied = offset()
				walk(false)
				if bytes.HasSuffix(source[:copied], []byte("/>")) && copied == offset() {
					out.WriteString("</table:table-cell>")
				}
			case name == "p", name == "h", name == "span", name == "a":
				walk(true)
			case name == "note", name == "note-body", name == "note-citation":
				walk(false)
			case name == "s", name == "tab", name == "line-break", name == "list", name == "list-item", name == "list-header",
				name == "table", name == "table-row", name == "table-column", name == "text":
				walk(inParagraph)
			case strings.HasSuffix(name, "-source"), strings.HasSuffix(name, "-decls"):
				o.x.skip()
				replace(start, "", false)
			default: // a field, a section or a group of rows, whose content stays
				replace(start, "", false)
				if walk(inParagraph); offset() > copied {
					replace(tagBefore(offset()), "", false)
				}
			}
		}
	}
	walk(false)
	out.Write(source[copied:])
	return out.Bytes()
}
