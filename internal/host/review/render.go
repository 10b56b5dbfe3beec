package review

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/neutralize"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
)

// A look is the template, with the policy that allows its one style sheet and nothing else.
type look struct {
	template *template.Template
	policy   string
}

func newLook() look {
	sum := sha256.Sum256([]byte(style))
	return look{
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
			"'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
		template: template.Must(template.New("page").Funcs(template.FuncMap{
			"style": func() template.CSS { return template.CSS(style) }, //nolint:gosec // our own file
			// The template escapes for HTML. These make visible what HTML would still hide or turn round.
			"text":  neutralize.Printable,
			"list":  func(names []string) string { return neutralize.Printable(strings.Join(names, ", ")) },
			"query": url.QueryEscape,
			"spans": spans,
			"size":  func(n int64) string { return units.Size(n).String() },
			"short": shortID,
			"verb":  view.Verb,
			"span":  span,
		}).Parse(markup)),
	}
}

// protect sets the headers of every reply.
func (l look) protect(h http.Header) {
	h.Set("Content-Security-Policy", l.policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	h.Set("Cache-Control", "no-store")
	// With no referrer at all, a browser would name no origin for the page's own forms.
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// A screen is all that the template may show.
type screen struct {
	// Did names the action that has just been done.
	Did, Problem string
	// SignIn asks for a token, and ByLink says to use the link.
	SignIn, ByLink bool
	Questions      []sheet
	Listing        *listing
	Call           *call

	// These are set by render. Who is empty for a stranger.
	Who, FormKey string
	Operator     bool
	Now          time.Time
}

// Row and Card give a part of the template its item, and the screen too.
func (s screen) Row(c call) any {
	return struct {
		call
		On screen
	}{c, s}
}

func (s screen) Card(q sheet) any {
	return struct {
		sheet
		On screen
	}{q, s}
}

func (v *visit) render(status int, s screen) {
	if s.Now = v.config.Now(); v.token != "" {
		s.Who, s.FormKey, s.Operator = v.who.Record().Subject, v.formKey(), v.who.IsOperator()
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	out := bufio.NewWriter(v.w)
	if err := errors.Join(v.look.template.Execute(out, s), out.Flush()); err != nil && v.ctx().Err() == nil {
		v.config.Log.Warn("the review page was cut short", "error", err)
	}
}

// A piece is some of a sentence.
type piece struct {
	Text string
	Code bool
}

// spans splits a sentence at the backticks with which the server quotes a name.
func spans(text string) (pieces []piece) {
	text = neutralize.Printable(text)
	if strings.Count(text, "`")%2 != 0 {
		return []piece{{Text: text}}
	}
	for n, each := range strings.Split(text, "`") {
		pieces = append(pieces, piece{each, n%2 == 1})
	}
	return pieces
}

// sentence dresses the text of an error.
func sentence(text string) string {
	if text != "" && 'a' <= text[0] && text[0] <= 'z' {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

func shortID(id string) string {
	start, _, _ := strings.Cut(id, "-")
	return neutralize.Printable(start)
}

// span is roughly the time between two moments. The server's zone may not be the reader's.
func span(from, to time.Time) string {
	switch d := max(to.Sub(from), 0); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	default:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
}
