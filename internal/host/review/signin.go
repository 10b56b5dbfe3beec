package review

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cofferdam/auth"
	"cofferdam/internal/host/questions"
)

// A browser holds its token in cookies, and it is checked anew with each request. A
// provider's token can be too long for one.
const cookiePrefix, cookieBytes, maxCookies = "cofferdam-review-", 3800, 9

var errSignedOut = &Problem{http.StatusUnauthorized, "Sign in."}

func (v *visit) credential() string {
	if token := auth.Bearer(v.r); token != "" {
		return token
	}
	var token strings.Builder
	for n := range maxCookies {
		part, err := v.r.Cookie(cookiePrefix + strconv.Itoa(n))
		if err != nil {
			break
		}
		token.WriteString(part.Value)
	}
	return token.String()
}

// admit is the one way to become somebody.
func (v *visit) admit(token string) (done func(), _ error) {
	if token == "" {
		return nil, errSignedOut
	}
	who, done, err := v.door.Admit(v.r, token)
	if err == nil {
		v.token, v.who = token, who
	}
	return done, err
}

func (v *visit) signIn() error {
	done, err := v.admit(strings.TrimPrefix(strings.TrimSpace(v.r.PostForm.Get("token")), "Bearer "))
	if err != nil {
		return err
	}
	defer done()
	return v.enter(v.token)
}

// enter gives the browser its token. Browsers send a cookie to every port of a host, and
// on loopback another port may be serving the agent's own code. So without HTTPS the
// cookie is for a path that nobody else knows.
func (v *visit) enter(token string) error {
	path := Path
	if !v.secure() {
		path += "/" + rand.Text()
	}
	v.setCookies(path, token)
	return v.goTo(path)
}

func (v *visit) secure() bool {
	return v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://")
}

// setCookies also removes what is left of a longer token.
func (v *visit) setCookies(path, token string) {
	parts := slices.Collect(slices.Chunk([]byte(token), cookieBytes))
	for n := range maxCookies {
		cookie := http.Cookie{Name: cookiePrefix + strconv.Itoa(n), Path: path, HttpOnly: true, Secure: v.secure(), SameSite: http.SameSiteLaxMode}
		if n < len(parts) {
			cookie.Value = string(parts[n])
		} else if _, err := v.r.Cookie(cookie.Name); err == nil {
			cookie.MaxAge = -1
		} else {
			return
		}
		http.SetCookie(v.w, &cookie)
	}
}

// formKey is in every form. Only someone who has the token, or can read the page, knows it.
func (v *visit) formKey() string {
	mac := hmac.New(sha256.New, []byte(v.token))
	mac.Write([]byte("cofferdam review form"))
	return hex.EncodeToString(mac.Sum(nil))
}

func (v *visit) formIsOurs() bool { return same(v.r.PostForm.Get("form"), v.formKey()) }

func same(given, secret string) bool { return hmac.Equal([]byte(given), []byte(secret)) }

// A link's key can be traded once for a token, which lasts as long as the process.
type link struct {
	key, token string
	spent      atomic.Bool
	followed   func()
}

// ForOperator serves the page on loopback, to the one browser that first asks for path.
// That one may do all that the home's owner can. Followed is told when it has come.
func (p *Page) ForOperator(refused func(r *http.Request, kind, detail string), followed func()) (_ http.Handler, path string) {
	l := &link{key: rand.Text(), token: rand.Text(), followed: followed}
	return p.Handler(Door{link: l, Refused: refused, Admit: func(r *http.Request, token string) (questions.Person, func(), error) {
		if !same(token, l.token) {
			refused(r, "link", "a token that no link gave")
			return questions.Person{}, nil, errSignedOut
		}
		return questions.Operator(questions.ByPage), func() {}, nil
	}}), Path + "?key=" + l.key
}

func (v *visit) followLink(l *link) error {
	if !same(v.r.Form.Get("key"), l.key) {
		return v.refuse("link", "a wrong key", "That is not the link which was printed.")
	}
	if l.spent.Swap(true) {
		return v.refuse("link", "a key that was used before", "That link has been used. It signs in one browser, once.")
	}
	l.followed()
	return v.enter(l.token)
}
