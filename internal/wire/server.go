package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// A Server is the part of a session's Run that takes the place of code: someone else's
// MCP server, to which the agent speaks over stdio. The text of its answer comes as
// stdout, and its pictures as any others.
type Server struct {
	// Command is started unless it is running already, with the same Env.
	Command []string `json:"command"`
	// Tool is called only if it still has that Digest. With none the tools are only listed.
	Tool      string          `json:"tool,omitempty"`
	Digest    string          `json:"digest,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// MaxOutput is how much the server may print during the job.
	MaxOutput int64 `json:"max_output"`
}

// Served is the part of a Result that says what became of a Server.
type Served struct {
	State ServerState `json:"state,omitempty"`
	// Called says that the request was sent, and so may have had its effects.
	Called bool `json:"called,omitempty"`
	// Restarted says that the server had ended since the last job.
	Restarted bool `json:"restarted,omitempty"`
	// Omitted names the kinds of content in the answer that were not passed on.
	Omitted []string `json:"omitted,omitempty"`
	// Fault says what was wrong with a server that had to be killed, if that was no limit.
	Fault string `json:"fault,omitempty"`
	// LastWords is the end of what a server that failed has printed, beside its messages.
	LastWords string `json:"last_words,omitempty"`
}

// A ServerState is how a job with a Server ended. After any but these the server is gone.
type ServerState string

// The states in which a server lives on.
const (
	ServerAnswered ServerState = "answered"
	// ServerRefused is an answer that is an error.
	ServerRefused ServerState = "refused"
	// ServerChanged says that the tool does not have the digest, and was not called.
	ServerChanged ServerState = "changed"
)

// Lives reports whether the server can take another call.
func (s Served) Lives() bool {
	return s.State == ServerAnswered || s.State == ServerRefused || s.State == ServerChanged
}

const (
	// ToolsName is the file in which the agent sends a JSON array of Tool, whenever
	// it has had the server list them.
	ToolsName = "/tools"
	// MaxToolsBytes is several times what the largest servers list.
	MaxToolsBytes = 2 << 20
	// MaxTools is too.
	MaxTools = 512
)

// A Tool is all that a client is told of one of a server's tools. It is untrusted.
type Tool struct {
	Name        string          `json:"name"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"inputSchema,omitempty"`
	Hints       Hints           `json:"annotations,omitzero"`
}

// Hints are MCP's annotations. One that is nil was not given.
type Hints struct {
	Title       string `json:"title,omitempty"`
	ReadOnly    *bool  `json:"readOnlyHint,omitempty"`
	Destructive *bool  `json:"destructiveHint,omitempty"`
	Idempotent  *bool  `json:"idempotentHint,omitempty"`
	OpenWorld   *bool  `json:"openWorldHint,omitempty"`
}

// Digest differs if anything in the tool does, but for how its schema is spelled as JSON.
func (t Tool) Digest() string {
	var schema any
	decoder := json.NewDecoder(bytes.NewReader(t.Schema))
	decoder.UseNumber()
	_ = decoder.Decode(&schema) // it is empty, or was decoded once already
	text, _ := json.Marshal([]any{t.Name, t.Title, t.Description, schema, t.Hints})
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
