package extract

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// writeByPandoc goes by way of HTML, so that the notation is that of web pages.
func writeByPandoc(ctx context.Context, d *draft, format string, file io.Reader) error {
	page, err := output(ctx, file, "pandoc", "--from", format, "--to", "html", "--mathml", "--wrap", "none")
	if err != nil {
		return err
	}
	return writeLines(d, string(webpage.Convert(page, webpage.Options{Whole: true}).Markdown))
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
	plainer, lost := plainerRTF(source)
	doc, err := convert(ctx, job, "rtf", func(ctx context.Context, d *draft) error {
		return writeByPandoc(ctx, d, "rtf", bytes.NewReader(plainer))
	})
	if len(lost) > 0 {
		doc.Notes = append(doc.Notes, "Left out of this RTF file, or shown as plain text: "+strings.Join(lost, ", ")+". Saved as docx, it would be read whole.")
	}
	return doc, err
}
