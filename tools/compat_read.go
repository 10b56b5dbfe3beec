package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

const (
	// maxPaths bounds the descriptors that one read_multiple_files holds.
	maxPaths = 100
	// maxCharsTogether bounds what it has the box decode. No result shows that much.
	maxCharsTogether = 4 * reply.MaxLength
	// headReserve is the room left for the server's lines by a tool that must fit
	// its own content, because the reference's format puts text after a cut.
	headReserve = 1000
)

// readTextFile is read_text_file and read_media_file, since the box tells text
// from pictures by their bytes.
func readTextFile(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	// To the reference, zero lines means all of them.
	job := wire.Extract{Limit: h.Args.Integer("head"), Tail: h.Args.Integer("tail"), StartIndex: h.Args.Integer("start_index")}
	if job.Limit > 0 && job.Tail > 0 {
		return reply.Reply{}, reply.Refuse(reply.Invalid, "Cannot specify both head and tail parameters simultaneously.")
	}
	file, err := h.Files.Open(ctx, h.Args.Text("path"))
	if err != nil {
		return reply.Reply{}, err
	}
	if file.Info.Dir {
		return reply.Reply{}, notAFile(file.Path)
	}
	job.Encoding = unconverted(file.Path)
	return readLines(ctx, h, file.Path, file, job, false)
}

// unconverted names the encoding of a notebook, which has the box leave it as JSON.
// That is what the reference returns, and what edit_file works on.
func unconverted(path string) (encoding string) {
	if strings.EqualFold(filepath.Ext(path), ".ipynb") {
		return "utf-8"
	}
	return ""
}

func notAFile(path string) error {
	return &roots.Error{Kind: roots.Unreadable, Path: path, Reason: "it is a folder, not a file; use list_directory"}
}

// A section is one file's place in the result of read_multiple_files.
type section struct {
	path string
	// doc has either the text, or as its Refusal why there is none.
	doc wire.Document
}

func (s section) String() string {
	path := roots.OneLine(s.path)
	switch {
	case s.doc.Refusal != "":
		return path + ": Error - " + s.doc.Refusal
	case s.doc.Cut:
		return fmt.Sprintf("%s:\n%s\n\n<error>Content truncated. Call read_text_file with a start_index of %d to get more content.</error>\n",
			path, s.doc.Text, utf8.RuneCountInString(s.doc.Text))
	}
	return path + ":\n" + s.doc.Text + "\n"
}

const sectionSeparator = "\n---\n"

// readMultipleFiles succeeds even if no file does, as the reference's tool does.
func readMultipleFiles(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	paths := h.Args.List("paths")
	if len(paths) == 0 || len(paths) > maxPaths {
		return reply.Reply{}, reply.Refuse(reply.Invalid, "The argument paths must name from 1 to %d files.", maxPaths)
	}
	sections, deniedBy, err := readSections(ctx, h, paths)
	if err != nil {
		return reply.Reply{}, err
	}
	shareRoom(sections, h.Room)

	texts, read, cut := make([]string, len(sections)), 0, 0
	var remarks reply.Reply
	for i, s := range sections {
		texts[i] = s.String()
		if s.doc.Refusal != "" {
			continue
		}
		read++
		if s.doc.Cut {
			cut++
		}
		if s.doc.Guessed && len(remarks.Lines) < reply.MaxNotes {
			remarks.Say("The encoding of %s is a guess%s. If the text looks wrong, read_file takes the right one as encoding.", s.path, formatOf(s.doc))
		}
	}
	r := reply.Reply{Rule: deniedBy}
	r.Say("Read %d of %s.", read, reply.Count(len(paths), "file"))
	r.Lines = append(r.Lines, remarks.Lines...)
	r.Parts = []reply.Part{{Text: strings.Join(texts, sectionSeparator), Extent: func(shown neutralize.Block) reply.Extent {
		switch {
		case shown.Truncated:
			return reply.Extent{More: true, Line: reply.Ownf("The end is missing. Name fewer files, or raise max_length (up to %d).", reply.MaxLength)}
		case cut > 0:
			return reply.Extent{More: true, Line: reply.Ownf("Cut to fit: %s. For more, use read_text_file as each says, or raise max_length (up to %d).", reply.Count(cut, "file"), reply.MaxLength)}
		}
		return reply.Extent{}
	}}}
	return r, nil
}

// readSections reads all the files that open in one box. DeniedBy is the first rule
// that refused one, for the audit record.
func readSections(ctx context.Context, h *call.Handle, paths []string) (sections []section, deniedBy string, err error) {
	var jobs []wire.Extract
	var sources []wire.Source
	var opened []int
	sections = make([]section, len(paths))
	for i, path := range paths {
		sections[i].path = path
		file, err := h.Files.Open(ctx, path)
		if err == nil && file.Info.Dir {
			err = notAFile(path)
		}
		if refused, ok := errors.AsType[*roots.Error](err); ok {
			sections[i].doc.Refusal, deniedBy = refused.Error(), cmp.Or(deniedBy, refused.Rule)
			continue
		} else if err != nil {
			return nil, "", err
		}
		most := min(h.Room.Most(), maxCharsTogether/len(paths))
		jobs = append(jobs, wire.Extract{Name: filepath.Base(file.Path), MaxChars: int64(most), TextOnly: true, Encoding: unconverted(file.Path)})
		sources, opened = append(sources, file), append(opened, i)
	}
	if len(jobs) == 0 {
		return sections, deniedBy, nil
	}
	docs, err := h.Boxes.Extract(ctx, jobs, sources)
	for job, doc := range docs {
		sections[opened[job]].doc = doc
	}
	return sections, deniedBy, err
}

// shareRoom cuts the longest texts to one length until all the sections fit, so
// that a large file hides neither the files nor the errors that follow it.
func shareRoom(sections []section, limit reply.Room) {
	length, left := utf8.RuneCountInString, limit.Chars
	if limit.Chars == 0 {
		length, left = func(s string) int { return len(s) }, limit.Bytes-headReserve
	}
	bySize, needed := make([]*section, len(sections)), -len(sectionSeparator)
	for i := range sections {
		bySize[i] = &sections[i]
		needed += length(sections[i].String()) + len(sectionSeparator)
	}
	if needed <= left {
		return
	}
	slices.SortStableFunc(bySize, func(a, b *section) int { return cmp.Compare(length(a.String()), length(b.String())) })
	for done, s := range bySize {
		share := left/(len(bySize)-done) - len(sectionSeparator)
		if length(s.String()) > share && s.doc.Text != "" {
			whole := *s
			s.doc.Cut = true
			keep := share - (length(s.String()) - length(s.doc.Text))
			for i, char := range s.doc.Text {
				if keep -= length(string(char)); keep < 0 {
					s.doc.Text = s.doc.Text[:i]
					break
				}
			}
			if length(s.String()) > length(whole.String()) { // shorter than the note of its cut
				*s = whole
			}
		}
		left -= length(s.String()) + len(sectionSeparator)
	}
}
