package policy

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/state"
)

// answerWithin is how long a person has to answer a question.
const answerWithin = state.NonceLife

// An AnswerError is why an answer is not believed.
type AnswerError string

func (e AnswerError) Error() string { return string(e) }

const (
	errForged   AnswerError = "this server did not ask that question about this caller, tool and arguments"
	errExpired  AnswerError = "the question has expired"
	errReplayed AnswerError = "the question has been answered before"
)

// An AskKind is what a question is about. The zero value is no question, and no
// answer to it allows anything.
type AskKind string

// The kinds of question.
const (
	// AskHost is about reaching one host. A yes is remembered.
	AskHost AskKind = "host"
	// AskWeb is about one call's code reaching the whole public web.
	AskWeb AskKind = "web"
	// AskChange is about one exact change to files.
	AskChange AskKind = "change"
	// AskRequest is about one request that running code sends.
	AskRequest AskKind = "request"
)

// An Ask is what a person is asked to agree to.
type Ask struct {
	Kind AskKind `json:"kind"`
	// Digest stands for all that a yes covers, such as the bytes that a change writes and
	// those that it replaces.
	Digest string `json:"digest,omitempty"`
	// Host is the one to be reached.
	Host string `json:"host,omitempty"`
	// Unlisted says that no rule allows Host.
	Unlisted bool `json:"unlisted,omitempty"`
	// Private says that the caller holds private data.
	Private bool `json:"private,omitempty"`
}

// A Binding is the one call that a question belongs to.
type Binding struct {
	Caller auth.Caller
	Tool   string
	// Arguments must be in a canonical form, since clients encode them anew.
	Arguments []byte
}

// Approvals signs questions and checks their answers.
//
// It cannot tell whether the client really showed the question to a person.
type Approvals struct {
	secret func(purpose string) ([]byte, error)
	nonces state.Nonces
	now    func() time.Time
}

// NewApprovals takes a secret only for nonces that all who know it share. With nil
// the key lives in this process, so that no restart or second server can forget
// what is spent.
func NewApprovals(nonces state.Nonces, secret func(purpose string) ([]byte, error), now func() time.Time) *Approvals {
	if secret == nil {
		key := []byte(rand.Text())
		secret = func(string) ([]byte, error) { return key, nil }
	}
	return &Approvals{secret, nonces, now}
}

// A Ticket is the content of a signed question.
type Ticket struct {
	Ask
	// CallID lets the repeated call go on record as the one that asked.
	CallID     string `json:"call"`
	QuestionID string `json:"question"`
	// Sign sets the rest.
	Nonce   string    `json:"nonce"`
	Expires time.Time `json:"expires"`
}

// Sign returns the state that must come back with the answer.
func (a *Approvals) Sign(call Binding, ticket Ticket) (string, error) {
	ticket.Nonce, ticket.Expires = rand.Text(), a.now().Add(answerWithin)
	data, err := json.Marshal(ticket)
	if err != nil {
		return "", err
	}
	payload := base64.RawURLEncoding.EncodeToString(data)
	signature, err := a.signature(call, payload)
	return payload + "." + signature, err
}

// Redeem spends a state, whatever the answer was, and returns what it asked.
// An AnswerError says whether it is forged, expired or replayed.
func (a *Approvals) Redeem(ctx context.Context, call Binding, signed string) (Ticket, error) {
	payload, signature, _ := strings.Cut(signed, ".")
	if ours, err := a.signature(call, payload); err != nil {
		return Ticket{}, err
	} else if !hmac.Equal([]byte(signature), []byte(ours)) {
		return Ticket{}, errForged
	}
	var ticket Ticket
	if data, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(data, &ticket) != nil {
		return Ticket{}, errForged
	}

	switch err := a.nonces.Spend(ctx, ticket.Nonce, ticket.Expires); {
	case errors.Is(err, state.ErrExpired):
		return Ticket{}, errExpired
	case errors.Is(err, state.ErrSpent):
		return Ticket{}, errReplayed
	case err != nil:
		return Ticket{}, err
	}
	return ticket, nil
}

func (a *Approvals) signature(call Binding, payload string) (string, error) {
	key, err := a.secret("approvals")
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key)
	for _, part := range []string{payload, call.Caller.Issuer, call.Caller.Subject, call.Tool, string(call.Arguments)} {
		// The length keeps one part from borrowing the end of another.
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), nil
}
