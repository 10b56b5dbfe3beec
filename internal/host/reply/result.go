package reply

import "context"

// A Result is ready for the client: capped, neutralized and on record.
type Result struct {
	// Question is set, and nothing else, when the call waits for a person.
	Question *Question

	Text   string
	Images []Image
	Links  []Link
	Meta   Meta
}

// A Question must be put to a person before the call can go on. The transport
// then repeats the Request with the Answer.
type Question struct {
	Message string
	// State is signed, and good once, for this caller, tool and arguments.
	State string
	// Await, if set, returns once a person has answered outside the client, or ctx ends.
	Await func(ctx context.Context)
}

// A Link leads to a file that code left in out/. Only the subject who ran the
// code can read it, and only for a while.
type Link struct {
	URI string
	// Name is a safe form of the file's path under out/.
	Name string
	MIME string
	Size int64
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
	// Commits counts those that code made and the host lacks.
	Commits int `json:"commits,omitempty"`
	// Question is the ID of one that the call has left waiting for a person.
	Question string `json:"question,omitempty"`
	// Running says that a background call has not ended.
	Running     bool             `json:"running,omitempty"`
	Environment *EnvironmentMeta `json:"environment,omitempty"`
	// TimingUS is where the time went, in microseconds by phase.
	TimingUS map[string]int64 `json:"timing_us,omitempty"`
}

// EnvironmentMeta names the installed dependencies that a call had.
type EnvironmentMeta struct {
	Key string `json:"key"`
	// Built is false if they were already there.
	Built bool `json:"built"`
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
