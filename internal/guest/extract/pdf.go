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

// maxPDF fits the box's disk, where the file must lie for pdftotext to seek in it.
const maxPDF = 200 << 20

// readPDF returns a PDF's text, each page under a mark.
func readPDF(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	if src.Size() > maxPDF {
		return wire.Document{}, limitError{wire.LimitDisk,
			fmt.Errorf("this is a PDF of %s, and at most %d MiB are read; split it first", byteCount(src.Size()), maxPDF>>20)}
	}
	file, err := os.CreateTemp("", "*.pdf")
	if err != nil {
		return wire.Document{}, fmt.Errorf("the PDF could not be stored in the box: %w", err)
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, io.NewSectionReader(newBlocks(src), 0, src.Size()))
	if err = errors.Join(err, file.Close()); err != nil {
		return wire.Document{}, fmt.Errorf("the PDF could not be stored in the box: %w", err)
	}

	var count pageCount
	doc, err := convert(ctx, job, formatPDF, func(ctx context.Context, d *draft) error {
		return writePDF(ctx, d, file.Name(), &count)
	})
	switch {
	case err != nil:
		return wire.Document{}, err
	case count.unreadable == count.all:
		return wire.Document{}, fmt.Errorf("this PDF of %s has no text that can be read: its pages are scans or drawings, "+
			"or its fonts do not say which letters they hold; use run_code with pdftoppm to see them as pictures", byteCount(src.Size()))
	case count.unreadable > 0:
		doc.Notes = append(doc.Notes, fmt.Sprintf("Pages with no text that can be read: %d. They may be scans.", count.unreadable))
	}
	return doc, nil
}

type pageCount struct{ all, unreadable int }

// writePDF keeps each page's layout, which keeps the rows of its tables together.
// That would interleave columns of prose, so such a page is taken from a second
// run that follows the reading order.
func writePDF(ctx context.Context, w io.Writer, path string, count *pageCount) error {
	laidOut, err := startPdftotext(ctx, path, 1, "-layout")
	if err != nil {
		return err
	}
	defer laidOut.stop()
	var flowing *pdftotext
	for number := 1; ; number++ {
		page, err := laidOut.page(ctx, number)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && inColumns(page) {
			if flowing == nil {
				if flowing, err = startPdftotext(ctx, path, number); err != nil {
					return err
				}
				defer flowing.stop()
			}
			page, err = flowing.page(ctx, number)
		}
		if err != nil {
			return err
		}
		count.all++
		if page = tidy(page); !legible(page) {
			page = "(no text)\n"
			count.unreadable++
		}
		mark := fmt.Sprintf("\n--- Page %d ---\n", number)
		if number == 1 {
			mark = mark[1:]
		}
		if _, err := io.WriteString(w, mark+page); err != nil {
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
