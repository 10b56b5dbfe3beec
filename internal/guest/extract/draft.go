package extract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/search"
	"cofferdam/internal/wire"
)

const (
	// maxDraft is the most text that one PDF or Office file may yield.
	maxDraft = 32 << 20
	// minDraft is converted even if less was asked for, so that a short file's
	// count of lines is known.
	minDraft = 32 << 10
	// wholeToken characters are converted past the range, so that a credential across its end is recognized.
	wholeToken = 512
	// outlineTime is how much longer a first part may take, to name the headings after it.
	outlineTime = time.Second
)

// The reasons for which a draft takes no more.
var (
	errEnough    = errors.New("the chosen range is complete")
	errDraftFull = fmt.Errorf("the text passes %d MiB", maxDraft>>20)
	errOverTime  = errors.New("the time for converting it ran out")
)

// A draft collects the text of a PDF or Office file, and stops the conversion,
// by failing a write, once it holds the range that was asked for.
type draft struct {
	job    wire.Extract
	markup search.Markup
	// outlineUntil is when to stop converting for the outline's sake alone.
	outlineUntil time.Time
	// stopped returns the reason to give up, if there is one.
	stopped func() error
	text    []byte
	lines   int64
	// chars is no more than the count from the first chosen line on.
	chars int64
}

// convert runs write, which must give valid UTF-8 and return the draft's errors
// as they are, and returns the range of its text that job chooses.
func convert(ctx context.Context, job wire.Extract, format string, write func(context.Context, *draft) error) (wire.Document, error) {
	converting, cancel := withBudget(ctx, job.Budget)
	defer cancel()
	if job.Page != nil {
		job.Find = "" // the whole text is searched afterwards
	}
	job.Budget /= 4 // what is left for a search
	d := &draft{job: job, markup: markupOfFormat(format), stopped: func() error { return context.Cause(converting) }}
	stop := write(converting, d)
	unfinished := errors.Is(stop, errDraftFull) || errors.Is(stop, errOverTime)
	if stop != nil && !unfinished && !errors.Is(stop, errEnough) {
		return wire.Document{}, stop
	}
	if unfinished {
		d.text = d.text[:bytes.LastIndexByte(d.text, '\n')+1]
	}

	// The host has masked what is text already. This comes before any search.
	var masked []mask.Finding
	if job.Page == nil && !job.Unmasked {
		masked = mask.Apply(d.text, job.Name)
	}
	t := text{lines: lines{src: memorySource(d.text), eol: []byte{'\n'}}, charset: charset.Default(), verbatim: true, markup: d.markup}
	doc, err := t.excerpt(ctx, job)
	if err != nil {
		return wire.Document{}, err
	}
	doc.Format, doc.Masked = format, mask.Kinds(masked)
	if stop != nil {
		doc.TotalLines = 0
	}
	if job.Outline && doc.Cut {
		if doc.Outline = outline(d.text, d.markup); doc.Outline != nil {
			doc.Outline.Partial = stop != nil
		}
	}
	if unfinished && doc.Found != nil {
		doc.Found.Partial = true
		doc.Notes = append(doc.Notes, sentence(fmt.Sprintf("only the start of the file was searched, because %v; %s", stop, cureTooLong)))
	} else if unfinished && !doc.Cut && !doc.MoreLines {
		if doc.Text == "" || job.Tail > 0 {
			return wire.Document{}, unfinishedError(stop)
		}
		doc.Notes = append(doc.Notes, sentence(fmt.Sprintf("this is only the start of the file, because %v; %s", stop, cureTooLong)))
	}
	return doc, nil
}

const cureTooLong = "use run_code for the rest"

func unfinishedError(cause error) error {
	limit := wire.LimitOutput
	if errors.Is(cause, errOverTime) {
		limit = wire.LimitTime
	}
	return limitError{limit, fmt.Errorf("the chosen part of the file was not reached, because %w; read its start, or %s", cause, cureTooLong)}
}

func (d *draft) Write(p []byte) (int, error) {
	if len(d.text)+len(p) > maxDraft {
		return 0, errDraftFull
	}
	d.text = append(d.text, p...)
	if d.lines >= d.job.Offset-1 {
		_, chars := prefix(p, maxDraft)
		d.chars += chars
	}
	d.lines += int64(bytes.Count(p, []byte{'\n'}))
	if d.enough() && !d.outlining() {
		return len(p), errEnough
	}
	return len(p), d.stopped()
}

// enough reports whether the draft goes beyond the chosen range.
func (d *draft) enough() bool {
	job := d.job
	if job.Tail > 0 || len(d.text) < minDraft {
		return false
	}
	return job.Limit > 0 && d.lines-max(job.Offset-1, 0) > job.Limit ||
		job.Find == "" && job.MaxChars > 0 && d.chars-job.StartIndex > job.MaxChars+wholeToken
}

// outlining reports whether to go on for the headings. A text with none so far,
// or only its sheet's name, is not worth the wait.
func (d *draft) outlining() bool {
	if !d.job.Outline || d.markup != search.Markdown {
		return false
	}
	if d.outlineUntil.IsZero() {
		d.outlineUntil = time.Now()
		if !bytes.HasPrefix(d.text, []byte("## Sheet")) && len(search.Headings(d.text, d.markup)) > 0 {
			d.outlineUntil = d.outlineUntil.Add(outlineTime)
		}
	}
	return time.Now().Before(d.outlineUntil)
}

func markupOfFormat(format string) search.Markup {
	if format == formatPDF {
		return search.Pages
	}
	return search.Markdown
}
