package extract

import (
	"bytes"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/richardlehane/mscfb"

	"cofferdam/internal/guest/extract/office"
	"cofferdam/internal/wire"
)

//go:embed scripts/xls_to_xlsx.py
var xlsToXlsx string

// What the converters of the formats before 2007 lose.
const (
	noteDoc = "In an old Word file, pictures, embedded files, formulas, ticks and Wingdings symbols are left out, and a list's labels may be punctuated otherwise. " +
		"Footnotes, page headers, comments and text boxes follow the text, unmarked. Saved as docx, it would be read whole."
	noteXls = "Any charts, pictures and text boxes in an old Excel file are left out."
)

// readOldOffice tells the formats apart by the streams in their common container.
func readOldOffice(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	path, err := src.store("Office file")
	if err != nil {
		return wire.Document{}, err
	}
	defer os.Remove(path)
	format, err := oldFormat(path)
	if err != nil {
		return wire.Document{}, err
	}
	notes := []string{map[string]string{"doc": noteDoc, "xls": noteXls}[format]}
	doc, err := convert(ctx, job, format, func(ctx context.Context, d *draft) error {
		if format == "xls" {
			xlsx, err := output(ctx, nil, "python3", "-I", "-c", xlsToXlsx, path)
			if err != nil {
				return err
			}
			file, err := office.Open(bytes.NewReader(xlsx), int64(len(xlsx)))
			if err != nil {
				return err
			}
			return file.WriteText(d)
		}
		printed, err := runWv(ctx, path)
		if err != nil {
			return err
		}
		// A field that gives the file's name gets that of the copy.
		more, err := office.WriteWv(d, strings.ReplaceAll(string(printed), path, job.Name))
		notes = append(notes, more...)
		return err
	})
	doc.Notes = append(doc.Notes, notes...)
	return doc, err
}

func runWv(ctx context.Context, path string) ([]byte, error) {
	template := path + ".xml"
	if err := os.WriteFile(template, office.WvTemplate, 0o600); err != nil {
		return nil, err
	}
	defer os.Remove(template)
	return output(ctx, nil, "wvWare", "--nographics", "--charset=utf-8", "--config="+template, path)
}

func oldFormat(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	container, err := mscfb.New(file)
	if err != nil {
		return "", fmt.Errorf("the file starts as a doc, xls or ppt file, but is damaged or cut short (%w)", err)
	}
	for _, stream := range container.File {
		if len(stream.Path) > 0 { // an object inside the document
			continue
		}
		switch strings.ToLower(stream.Name) {
		case "encryptedpackage", "encryptedsummary":
			return "", errEncrypted
		case "worddocument":
			const flagsAt, encrypted = 11, 1
			var header [flagsAt + 1]byte
			if _, err := stream.Read(header[:]); err == nil && header[flagsAt]&encrypted != 0 {
				return "", errEncrypted
			}
			return "doc", nil
		case "workbook", "book":
			return "xls", nil
		case "powerpoint document":
			// The image's catppt prints nothing for the files that it was tried on.
			return "", errors.New("this is an old PowerPoint file (ppt), which is not read; save it as pptx or PDF")
		}
	}
	return "", errors.New("this is a Microsoft compound file that is not doc, xls or ppt, such as an Outlook message or an installer; " + cureCode)
}
