package tools

import (
	"context"
	"encoding/json"
	"time"

	"cofferdam/auth"
)

// A Definition describes a tool to one caller.
type Definition struct {
	Name        string
	Title       string
	Description string
	// Scope is the token scope that calling it takes.
	Scope  string
	Schema json.RawMessage

	// These four are MCP's hints of the same names.
	ReadOnly, OpenWorld, Destructive, Idempotent bool
}

// A Request is one call by an authenticated caller.
type Request struct {
	Caller    auth.Caller
	Tool      string
	Arguments json.RawMessage
	// AuthTime is how long checking the token took.
	AuthTime time.Duration
	// TraceParent is the client's W3C trace context, if it sent a valid one.
	TraceParent string

	// Progress, if set, tells the client what a long call is doing.
	Progress func(message string)
	// Placed, if set, is told once the call has its place in line. A transport that
	// holds back the next call until then, or until this one ends, keeps their order.
	Placed func()
	// ClientRoots, if set, returns the client's own roots as file URLs. They can
	// only narrow the operator's; none leaves those as they are.
	ClientRoots func(context.Context) ([]string, error)

	// CanLink says that the client can be given Links, and can read them.
	CanLink bool
	// CanAsk says that the client can put a Question to a person.
	CanAsk bool
	// Answer is what the client claims that the person said. It is untrusted.
	Answer *Answer
}

// A Question must be put to a person before the call can go on. The transport
// then repeats the Request with the Answer.
type Question struct {
	Message string
	// State is signed, and good once, for this caller, tool and arguments.
	State string
}

// An Answer replies to the Question with the same State.
type Answer struct {
	State    string
	Approved bool
	// Bare says that the client accepted the form without ticking its box, as some
	// do with no person. That approves the network, but no change to files.
	Bare bool
}

// A Result is ready for the client: capped, neutralized and on record.
type Result struct {
	// Question is set, and nothing else, when the call waits for a person.
	Question *Question

	Text   string
	Images []Image
	Links  []Link
	Meta   Meta
}

// An Image follows the text of a Result.
type Image struct {
	MIME string
	Data []byte
}

// Meta is sent as _meta["cofferdam/call"].
type Meta struct {
	CallID         string       `json:"call_id"`
	Outcome        Outcome      `json:"outcome"`
	Isolation      string       `json:"isolation,omitempty"`
	Warm           bool         `json:"warm"`
	ExitCode       *int         `json:"exit_code,omitempty"`
	Limit          string       `json:"limit,omitempty"`
	Truncated      bool         `json:"truncated,omitempty"`
	NextStartIndex int64        `json:"next_start_index,omitempty"`
	NextOffset     int64        `json:"next_offset,omitempty"`
	RetryAfterMS   int64        `json:"retry_after_ms,omitempty"`
	Session        *SessionMeta `json:"session,omitempty"`
	// Changes counts the brought-in paths that code changed, added or removed.
	Changes int `json:"changes,omitempty"`
	// TimingUS is where the time went, in microseconds by phase.
	TimingUS map[string]int64 `json:"timing_us,omitempty"`
}

// SessionMeta names the session that a call ran in.
type SessionMeta struct {
	Name string `json:"name"`
	// Call counts from 1, so 1 means that nothing earlier is there.
	Call int `json:"call"`
}

// An Outcome is how a call ended. All but OK are errors to the client.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Invalid Outcome = "invalid"
	Denied  Outcome = "denied"
	Limit   Outcome = "limit"
	Busy    Outcome = "busy"
	Error   Outcome = "error"
)
