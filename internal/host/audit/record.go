package audit

import (
	"encoding/json"
	"time"
)

// A Call says who asked for what. It is on record before any code runs.
type Call struct {
	CallID  string `json:"call_id"`
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject"`
	TokenID string `json:"token_id"`
	Profile string `json:"profile,omitempty"`
	Tool    string `json:"tool"`
	// Arguments are as the client sent them. They need not be valid JSON.
	Arguments json.RawMessage `json:"arguments"`
	// Session is nil unless the call used a lasting box.
	Session *Session `json:"session,omitempty"`
	// Approvals are the answers that came with the call.
	Approvals []Approval `json:"approvals,omitempty"`
}

// A Session is a call's place in a lasting box.
type Session struct {
	// Name is the caller's label, which it may use again. ID is this box's alone.
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
	// Step counts the box's calls from 1.
	Step int `json:"step,omitempty"`
}

// A SessionEnd says why a session's box is gone.
type SessionEnd struct {
	Issuer  string  `json:"issuer,omitempty"`
	Subject string  `json:"subject"`
	Session Session `json:"session"`
	Reason  string  `json:"reason"`
}

// An Environment is a set of installed dependencies.
type Environment struct {
	Key string `json:"key"`
	// Built says that it was made during the call.
	Built bool `json:"built"`
}

// A Change is one path that the host changed in a root.
type Change struct {
	Path string `json:"path"`
	// Before and After are "" for nothing, "folder", "sha256:HEX" for a file,
	// "link:sha256:HEX" for a symbolic link, or "commit:HEX" for a branch.
	Before string `json:"before"`
	After  string `json:"after"`
	// Mode is set if the permissions changed, as in "644 -> 755".
	Mode string `json:"mode,omitempty"`
}

// A Record is the whole story of a call that has ended. Commands, FilesWritten
// and the peaks of disk and processes are the guest's word; the host saw the rest.
type Record struct {
	Call
	Outcome string `json:"outcome"`
	// Rule names what denied the call, and Reason says why it did not end well.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
	Limit  string `json:"limit,omitempty"`
	// ExitCode is nil unless code ran to its end.
	ExitCode *int `json:"exit_code"`
	// Isolation is empty if no box was used.
	Isolation  string  `json:"isolation"`
	Warm       bool    `json:"warm"`
	DurationMS float64 `json:"duration_ms"`
	// TimingUS is where the time went, in microseconds by phase.
	TimingUS map[string]int64 `json:"timing_us,omitempty"`

	Commands     []string      `json:"commands"`
	FilesRead    []string      `json:"files_read"`
	FilesWritten []string      `json:"files_written"`
	Destinations []Destination `json:"destinations"`
	DNS          []Lookup      `json:"dns"`
	Statements   []Statement   `json:"statements,omitempty"`
	// SecretsUsed holds names, never values.
	SecretsUsed []string `json:"secrets_used"`
	Peak        Peak     `json:"peak"`
	Alerts      []Alert  `json:"alerts"`
	Returned    Returned `json:"returned"`

	// Environment is the one that the call had, or that it was the build of.
	Environment *Environment `json:"environment,omitempty"`

	// Proposed counts the paths that code changed in its own copy of the files.
	// Changes are those that the host made, and are never cut.
	Proposed int      `json:"proposed,omitempty"`
	Changes  []Change `json:"changes,omitempty"`

	// Outputs counts the files that code left in out/, and OutputFolder is where the
	// host saved them, if it did.
	Outputs      int    `json:"outputs,omitempty"`
	OutputFolder string `json:"output_folder,omitempty"`

	// TraceParent is the client's W3C trace context, if it sent one.
	TraceParent string `json:"traceparent,omitempty"`
}

// A Question is a call that stopped to ask a person. If an answer comes, the
// call's Record has it.
type Question struct {
	Call
	ID           string        `json:"question_id,omitempty"`
	Question     string        `json:"question"`
	Destinations []Destination `json:"destinations,omitempty"`
}

// A Decision is what policy said about a destination or a name.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Denied  Decision = "denied"
)

// A Destination is a place that a call reached or tried to reach.
type Destination struct {
	Host string `json:"host"`
	Port int    `json:"port,omitempty"`
	// Address is the checked address that was dialled.
	Address  string   `json:"address,omitempty"`
	Method   string   `json:"method,omitempty"`
	URL      string   `json:"url,omitempty"`
	Decision Decision `json:"decision"`
	Rule     string   `json:"rule"`
	// Reason explains a denial, or why an allowed request failed.
	Reason        string `json:"reason,omitempty"`
	Status        int    `json:"status,omitempty"`
	BytesSent     int64  `json:"bytes_sent,omitempty"`
	BytesReceived int64  `json:"bytes_received,omitempty"`
	// Database is set for connections to one, which have the Method "SQL".
	Database string `json:"database,omitempty"`
	// Secrets names those that the request carried, with spaces between.
	Secrets string `json:"secrets,omitempty"`
	// Count is how many like requests this entry stands for, when more than one.
	Count int `json:"count,omitempty"`
}

