package extract

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/charmap"

	"cofferdam/internal/wire"
)

const noteListing = "This is a listing of the archive, with each size in bytes once unpacked. To read a file in it, unpack it with run_code."

// list writes a listing. Nothing is unpacked to disk, so the names can do no harm.
func list(ctx context.Context, job wire.Extract, format string, write func(context.Context, *draft) error) (wire.Document, error) {
	doc, err := convert(ctx, job, format, write)
	doc.Notes = append(doc.Notes, noteListing)
	return doc, err
}

func writeEntry(d *draft, info fs.FileInfo, name, remark string) error {
	_, err := fmt.Fprintf(d, "%s %12d %s %s%s\n", info.Mode(), info.Size(), info.ModTime().UTC().Format(time.DateTime), plainName(name), remark)
	return err
}

// plainName quotes a name that could pass for more lines of the listing.
func plainName(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(name)
	}
	return name
}

func listZip(ctx context.Context, job wire.Extract, src *source) (wire.Document, error) {
	archive, err := zip.NewReader(src.reader(), src.Size())
	if err != nil {
		return wire.Document{}, err
	}
	return list(ctx, job, "zip", func(_ context.Context, d *draft) error {
		for _, file := range archive.File {
			name, remark := file.Name, ""
			if !utf8.ValidString(name) {
				name, _ = charmap.CodePage437.NewDecoder().String(name) // the format's default, in which every byte is valid
			}
			if file.Flags&1 != 0 {
				remark = " (encrypted)"
			}
			if err := writeEntry(d, file.FileInfo(), name, remark); err != nil {
				return err
			}
		}
		return nil
	})
}

// listTar reads only as far as the chosen lines, so the start of a huge archive comes quickly.
func listTar(ctx context.Context, job wire.Extract, src *source, k kind) (wire.Document, error) {
	var r io.Reader = src.reader()
	switch {
	case bytes.HasPrefix(src.head, []byte("\x1f\x8b")):
		z, err := gzip.NewReader(r)
		if err != nil {
			return wire.Document{}, k.refuse(src.Size())
		}
		r = z
	case bytes.HasPrefix(src.head, []byte("BZh")):
		r = bzip2.NewReader(r)
	case bytes.HasPrefix(src.head, []byte("\x28\xb5\x2f\xfd")):
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return wire.Document{}, err
		}
		defer z.Close()
		r = z
	}
	var damage error
	doc, err := list(ctx, job, "tar", func(_ context.Context, d *draft) error {
		if _, plain := r.(io.Seeker); !plain {
			r = stoppable{r, d.stopped}
		}
		for archive := tar.NewReader(r); ; {
			header, err := archive.Next()
			switch {
			case err != nil && d.stopped() != nil:
				return d.stopped()
			case err != nil && d.lines == 0:
				return k.refuse(src.Size()) // it is one compressed file
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				damage = err
				return nil
			case header.Typeflag == tar.TypeXGlobalHeader:
				continue
			}
			remark := ""
			if header.Linkname != "" {
				remark = " -> " + plainName(header.Linkname)
			}
			if err := writeEntry(d, header.FileInfo(), header.Name, remark); err != nil {
				return err
			}
		}
	})
	if damage != nil {
		doc.Notes = append(doc.Notes, fmt.Sprintf("The archive is damaged or cut short (%v), so the listing may not be whole.", damage))
	}
	return doc, err
}

// stoppable ends the unpacking of one huge entry when time runs out.
type stoppable struct {
	io.Reader
	stopped func() error
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.stopped(); err != nil {
		return 0, err
	}
	return s.Reader.Read(p)
}

// listArchive leaves to bsdtar the formats that Go's library does not read.
func listArchive(ctx context.Context, job wire.Extract, src *source, k kind) (wire.Document, error) {
	path, err := src.store("archive")
	if err != nil {
		return wire.Document{}, err
	}
	defer os.Remove(path)
	return list(ctx, job, "archive", func(ctx context.Context, d *draft) error {
		listing, err := output(ctx, nil, "bsdtar", "-tvf", path)
		if err != nil && strings.Contains(err.Error(), "Unrecognized archive format") || err == nil && len(listing) == 0 {
			return k.refuse(src.Size())
		} else if err != nil {
			return err
		}
		return writeLines(d, string(listing))
	})
}
