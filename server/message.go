package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/internal/host/door"
	"cofferdam/internal/host/neutralize"
)

const (
	// maxEnvelope bounds all of a message but a tool's arguments, and so what mcp-go, which
	// makes many copies, gets to see.
	maxEnvelope = 256 << 10
	// maxValues bounds its keys and values, each of which takes far more once decoded.
	maxValues = 1 << 16
	// maxName bounds an ID, a method and a tool's name, which come back in replies.
	maxName = 256
)

var (
	errTooLarge     = rpcError{mcp.INVALID_REQUEST, "the message is over 4 MiB; put large input in a file under a root, and name it in `files`"}
	errNoMCPSession = rpcError{mcp.INVALID_REQUEST, "no such MCP session; send initialize to start a new one"}
	// errIDInUse is sent with no ID, or it would be taken for the answer to the first.
	errIDInUse      = rpcError{mcp.INVALID_REQUEST, "that id belongs to a request that is still under way"}
	errShuttingDown = rpcError{mcp.INTERNAL_ERROR, "the server is shutting down; connect again and repeat the request"}
)

// An rpcError is the only kind of error whose text a client sees.
type rpcError struct {
	code    int
	message string
}

func (e rpcError) Error() string { return e.message }

// JSONRPCError lets mcp-go keep the code.
func (e rpcError) JSONRPCError() mcp.JSONRPCError { return e.reply(mcp.RequestId{}) }

// exposed is e as a handler returns it.
func (e rpcError) exposed() error { return mcpserver.NewHandlerError(e) }

func (e rpcError) reply(id mcp.RequestId) mcp.JSONRPCError {
	return mcp.JSONRPCError{JSONRPC: mcp.JSONRPC_VERSION, ID: id, Error: mcp.JSONRPCErrorDetails{Code: e.code, Message: e.message}}
}

// busy refuses a request that may be sent again.
func busy(cause string, id mcp.RequestId) mcp.JSONRPCError {
	reply := rpcError{mcp.INTERNAL_ERROR, "busy: " + cause + "; nothing was run, so retry in a second"}.reply(id)
	reply.Error.Data = map[string]any{"retry_after_ms": door.RetryTime.Milliseconds()}
	return reply
}

// unauthorized has no code of its own: revision 2026-07-28 reserves the range
// that servers used to choose theirs from.
func unauthorized(err error) rpcError {
	return rpcError{mcp.INVALID_REQUEST, "unauthorized: " + err.Error()}
}

// A message is as much of a client's message as the transports act on.
type message struct {
	ID     mcp.RequestId   `json:"id"`
	Method mcp.MCPMethod   `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
	Params struct {
		Name      string          `json:"name"`
		URI       string          `json:"uri"`
		RequestID mcp.RequestId   `json:"requestId"`
		Meta      json.RawMessage `json:"_meta"`
	} `json:"params"`

	// envelope is what mcp-go gets. A tool's arguments go round it, undecoded.
	whole, envelope, arguments []byte
	// weight is what the message adds to its request's.
	weight int
}

func (m *message) isResponse() bool { return m.Method == "" && (m.Result != nil || m.Error != nil) }

func (m *message) isRequest() bool { return m.Method != "" && !m.ID.IsNil() }

func (m *message) isCancellation() bool {
	return m.Method == mcp.MethodNotificationCancelled && m.ID.IsNil()
}

// isUrgent reports whether calls under way may be waiting for m.
func (m *message) isUrgent() bool { return m.isResponse() || m.isCancellation() }

// parseMessage returns, along with an error, the ID to answer it under.
func parseMessage(data []byte) (*message, *rpcError) {
	var o outline
	if json.Valid(data) {
		o = outlineOf(data)
	}
	size := escapedSize(data)
	m := &message{whole: data, weight: size + o.values*door.ValueWeight}
	if size > door.MaxMessage {
		m.ID, m.weight = outerID(data, data), len(data)
		return m, &rpcError{mcp.INVALID_REQUEST, "the message is over 4 MiB once its control characters are escaped, as its audit record would have them"}
	}
	if o.values > maxValues {
		m.ID, m.weight = outerID(data, data), len(data)
		return m, &rpcError{mcp.INVALID_REQUEST, fmt.Sprintf("the message has over %d keys and values; put large input in a file under a root", maxValues)}
	}
	m.envelope, m.arguments = o.split(data)
	err := json.Unmarshal(m.envelope, m)
	m.envelope, m.arguments = bytes.TrimSpace(m.envelope), bytes.TrimSpace(m.arguments)
	if m.Method != mcp.MethodToolsCall && m.arguments != nil {
		m.envelope, o.repeated = bytes.TrimSpace(data), o.repeated || outlineOf(m.arguments).repeated
	}
	if len(m.ID.String()) > maxName {
		return &message{weight: m.weight}, &rpcError{mcp.INVALID_REQUEST, fmt.Sprintf("the id is over %d bytes", maxName)}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return m, &rpcError{mcp.PARSE_ERROR, fmt.Sprintf("parse error: the message is not valid JSON (at byte %d)", syntax.Offset)}
	}
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")):
		return m, &rpcError{mcp.INVALID_REQUEST, "batches are not served; send each message on its own"}
	case mistyped && wrong.Field == "params":
		return m, &rpcError{mcp.INVALID_PARAMS, "params must be an object"}
	case mistyped && wrong.Field == "params.name":
		return m, &rpcError{mcp.INVALID_PARAMS, "params.name must be a string"}
	case err != nil, m.Method == "" && !m.isResponse():
		return m, &rpcError{mcp.INVALID_REQUEST, "a message must be an object with a method that is a string, and an id that is a string or a number"}
	case len(m.Method) > maxName, len(m.Params.Name) > maxName:
		return m, &rpcError{mcp.INVALID_REQUEST, fmt.Sprintf("the method or the name is over %d bytes", maxName)}
	case o.repeated:
		return m, &rpcError{mcp.INVALID_REQUEST, "an object in the message has a duplicate key; send each key once"}
	case len(m.envelope) > maxEnvelope:
		return m, &rpcError{mcp.INVALID_REQUEST, "apart from a tool's arguments, the message is over 256 KiB"}
	}
	return m, nil
}

// escapedSize counts each invisible character as the escape that stands for it on
// record, where one byte can take six.
func escapedSize(data []byte) int {
	size := len(data)
	var width int
	for i := 0; i < len(data); i += width {
		if width = 1; data[i] < 0x7f {
			continue
		}
		var r rune
		if r, width = utf8.DecodeRune(data[i:]); neutralize.Invisible(r) || width == 1 {
			size += len(`\u0000`)*utf16.RuneLen(r) - width
		}
	}
	return size
}

// outerID finds the ID of a message too large to parse, so that its sender is
// not left waiting. Clients write the ID either before the params or last.
func outerID(head, tail []byte) (id mcp.RequestId) {
	const value = `"id"\s*:\s*(-?\d{1,18}|"[^"\\]{0,200}")\s*`
	match := regexp.MustCompile(`^\s*\{[^{]*?` + value + `,`).FindSubmatch(head[:min(len(head), 2*maxName)])
	if match == nil {
		match = regexp.MustCompile(`,\s*` + value + `\}\s*$`).FindSubmatch(tail[max(0, len(tail)-2*maxName):])
	}
	if match != nil && json.Unmarshal(match[1], &id) != nil {
		return mcp.RequestId{}
	}
	return id
}
