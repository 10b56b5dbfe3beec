package extract

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// rtfText goes by way of HTML, so that the notation is that of web pages.
func rtfText(ctx context.Context, source []byte) (text string, notes []string, err error) {
	plainer, lost := plainerRTF(source)
	page, err := output(ctx, bytes.NewReader(plainer), "pandoc", "--from", "rtf", "--to", "html", "--wrap", "none")
	if err != nil {
		return "", nil, err
	}
	if len(lost) > 0 {
		notes = []string{"Left out of this RTF file, or shown as plain text: " + strings.Join(lost, ", ") + ". Saved as docx, it would be read whole."}
	}
	return string(webpage.Convert(page, webpage.Options{Whole: true}).Markdown), notes, nil
}

func readRTF(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	if src.Size() > maxOutput {
		return wire.Document{}, limitError{wire.LimitMemory,
			fmt.Errorf("this RTF file is %s long, and at most %d MiB are read; save it as docx", byteCount(src.Size()), maxOutput>>20)}
	}
	source, err := src.read(0, src.Size())
	if err != nil {
		return wire.Document{}, err
	}
	var notes []string
	doc, err := convert(ctx, job, "rtf", func(ctx context.Context, d *draft) (err error) {
		var text string
		if text, notes, err = rtfText(ctx, source); err != nil {
			return err
		}
		return writeLines(d, text)
	})
	doc.Notes = append(doc.Notes, notes...)
	return doc, err
}
