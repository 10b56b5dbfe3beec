package server

import (
	"errors"
	"net/http"

	"cofferdam/auth"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/review"
)

// withReview puts the review page in front of the other routes. It checks Origin and
// Host itself, since its own origin must pass there and those of --allow-origin must not.
func (h *handler) withReview(others http.Handler) http.Handler {
	if h.cfg.Review == nil {
		return others
	}
	page := h.cfg.Review.Handler(review.Door{Site: h.site, Admit: h.admitReviewer, Refused: func(r *http.Request, kind, detail string) {
		h.cfg.Refused(Refusal{Reason: kind, Detail: detail, Remote: r.RemoteAddr})
	}})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if review.Serves(r) {
			page.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}

// admitReviewer is withToken and weigh, for a page whose errors are for a person.
func (h *handler) admitReviewer(r *http.Request, token string) (nobody questions.Person, done func(), _ error) {
	v, err := h.authenticate(r.Context(), fixed(token), r.RemoteAddr)
	if e, ok := errors.AsType[*auth.TokenError](err); ok && e.Reason == "unavailable" {
		return nobody, nil, &review.Problem{Status: http.StatusServiceUnavailable, Text: err.Error()}
	} else if err != nil {
		return nobody, nil, &review.Problem{Status: http.StatusUnauthorized, Text: err.Error()}
	}
	if !v.caller.Can(auth.Approve) {
		h.cfg.Refused(v.refusal("scope", lacksScope(auth.Approve)))
		return nobody, nil, &review.Problem{Status: http.StatusForbidden, Text: lacksScope(auth.Approve)}
	}
	tab := h.door.OpenHTTP(v.caller.Identity(), r)
	if over := tab.Raise(0, false); over != nil {
		tab.Close()
		h.cfg.Refused(v.refusal("busy", over.Cause))
		return nobody, nil, &review.Problem{Status: over.Status, Text: "busy: " + over.Cause}
	}
	return questions.Bearer(v.caller, questions.ByPage), tab.Close, nil
}
