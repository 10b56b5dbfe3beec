package office

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

// maxDepth is far beyond the nesting of any real part, and bounds recursion.
const maxDepth = 256

// A cursor moves forward through one part's XML. After an error it is at the end.
type cursor struct {
	part  string
	dec   *xml.Decoder
	depth int
	done  bool
	err   error
}

// An element is a start tag, named without its prefix.
type element struct {
	name  string
	attrs []xml.Attr
}

func newCursor(part string, r io.Reader) *cursor {
	return &cursor{part: part, dec: xml.NewDecoder(bufio.NewReaderSize(r, 32<<10))}
}

func (e element) attr(name string) string {
	for _, a := range e.attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// relationship returns the r:id attribute, which may stand beside a plain id.
func (e element) relationship() string {
	for _, a := range e.attrs {
		if a.Name.Local == "id" && a.Name.Space != "" {
			return a.Value
		}
	}
	return ""
}

// on reads a property that is set by its presence, unless its value says not.
func (e element) on() bool {
	value := e.attr("val")
	return value != "0" && value != "false" && value != "off"
}

// next returns the next token inside the element at depth, or nil at its end.
func (x *cursor) next(depth int) xml.Token {
	if x.done || x.depth < depth {
		return nil
	}
	token, err := x.dec.RawToken()
	switch token.(type) {
	case xml.StartElement:
		if x.depth++; x.depth > maxDepth {
			err = errors.New("it is nested too deeply")
		}
	case xml.EndElement:
		x.depth--
	}
	if err != nil {
		x.done = true
		if !errors.Is(err, io.EOF) || x.depth > 0 {
			x.err = fmt.Errorf("the file is damaged: its part %q cannot be read (%w)", x.part, err)
		}
		return nil
	}
	return token
}

// descendants yields each element inside the one that has just started. The
// loop's body may read all of an element, whose own descendants are then passed over.
func (x *cursor) descendants() iter.Seq[element] {
	depth := x.depth
	return func(yield func(element) bool) {
		for token := x.next(depth); token != nil; token = x.next(depth) {
			if start, ok := token.(xml.StartElement); ok && !yield(element{start.Name.Local, start.Attr}) {
				return
			}
		}
	}
}

// text reads the rest of the element that has just started, and returns its text.
func (x *cursor) text() string {
	var text strings.Builder
	depth := x.depth
	for token := x.next(depth); token != nil; token = x.next(depth) {
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
	return text.String()
}

// skip passes over the rest of the element that has just started.
func (x *cursor) skip() { x.leave(x.depth) }

// leave passes over the rest of the open element at depth.
func (x *cursor) leave(depth int) {
	for x.next(depth) != nil {
		continue
	}
}
