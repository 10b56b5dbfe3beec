package extract

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/guest/extract/picture"
	"cofferdam/internal/wire"
)

const (
	// maxStamp is the most letters that a scanner's stamp or a page's number has.
	maxStamp = 60
	// scanSide is the longest side of a picture that a model takes unscaled.
	scanSide = "1568"
)

// A scan is a page that has to be seen, and the line of its mark in the text.
type scan struct {
	page int
	line int64
}

// markScan returns the latest page's text, which says how to see the page if it may be a scan.
func (p *pdf) markScan(text string, line int64) string {
	what := "no text"
	switch {
	case !legible(text):
		text = ""
	case p.traits.largeImages >= p.pages && len(text) < 1024 && len(strings.Join(strings.Fields(text), "")) <= maxStamp:
		what = "little text"
		p.stamped++
	default:
		return text
	}
	p.scans = append(p.scans, scan{p.pages, line})
	switch {
	case p.job.TextOnly:
		return fmt.Sprintf("(%s)\n%s", what, text)
	case p.job.Page != nil:
		return fmt.Sprintf("(%s; for a picture of this page, add #page=%d to the URL)\n%s", what, p.pages, text)
	}
	return fmt.Sprintf("(%s; for a picture of this page, read with offset=%d and limit=1)\n%s", what, line, text)
}

// allScanned reports whether there is nothing to read, so that the pages take the place of lines.
func (p *pdf) allScanned(finished bool) bool {
	return finished && len(p.scans) == p.pages && len(p.remarks) == 0 && (p.stamped == 0 || p.traits.largeImages >= p.pages)
}

// pictureWanted returns the page that the job asks to see, or zero if it asks for text.
func (p *pdf) pictureWanted(finished bool) int {
	job, all := p.job, p.allScanned(finished)
	switch {
	case job.TextOnly || job.Find != "" || p.pages == 0:
		return 0
	case job.Page != nil:
		fragment, _ := url.ParseQuery(job.Page.Fragment) // what is not a page's number is no concern here
		number, _ := strconv.Atoi(fragment.Get("page"))
		if all || slices.ContainsFunc(p.scans, func(s scan) bool { return s.page == number }) {
			return max(number, 1)
		}
	case all && job.Tail > 0:
		return max(p.pages-int(min(job.Tail, int64(p.pages)))+1, 1)
	case all:
		return int(max(job.Offset, 1))
	case job.Limit == 1:
		if i := slices.IndexFunc(p.scans, func(s scan) bool { return s.line == job.Offset }); i >= 0 {
			return p.scans[i].page
		}
	}
	return 0
}

// chosenPage shows a page without reading any text.
func (p *pdf) chosenPage(ctx context.Context) (wire.Document, error) {
	info, err := output(ctx, nil, "pdfinfo", p.path)
	if err != nil {
		return wire.Document{}, err
	}
	// The file's own title comes before this, and may hold anything.
	if _, err := fmt.Sscanf(string(info[bytes.LastIndex(info, []byte("\nPages:"))+1:]), "Pages: %d", &p.pages); err != nil {
		return wire.Document{}, fmt.Errorf("the PDF's pages cannot be counted (%w)", err)
	}
	if p.job.PDFPage < 1 || p.job.PDFPage > int64(p.pages) {
		return wire.Document{}, argumentError{fmt.Errorf("this PDF has no page %d; page must be from 1 to %d", p.job.PDFPage, p.pages)}
	}
	return p.draw(ctx, int(p.job.PDFPage), fmt.Sprintf("This is page %d of %d as a picture.", p.job.PDFPage, p.pages))
}

func (p *pdf) draw(ctx context.Context, number int, note string) (wire.Document, error) {
	page := strconv.Itoa(number)
	drawn, err := output(ctx, nil, "pdftoppm", "-f", page, "-l", page, "-scale-to", scanSide, "-cropbox", "-jpeg", "-jpegopt", "quality=80", p.path)
	if err != nil {
		return wire.Document{}, err
	}
	pic := wire.Picture{Name: p.job.Name, MIME: "image/jpeg", Data: drawn}
	if len(drawn) > wire.MaxPictureBytes {
		fitted, err := picture.Fit(bytes.NewReader(drawn), wire.MaxPictureBytes)
		if err != nil {
			return wire.Document{}, err
		}
		pic.MIME, pic.Data = fitted.MIME, fitted.Data
	}
	return wire.Document{Format: formatPDF, Notes: []string{note}, Picture: &pic, Start: new(int64)}, nil
}

func (p *pdf) picture(ctx context.Context, number int, finished bool) (wire.Document, error) {
	if number > p.pages {
		return wire.Document{}, argumentError{fmt.Errorf("this PDF is read by pages, and it has only %d", p.pages)}
	}
	note := fmt.Sprintf("This is page %d as a picture.", number)
	if p.allScanned(finished) {
		note = fmt.Sprintf("This PDF's pages are scans or drawings, with next to no text that can be read. This is page %d of %d as a picture.", number, p.pages)
		if number < p.pages && p.job.Page != nil {
			note += fmt.Sprintf(" For the next, add #page=%d to the URL.", number+1)
		} else if number < p.pages {
			note += fmt.Sprintf(" For the next, call again with offset=%d.", number+1)
		}
	}
	return p.draw(ctx, number, note)
}

func (p *pdf) scansNote(finished bool) string {
	const maxRanges = 20
	var ranges []string
	for i := 0; i < len(p.scans) && len(ranges) <= maxRanges; i++ {
		first := p.scans[i].page
		for i+1 < len(p.scans) && p.scans[i+1].page == p.scans[i].page+1 {
			i++
		}
		ranges = append(ranges, strings.TrimSuffix(fmt.Sprintf("%d-%d", first, p.scans[i].page), "-"+strconv.Itoa(first)))
	}
	if len(ranges) > maxRanges {
		ranges[maxRanges] = "and more"
	}
	among := ""
	if !finished {
		among = fmt.Sprintf(", among the first %d", p.pages)
	}
	return fmt.Sprintf("Pages with little or no text that can be read%s: %s. They may be scans, and what is in their pictures is not searched or shown here.",
		among, strings.Join(ranges, ", "))
}
