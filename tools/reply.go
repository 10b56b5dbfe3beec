package tools

import (
	"fmt"
	"time"
	"unicode/utf8"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// A reply is what a tool has to say. Nothing in it has been neutralized or
// capped: a tool cannot do that, and so cannot forget to.
type reply struct {
	// outcome is OK when empty.
	outcome Outcome
	// rule names what denied the call.
	rule       string
	limit      wire.Limit
	exitCode   *int
	retryAfter time.Duration
	// cause is an error that cut the work short. The pipeline words it, above the rest.
	cause error
	// room, if set, replaces the one that the arguments ask for.
	room room

	// lines open the result. The first says how the call went.
	lines []line
	// parts follow them, each in a fence.
	parts    []part
	pictures []wire.Picture
	links    []Link
	// changes counts the brought-in paths that code changed, added or removed.
	changes int
	// hidden is text that the reader is not shown, but that is scanned.
	hidden string
}

// say adds a line. See line for what becomes of the values.
func (r *reply) say(format string, values ...any) {
	r.lines = append(r.lines, line{format, values})
}

// A line is one of the server's own. Its values are untrusted unless their type
// shows otherwise: a string is made a code span, and an error or a sentence is
// made inert word by word.
type line struct {
	format string
	values []any
}

type (
	// own is text that the server wrote, with nothing of a caller or a box in it.
	own string
	// A sentence is a message that may have untrusted text anywhere in it.
	sentence string
)

// The most that one value may take of a line.
const (
	maxValueBytes    = 400
	maxSentenceBytes = 800
)

func (l line) render(links neutralize.Links, scrub func(string) string) string {
	values := make([]any, len(l.values))
	for i, value := range l.values {
		switch value.(type) {
		case own, int, int64, units.Size, units.Duration:
			values[i] = value
		case sentence, error:
			values[i] = neutralize.Sentence(scrub(fmt.Sprint(value)), links, maxSentenceBytes)
		default:
			values[i] = neutralize.Line(scrub(fmt.Sprint(value)), links, maxValueBytes)
		}
	}
	return fmt.Sprintf(l.format, values...)
}

// A part is content from a box, a file or the network. It has either text, whose
// start is shown, or a stream, whose two ends are.
type part struct {
	// label, if set, stands on the line above the fence.
	label  own
	text   string
	stream *neutralize.Stream
	// wholeLines cuts text after a line rather than within one, if it can.
	wholeLines bool
	// extent, if set, is told what there was room for.
	extent func(shown neutralize.Block) extent
}

func (p part) size() int64 {
	if p.stream != nil {
		return p.stream.Len()
	}
	return int64(len(p.text))
}

// An extent says which range of a part is shown and how to get the rest.
type extent struct {
	line own
	more bool

	nextStartIndex, nextOffset int64
}

// textFrom is a part that is paged by start_index, for text held whole.
func textFrom(text string, start int64) part {
	var total int64
	from := len(text)
	for i := range text {
		if total == start {
			from = i
		}
		total++
	}
	// No page is longer than a message, so the rest need not be looked at.
	to := min(len(text), from+messageBytes)
	for to < len(text) && !utf8.RuneStart(text[to]) {
		to++
	}
	return part{text: text[from:to], extent: func(shown neutralize.Block) extent {
		end := start + int64(shown.Chars)
		switch {
		case start > 0 && start >= total:
			return extent{line: ownf("There is nothing at start_index=%d: the text has %s.", start, count(total, "character"))}
		case shown.Truncated || to < len(text):
			return extent{more: true, nextStartIndex: end, line: ownf(
				"Characters %d to %d of %d. For more, call again with start_index=%d.", start, end, total, end)}
		case start > 0:
			return extent{line: ownf("Characters %d to %d of %d, which is the end.", start, total, total)}
		}
		return extent{}
	}}
}

// ownf is for numbers and the server's own words only.
func ownf(format string, values ...any) own { return own(fmt.Sprintf(format, values...)) }

func count[N int | int64](n N, noun own) own {
	if n == 1 {
		return "1 " + noun
	}
	return ownf("%d %ss", n, noun)
}

// A refusal ends a call early with a reply. It is the only kind of error whose
// text is written for the caller.
type refusal struct{ reply }

func (r *refusal) Error() string { return string(r.outcome) }

func refuse(outcome Outcome, format string, values ...any) *refusal {
	return &refusal{reply{outcome: outcome, lines: []line{{format, values}}}}
}

func denial(d policy.Decision) *refusal {
	r := refuse(Denied, "Denied %s.", sentence(d.String()))
	r.rule = d.Rule
	return r
}

func lacksScope(reason string) *refusal {
	r := refuse(Denied, "Denied: %s.", sentence(reason))
	r.rule = "scope"
	return r
}
