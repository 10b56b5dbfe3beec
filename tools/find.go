package tools

import (
	"context"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

const aboutFind = "A regular expression, in any letter case unless it has a capital. " +
	"Only the matching lines come back, each with a little context, its heading and where to read on."

// findArgument returns find, once it is known to be a regular expression.
func findArgument(given args.Values) (string, error) {
	pattern := given.Text("find")
	if pattern == "" {
		return "", nil
	}
	_, err := wire.ParseFind(pattern)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return "", reply.Refuse(reply.Invalid, "The argument find is not a regular expression: %s, in %s. Put a backslash before each of %s that stands for itself. "+
			"There is no look-around and no back-reference.", reply.Sentence(fault.Code), fault.Expr, `\.+*?()|[]{}^$`)
	} else if err != nil {
		return "", reply.Refuse(reply.Invalid, "The argument find cannot be used: %s.", err)
	}
	return pattern, nil
}

// A resumer says how to search on from the first passage that is not shown,
// given its match and its number, counting from 0.
type resumer func(match wire.Place, number int) reply.Extent

// presentFound adds a search's passages to r, each under the arguments that read from its start.
func presentFound(r *reply.Reply, found *wire.Found, resume resumer) {
	if found == nil {
		r.Say("Nothing was searched: find works on text.")
		return
	}
	var text strings.Builder
	ends, chars := make([]int, len(found.Passages)), 0
	for i, p := range found.Passages {
		passage := passageHeader(p, found.Outside) + p.Text
		text.WriteString(passage)
		chars += utf8.RuneCountInString(passage)
		ends[i] = chars
	}
	summary := reply.Count(found.Lines, "line") + " matched."
	switch {
	case found.Lines == 0 && !found.Partial:
		summary = "No line matched."
	case found.Lines == 0:
		summary = "No line matched in the part that was searched."
	case found.Partial:
		summary = "At least " + summary
	case found.Outside:
		summary = "No line of the main content matched. In the rest of the page, " + summary
	}
	r.Parts = []reply.Part{{Text: text.String(), WholeLines: true, Extent: func(shown neutralize.Block) reply.Extent {
		// A first passage that is cut counts as shown, or there would be no getting past it.
		whole, _ := slices.BinarySearch(ends, shown.Chars+1)
		if whole = min(max(whole, 1), len(ends)); !shown.Truncated {
			whole = len(ends)
		}
		var e reply.Extent
		switch {
		case found.Outside && (shown.Truncated || found.Next != nil):
			e = reply.Extent{Line: "Not all are shown; narrow find."}
		case whole < len(ends):
			e = resume(found.Passages[whole].Match, whole)
		case found.Next != nil:
			e = resume(*found.Next, whole)
		case found.Stopped != nil:
			e = resume(*found.Stopped, whole)
			e.Line = "The time ran out before the end. " + e.Line
		case shown.Truncated:
			e = reply.Extent{Line: "The passage is cut; raise max_length."}
		default:
			return reply.Extent{Line: summary}
		}
		e.Line, e.More = summary+" "+e.Line, true
		return e
	}}}
}

func passageHeader(p wire.Passage, outside bool) string {
	header := "---"
	if p.Path != "" {
		header += " " + neutralize.Printable(p.Path)
	}
	if p.Start.Line > 0 {
		header += fmt.Sprintf(" offset=%d", p.Start.Line)
	}
	if !outside && (p.Start.Line == 0 || p.Start.Char > 0) {
		header += fmt.Sprintf(" start_index=%d", p.Start.Char)
	}
	if p.Heading != "" {
		header += ", under: " + p.Heading
	}
	return header + "\n"
}

func resumeInPage(match wire.Place, _ int) reply.Extent {
	return reply.Extent{NextStartIndex: match.Char, Line: reply.Ownf("For more matches, repeat the call with start_index=%d.", match.Char)}
}

func resumeInFile(job wire.Extract) resumer {
	return func(match wire.Place, _ int) reply.Extent {
		with := reply.Ownf("offset=%d", match.Line)
		if job.Limit > 0 {
			with += reply.Ownf(", limit=%d", max(job.Offset, 1)+job.Limit-match.Line)
		}
		if match.Char > 0 || job.StartIndex > 0 {
			with += reply.Ownf(", start_index=%d", match.Char)
		}
		return reply.Extent{NextOffset: match.Line, NextStartIndex: match.Char, Line: "For more matches, call again with find and " + with + "."}
	}
}

// findInFolder has a box search the files below a folder.
func findInFolder(ctx context.Context, h *call.Handle, folder *roots.File, job wire.Extract) (reply.Reply, error) {
	if job.Limit+job.Tail+job.StartIndex > 0 {
		return reply.Reply{}, reply.Refuse(reply.Invalid, "On a folder, find takes offset, as the number of the first passage, and not limit, head, tail or start_index.")
	}
	stream, err := h.Files.Contents(ctx, folder)
	if err != nil {
		return reply.Reply{}, err
	}
	job.Folder, job.MaxChars = true, int64(h.Room.Most())
	docs, err := h.Boxes.Extract(ctx, []wire.Extract{job}, []wire.Source{stream})
	if err != nil {
		return reply.Reply{}, err
	}
	var files int64
	if docs[0].Found != nil {
		files = docs[0].Found.Files
	}
	r := presentDocument(docs[0], reply.Linef("Searched %s below %s.", reply.Count(files, "file"), folder.Path))
	if r.Outcome != "" {
		return r, nil
	}
	presentFound(&r, docs[0].Found, func(_ wire.Place, number int) reply.Extent {
		next := max(job.Offset, 1) + int64(number)
		return reply.Extent{NextOffset: next, Line: reply.Ownf("For more matches, repeat the call with offset=%d.", next)}
	})
	omitted := stream.Omitted()
	sayNames(&r, "Not searched, since git ignores them", omitted.Ignored)
	sayNames(&r, "Not searched, since they cannot be read", slices.Concat(omitted.Unreadable, omitted.TooDeep))
	if n := len(omitted.Denied); n > 0 {
		r.Say("Not searched: %s on the deny list.", reply.Count(n, "path"))
	}
	if omitted.Cut {
		r.Say("The folder holds more than %d entries, and the rest were not searched.", roots.MaxEntries)
	}
	return r, nil
}

func sayNames(r *reply.Reply, what reply.Own, names []string) {
	if len(names) == 0 {
		return
	}
	shown := names[:min(len(names), reply.MaxNotes)]
	format, values := "%s: %s"+strings.Repeat(", %s", len(shown)-1), []any{what}
	for _, name := range shown {
		values = append(values, name)
	}
	if more := len(names) - len(shown); more > 0 {
		format, values = format+" and %d more", append(values, more)
	}
	r.Say(format+".", values...)
}
