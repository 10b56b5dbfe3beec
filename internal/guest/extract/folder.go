package extract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"cofferdam/internal/guest/extract/search"
	"cofferdam/internal/wire"
)

const (
	// maxMember is the largest file that is searched as one of a folder's.
	maxMember = 64 << 20
	// maxNamed is how many files a note names.
	maxNamed = 5
)

// Folder searches a stream of a folder's files for job.Find. job.Offset is the
// number of the first passage that is wanted.
func Folder(ctx context.Context, job wire.Extract, stream wire.Source) wire.Document {
	s, err := newSearch(job, max(job.Offset-1, 0))
	if err != nil {
		return refusal(err)
	}
	timed, cancel := withBudget(ctx, job.Budget)
	defer cancel()
	f := folderSearch{Search: s, job: job}
	doc := wire.Document{Found: &s.Found}
	for entries := wire.NewEntryReader(stream); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && (s.Done() || timed.Err() != nil) {
			if s.Partial = true; s.Next == nil {
				doc.Notes = append(doc.Notes, fmt.Sprintf("The time ran out at %q: it and the files after it were not searched. Search a smaller folder.", entry.Path))
			}
			break
		}
		if err == nil && entry.HasContent && entry.Size > 0 {
			err = f.member(timed, entry, entries)
		}
		if err != nil {
			return refusal(fmt.Errorf("the folder could not be read: %w", err))
		}
	}
	s.Stopped, doc.Masked = nil, f.masked
	if len(f.passedOver) > 0 {
		doc.Notes = append(doc.Notes, namesNote("Too large, damaged or slow to be searched whole, so try each by itself", f.passedOver))
	}
	if len(f.ambiguous) > 0 {
		doc.Notes = append(doc.Notes, namesNote("Their encoding is ambiguous, so words that are not ASCII may be missed unless you give `encoding`", f.ambiguous))
	}
	if len(f.binary) > 0 {
		doc.Notes = append(doc.Notes, namesNote("Not searched, since they have no text", f.binary))
	}
	return doc
}

func namesNote(what string, names []string) string {
	note := what + ": " + strings.Join(names[:min(len(names), maxNamed)], ", ")
	if len(names) > maxNamed {
		note += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	return note + "."
}

type folderSearch struct {
	*search.Search
	job                wire.Extract
	buffer             []byte
	binary, passedOver []string
	// ambiguous files were searched, but perhaps in the wrong encoding.
	ambiguous []string
	// masked are the kinds of the credentials in its documents.
	masked []string
}

// member searches one file. Only a failure of the stream is an error.
func (f *folderSearch) member(ctx context.Context, entry wire.Entry, content io.Reader) error {
	if entry.Size > maxMember {
		f.passedOver = append(f.passedOver, entry.Path)
		return nil
	}
	if int64(cap(f.buffer)) < entry.Size {
		f.buffer = make([]byte, entry.Size)
	}
	data := f.buffer[:entry.Size]
	if _, err := io.ReadFull(content, data); err != nil {
		return err
	}
	src := memorySource(data)
	src.head = data[:min(len(data), headBytes)]
	switch sniff(src.head).reader {
	case asText:
		f.text(ctx, entry.Path, src)
	case asPicture, asNothing:
		f.binary = append(f.binary, entry.Path)
	default:
		f.document(ctx, entry.Path, src)
	}
	return nil
}

func (f *folderSearch) text(ctx context.Context, path string, src *source) {
	t, err := openText(src, f.job.Encoding)
	if err != nil {
		f.binary = append(f.binary, path)
		return
	}
	what := search.Text{Path: path, Markup: markupOf(path), FirstLine: 1}
	if _, err := t.feed(ctx, span{from: t.start, to: src.Size()}, f.Search, what, func() bool { return false }); err != nil {
		f.passedOver = append(f.passedOver, path)
		return
	}
	if t.charset.Ambiguous {
		f.ambiguous = append(f.ambiguous, path)
	}
	f.Files++
}

func (f *folderSearch) document(ctx context.Context, path string, src *source) {
	doc := Document(ctx, wire.Extract{Name: path, Find: f.job.Find, TextOnly: true, Unmasked: f.job.Unmasked}, src.RemoteSource)
	f.masked = slices.Compact(slices.Sorted(slices.Values(append(f.masked, doc.Masked...))))
	if doc.Found == nil || doc.Found.Partial || doc.Found.Next != nil {
		f.passedOver = append(f.passedOver, path)
	}
	if doc.Found == nil {
		return
	}
	for _, p := range doc.Found.Passages {
		p.Path = path
		f.Add(p)
	}
	f.Files, f.Lines = f.Files+1, f.Lines+doc.Found.Lines
}
