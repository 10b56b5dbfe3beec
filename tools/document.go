package tools

import (
	"regexp"
	"strings"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

// presentDocument says what the guest made of a file or a page, under the given
// opening line. The caller adds the text, unless the reply has an outcome.
func presentDocument(doc wire.Document, opening reply.Line) reply.Reply {
	r := reply.Reply{Lines: []reply.Line{opening}, Hidden: doc.HiddenText}
	if doc.Refusal != "" {
		switch {
		case doc.Limit != "":
			r.Outcome, r.Limit = reply.Limit, doc.Limit
		case doc.Invalid:
			r.Outcome = reply.Invalid
		default:
			r.Outcome = reply.Failed
		}
		r.Say("Not shown: %s", reply.Sentence(doc.Refusal))
		return r
	}
	if doc.Guessed {
		r.Say("The encoding is a guess. If the text looks wrong, read_file takes the right one as encoding.")
	}
	for _, note := range doc.Notes[:min(len(doc.Notes), reply.MaxNotes)] {
		r.Say("Note: %s", reply.Sentence(note))
	}
	if doc.Picture != nil {
		r.Pictures = []wire.Picture{*doc.Picture}
	}
	return r
}

// plainName matches the names of formats and character sets, and nothing that
// could render or instruct.
var plainName = regexp.MustCompile(`^[A-Za-z0-9]{1,12}([-_][A-Za-z0-9]{1,8}){0,3}$`)

// formatOf names a document's format and encoding, each after a comma.
func formatOf(doc wire.Document) reply.Own {
	var names strings.Builder
	for _, name := range []string{doc.Format, doc.Encoding} {
		if plainName.MatchString(name) {
			names.WriteString(", " + name)
		}
	}
	return reply.Own(names.String())
}

func pageParam() args.Param {
	return args.Param{Name: "page", Kind: args.Integer, Least: 1, About: "Show this page of a PDF as a picture, for drawings and charts that the text lacks."}
}

func pageArgument(given args.Values) (int64, error) {
	if given.Has("page") && given.Text("find") != "" {
		return 0, reply.Refuse(reply.Invalid, "Give page or find, not both: page shows a picture, and find searches the text.")
	}
	return given.Integer("page"), nil
}
