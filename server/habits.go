package server

import (
	"cofferdam/tools"
)

// habits are what a client application does to tools and results that MCP gives it no
// way to declare. It names itself, so a habit may change only how things are worded or
// how much is shown, and never what is allowed. `make test-clients` checks each.
type habits struct {
	// passes is the most of a result's text that reaches the model whole. A client's
	// own cut leaves the line that says where to read on, and so lines would be skipped.
	passes tools.Room
	// errorsAreText is so if an error loses its pictures, or has them spelt out in base64.
	errorsAreText bool
	// checksArguments is so if a call that strays from the schema is never sent.
	checksArguments bool
}

// passedBytes leaves room under 40,000 for what a client wraps a result in.
const passedBytes = 38_000

func habitsOf(client string) habits {
	switch client {
	case "claude-code", "codex-mcp-client":
		return habits{passes: tools.Room{Bytes: passedBytes}}
	case "gemini-cli-mcp-client":
		return habits{passes: tools.Room{Bytes: passedBytes}, errorsAreText: true, checksArguments: true}
	case "opencode":
		return habits{passes: tools.Room{Bytes: passedBytes, Lines: 1990}, errorsAreText: true}
	}
	return habits{}
}

// isError gives up the flag where it would cost the pictures. The first line of the
// text, and the outcome in _meta, still say how the call ended.
func (h habits) isError(result tools.Result) bool {
	return result.Meta.Outcome != tools.OK && (!h.errorsAreText || len(result.Images) == 0)
}
