package webpage

import (
	"slices"
	"strings"
)

// A writer lays out Markdown. Breaks, spaces, list markers and opening marks are
// only promised until some text comes, so that empty elements leave no trace.
type writer struct {
	buf []byte
	// indents are the open list items and quotations, outermost first.
	indents []indent
	// marks are the open spans; the first `written` of them are in buf.
	marks   []mark
	written int

	breaks int // line ends that are owed: 1 for a new line, 2 for a new block
	// shared is how many indents have stayed open since the last text.
	shared int
	space  bool
	// gap is a space that punctuation does without.
	gap bool
	// closed is the last closing mark, and closedAt where in buf it ends.
	closed   string
	closedAt int
	midLine  bool
	// flat, if set, stands in for every break: a heading or a cell is one line.
	flat string
}

// An indent is what starts the first line of an element, and its others.
type indent struct {
	first, rest string
	started     bool
}

type mark struct{ open, close string }

// maxIndents keeps absurd nesting from multiplying the output.
const maxIndents = 16

func (w *writer) line()  { w.owe(1) }
func (w *writer) block() { w.owe(2) }

// owe ends the line. Spans cannot cross lines, so they are closed, and opened
// again by the next text; a link is given only once.
func (w *writer) owe(breaks int) {
	for ; w.written > 0; w.written-- {
		m := &w.marks[w.written-1]
		w.buf = append(w.buf, m.close...)
		if m.open == "[" {
			*m = mark{}
		}
	}
	// An item's first paragraph must not loosen the list.
	if n := len(w.indents); n == 0 || w.indents[n-1].started {
		w.breaks = max(w.breaks, breaks)
	}
}

func (w *writer) indent(first, rest string) {
	w.indents = append(w.indents, indent{first: first, rest: rest})
}

func (w *writer) outdent() {
	w.indents = w.indents[:len(w.indents)-1]
	w.shared = min(w.shared, len(w.indents))
}

// open starts a span, unless the same kind is open already.
func (w *writer) open(opening, closing string) {
	if w.inside(opening) {
		opening, closing = "", ""
	}
	w.nest(opening, closing)
}

// nest starts a span that means more for being inside another of its kind.
func (w *writer) nest(opening, closing string) { w.marks = append(w.marks, mark{opening, closing}) }

func (w *writer) inside(opening string) bool {
	return slices.ContainsFunc(w.marks, func(m mark) bool { return m.open == opening })
}

func (w *writer) close() {
	last := len(w.marks) - 1
	if w.written > last {
		w.buf = append(w.buf, w.marks[last].close...)
		if w.written = last; w.marks[last].close != "" {
			w.closed, w.closedAt = w.marks[last].close, len(w.buf)
		}
	}
	w.marks = w.marks[:last]
}

// settle writes the breaks or the space that are owed.
func (w *writer) settle() {
	switch {
	case w.flat != "":
		if w.midLine && w.breaks > 0 {
			w.buf = append(w.buf, w.flat...)
		} else if w.midLine && w.space {
			w.buf = append(w.buf, ' ')
		}
	case w.breaks > 0 || !w.midLine:
		w.startLine()
	case w.space:
		w.buf = append(w.buf, ' ')
	}
	w.breaks, w.space, w.gap, w.midLine = 0, false, false, true
}

func (w *writer) startLine() {
	if w.midLine {
		w.buf = append(w.buf, '\n')
		if w.breaks > 1 {
			start := len(w.buf)
			for _, in := range w.indents[:min(w.shared, maxIndents)] {
				w.buf = append(w.buf, in.rest...)
			}
			for len(w.buf) > start && w.buf[len(w.buf)-1] == ' ' {
				w.buf = w.buf[:len(w.buf)-1]
			}
			w.buf = append(w.buf, '\n')
		}
	}
	for i := range w.indents {
		switch in := &w.indents[i]; {
		case i >= maxIndents:
			in.started = true
		case in.started:
			w.buf = append(w.buf, in.rest...)
		default:
			w.buf = append(w.buf, in.first...)
			in.started = true
		}
	}
	w.shared = len(w.indents)
}

// word writes s as it is, inside the open spans.
func (w *writer) word(s string) {
	w.space = w.space || w.gap && w.midLine && needsSpace(w.buf, s)
	w.settle()
	for ; w.written < len(w.marks); w.written++ {
		opening := w.marks[w.written].open
		if last := len(w.buf) - 1; opening == "[" && last >= 0 && w.buf[last] == '!' {
			w.buf = append(w.buf, ' ') // or the link would be an image
		}
		if opening == "~~" && w.closed == opening && w.closedAt == len(w.buf) {
			w.buf = append(w.buf, ' ') // or four tildes would end neither span
		}
		w.buf = append(w.buf, opening...)
	}
	w.buf = append(w.buf, s...)
}

// needsSpace reports whether next could be read as going on from before.
func needsSpace(before []byte, next string) bool {
	if len(before) == 0 || before[len(before)-1] == '(' || before[len(before)-1] == ' ' {
		return false
	}
	rest := strings.TrimLeft(next, ".,;:!?)")
	return len(rest) == len(next) || rest != "" && rest[0] != ' '
}

// lines writes a block whose lines are ready, outside any span.
func (w *writer) lines(lines []string) {
	w.block()
	for _, line := range lines {
		w.settle()
		w.buf = append(w.buf, line...)
		w.breaks = 1
	}
	w.block()
}

// text writes running text, with its white space collapsed. Nothing in it is
// escaped but what would open a heading or a code block: the reader is a model,
// and will quote `snake_case` or `a*b` as it finds them.
func (w *writer) text(s string) {
	if strings.IndexByte(s, 0xad) >= 0 {
		s = strings.ReplaceAll(s, "\u00ad", "") // a soft hyphen would only keep a word from being found
	}
	for s != "" {
		if n := spaceLength(s); n > 0 {
			w.space, s = true, s[n:]
			continue
		}
		// Take everything up to the first white space that is not one plain space.
		end := 1
		for ; end < len(s); end++ {
			if c := s[end]; (c <= ' ' || c == 0xc2) && spaceLength(s[end:]) > 0 &&
				(c != ' ' || end+1 == len(s) || spaceLength(s[end+1:]) > 0) {
				break
			}
		}
		if (w.breaks > 0 || !w.midLine) && w.flat == "" && opensBlock(s) {
			w.word(`\`)
		}
		w.word(s[:end])
		s = s[end:]
	}
}

func spaceLength(s string) int {
	switch s[0] {
	case ' ', '\n', '\t', '\r', '\f':
		return 1
	case 0xc2:
		if strings.HasPrefix(s, "\u00a0") {
			return 2
		}
	}
	return 0
}

func opensBlock(s string) bool {
	return s[0] == '#' && strings.HasPrefix(strings.TrimLeft(s, "#"), " ") ||
		strings.HasPrefix(s, "```") || strings.HasPrefix(s, "~~~")
}

// capture returns on one line what write writes, with sep for its breaks.
func (w *writer) capture(sep string, write func()) string {
	outer := *w
	start := len(w.buf)
	*w = writer{buf: w.buf, flat: sep}
	write()
	captured := string(w.buf[start:])
	outer.buf = w.buf[:start]
	*w = outer
	return captured
}

func (w *writer) finish() []byte { return endLine(w.buf) }
