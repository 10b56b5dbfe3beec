package extract

import (
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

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

// plainName quotes a name that could pass for more lines of the listing.
func plainName(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// listZip reads only the index at the end, which bsdtar could not reach without a copy of the whole file.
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
			when := file.Modified.UTC().Format(time.DateTime)
			if _, err := fmt.Fprintf(d, "%s %12d %s %s%s\n", file.Mode(), file.UncompressedSize64, when, plainName(name), remark); err != nil {
				return err
			}
		}
		return nil
	})
}

// bareWord is how bsdtar lists a compressed text, each line of which it takes for an entry of an mtree file.
const bareWord = "----------  0 0      0           0 Jan  1  1970 "

// listArchive has bsdtar list any other archive. A stream is read only as far as
// the chosen lines, so the start of a huge one comes quickly.
func listArchive(ctx context.Context, job wire.Extract, src *source, k kind) (wire.Document, error) {
	path, format := "-", "tar"
	if k.reader == asArchive {
		var err error
		if path, err = src.store("archive"); err != nil {
			return wire.Document{}, err
		}
		format = "archive"
		defer os.Remove(path)
	}
	var damage string
	doc, err := list(ctx, job, format, func(ctx context.Context, d *draft) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		// bsdtar escapes a file's name but not its owner's, which could pass for more lines.
		cmd := exec.CommandContext(ctx, programs+"bsdtar", "--numeric-owner", "-tvf", path)
		var stderr lastBytes
		if cmd.Env, cmd.Stderr = []string{"LC_ALL=C.UTF-8", "TZ=UTC"}, &stderr; path == "-" {
			cmd.Stdin = src.reader()
		}
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return notStarted("bsdtar", err)
		}
		lines := bufio.NewScanner(stdout)
		for lines.Buffer(nil, maxDraft); err == nil && lines.Scan(); {
			if d.lines == 0 && strings.HasPrefix(lines.Text(), bareWord) {
				err = k.refuse(src.Size())
			} else {
				err = writeLines(d, lines.Text()+"\n")
			}
		}
		if err = cmp.Or(err, lines.Err(), d.stopped()); err != nil {
			stop()
		}
		failed := cmd.Wait()
		said, _, _ := strings.Cut(strings.ToValidUTF8(string(stderr), ""), "\n")
		switch {
		case err != nil:
			return err
		case d.lines == 0 && strings.Contains(said, "ncrypt"):
			return errEncrypted
		case d.lines == 0:
			return k.refuse(src.Size()) // it is one compressed file
		case failed != nil:
			damage = cmp.Or(said, failed.Error())
		}
		return nil
	})
	if damage != "" {
		doc.Notes = append(doc.Notes, fmt.Sprintf("The archive is damaged or cut short (%s), so the listing may not be whole.", damage))
	}
	return doc, err
}
