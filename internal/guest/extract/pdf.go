package extract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"cofferdam/internal/wire"
)

const notePDF = "Drawings and pictures are not in the text, and so neither is a tick or a strike that is drawn; with page=N, %s shows a page as a picture. " +
	"Smaller digits that are raised or lowered are marked, as in 10^6 and H_2O; other such text and fractions are not."

// A pdf is a file that is being read, and what its pages have turned out to be.
type pdf struct {
	job wire.Extract
	// path is the file as it came. The text is read from textPath, which may be a copy.
	path, textPath string
	// mended says that its ligatures have been seen to.
	mended bool
	traits pdfTraits
	// remarks are each page's form values and comments.
	remarks map[int]string
	notes   []string
	pages   int
	scans   []scan
	// stamped counts the scans that have a few words on them.
	stamped int
}

// readPDF returns a PDF's text, each page under a mark, or one scanned page as a picture.
func readPDF(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	p := &pdf{job: job}
	var err error
	if p.path, err = src.store("PDF"); err != nil {
		return wire.Document{}, err
	}
	defer os.Remove(p.path)
	defer os.Remove(p.copyPath())
	if p.textPath = p.path; job.PDFPage != 0 {
		return p.chosenPage(ctx)
	}
	if p.traits, err = traitsOf(p.path); err != nil {
		return wire.Document{}, err
	}
	finished := false
	doc, err := convert(ctx, job, formatPDF, func(ctx context.Context, d *draft) error {
		p.readRemarks(ctx)
		err := p.write(ctx, d)
		finished = err == nil
		return err
	})
	if number := p.pictureWanted(finished); number > 0 && (err == nil || finished) {
		return p.picture(ctx, number, finished)
	} else if err != nil {
		return wire.Document{}, err
	}
	if len(p.scans) > 0 {
		doc.Notes = append(doc.Notes, p.scansNote(finished))
	}
	tool := "read_file"
	if job.Page != nil {
		tool = "fetch_url"
	}
	doc.Notes = append(append(doc.Notes, p.notes...), fmt.Sprintf(notePDF, tool))
	return doc, nil
}

// write writes the pages from the first that is not yet written.
//
// It keeps each page's layout, which keeps the rows of its tables together.
// That would interleave columns of prose, so such a page is taken from a second
// run that follows the reading order.
func (p *pdf) write(ctx context.Context, d *draft) error {
	laidOut, err := startLaidOut(ctx, p.textPath, p.pages+1)
	if err != nil {
		return err
	}
	defer laidOut.stop()
	var flowing, boxed *pdftotext
	if p.traits.shifts {
		if boxed, err = startPdftotext(ctx, p.textPath, p.pages+1, "-bbox"); err != nil {
			return err
		}
		defer boxed.stop()
	}
	for number := p.pages + 1; ; number++ {
		page, err := laidOut.page(ctx, number)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if p.mendLigatures(ctx, page) {
			return p.write(ctx, d)
		}
		columns := err == nil && inColumns(page)
		if columns {
			if flowing == nil {
				if flowing, err = startPdftotext(ctx, p.textPath, number); err != nil {
					return err
				}
				defer flowing.stop()
			}
			page, err = flowing.page(ctx, number)
		}
		if err != nil {
			return err
		}
		if boxed != nil {
			boxes, err := boxed.page(ctx, number)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				p.notes, boxed = append(p.notes, fmt.Sprintf("From page %d on, raised and lowered digits are not marked.", number)), nil
			}
			page = markScripts(page, boxesOf(boxes), !columns)
		}
		p.pages++
		mark, line := fmt.Sprintf("\n--- Page %d ---\n", number), d.lines+2
		if number == 1 {
			mark, line = mark[1:], 1
		}
		page = p.markScan(tidy(p.withTicks(inReadingOrder(page), number)), line)
		_, err = io.WriteString(d, mark+page+p.remarks[number])
		// Whether every page is a scan must not depend on the range that was asked for.
		if err != nil && (!errors.Is(err, errEnough) || len(p.scans) < p.pages) {
			return err
		}
	}
}

// inColumns reports whether a laid-out page is mostly lines of two or three long
// runs of words, where a table has many short ones.
func inColumns(page string) bool {
	const minLines, minWords = 8, 4
	lines, split := 0, 0
	for line := range strings.Lines(page) {
		long, short := 0, 0
		for run := range strings.SplitSeq(line, "   ") {
			if run = strings.TrimSpace(run); strings.Count(run, " ") >= minWords-1 {
				long++
			} else if run != "" {
				short++
			}
		}
		if long+short > 0 {
			lines++
		}
		if long >= 2 && short == 0 {
			split++
		}
	}
	return split >= minLines && split*4 >= lines
}

// tidy removes a page's left margin, and all but one of each run of blank lines.
func tidy(page string) string {
	margin := len(page)
	for line := range strings.Lines(page) {
		if text := strings.TrimLeft(line, " "); text != "\n" && text != "" {
			margin = min(margin, len(line)-len(text))
		}
	}
	var out strings.Builder
	gap := false
	for line := range strings.Lines(page) {
		if line = strings.TrimRight(line, " \n"); line == "" {
			gap = out.Len() > 0
			continue
		}
		if gap {
			out.WriteByte('\n')
		}
		out.WriteString(line[margin:])
		out.WriteByte('\n')
		gap = false
	}
	return out.String()
}

// legible reports whether a page has text, and not just the codes of glyphs.
func legible(page string) bool {
	good, bad := 0, 0
	for _, r := range page[:min(len(page), 1024)] {
		switch {
		case r == ' ' || r == '\n':
		case r == unicode.ReplacementChar || !unicode.IsGraphic(r):
			bad++
		default:
			good++
		}
	}
	return good > 2*bad
}
