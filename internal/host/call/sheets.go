package call

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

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
