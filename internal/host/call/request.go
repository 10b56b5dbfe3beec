package call

import (
	"context"
	"encoding/json"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/reply"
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

	// ServerURL is where the client reached the server, if that was over HTTP.
	ServerURL string
	// Passes is the most of a result that the client passes on whole, if that is known.
	Passes reply.Room
	// CanAsk says that the client can put a Question to a person.
	CanAsk bool
	// Answer is what the client claims that the person said. It is untrusted.
	Answer *Answer
}

// An Answer replies to the question with the same State. Only a ticked box is Approved, and
// only a person's no is Declined. With neither, nobody answered.
type Answer struct {
	State              string
	Approved, Declined bool
}
