// Package reply is what a tool has to say, and the one way in which that becomes a
// result: capped, neutralized and scanned. It trusts text only by its type.
package reply

import (
	"fmt"
	"time"
	"unicode/utf8"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// A Reply is what a tool has to say. Nothing in it has been neutralized or
// capped: a tool cannot do that, and so cannot forget to.
type Reply struct {
	// Outcome is OK when empty.
	Outcome Outcome
	// Rule names what denied the call.
	Rule       string
	Limit      wire.Limit
	ExitCode   *int
	RetryAfter time.Duration
	// Cause is an error that cut the work short. The pipeline words it, above the rest.
	Cause error
	// Room, if set, replaces the one that the arguments ask for.
	Room Room

	// Lines open the result. The first says how the call went.
	Lines []Line
	// Parts follow them, each in a fence.
	Parts    []Part
	Pictures []wire.Picture
	Links    []Link
	// Changes counts the brought-in paths that code changed, added or removed.
	Changes int
	// Commits counts those that code made and the host lacks.
	Commits int
	// Hidden is text that the reader is not shown, but that is scanned.
	Hidden string
}

// Say adds a line. See Line for what becomes of the values.
func (r *Reply) Say(format string, values ...any) {
	r.Lines = append(r.Lines, Linef(format, values...))
}

// A Line is one of the server's own. Its values are untrusted unless their type
// shows otherwise: a string is made a code span, and an error or a Sentence is
// made inert word by word.
type Line struct {
	Format string
	Values []any
}

type (
	// Own is text that the server wrote, with nothing of a caller or a box in it.
	Own string
	// A Sentence is a message that may have untrusted text anywhere in it.
	Sentence string
)

// The most that one value may take of a line.
const (
	MaxValueBytes    = 400
	maxSentenceBytes = 800
)

// Linef returns a Line.
func Linef(format string, values ...any) Line { return Line{format, values} }

func (l Line) render(links neutralize.Links, scrub func(string) string) string {
	values := make([]any, len(l.Values))
	for i, value := range l.Values {
		switch value.(type) {
		case Own, int, int64, units.Size, units.Duration:
			values[i] = value
		case Sentence, error:
			values[i] = neutralize.Sentence(scrub(fmt.Sprint(value)), links, maxSentenceBytes)
		default:
			values[i] = neutralize.Line(scrub(fmt.Sprint(value)), links, MaxValueBytes)
		}
	}
	return fmt.Sprintf(l.Format, values...)
}

// A Part is content from a box, a file or the network. It has either text, whose
// start is shown, or a stream, whose two ends are.
type Part struct {
	// Label, if set, stands on the line above the fence.
	Label  Own
	Text   string
	Stream *neutralize.Stream
	// WholeLines cuts text after a line rather than within one, if it can.
	WholeLines bool
	// Extent, if set, is told what there was room for.
	Extent func(shown neutralize.Block) Extent
}

// Size is that of the whole content, in bytes.
func (p Part) Size() int64 {
	if p.Stream != nil {
		return p.Stream.Len()
	}
	return int64(len(p.Text))
}

// An Extent says which range of a part is shown and how to get the rest.
type Extent struct {
	Line Own
	More bool

	NextStartIndex, NextOffset int64
}

// TextFrom is a part that is paged by start_index, for text held whole.
func TextFrom(text string, start int64) Part {
	var total int64
	from := len(text)
	for i := range text {
		if total == start {
			from = i
		}
		total++
	}
	// No page is longer than a message, so the rest need not be looked at.
	to := min(len(text), from+MessageBytes)
	for to < len(text) && !utf8.RuneStart(text[to]) {
		to++
	}
	return Part{Text: text[from:to], Extent: func(shown neutralize.Block) Extent {
		end := start + int64(shown.Chars)
		switch {
		case start > 0 && start >= total:
			return Extent{Line: Ownf("There is nothing at start_index=%d: the text has %s.", start, Count(total, "character"))}
		case shown.Truncated || to < len(text):
			return Extent{More: true, NextStartIndex: end, Line: Ownf(
				"Characters %d to %d of %d. For more, call again with start_index=%d.", start, end, total, end)}
		case start > 0:
			return Extent{Line: Ownf("Characters %d to %d of %d, which is the end.", start, total, total)}
		}
		return Extent{}
	}}
}

// Ownf is for numbers and the server's own words only.
func Ownf(format string, values ...any) Own { return Own(fmt.Sprintf(format, values...)) }

// Count is a number with its noun.
func Count[N int | int64](n N, noun Own) Own {
	if n == 1 {
		return "1 " + noun
	}
	return Ownf("%d %ss", n, noun)
}

// A Refusal ends a call early with a reply. It is the only kind of error whose
// text is written for the caller.
type Refusal struct{ Reply } //nolint:errname // it is first of all a reply

func (r *Refusal) Error() string { return string(r.Outcome) }

// Refuse returns a Refusal of one line.
func Refuse(outcome Outcome, format string, values ...any) *Refusal {
	return &Refusal{Reply{Outcome: outcome, Lines: []Line{Linef(format, values...)}}}
}

// Denial words a decision that does not allow the call.
func Denial(d policy.Decision) *Refusal {
	r := Refuse(Denied, "Denied %s.", Sentence(d.String()))
	r.Rule = d.Rule
	return r
}

// ForPath explains an error from package roots.
func ForPath(e *roots.Error) Reply {
	r := Reply{Outcome: Failed, Rule: e.Rule}
	switch e.Kind {
	case roots.Denied:
		r.Outcome = Denied
	case roots.Invalid:
		r.Outcome = Invalid
	case roots.TooLarge:
		r.Outcome, r.Limit = Limit, wire.LimitDisk
	case roots.Missing, roots.Unreadable:
	}
	opening := Linef("Cannot read %s: %s", e.Path, Sentence(e.Reason))
	separator := ": "
	for _, candidate := range e.Candidates[:min(len(e.Candidates), MaxNotes)] {
		opening.Format += separator + "%s"
		opening.Values = append(opening.Values, candidate)
		separator = ", "
	}
	r.Say(opening.Format+".", opening.Values...)
	return r
}
