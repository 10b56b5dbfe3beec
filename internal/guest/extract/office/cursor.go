package office

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
)

// maxDepth is far beyond the nesting of any real part, and bounds recursion.
const maxDepth = 256

// A cursor moves forward through one part's XML. After an error it is at the end.
type cursor struct {
	part  string
	dec   *xml.Decoder
	depth int
	// open numbers the elements that are open, in the order of their starts.
	open    [maxDepth + 2]int
	started int
	done    bool
	err     error
}

// A scope names one element, to ask later whether it is still open.
type scope struct{ depth, number int }

// scope returns the open element that is up levels above the current one.
func (x *cursor) scope(up int) scope {
	depth := max(x.depth-up, 0)
	return scope{depth, x.open[depth]}
}

func (x *cursor) within(s scope) bool {
	return s.depth > 0 && s.depth <= x.depth && x.open[s.depth] == s.number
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

// number returns an attribute that counts something. Nonsense is zero.
func (e element) number(name string) int {
	n, _ := strconv.ParseInt(e.attr(name), 10, 32)
	return int(n)
}

// flag reads an attribute that is false unless it is given.
func (e element) flag(name string) bool {
	value := e.attr(name)
	return value == "1" || value == "true"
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
		x.started++
		x.open[x.depth] = x.started
	case xml.EndElement:
		if x.depth--; x.depth < 0 {
			err = errors.New("it closes an element that is not open")
		}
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

// content is like descendants, and also yields the text between elements, with no element.
func (x *cursor) content() iter.Seq2[element, []byte] {
	depth := x.depth
	return func(yield func(element, []byte) bool) {
		for token := x.next(depth); token != nil; token = x.next(depth) {
			switch token := token.(type) {
			case xml.StartElement:
				if !yield(element{token.Name.Local, token.Attr}, nil) {
					return
				}
			case xml.CharData:
				if !yield(element{}, token) {
					return
				}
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