// A Statement is one text of SQL that a call sent, summed over the times that it did.
type Statement struct {
	Database string `json:"database"`
	Host     string `json:"host"`
	Text     string `json:"text"`
	// Count is zero for one that was only prepared.
	Count int `json:"count"`
	// Rows were returned or changed.
	Rows          int64 `json:"rows"`
	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
	// Error is the SQLSTATE of its last failure, or "unfinished".
	Error string `json:"error,omitempty"`
}

// A Lookup is a name that a call asked for.
type Lookup struct {
	Name     string   `json:"name"`
	Type     string   `json:"type,omitempty"`
	Decision Decision `json:"decision"`
	Rule     string   `json:"rule,omitempty"`
	// Count is how often it was asked, when more than once.
	Count int `json:"count,omitempty"`
}

// An Approval is a person's answer to a question.
type Approval struct {
	// Kind is empty for a host or the open web, or else the kind of question.
	Kind string `json:"kind,omitempty"`
	Host string `json:"host"`
	// Digest is the hash of what the person was shown.
	Digest   string `json:"digest,omitempty"`
	Approved bool   `json:"approved"`
	// QuestionID names the question. By is the subject that answered, or "operator", and
	// Way is "form", "command", "http" or "page".
	QuestionID string `json:"question_id,omitempty"`
	By         string `json:"by,omitempty"`
	ByToken    string `json:"by_token,omitempty"`
	Way        string `json:"way,omitempty"`
	// Reason is set when the answer itself was refused: forged, replayed or late.
	Reason string `json:"reason,omitempty"`
}

// ApprovalChange is the Kind of an answer about a change to files.
const ApprovalChange = "change"

// Peak is the most that a call used.
type Peak struct {
	MemoryBytes int64 `json:"memory_bytes"`
	CPUMS       int64 `json:"cpu_ms"`
	DiskBytes   int64 `json:"disk_bytes"`
	Processes   int   `json:"processes"`
}

// An Alert is something that a person should look at.
type Alert struct {
	// Kind becomes a metric's label, so it never holds a caller's text.
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
}

// Kinds of Alert.
const (
	AlertLimit     = "limit"
	AlertInjection = "prompt_injection"
	AlertDNS       = "dns"
	AlertEgress    = "egress"
	AlertSecret    = "secret"
	AlertApproval  = "approval"
	AlertPin       = "pin"
)

// Returned is what the caller was given. Set Text and Images: the log works out
// the rest, and keeps the text only if it is configured to.
type Returned struct {
	SHA256 string `json:"sha256"`
	Bytes  int    `json:"bytes"`
	Images int    `json:"images,omitempty"`
	Text   string `json:"text,omitempty"`
}

// A Refusal is a request that was turned away before it became a call.
type Refusal struct {
	// Kind is the check that failed, such as "expired" or "origin". It
	// becomes a metric's label, so it never holds a caller's text.
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
	Remote string `json:"remote,omitempty"`
	// These three are set only if a good signature vouched for them.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
	TokenID string `json:"token_id,omitempty"`
	// Suppressed counts the like refusals before this one that the log left out.
	Suppressed int `json:"suppressed,omitempty"`
}

// An Event is a kind of line.
type Event string

// The events. Only EventCall has an outcome.
const (
	EventStart   Event = "start"
	EventAsked   Event = "asked"
	EventCall    Event = "call"
	EventRefused Event = "refused"
	// EventAnswered: a person answered a question outside the client.
	EventAnswered Event = "answered"
	// EventSessionEnd: a session's box was destroyed.
	EventSessionEnd Event = "session_end"
	// EventRecovery: a server found the end of the log other than as signed.
	EventRecovery Event = "recovery"
	// EventBreak: the checkpoint was missing or false, so records may have gone unnoticed.
	EventBreak Event = "break"
	// EventRetention: files past their time were deleted.
	EventRetention Event = "retention"
)

// formatVersion is in every line and in the checkpoint.
const formatVersion = 1

// A Header opens every line.
type Header struct {
	V     int       `json:"v"`
	Seq   int64     `json:"seq"`
	Time  time.Time `json:"time"`
	Event Event     `json:"event"`
}

// Phases are the keys of Record.TimingUS, in the order that a call goes through them.
func Phases() []string { return []string{"auth", "network", "lease", "guest", "neutralize", "audit"} }
