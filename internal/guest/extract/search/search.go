package search

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/wire"
)

const (
	// around is the lines of context on each side of a match, not counting blank
	// ones, and underHeading those after a heading that matches.
	around, underHeading = 2, 14
	// maxContext is the most bytes of one such line.
	maxContext = 240
	// maxWhole is the longest matching line that is given whole. Of a longer one,
	// each match comes with beside bytes on each side.
	maxWhole, beside = 1000, 200
	// maxPassage ends a passage, so that a result can be cut between two.
	maxPassage = 1500
	// maxLine is the most of a line that is held. The parts of a longer one
	// overlap, and a match longer than that overlap could be missed there.
	maxLine, overlap = 4 << 20, 4 << 10
	// countOn is how far matches are still counted once no more can be shown.
	countOn = 4 << 20
)

// A Search gathers the passages of one text or of several.
type Search struct {
	wire.Found
	pattern *Pattern
	sieve   sieve
	// room is the bytes left for passages, and skip how many are still to be passed over.
	room, skip int
	beyond     int
}

// New starts a search that keeps about room bytes, after the first skip passages.
func New(p *Pattern, room, skip int) *Search {
	return &Search{pattern: p, room: min(room, wire.MaxFoundBytes), skip: skip}
}

// Done reports whether more text would be of no use.
func (s *Search) Done() bool { return s.beyond > countOn }

// Add takes a passage, or notes that it is the first for which there is no room.
func (s *Search) Add(p wire.Passage) {
	const header = 24
	switch {
	case s.skip > 0:
		s.skip--
	case s.Next != nil:
	case len(s.Passages) > 0 && s.room < len(p.Text):
		s.Next = &p.Match
	default:
		s.Passages, s.room = append(s.Passages, p), s.room-len(p.Text)-len(p.Path)-len(p.Heading)-header
	}
}

// Text says what is searched.
type Text struct {
	Path   string
	Markup Markup
	// FirstLine is the number of its first line. With zero, lines are not numbered,
	// and a place's Char counts from the start of the text and not of the line.
	FirstLine int64
	// From characters, and lines before FromLine, have no matches that count.
	From, FromLine int64
}

// A Reader searches one text.
type Reader struct {
	*Search
	text     Text
	headings headingReader
	heading  string

	// pending is the start of a line. at is its place, and chars how many
	// characters came before it, for as long as that matters.
	pending []byte
	at      wire.Place
	chars   int64

	before  []contextLine
	passage *wire.Passage
	body    strings.Builder
	// after is the lines of context that the passage is still owed.
	after int
}

type contextLine struct {
	wire.Place
	text string
}

// Read returns a reader for one more text, which must be closed.
func (s *Search) Read(text Text) *Reader {
	return &Reader{Search: s, text: text, headings: headingReader{markup: text.Markup}, at: wire.Place{Line: text.FirstLine}}
}

// Add takes the next piece, which is valid UTF-8.
func (r *Reader) Add(piece []byte) {
	if r.Next != nil {
		r.beyond += len(piece)
	}
	if len(r.pending) > 0 {
		end := bytes.IndexByte(piece, '\n') + 1
		if end == 0 {
			r.hold(piece)
			return
		}
		r.lines(append(r.pending, piece[:end]...))
		r.pending, piece = r.pending[:0], piece[end:]
	}
	end := bytes.LastIndexByte(piece, '\n') + 1
	r.lines(piece[:end])
	r.hold(piece[end:])
}

func (r *Reader) hold(part []byte) {
	if r.pending = append(r.pending, part...); len(r.pending) <= maxLine {
		return
	}
	cut := runeStart(r.pending, len(r.pending)-overlap)
	if r.sieve.load(r.pattern, r.pending); r.sieve.next(0) < len(r.pending) {
		r.longLine(r.pending, cut)
	}
	passed := int64(utf8.RuneCount(r.pending[:cut]))
	r.at.Char, r.chars = r.at.Char+passed, r.chars+passed
	r.pending = append(r.pending[:0], r.pending[cut:]...)
}

// Close ends the text, and returns the place that it reached.
func (r *Reader) Close() wire.Place {
	r.lines(r.pending)
	r.endPassage()
	return r.at
}

// lines takes whole lines, and passes quickly over those far from any clue.
func (r *Reader) lines(block []byte) {
	r.sieve.load(r.pattern, block)
	for at := 0; at < len(block); {
		clue := r.sieve.next(at)
		if r.text.Markup == Plain && r.passage == nil && clue > at {
			near := clue
			for range 2*around + 1 {
				near = at + max(bytes.LastIndexByte(block[at:near], '\n'), 0)
			}
			if near > at {
				r.pass(block[at : near+1])
				at, r.before = near+1, r.before[:0]
			}
		}
		end := len(block)
		if i := bytes.IndexByte(block[at:], '\n'); i >= 0 {
			end = at + i + 1
		}
		r.line(bytes.TrimRight(block[at:end], "\r\n"), clue < end)
		r.pass(block[at:end])
		at = end
	}
}

