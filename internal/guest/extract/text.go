package extract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/search"
	"cofferdam/internal/wire"
)

// A text is a source that holds lines in some charset.
type text struct {
	lines
	// charset stays unknown for as long as only ASCII has been seen.
	charset charset.Charset
	// verbatim leaves line ends as they are.
	verbatim bool
	markup   search.Markup
}

// readText returns the chosen part of a text file.
func readText(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	t, err := openText(src, job.Encoding)
	if err != nil {
		return wire.Document{}, err
	}
	t.markup = markupOf(job.Name)
	doc, err := t.excerpt(ctx, job)
	if err != nil {
		return wire.Document{}, err
	}
	if job.Outline && doc.Cut && t.markup != search.Plain {
		doc.Outline = t.outline(ctx)
	}
	if doc.Text != "" && job.Encoding == "" && garbled(doc.Text) {
		return wire.Document{}, fmt.Errorf("the file (%s) has binary data in this range; choose other lines, or give `encoding` to see it anyway",
			byteCount(src.Size()))
	}
	doc.Format, doc.Encoding, doc.Guessed = formatText, t.charset.Name, t.charset.Guessed
	if !t.charset.Known() {
		doc.Encoding = charset.UTF8
	} else if t.charset.Ambiguous {
		doc.Notes = slices.Insert(doc.Notes, 0, ambiguityNote(t.charset))
	}
	return doc, nil
}

// garbled looks at both ends of s, which is where a text header gives way to a
// binary payload or the reverse.
func garbled(s string) bool {
	const sample = 1024
	return len(s) > 2*sample && (charset.Garbled([]byte(s[:sample])) || charset.Garbled([]byte(s[len(s)-sample:])))
}

func openText(src *source, label string) (*text, error) {
	marked, bom := charset.FromBOM(src.head)
	t := &text{lines: lines{src: src, start: int64(bom)}, charset: marked}
	switch {
	case label != "":
		named, ok := charset.Lookup(label)
		if !ok {
			return nil, argumentError{fmt.Errorf("the encoding %q is not known; give one such as utf-8, utf-16le, "+
				"windows-1252, windows-1251, gbk, big5, shift_jis or euc-kr", label)}
		}
		// "utf-16" names no byte order, so a mark of the same width has the say.
		if bom == 0 || len(named.Unit(' ')) == 1 || len(named.Unit(' ')) != len(marked.Unit(' ')) {
			t.charset = named
		}
		if t.charset.Name != marked.Name {
			t.start = 0
		}
	case bom == 0:
		sample, err := textSample(src)
		if err != nil {
			return nil, err
		}
		var ok bool
		if t.charset, ok = charset.Detect(sample); !ok {
			return nil, identify(src.head).refuse(src.Size())
		}
	}

	t.eol = t.charset.Unit('\n')
	if _, n := skipTerminators(src.head, t.eol, 1); n == 0 {
		cr := t.charset.Unit('\r')
		if _, n := skipTerminators(src.head[:max(len(src.head)-len(cr), 0)], cr, 1); n > 0 {
			t.eol = cr
		}
	}
	return t, nil
}

// textSample returns the bytes to judge a file by: its head, less the run of
// zeros that a log has when it was preallocated, or truncated while still open.
func textSample(src *source) ([]byte, error) {
	const run = 512
	zeros := make([]byte, run)
	sample := src.head
	if !bytes.HasPrefix(sample, zeros) && !bytes.HasSuffix(sample, zeros) {
		return sample, nil
	}
	if len(bytes.TrimLeft(sample, "\x00")) == 0 {
		var err error
		if sample, err = src.read(max(src.Size()-8<<10, 0), 8<<10); err != nil {
			return nil, err
		}
	}
	if trimmed := bytes.Trim(sample, "\x00"); bytes.HasSuffix(trimmed, []byte("\n")) || bytes.Count(trimmed, []byte("\n")) > 2 {
		return trimmed, nil
	}
	return src.head, nil
}

