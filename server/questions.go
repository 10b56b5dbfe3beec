package server

import (
	"encoding/json"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/questions"
)

// QuestionsPath is where `cofferdam approve --url` lists, reads and answers questions.
const QuestionsPath = "/questions"

// maxAnswerBytes is room for {"allow": false}.
const maxAnswerBytes = 1 << 10

func (h *handler) routeQuestions(mux *http.ServeMux) {
	desk := h.cfg.Questions
	if desk == nil {
		return
	}
	mux.HandleFunc("POST "+questions.PeerPath, desk.ServePeer)
	mux.Handle("GET "+QuestionsPath, h.forApprover(func(r *http.Request, who questions.Person) (any, error) {
		waiting, err := desk.List(r.Context(), who)
		return append([]questions.Question{}, waiting...), err
	}))
	mux.Handle("GET "+QuestionsPath+"/{id}", h.forApprover(func(r *http.Request, who questions.Person) (any, error) {
		return desk.Get(r.Context(), who, r.PathValue("id"))
	}))
	mux.Handle("POST "+QuestionsPath+"/{id}", h.forApprover(func(r *http.Request, who questions.Person) (any, error) {
		var answer struct {
			Allow *bool `json:"allow"`
		}
		if json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxAnswerBytes)).Decode(&answer) != nil || answer.Allow == nil {
			return nil, questions.ErrNoAnswer
		}
		return answer, desk.Answer(r.Context(), who, r.PathValue("id"), *answer.Allow)
	}))
}

// forApprover serves a route whose caller the desk judges.
func (h *handler) forApprover(route func(*http.Request, questions.Person) (any, error)) http.Handler {
	return h.withToken(func(w http.ResponseWriter, r *http.Request, v *visit) {
		if !h.weigh(w, r, v) {
			return
		}
		body, err := route(r, questions.Bearer(v.caller, questions.ByHTTP))
		if err == nil {
			writeJSON(w, http.StatusOK, body)
			return
		}
		status, text := questions.Explain(err)
		switch {
		case status >= http.StatusInternalServerError:
			h.cfg.Log.Error("a request about questions failed", "error", err)
		case !v.caller.Can(auth.Approve):
			// It has no challenge, which would have an agent's client ask for the scope.
			h.cfg.Refused(v.refusal("scope", text))
		}
		writeError(w, status, rpcError{mcp.INVALID_REQUEST, text})
	})
}