// pass moves the place beyond whole lines.
func (r *Reader) pass(lines []byte) {
	if r.text.FirstLine == 0 || r.chars < r.text.From {
		r.chars += int64(utf8.RuneCount(lines))
	}
	if r.text.FirstLine == 0 {
		r.at.Char = r.chars
	} else {
		r.at = wire.Place{Line: r.at.Line + int64(bytes.Count(lines, []byte{'\n'}))}
	}
}

func (r *Reader) line(line []byte, hasClue bool) {
	var level int
	var title string
	var underlined bool
	if r.text.Markup != Plain {
		if level, title, underlined = r.headings.read(line); title != "" {
			if r.heading = title; !underlined {
				r.endPassage()
				r.before = r.before[:0]
			}
		}
	}
	switch {
	case r.at.Line < r.text.FromLine:
	case len(line) > maxWhole:
		if hasClue && r.longLine(line, len(line)) {
			return
		}
	case r.chars >= r.text.From && r.matches(line, hasClue):
		if r.Lines++; r.Next == nil {
			r.match(line, level > 0)
		}
		return
	}
	if r.Next != nil || len(bytes.TrimSpace(line)) == 0 {
		return
	}
	context := contextLine{r.at, clip(line, maxContext)}
	if r.passage == nil {
		r.before = append(r.before[max(len(r.before)-around+1, 0):], context)
		return
	}
	r.write(context, '-')
	if r.after--; r.after == 0 {
		r.endPassage()
	}
}

// matches also reads Markdown without its marks, which the caller cannot know of.
func (r *Reader) matches(line []byte, hasClue bool) bool {
	if hasClue && r.pattern.re.Match(line) {
		return true
	}
	if r.text.Markup != Markdown || bytes.IndexByte(line, '*') < 0 && bytes.IndexByte(line, '`') < 0 && !bytes.Contains(line, []byte("](")) {
		return false
	}
	plain := unmarked(line)
	var s sieve
	s.load(r.pattern, plain)
	return s.next(0) < len(plain) && r.pattern.re.Match(plain)
}

func (r *Reader) match(line []byte, isHeading bool) {
	if r.body.Len() > maxPassage {
		r.endPassage()
	}
	if r.passage == nil {
		r.passage = &wire.Passage{Path: r.text.Path, Heading: r.heading, Start: r.at, Match: r.at}
		if len(r.before) > 0 {
			r.passage.Start = r.before[0].Place
		}
		for _, context := range r.before {
			r.write(context, '-')
		}
		r.before = r.before[:0]
	}
	r.write(contextLine{r.at, string(line)}, ':')
	if r.after = max(r.after, around); isHeading {
		r.after = underHeading
	}
}

// longLine gives each match that starts before end as a passage of its own.
func (r *Reader) longLine(line []byte, end int) (matched bool) {
	from := 0
	for skip := r.text.From - r.chars; skip > 0 && from < end; skip-- {
		_, size := utf8.DecodeRune(line[from:])
		from += size
	}
	place, counted, shown := r.at, 0, from
	placeOf := func(offset int) wire.Place {
		place.Char, counted = place.Char+int64(utf8.RuneCount(line[counted:offset])), offset
		return place
	}
	for _, m := range r.pattern.re.FindAllIndex(line, maxLine/64) {
		if m[0] < shown || m[0] >= end {
			continue
		}
		if !matched {
			r.endPassage()
			matched, r.Lines, r.before = true, r.Lines+1, r.before[:0]
		}
		if r.Next != nil {
			break
		}
		start := wordEdge(line, max(m[0]-beside, counted), m[0])
		shown = wordEdge(line, min(m[1]+beside, m[0]+maxWhole, len(line)), min(m[1], m[0]+maxWhole))
		excerpt := string(line[start:shown])
		if start > 0 {
			excerpt = "…" + excerpt
		}
		if shown < len(line) {
			excerpt += "…"
		}
		r.passage = &wire.Passage{Path: r.text.Path, Heading: r.heading, Start: placeOf(start), Match: placeOf(m[0])}
		r.write(contextLine{place, excerpt}, ':')
		r.endPassage()
		shown = max(shown, m[0]+1)
	}
	return matched
}

// write adds a line as grep does: a colon after its number for a match, a hyphen for context.
func (r *Reader) write(line contextLine, sign byte) {
	if line.Line > 0 {
		fmt.Fprintf(&r.body, "%d%c ", line.Line, sign)
	}
	r.body.WriteString(line.text)
	r.body.WriteByte('\n')
}

func (r *Reader) endPassage() {
	if r.passage != nil {
		r.passage.Text = r.body.String()
		r.Search.Add(*r.passage)
	}
	r.passage, r.after = nil, 0
	r.body.Reset()
}
