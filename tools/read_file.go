package tools

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

func readFileTool() call.Tool {
	return call.Tool{
		Name: "read_file", Title: "Read a file", Scope: auth.ReadFile, Effect: call.Reads,
		Params: []args.Param{
			{Name: "path", Required: true, About: "An absolute path, a file:// URL, a path relative to a root, or a cofferdam:// link from run_code. A folder is listed."},
			{Name: "offset", Kind: args.Integer, Least: 1, About: "The first line to read, counting from 1."},
			{Name: "limit", Kind: args.Integer, Least: 1, About: "How many lines to read."},
			{Name: "head", Kind: args.Integer, Least: 1, About: "Read only this many lines from the start."},
			{Name: "tail", Kind: args.Integer, Least: 1, About: "Read only this many lines from the end."},
			{Name: "start_index", Kind: args.Integer, About: "Characters to skip in the chosen lines, to page through very long ones."},
			call.MaxLength,
			{Name: "encoding", About: "The file's character set, such as utf-16le or gbk, if it was guessed wrong."},
			{Name: "find", About: aboutFind + " On a folder it searches the files below, less those that git ignores."},
			pageParam(),
		},
		UsesRoots: func(given args.Values) bool { return !call.IsLink(given.Text("path")) },
		Concerns:  func(given args.Values) (*kept.Kind, string) { return call.LinkedTo(given.Text("path")) },
		Describe:  describeReadFile,
		Run:       readFile,
	}
}

func readFile(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	job, err := chosenLines(h.Args)
	if err != nil {
		return reply.Reply{}, err
	}
	if job.Find, err = findArgument(h.Args); err != nil {
		return reply.Reply{}, err
	}
	if job.PDFPage, err = pageArgument(h.Args); err != nil {
		return reply.Reply{}, err
	}
	job.Outline = job.Find == "" && job.Offset <= 1 && job.Limit+job.Tail+job.StartIndex == 0
	path := h.Args.Text("path")
	if call.IsLink(path) {
		left, content, err := h.Outputs.Open(ctx, path)
		if err != nil {
			return reply.Reply{}, err
		}
		job.Name = filepath.Base(left.Path)
		return readLines(ctx, h, path, content, job, true)
	}
	file, err := h.Files.Open(ctx, path)
	switch {
	case err != nil:
		return reply.Reply{}, err
	case file.Info.Dir && job.PDFPage > 0:
		return reply.Reply{}, reply.Refuse(reply.Invalid, "The argument page shows a page of a PDF, and this is a folder. Leave page out to list it.")
	case file.Info.Dir && job.Find != "":
		return findInFolder(ctx, h, file, job)
	case file.Info.Dir:
		return listFolder(ctx, file, job)
	}
	return readLines(ctx, h, file.Path, file, job, true)
}

// readLines has a box decode what job chooses of a regular file. HasOffset says
// that the tool takes offset, and so may offer it as the way to read on.
func readLines(ctx context.Context, h *call.Handle, path string, file wire.Source, job wire.Extract, hasOffset bool) (reply.Reply, error) {
	job.Name, job.MaxChars = cmp.Or(job.Name, filepath.Base(path)), int64(h.Room.Most()+reply.LookAhead)
	docs, err := h.Boxes.Extract(ctx, []wire.Extract{job}, []wire.Source{file})
	if err != nil {
		return reply.Reply{}, err
	}
	r := presentDocument(docs[0], reply.Linef("Read %s (%s%s).", path, units.Size(file.Size()), formatOf(docs[0])))
	if r.Outcome == "" && job.Find != "" {
		presentFound(&r, docs[0].Found, resumeInFile(job))
	} else if r.Outcome == "" && docs[0].Picture == nil {
		sayOutline(&r, docs[0].Outline, "offset", func(heading wire.Heading) int64 { return heading.Line })
		docs[0].MoreLines = docs[0].MoreLines && hasOffset
		r.Parts = []reply.Part{linesOf(docs[0], job, hasOffset && !h.Args.Has("start_index"))}
	}
	return r, nil
}

// chosenLines reads the arguments that pick a range.
func chosenLines(given args.Values) (wire.Extract, error) {
	ranged := given.Has("offset") || given.Has("limit")
	if given.Has("head") && (ranged || given.Has("tail")) || given.Has("tail") && ranged {
		return wire.Extract{}, reply.Refuse(reply.Invalid, "Choose lines in one way only: offset and limit, or head, or tail.")
	}
	return wire.Extract{
		Offset: given.Integer("offset"), Limit: given.Integer("limit") + given.Integer("head"), Tail: given.Integer("tail"),
		StartIndex: given.Integer("start_index"), Encoding: given.Text("encoding"),
	}, nil
}

// linesOf is the part for the lines that job chose. A cut between lines can be
// resumed by offset, which is cheap at any depth, as well as by start_index.
func linesOf(doc wire.Document, job wire.Extract, wholeLines bool) reply.Part {
	return reply.Part{Text: doc.Text, WholeLines: wholeLines, Extent: func(shown neutralize.Block) reply.Extent {
		ended := int64(strings.Count(shown.Source, "\n"))
		betweenLines := strings.HasSuffix(shown.Source, "\n") && doc.FirstLine > 0
		e := reply.Extent{Line: rangeShown(doc, shown.Source)}
		switch {
		case shown.Truncated || doc.Cut:
			e.More, e.NextStartIndex = true, job.StartIndex+int64(shown.Chars)
			if betweenLines && job.Tail == 0 {
				e.NextOffset = doc.FirstLine + ended
			}
			switch {
			case e.NextOffset == 0 || !wholeLines:
				e.Line += reply.Ownf(" For more, repeat the call with start_index=%d.", e.NextStartIndex)
			case job.Limit > 0:
				e.Line += reply.Ownf(" For more, call again with offset=%d and limit=%d.", e.NextOffset, job.Limit-ended)
			default:
				e.Line += reply.Ownf(" For more, call again with offset=%d.", e.NextOffset)
			}
		case doc.MoreLines && betweenLines:
			e.More, e.NextOffset = true, doc.FirstLine+ended
			e.Line += reply.Ownf(" For more, call again with offset=%d.", e.NextOffset)
		}
		if job.StartIndex > 0 && doc.Text != "" {
			e.Line = reply.Ownf("From character %d. ", job.StartIndex) + e.Line
		}
		return e
	}}
}

func rangeShown(doc wire.Document, shown string) reply.Own {
	lines := int64(strings.Count(strings.TrimSuffix(shown, "\n"), "\n")) + 1
	switch {
	case shown == "":
		return ""
	case doc.FirstLine == 0:
		return reply.Count(lines, "line") + ", counted from the end."
	case doc.TotalLines == 0:
		return reply.Ownf("Lines %d-%d.", doc.FirstLine, doc.FirstLine+lines-1)
	}
	return reply.Ownf("Lines %d-%d of %d.", doc.FirstLine, doc.FirstLine+lines-1, doc.TotalLines)
}

// listFolder needs no box, since it reads no file. Each entry is a line.
func listFolder(ctx context.Context, folder *roots.File, job wire.Extract) (reply.Reply, error) {
	entries, complete, err := folder.List(ctx)
	if err != nil {
		return reply.Reply{}, err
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

	r := reply.Reply{Parts: []reply.Part{linesOf(doc, job, job.StartIndex == 0)}}
	r.Say("Listed the folder %s: %s.", folder.Path, reply.Count(total, "item"))
	if !complete {
		r.Say("It holds more than %d, and the rest are not listed.", roots.MaxEntries)
	}
	return r, nil
}
