package extract

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"cofferdam/internal/guest/extract/search"
	"cofferdam/internal/wire"
)

// maxOutlined is how much of a text file is read for its headings.
const maxOutlined = 2 << 20

// markupOf goes by the name, since a comment in most languages looks like a heading.
func markupOf(name string) search.Markup {
	switch strings.ToLower(path.Ext(name)) {
	case ".md", ".markdown", ".mdx", ".qmd", ".rmd", ".rst":
		return search.Underlined
	}
	if strings.HasPrefix(name, "llms") {
		return search.Underlined
	}
	return search.Plain
}

func newSearch(job wire.Extract, skip int64) (*search.Search, error) {
	pattern, err := search.Compile(job.Find)
	if err != nil {
		return nil, argumentError{fmt.Errorf("find is not a regular expression: %w", err)}
	}
	room := wire.MaxFoundBytes
	if job.MaxChars > 0 {
		room = int(min(job.MaxChars, wire.MaxFoundBytes))
	}
	return search.New(pattern, room, int(skip)), nil
}

func withBudget(ctx context.Context, budget time.Duration) (context.Context, context.CancelFunc) {
	if budget <= 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, budget, errOverTime)
}

// A searchSink feeds a search until that is done, or its time is over.
type searchSink struct {
	*search.Reader
	late func() bool
	// stopped says that a piece was turned away.
	stopped bool
}

func (s *searchSink) appetite() int64 { return maxRead }

func (s *searchSink) add(piece []byte) { s.Add(piece) }

func (s *searchSink) full() bool {
	s.stopped = s.Done() || s.late()
	return s.stopped
}

// find searches the lines that job chooses.
func (t *text) find(ctx context.Context, job wire.Extract) (wire.Document, error) {
	s, err := newSearch(job, 0)
	if err != nil {
		return wire.Document{}, err
	}
	chosen, err := t.choose(ctx, job)
	if err != nil {
		return wire.Document{}, err
	}
	if chosen.from == chosen.to && chosen.first == 0 {
		return wire.Document{Found: &s.Found, Notes: []string{pastTheEnd(job, chosen)}}, nil
	}
	if chosen.first == 0 {
		total, err := t.count(ctx)
		if err != nil {
			return wire.Document{}, err
		}
		chosen.first = total - job.Tail + 1
	}
	what := search.Text{Markup: t.markup, FirstLine: chosen.first, From: job.StartIndex}
	if t.markup != search.Plain && job.StartIndex == 0 {
		// The heading of the first match may be above the chosen lines.
		what.FirstLine, what.FromLine, chosen.from = 1, chosen.first, t.start
	}
	timed, cancel := withBudget(ctx, job.Budget)
	defer cancel()
	notes, err := t.feed(ctx, chosen, s, what, func() bool { return timed.Err() != nil })
	return wire.Document{Found: &s.Found, Notes: notes, TotalLines: chosen.total}, err
}

// feed passes a span to a search.
func (t *text) feed(ctx context.Context, chosen span, s *search.Search, what search.Text, late func() bool) ([]string, error) {
	sink := &searchSink{Reader: s.Read(what), late: late}
	notes, err := t.decode(ctx, chosen, sink)
	reached := sink.Close()
	if s.Partial = s.Partial || sink.stopped; sink.stopped && s.Next == nil {
		s.Stopped = &reached
	}
	return notes, err
}

// findIn searches the whole text of a response.
func findIn(text []byte, markup search.Markup, job wire.Extract) (*wire.Found, error) {
	s, err := newSearch(job, 0)
	if err != nil {
		return nil, err
	}
	r := s.Read(search.Text{Markup: markup, From: job.Page.FindFrom})
	r.Add(text)
	r.Close()
	return &s.Found, nil
}

// outline returns nil for a text that its headings do not divide.
func outline(text []byte, markup search.Markup) *wire.Outline {
	if markup == search.Pages {
		return nil
	}
	main, of := search.Main(search.Headings(text, markup))
	if len(main) < 2 {
		return nil
	}
	return &wire.Outline{Headings: main, Of: of}
}

// outline reads on through a text file for its headings.
func (t *text) outline(ctx context.Context) *wire.Outline {
	w := newWindow(wire.Extract{MaxChars: maxOutlined})
	_, err := t.decode(ctx, span{from: t.start, to: t.src.Size()}, w)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	o := outline([]byte(w.text.String()), t.markup)
	if o != nil {
		o.Partial = w.cut || err != nil
	}
	return o
}
