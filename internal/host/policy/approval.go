package policy

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"cofferdam/auth"
)

// answerWithin is how long a person has to answer a question.
const answerWithin = 10 * time.Minute

// The reasons for which an answer is not believed.
var (
	errForged   = errors.New("this server did not ask that question about this caller, tool and arguments")
	errExpired  = errors.New("the question has expired")
	errReplayed = errors.New("the question has been answered before")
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
)

// An Ask is what a person is asked to agree to.
type Ask struct {
	Kind AskKind `json:"kind"`
	// Digest stands for the bytes that a change writes and those that it replaces.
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

// Approvals signs questions and checks their answers. The key lives only in
// this process, so that no restart or second server can forget what is spent.
//
// It cannot tell whether the client really showed the question to a person.
type Approvals struct {
	key [32]byte
	now func() time.Time

	mu    sync.Mutex
	spent map[string]time.Time // by nonce, until the question would have expired anyway
}

// NewApprovals returns an Approvals with a fresh key.
func NewApprovals(now func() time.Time) *Approvals {
	a := &Approvals{now: now, spent: map[string]time.Time{}}
	_, _ = rand.Read(a.key[:]) // never fails
	return a
}

// A Ticket is the content of a signed question.
type Ticket struct {
	Ask
	// CallID lets the repeated call go on record as the one that asked.
	CallID  string    `json:"call"`
	Nonce   string    `json:"nonce"`
	Expires time.Time `json:"expires"`
}

// Sign returns the state that must come back with the answer.
func (a *Approvals) Sign(call Binding, callID string, ask Ask) (string, error) {
	data, err := json.Marshal(Ticket{Ask: ask, CallID: callID, Nonce: rand.Text(), Expires: a.now().Add(answerWithin)})
	if err != nil {
		return "", err
	}
	payload := base64.RawURLEncoding.EncodeToString(data)
	return payload + "." + a.signature(call, payload), nil
}

// Redeem spends a state, whatever the answer was, and returns what it asked.
// The error says whether it is forged, expired or replayed.
func (a *Approvals) Redeem(call Binding, state string) (Ticket, error) {
	payload, signature, _ := strings.Cut(state, ".")
	if !hmac.Equal([]byte(signature), []byte(a.signature(call, payload))) {
		return Ticket{}, errForged
	}
	var ticket Ticket
	if data, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(data, &ticket) != nil {
		return Ticket{}, errForged
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	now := a.now()
	if now.After(ticket.Expires) {
		return Ticket{}, errExpired
	}
	if _, spent := a.spent[ticket.Nonce]; spent {
		return Ticket{}, errReplayed
	}
	maps.DeleteFunc(a.spent, func(_ string, expires time.Time) bool { return now.After(expires) })
	a.spent[ticket.Nonce] = ticket.Expires
	return ticket, nil
}

func (a *Approvals) signature(call Binding, payload string) string {
	mac := hmac.New(sha256.New, a.key[:])
	for _, part := range []string{payload, call.Caller.Issuer, call.Caller.Subject, call.Tool, string(call.Arguments)} {
		// The length keeps one part from borrowing the end of another.
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
