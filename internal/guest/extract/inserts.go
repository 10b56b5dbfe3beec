package extract

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"slices"
	"strings"

	"cofferdam/internal/guest/extract/office"
	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// inserts reads the files that a docx holds whole, as mail merges and HTML
// exporters leave them: another docx, RTF, HTML, a web archive or plain text.
type inserts struct {
	// room is for all of them together, and depth bounds files within files.
	room, depth int
}

func (in *inserts) into(ctx context.Context, outer *office.File) {
	outer.Inserted = func(file []byte) (string, error) {
		text, notes, err := in.read(ctx, file)
		if in.room -= len(text); in.room < 0 {
			return "", errDraftFull
		}
		for _, note := range notes {
			if !slices.Contains(outer.Notes, note) {
				outer.Notes = append(outer.Notes, note)
			}
		}
		return text, err
	}
}

func (in *inserts) read(ctx context.Context, file []byte) (text string, notes []string, err error) {
	const maxDepth = 4
	if in.room -= len(file); in.room < 0 || in.depth == maxDepth {
		return "", nil, office.ErrTooLarge
	} else if ctx.Err() != nil {
		return "", nil, context.Cause(ctx)
	}
	switch sniff(file).reader { //nolint:exhaustive // Word takes no other kind, and the last case refuses it.
	case asRTF:
		return rtfText(ctx, file)
	case asOffice:
		inner, err := office.Open(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return "", nil, err
		}
		in.depth++
		defer func() { in.depth-- }()
		in.into(ctx, inner)
		var out cappedBytes
		err = inner.WriteText(&out)
		return string(out.bytes), inner.Notes, err
	}
	var contentType string
	if message, err := mail.ReadMessage(bytes.NewReader(file)); err == nil && message.Header.Get("Mime-Version") != "" {
		if file, contentType, err = firstPart(message.Header, message.Body); err != nil {
			return "", nil, err
		}
	}
	_, decoded, err := decodeResponse(wire.Extract{Page: &wire.Page{ContentType: contentType}}, file)
	if err != nil || !strings.HasPrefix(contentType, "text/html") && !bytes.HasPrefix(bytes.TrimSpace(decoded), []byte("<")) {
		return strings.ReplaceAll(string(decoded), "\r\n", "\n"), nil, err
	}
	page := webpage.Convert(decoded, webpage.Options{Whole: true})
	if page.Hidden != "" {
		notes = []string{"Text that an inserted web page hides from view is left out."}
	}
	return string(page.Markdown), notes, nil
}

// firstPart returns the page of a web archive. Its pictures follow it.
func firstPart(header interface{ Get(string) string }, body io.Reader) (page []byte, contentType string, err error) {
	if _, params, _ := mime.ParseMediaType(header.Get("Content-Type")); params["boundary"] != "" {
		part, err := multipart.NewReader(body, params["boundary"]).NextRawPart()
		if err != nil {
			return nil, "", errors.New("it is a damaged web archive")
		}
		header, body = part.Header, part
	}
	raw, err := io.ReadAll(body)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // many leave out the last boundary
		return nil, "", err
	}
	switch body = bytes.NewReader(raw); strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	page, err = io.ReadAll(body)
	return page, header.Get("Content-Type"), err
}
