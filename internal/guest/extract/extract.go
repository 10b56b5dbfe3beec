// Package extract turns files and HTTP bodies into text or pictures. It runs
// only inside the box, because everything that it reads is hostile: the host
// binary must never import it.
//
// Its own caps exist to give a clear refusal. What protects the host is the
// box's limits on memory and time.
package extract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"cofferdam/internal/guest/extract/office"
	"cofferdam/internal/guest/extract/picture"
	"cofferdam/internal/wire"
)

// The values of wire.Document.Format, besides the office package's.
const (
	formatText  = "text"
	formatHTML  = "html"
	formatPDF   = "pdf"
	formatImage = "image"
)

// Document does what job asks with src. Whatever goes wrong is in the
// Document's Refusal.
func Document(ctx context.Context, job wire.Extract, src wire.RemoteSource) (doc wire.Document) {
	defer func() {
		// A parser that trips over hostile input must not take the agent with it.
		if cause := recover(); cause != nil {
			doc = refusal(fmt.Errorf("it is damaged in a way that its reader cannot handle (%v)", cause))
		}
	}()
	read := readFile
	if job.Page != nil {
		read = readResponse
	}
	doc, err := read(ctx, job, src)
	if err != nil {
		return refusal(err)
	}
	return doc
}

// Picture decodes an image and encodes it again as a PNG or JPEG of at most
// maxBytes, scaled to fit and without its metadata.
func Picture(r io.Reader, name string, maxBytes int) (pic wire.Picture, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the image is damaged (%v)", cause)
		}
	}()
	fitted, err := picture.Fit(r, maxBytes)
	if err != nil {
		return wire.Picture{}, err
	}
	return wire.Picture{Name: name, MIME: fitted.MIME, Data: fitted.Data}, nil
}

func readFile(ctx context.Context, job wire.Extract, remote wire.RemoteSource) (wire.Document, error) {
	src, err := openSource(remote)
	if err != nil {
		return wire.Document{}, err
	}
	if k := sniff(src.head); k.reader != asText || job.PDFPage != 0 {
		return readBinary(ctx, job, src, k)
	}
	return readText(ctx, job, src)
}

func readBinary(ctx context.Context, job wire.Extract, src *source, k kind) (wire.Document, error) {
	if job.PDFPage != 0 && k.reader != asPDF {
		return wire.Document{}, argumentError{errors.New("the argument page shows a page of a PDF, and this is not a PDF; leave page out")}
	}
	switch k.reader {
	case asPDF:
		return readPDF(ctx, job, src)
	case asOffice:
		return readOffice(ctx, job, src)
	case asOldOffice:
		return readOldOffice(ctx, job, src)
	case asRTF, asNotebook:
		return readMarkup(ctx, job, src, k)
	case asStream, asArchive:
		return listArchive(ctx, job, src, k)
	case asPicture:
		return readPicture(job, src)
	default:
		return wire.Document{}, k.refuse(src.Size())
	}
}

// readMarkup converts a format that is itself text, unless that text is asked for.
func readMarkup(ctx context.Context, job wire.Extract, src *source, k kind) (wire.Document, error) {
	var notes []string
	if job.Encoding == "" && (job.Page == nil || !job.Page.Raw) {
		read := readNotebook
		if k.reader == asRTF {
			read = readRTF
		}
		doc, err := read(ctx, job, src)
		if !errors.Is(err, errNotNotebook) {
			return doc, err
		} else if strings.HasSuffix(job.Name, ".ipynb") {
			notes = []string{sentence(err.Error() + ", so it is shown as it is")}
		}
	}
	var doc wire.Document
	var err error
	if job.Page != nil {
		doc, err = readTextResponse(job, src.head)
	} else {
		doc, err = readText(ctx, job, src)
	}
	doc.Notes = append(doc.Notes, notes...)
	return doc, err
}

func readOffice(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	file, err := office.Open(newBlocks(src), src.Size())
	if errors.Is(err, office.ErrOtherArchive) {
		return listZip(ctx, job, src)
	} else if err != nil {
		return wire.Document{}, err
	}
	doc, err := convert(ctx, job, file.Format, func(ctx context.Context, d *draft) error {
		(&inserts{room: maxOutput}).into(ctx, file)
		return file.WriteText(d)
	})
	doc.Notes = append(doc.Notes, file.Notes...)
	return doc, err
}

func readPicture(job wire.Extract, src *source) (wire.Document, error) {
	if job.TextOnly {
		return wire.Document{}, fmt.Errorf("this is a picture, %s long; read it with read_media_file or read_file", byteCount(src.Size()))
	}
	fitted, err := picture.Fit(src.reader(), wire.MaxPictureBytes)
	if err != nil {
		return wire.Document{}, err
	}
	return wire.Document{
		Format:  formatImage,
		Notes:   []string{sentence(fitted.Summary())},
		Picture: &wire.Picture{Name: job.Name, MIME: fitted.MIME, Data: fitted.Data},
	}, nil
}

// A limitError is a refusal because the source needs too much of something.
type limitError struct {
	limit wire.Limit
	error
}

// An argumentError is a refusal that is the caller's fault, not the source's.
type argumentError struct{ error }

func refusal(err error) wire.Document {
	doc := wire.Document{Refusal: sentence(err.Error()), Invalid: errors.As(err, new(argumentError))}
	if hit := (limitError{}); errors.As(err, &hit) {
		doc.Limit = hit.limit
	} else if errors.Is(err, picture.ErrTooLarge) || errors.Is(err, office.ErrTooLarge) {
		doc.Limit = wire.LimitMemory
	}
	return doc
}

func sentence(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	return string(unicode.ToUpper(first)) + s[size:] + "."
}
