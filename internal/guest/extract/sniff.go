package extract

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"cofferdam/internal/guest/extract/charset"
)

// A reader is a way to read a source.
type reader int

const (
	asText reader = iota
	asPDF
	asOffice
	asOldOffice
	asRTF
	asNotebook
	// asStream is an archive that is read from front to back, and asArchive one that needs seeking.
	asStream
	asArchive
	asPicture
	asNothing
)

// A kind is what a source's first bytes say that it is. Names and Content-Type
// headers are wrong too often to be asked.
type kind struct {
	reader reader
	// name and cure explain why it is not read, if it is not.
	name, cure string
}

const (
	cureUnpack  = "unpack it with run_code"
	cureConvert = "convert it to PNG or JPEG"
	cureCode    = "examine it with run_code"
)

func sniff(head []byte) kind {
	start := head[:min(len(head), 512)]
	switch {
	case isPDF(head):
		return kind{reader: asPDF}
	case bytes.HasPrefix(start, []byte(`{\rtf`)):
		return kind{reader: asRTF}
	case isNotebook(start):
		return kind{reader: asNotebook}
	case !charset.Binary(start) && utf8.Valid(start[:min(len(start), 2)]):
		// Text may well begin with "MZ" or "GIF89a".
		return kind{reader: asText}
	}
	for mime := mimetype.Detect(head); mime != nil; mime = mime.Parent() {
		if k := kindOf(mime.String()); k.reader != asText {
			return k
		}
	}
	return kind{reader: asText} // perhaps UTF-16
}

// kindOf knows the formats that are read, and common ones that are not.
func kindOf(mime string) kind {
	named := func(r reader, name, cure string) kind { return kind{r, name + " (" + mime + ")", cure} }
	switch mime {
	case "application/zip":
		return kind{reader: asOffice}
	case "application/x-ole-storage":
		return kind{reader: asOldOffice}
	case "image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/tiff":
		return kind{reader: asPicture}
	case "image/heic", "image/heif", "image/avif":
		return named(asNothing, "an image in "+strings.ToUpper(mime[len("image/"):]), cureConvert)
	case "application/x-xz":
		return named(asStream, "an xz archive", cureUnpack)
	case "application/x-tar", "application/gzip", "application/x-bzip2", "application/zstd":
		return named(asStream, "a "+mime[strings.LastIndexAny(mime, "/-")+1:]+" archive", cureUnpack)
	case "application/x-7z-compressed", "application/vnd.rar":
		return named(asArchive, "an archive", cureUnpack)
	case "application/x-elf":
		return named(asNothing, "an ELF executable or library", cureCode)
	case "application/vnd.microsoft.portable-executable":
		return named(asNothing, "a Windows executable or library", cureCode)
	case "application/vnd.sqlite3":
		return named(asNothing, "an SQLite database", "query it with run_code")
	case "application/vnd.apache.parquet":
		return named(asNothing, "a Parquet file", cureCode)
	}
	return kind{reader: asText}
}

// isPDF allows for the blank lines and byte order marks that web frameworks put first.
func isPDF(head []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(head[:min(len(head), 1024)], " \t\r\n\ufeff"), []byte("%PDF-"))
}

// identify names a source that is of no kind above, and is not text.
func identify(head []byte) kind {
	if mime := mimetype.Detect(head).String(); mime != "application/octet-stream" && !strings.HasPrefix(mime, "text/") {
		return kind{asNothing, "binary data (" + mime + ")", cureCode}
	}
	return kind{asNothing, "binary data (application/octet-stream)",
		cureCode + ", or if it is UTF-16 without a byte order mark, give read_file the `encoding` utf-16le or utf-16be"}
}

func (k kind) refuse(size int64) error {
	return fmt.Errorf("this is %s, %s long, which cannot be shown as text; %s", k.name, byteCount(size), k.cure)
}

func byteCount(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%d bytes (%.1f GiB)", n, float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%d bytes (%.1f MiB)", n, float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d bytes", n)
}
