package extract

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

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
	asTar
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

// signatures are the magic bytes of the formats that are read, and of common
// ones that are not. A weak one could also start a text.
var signatures = []struct {
	at    int
	magic string
	weak  bool
	kind  kind
}{
	{magic: "PK\x03\x04", kind: kind{reader: asOffice}},
	{magic: "PK\x05\x06", kind: kind{reader: asOffice}},
	{magic: `{\rtf`, kind: kind{reader: asRTF}},
	{magic: "\x89PNG\r\n\x1a\n", kind: kind{reader: asPicture}},
	{magic: "\xff\xd8\xff", kind: kind{reader: asPicture}},
	{magic: "II*\x00", kind: kind{reader: asPicture}},
	{magic: "MM\x00*", kind: kind{reader: asPicture}},
	{magic: "GIF87a", weak: true, kind: kind{reader: asPicture}},
	{magic: "GIF89a", weak: true, kind: kind{reader: asPicture}},
	{magic: "BM", weak: true, kind: kind{reader: asPicture}},
	{at: 8, magic: "WEBPVP8", weak: true, kind: kind{reader: asPicture}},
	{at: 4, magic: "ftyphei", weak: true, kind: kind{asNothing, "a HEIC image (image/heic)", cureConvert}},
	{at: 4, magic: "ftypavi", weak: true, kind: kind{asNothing, "an AVIF image (image/avif)", cureConvert}},
	{magic: "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", kind: kind{reader: asOldOffice}},
	{magic: "\x1f\x8b\x08", kind: kind{asTar, "a gzip archive (application/gzip)", cureUnpack}},
	{magic: "\x28\xb5\x2f\xfd", kind: kind{asTar, "a Zstandard archive (application/zstd)", cureUnpack}},
	{magic: "\xfd7zXZ\x00", kind: kind{asArchive, "an xz archive (application/x-xz)", cureUnpack}},
	{magic: "7z\xbc\xaf\x27\x1c", kind: kind{asArchive, "a 7-Zip archive (application/x-7z-compressed)", cureUnpack}},
	{magic: "Rar!\x1a\x07", kind: kind{asArchive, "a RAR archive (application/vnd.rar)", cureUnpack}},
	{at: 4, magic: "1AY&SY", kind: kind{asTar, "a bzip2 archive (application/x-bzip2)", cureUnpack}},
	{at: 257, magic: "ustar", weak: true, kind: kind{asTar, "a tar archive (application/x-tar)", cureUnpack}},
	{magic: "\x7fELF", kind: kind{asNothing, "an ELF executable or library", cureCode}},
	{magic: "MZ", weak: true, kind: kind{asNothing, "a Windows executable or library", cureCode}},
	{magic: "SQLite format 3\x00", kind: kind{asNothing, "an SQLite database", "query it with run_code"}},
	{magic: "PAR1", weak: true, kind: kind{asNothing, "a Parquet file", cureCode}},
}

func sniff(head []byte) kind {
	if isPDF(head) {
		return kind{reader: asPDF}
	}
	start := head[:min(len(head), 512)]
	for _, s := range signatures {
		if len(start) > s.at && bytes.HasPrefix(start[s.at:], []byte(s.magic)) && (!s.weak || charset.Binary(start)) {
			return s.kind
		}
	}
	if isNotebook(start) {
		return kind{reader: asNotebook}
	}
	return kind{reader: asText}
}

// isPDF allows for the blank lines and byte order marks that web frameworks put first.
func isPDF(head []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(head[:min(len(head), 1024)], " \t\r\n\ufeff"), []byte("%PDF-"))
}

// identify names a source that has no signature here and is not text.
func identify(head []byte) kind {
	mime := http.DetectContentType(head)
	if mime == "application/octet-stream" || strings.HasPrefix(mime, "text/") {
		return kind{asNothing, "binary data (application/octet-stream)", cureCode}
	}
	return kind{asNothing, "binary data (" + mime + ")", cureCode}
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
