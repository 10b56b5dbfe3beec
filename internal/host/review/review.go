// Package review is the page on which a person answers questions, sees what recent calls
// did, undoes their changes and downloads their files. It has no script.
//
// It trusts the home, and what its Door says of a token. It trusts no text that it shows,
// and no request: another page, or another port of the same host, may have made it.
package review

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/peers"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/writes"
)

// Path is where the page is. What is under it is the page's too.
const Path = "/review"

// maxForm has room for the largest token.
const maxForm = 40 << 10

// Config is what a Page is made of.
type Config struct {
	// Home has the audit log that calls are listed from.
	Home      string
	Questions *questions.Desk
	Audit     *audit.Log
	Writes    *writes.Store
	// Kept has the files that code left. It is nil outside a server.
	Kept *kept.Store
	// Peers is nil unless the server is one of several replicas.
	Peers *peers.Mesh
	Log   *slog.Logger
	Now   func() time.Time
}

// A Page keeps nothing between requests, so any replica can serve any of them.
type Page struct {
	config Config
	look   look
}

// New touches nothing.
func New(config Config) *Page { return &Page{config, newLook()} }

// A Door is how requests reach a Page.
type Door struct {
	Site auth.Site
	// Admit says whose a token is. Done follows the request, unless there is an error. That
	// is a *Problem, and is on record.
	Admit func(r *http.Request, token string) (who questions.Person, done func(), err error)
	// Refused puts on record a request that the page itself turns away.
	Refused func(r *http.Request, kind, detail string)

	// link is set if people come in by a link, and not with a token of their own.
	link *link
}

// A Problem is an error that a person may read.
type Problem struct { //nolint:errname // it is first of all a page
	Status int
	Text   string
}

func (p *Problem) Error() string { return p.Text }

// Serves reports whether a request is for the page.
func Serves(r *http.Request) bool {
	return r.URL.Path == Path || strings.HasPrefix(r.URL.Path, Path+"/")
}

// A visit is one request.
type visit struct {
	*Page
	door Door
	w    http.ResponseWriter
	r    *http.Request
	// These two are set once the token has been admitted.
	token string
	who   questions.Person
}

// Handler serves the page with all its checks, those of Origin and Host included.
func (p *Page) Handler(door Door) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.look.protect(w.Header())
		v := &visit{Page: p, door: door, w: w, r: r}
		if err := v.serve(); err != nil {
			v.fail(err)
		}
	})
}

// serve is every check, in order, and then the one thing that the request is for.
func (v *visit) serve() error {
	r := v.r
	if err := v.checkSource(); err != nil {
		return err
	}
	r.Body = http.MaxBytesReader(v.w, r.Body, maxForm)
	if r.ParseForm() != nil {
		return &Problem{http.StatusBadRequest, "The request is malformed, or too large."}
	}
	action := r.PostForm.Get("do")
	if link := v.door.link; link != nil && r.Method == http.MethodGet && r.Form.Has("key") {
		return v.followLink(link)
	} else if link == nil && action == "sign-in" {
		return v.signIn()
	}
	done, err := v.admit(v.credential())
	if err != nil {
		return err
	}
	defer done()
	if r.Method == http.MethodPost {
		if !v.formIsOurs() {
			return v.refuse("form", action, "Nothing was done: that form did not come from this page. Load the page again.")
		}
		return v.act(action)
	}
	return v.get()
}

// checkSource lets in no other origin, not even one that may call the MCP endpoint.
func (v *visit) checkSource() error {
	r := v.r
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case !v.door.Site.AllowsHost(r):
		return v.refuse("host", r.Host, "This Host is not a name of the server.")
	case !v.door.Site.IsOwnOrigin(r):
		return v.refuse("origin", r.Header.Get("Origin"), "Another origin may not use this page.")
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		v.w.Header().Set("Allow", "GET, POST")
		return &Problem{http.StatusMethodNotAllowed, "This page takes GET and POST."}
	case r.Method == http.MethodPost && site != "" && site != "same-origin":
		return v.refuse("origin", site, "Another origin may not use this page.")
	}
	return nil
}

func (v *visit) refuse(kind, detail, text string) error {
	const maxDetail = 200
	v.door.Refused(v.r, kind, detail[:min(len(detail), maxDetail)])
	return &Problem{http.StatusForbidden, text}
}

func (v *visit) get() error {
	query := v.r.Form
	switch {
	case query.Has("file"):
		return v.withTheCall("download")
	case query.Has("call"):
		return v.withTheCall("show")
	case query.Has("question"):
		return v.showQuestion(query.Get("question"), query.Has("text"))
	}
	return v.showAll()
}

func (v *visit) act(action string) error {
	switch action {
	case "approve", "refuse":
		if err := v.config.Questions.Answer(v.ctx(), v.who, v.r.Form.Get("id"), action == "approve"); err != nil {
			return err
		}
		return v.goTo("?did=" + action)
	case "sign-out":
		v.setCookies(v.r.URL.Path, "")
		return v.goTo(Path)
	case "undo", "show", "download":
		return v.withTheCall(action)
	}
	return &Problem{http.StatusBadRequest, "This page has no such action."}
}

// goTo follows each action, so that loading the page again does not repeat it.
func (v *visit) goTo(location string) error {
	v.w.Header().Set("Location", location)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (v *visit) ctx() context.Context { return v.r.Context() }

func (v *visit) fail(err error) {
	problem, worded := errors.AsType[*Problem](err)
	if !worded {
		status, text := questions.Explain(err)
		if problem = (&Problem{status, text}); status >= http.StatusInternalServerError && v.ctx().Err() == nil {
			v.config.Log.Error("a request to the review page failed", "error", err)
		}
	}
	s := screen{Problem: sentence(problem.Text)}
	if problem.Status == http.StatusUnauthorized {
		v.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if errors.Is(err, errSignedOut) {
		s.Problem = ""
	}
	if v.token == "" {
		s.SignIn, s.ByLink = v.door.link == nil, v.door.link != nil
	}
	v.render(problem.Status, s)
}
