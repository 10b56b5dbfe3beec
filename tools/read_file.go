package tools

import (
	"context"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// lookAhead characters are read beyond what can be shown, so that the cut is the
// host's, and a secret that lies across it is still whole when it is scrubbed.
const lookAhead = 1024

func readFileTool() tool {
	return tool{
		name: "read_file", title: "Read a file", scope: auth.ReadFile, effect: reads, usesRoots: always,
		params: []param{
			{name: "path", required: true, about: "An absolute path, a file:// URL, or a path relative to a root. A folder is listed."},
			{name: "offset", kind: kindInteger, least: 1, about: "The first line to read, counting from 1."},
			{name: "limit", kind: kindInteger, least: 1, about: "How many lines to read."},
			{name: "head", kind: kindInteger, least: 1, about: "Read only this many lines from the start."},
			{name: "tail", kind: kindInteger, least: 1, about: "Read only this many lines from the end."},
			{name: "start_index", kind: kindInteger, about: "Characters to skip in the chosen lines, to page through very long ones."},
			maxLengthParam,
			{name: "encoding", about: "The file's character set, such as utf-16le or gbk, if it was guessed wrong."},
			{name: "find", about: aboutFind + " On a folder it searches the files below, less those that git ignores."},
		},
		describe: describeReadFile,
		run:      readFile,
	}
}

func readFile(ctx context.Context, h *handle) (reply, error) {
	job, err := chosenLines(h.args)
	if err != nil {
		return reply{}, err
	}
	if job.Find, err = findArgument(h.args); err != nil {
		return reply{}, err
	}
	file, err := h.files.open(ctx, h.args.text("path"))
	switch {
	case err != nil:
		return reply{}, err
	case file.Info.Dir && job.Find != "":
		return findInFolder(ctx, h, file, job)
	case file.Info.Dir:
		return listFolder(ctx, file, job)
	}
	job.Outline = job.Find == "" && job.Offset <= 1 && job.Limit+job.Tail+job.StartIndex == 0
	return readLines(ctx, h, file, job, true)
}

// readLines has a box decode what job chooses of a regular file. HasOffset says
// that the tool takes offset, and so may offer it as the way to read on.
func readLines(ctx context.Context, h *handle, file *roots.File, job wire.Extract, hasOffset bool) (reply, error) {
	job.Name, job.MaxChars = filepath.Base(file.Path), int64(h.room.most()+lookAhead)
	docs, err := h.converter.extract(ctx, []wire.Extract{job}, []wire.Source{file})
	if err != nil {
		return reply{}, err
	}
	r := presentDocument(docs[0], line{"Read %s (%s%s).", []any{file.Path, units.Size(file.Size()), formatOf(docs[0])}})
	if r.outcome == "" && job.Find != "" {
		presentFound(&r, docs[0].Found, resumeInFile(job))
	} else if r.outcome == "" && docs[0].Picture == nil {
		sayOutline(&r, docs[0].Outline, "offset", func(heading wire.Heading) int64 { return heading.Line })
		docs[0].MoreLines = docs[0].MoreLines && hasOffset
		r.parts = []part{linesOf(docs[0], job, hasOffset && !h.args.has("start_index"))}
	}
	return r, nil
}

// chosenLines reads the arguments that pick a range.
func chosenLines(args arguments) (wire.Extract, error) {
	ranged := args.has("offset") || args.has("limit")
	if args.has("head") && (ranged || args.has("tail")) || args.has("tail") && ranged {
		return wire.Extract{}, refuse(Invalid, "Choose lines in one way only: offset and limit, or head, or tail.")
	}
	return wire.Extract{
		Offset: args.integer("offset"), Limit: args.integer("limit") + args.integer("head"), Tail: args.integer("tail"),
		StartIndex: args.integer("start_index"), Encoding: args.text("encoding"),
	}, nil
}

// linesOf is the part for the lines that job chose. A cut between lines can be
// resumed by offset, which is cheap at any depth, as well as by start_index.
func linesOf(doc wire.Document, job wire.Extract, wholeLines bool) part {
	return part{text: doc.Text, wholeLines: wholeLines, extent: func(shown neutralize.Block) extent {
		ended := int64(strings.Count(shown.Source, "\n"))
		betweenLines := strings.HasSuffix(shown.Source, "\n") && doc.FirstLine > 0
		e := extent{line: rangeShown(doc, shown.Source)}
		switch {
		case shown.Truncated || doc.Cut:
			e.more, e.nextStartIndex = true, job.StartIndex+int64(shown.Chars)
			if betweenLines && job.Tail == 0 {
				e.nextOffset = doc.FirstLine + ended
			}
			switch {
			case e.nextOffset == 0 || !wholeLines:
				e.line += ownf(" For more, repeat the call with start_index=%d.", e.nextStartIndex)
			case job.Limit > 0:
				e.line += ownf(" For more, call again with offset=%d and limit=%d.", e.nextOffset, job.Limit-ended)
			default:
				e.line += ownf(" For more, call again with offset=%d.", e.nextOffset)
			}
		case doc.MoreLines && betweenLines:
			e.more, e.nextOffset = true, doc.FirstLine+ended
			e.line += ownf(" For more, call again with offset=%d.", e.nextOffset)
		}
		if job.StartIndex > 0 && doc.Text != "" {
			e.line = ownf("From character %d. ", job.StartIndex) + e.line
		}
		return e
	}}
}

func rangeShown(doc wire.Document, shown string) own {
	lines := int64(strings.Count(strings.TrimSuffix(shown, "\n"), "\n")) + 1
	switch {
	case shown == "":
		return ""
	case doc.FirstLine == 0:
		return count(lines, "line") + ", counted from the end."
	case doc.TotalLines == 0:
		return ownf("Lines %d-%d.", doc.FirstLine, doc.FirstLine+lines-1)
	}
	return ownf("Lines %d-%d of %d.", doc.FirstLine, doc.FirstLine+lines-1, doc.TotalLines)
}

// listFolder needs no box, since it reads no file. Each entry is a line.
func listFolder(ctx context.Context, folder *roots.File, job wire.Extract) (reply, error) {
	entries, complete, err := folder.List(ctx)
	if err != nil {
		return reply{}, err
	}
	total := int64(len(entries))
	from, to := min(max(job.Offset-1, 0), total), total
	if job.Tail > 0 {
		from = max(total-job.Tail, 0)
	} else if job.Limit > 0 {
		to = min(from+job.Limit, total)
	}
	var listing strings.Builder
	for _, entry := range entries[from:to] {
		listing.WriteString(entry.String() + "\n")
	}
	doc := wire.Document{Text: listing.String(), FirstLine: from + 1, TotalLines: total, MoreLines: to < total}
	for skip := job.StartIndex; skip > 0 && doc.Text != ""; skip-- {
		r, size := utf8.DecodeRuneInString(doc.Text)
		if doc.Text = doc.Text[size:]; r == '\n' {
			doc.FirstLine++
		}
	}

	r := reply{parts: []part{linesOf(doc, job, job.StartIndex == 0)}}
	r.say("Listed the folder %s: %s.", folder.Path, count(total, "item"))
	if !complete {
		r.say("It holds more than %d, and the rest are not listed.", roots.MaxEntries)
	}
	return r, nil
}
