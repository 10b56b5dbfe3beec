package call

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
)

// hostSheet asks about a fetch. Whatever --links says, the person sees the whole URL,
// since that is where data would leave.
func (c *call) hostSheet(ask policy.Ask, address string) questions.Sheet {
	headline, address := "Allow requests to the unlisted host %s?", c.scrub(address)
	var notes []string
	if ask.Unlisted {
		notes = append(notes, "The operator has not listed this host.")
	}
	if ask.Private {
		headline = "Private data could leak. Allow requests to %s?"
		notes = append(notes, "The agent has read private data, and a URL can carry that out.")
	}
	return questions.Sheet{
		Headline: questions.Headline(headline, c.scrub(ask.Host)),
		Size:     questions.Opening(fmt.Sprintf("The URL has %d characters: %%s", utf8.RuneCountInString(address)), afterHost(address)),
		Notes:    append(notes, "If you allow it, you will not be asked about this host again."),
		Parts:    []questions.Part{{Title: "URL", Text: address}},
	}
}

func afterHost(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.RequestURI()
	}
	return address
}

// webSheet asks about code that could reach any public host.
func (c *call) webSheet(p Program) questions.Sheet {
	sheet := questions.Sheet{
		Headline: "Private data could leak. Let this code reach any host on the public web?",
		Size:     fmt.Sprint(reply.Count(strings.Count(strings.TrimSuffix(p.Code, "\n"), "\n")+1, "line"), " of ", p.Language),
		Notes:    []string{"It may hold private data, and could send that anywhere."},
	}
	if c.admission.turn != nil {
		sheet.Size += " in a session"
		sheet.Notes = append(sheet.Notes, "It runs in a session, so what earlier calls left running or defined gets the web as well.")
	}
	if len(p.Files) > 0 {
		sheet.Size = questions.Opening(sheet.Size+", with %s", c.scrub(strings.Join(p.Files, ", ")))
		sheet.Parts = append(sheet.Parts, questions.Part{Title: "Files", Text: strings.Join(p.Files, "\n")})
	}
	if sheet.Parts = append(sheet.Parts, questions.Part{Title: "Code", Text: p.Code}); p.Stdin != "" {
		sheet.Parts = append(sheet.Parts, questions.Part{Title: "Standard input", Text: p.Stdin})
	}
	return sheet
}

// requestSheet asks about a request.
func (c *call) requestSheet(r egress.Pending) questions.Sheet {
	address := c.scrub(r.URL)
	// The host is what must not be cut, so the path has a line of its own.
	sheet := questions.Sheet{Parts: []questions.Part{{Title: "Request", Text: r.Method + " " + address}}}
	if len(r.Secrets) > 0 {
		sheet.Notes = append(sheet.Notes, "It carries your secret "+strings.Join(r.Secrets, " and ")+".")
	}
	method := "this request"
	if len(r.Method) <= len("PROPPATCH") && strings.Trim(r.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" {
		method = r.Method
	}
	if len(r.Overrides) > 0 {
		as := strings.ReplaceAll(strings.Join(r.Overrides, " or "), "?", "any method")
		method = fmt.Sprintf("%s, as %.24s,", method, as)
		sheet.Parts = append(sheet.Parts, questions.Part{Title: "It asks the server to take it for", Text: as})
	}
	if r.Push != nil {
		return c.pushSheet(sheet, r, address)
	}
	sheet.Headline = questions.Headline("Allow "+method+" to %s?", r.Host)
	sheet.Size = questions.Opening("%s, with no body.", afterHost(address))
	if r.Size > 0 {
		sheet.Size = questions.Opening(fmt.Sprintf("%%s, with a body of %d bytes.", r.Size), afterHost(address))
		body := questions.Part{Title: "Body", Text: string(r.Body), Binary: bytes.IndexByte(r.Body, 0) >= 0}
		if more := r.Size - int64(len(r.Body)); more > 0 {
			body.Title = fmt.Sprintf("Body, of which the last %d bytes are NOT SHOWN", more)
		}
		sheet.Parts = append(sheet.Parts, body)
	}
	return sheet
}

func (c *call) pushSheet(sheet questions.Sheet, r egress.Pending, address string) questions.Sheet {
	var moves strings.Builder
	var names []string
	var deleted int
	for _, ref := range r.Push.Refs {
		switch names = append(names, strings.TrimPrefix(ref.Name, "refs/heads/")); {
		case ref.New == "":
			deleted++
			fmt.Fprintf(&moves, "DELETE %s, which is at %s\n", ref.Name, ref.Old)
		case ref.Old == "":
			fmt.Fprintf(&moves, "create %s at %s\n", ref.Name, ref.New)
		default:
			fmt.Fprintf(&moves, "move %s from %s to %s\n", ref.Name, ref.Old, ref.New)
		}
	}
	size := fmt.Sprint(reply.Count(len(names), "ref"))
	if deleted > 0 {
		size += fmt.Sprintf(", %d DELETED", deleted)
	}
	repository := strings.TrimSuffix(afterHost(address), "/git-receive-pack")
	sheet.Headline = questions.Headline("Allow a git push to %s?", r.Host)
	sheet.Size = questions.Opening(size+": %s", c.scrub(strings.Join(names[:min(len(names), 3)], ", "))+strings.Repeat(", …", min(len(names)/4, 1))+" in "+repository)
	sheet.Notes = append(sheet.Notes, "A push does not say whether it is forced, so a ref that moves may lose commits.")
	if sheet.Parts = append(sheet.Parts, questions.Part{Title: "Refs", Text: moves.String()}); len(r.Push.Options) > 0 {
		sheet.Parts = append(sheet.Parts, questions.Part{Title: "Push options", Text: strings.Join(r.Push.Options, "\n")})
	}
	return sheet
}