// excerpt decodes the lines and characters that job chooses, or searches them.
func (t *text) excerpt(ctx context.Context, job wire.Extract) (wire.Document, error) {
	if job.Find != "" {
		return t.find(ctx, job)
	}
	s, err := t.choose(ctx, job)
	if err != nil {
		return wire.Document{}, err
	}
	w := newWindow(job)
	notes, err := t.decode(ctx, s, w)
	if err != nil {
		return wire.Document{}, err
	}
	doc := wire.Document{Text: w.text.String(), Notes: notes, Cut: w.cut, MoreLines: s.to < t.src.Size(), TotalLines: s.total}
	switch {
	case doc.Text != "":
		if s.first > 0 {
			doc.FirstLine = s.first + w.skippedLines
		}
	case t.src.Size() == t.start:
		doc.Notes = append(doc.Notes, "It is empty: there is no text in it.")
	case s.from == s.to:
		doc.Notes = append(doc.Notes, pastTheEnd(job, s))
	default:
		doc.Notes = append(doc.Notes, fmt.Sprintf("Character %d is past the end: the chosen lines have %d.",
			job.StartIndex, job.StartIndex-w.skip))
	}
	return doc, nil
}

func pastTheEnd(job wire.Extract, s span) string {
	return fmt.Sprintf("Line %d is past the end: the last is line %d.", job.Offset, s.total)
}

// decode feeds a span to w until w is full, and returns what the reader should
// know of the changes made on the way.
func (t *text) decode(ctx context.Context, s span, w sink) (notes []string, err error) {
	var decoder *charset.Decoder
	ends := lineEnds{bareCR: bytes.IndexByte(t.eol, '\r') >= 0}
	for at := s.from; at < s.to && !w.full(); {
		piece, err := t.read(ctx, at, min(w.appetite(), s.to-at))
		if err != nil {
			return nil, err
		}
		if ascii := charset.ASCIIPrefix(piece); !t.charset.Known() && ascii < len(piece) {
			if t.charset, err = t.detectAt(at + int64(ascii)); err != nil {
				return nil, err
			}
		}
		used := len(piece)
		if t.charset.Known() {
			if decoder == nil {
				decoder = t.charset.NewDecoder()
			}
			piece, used = decoder.Decode(piece, at+int64(used) == s.to)
		}
		at += int64(used)
		if !t.verbatim {
			piece = ends.normalize(piece, at == s.to)
		}
		w.add(piece)
	}
	if ends.seen != "" {
		notes = append(notes, "Lines end in "+ends.seen+", shown here as LF.")
	}
	if decoder != nil && decoder.Damaged {
		notes = append(notes, damageNote(t.charset))
	}
	return notes, nil
}

func ambiguityNote(c charset.Charset) string {
	return "The encoding is ambiguous: the text is not valid UTF-8, and its bytes fit several character sets. It is shown as " + c.Name +
		". Likely values for read_file's `encoding` are windows-1252 (Western), windows-1250 (Central European), windows-1254 (Turkish), " +
		"windows-1256 (Arabic), windows-1257 (Baltic), cp850 (DOS), shift_jis, utf-16le, and utf-8 if it is only damaged."
}

func damageNote(c charset.Charset) string {
	return "Some bytes are not valid " + c.Name + " and are shown as U+FFFD."
}

// detectAt settles the charset of a file whose first non-ASCII byte is at off.
func (t *text) detectAt(off int64) (charset.Charset, error) {
	const wordBefore, sampleBytes = 16, 16 << 10
	sample, err := t.src.read(max(off-wordBefore, 0), sampleBytes)
	if err != nil {
		return charset.Charset{}, err
	}
	// The bytes before off may be the end of a character on a line that was skipped.
	before := int(min(off, wordBefore))
	c, ok := charset.Detect(sample[bytes.LastIndexByte(sample[:before], '\n')+1:])
	if !ok || !c.Known() || len(c.Unit(' ')) > 1 {
		return charset.Charset{}, errors.New("the file starts as text but has binary data in this range; " +
			"choose other lines, or give `encoding` to see it anyway")
	}
	return c, nil
}

// lineEnds turns CRLF into LF, and CR too in a file that ends its lines so.
type lineEnds struct {
	bareCR bool
	// held is a CR that ended the piece before, and may be half of a CRLF.
	held bool
	seen string
}

func (e *lineEnds) normalize(piece []byte, last bool) []byte {
	if e.held {
		piece = append([]byte{'\r'}, piece...)
	}
	if e.held = !last && bytes.HasSuffix(piece, []byte{'\r'}); e.held {
		piece = piece[:len(piece)-1]
	}
	if bytes.IndexByte(piece, '\r') < 0 {
		return piece
	}
	if unix := bytes.ReplaceAll(piece, []byte("\r\n"), []byte("\n")); len(unix) < len(piece) {
		piece, e.seen = unix, "CRLF"
	}
	if e.bareCR {
		piece, e.seen = bytes.ReplaceAll(piece, []byte("\r"), []byte("\n")), "CR"
	}
	return piece
}
