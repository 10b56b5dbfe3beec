// Package clients writes the config with which each MCP client starts the
// server. It trusts its caller, and only makes text.
package clients

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

const serverName = "cofferdam"

const (
	// slack is for what a call does besides running code: it may queue, and a form
	// waits five minutes for a person.
	slack = 6 * time.Minute
	// startTime allows for a cold disk and a busy machine.
	startTime = 2 * time.Minute
)

// A Launch is how to start the server on stdio.
type Launch struct {
	Command string            `json:"command" toml:"command"`
	Args    []string          `json:"args" toml:"args"`
	Env     map[string]string `json:"env" toml:"env"`
}

// A Setup is what a person needs to connect a client.
type Setup struct {
	// Text is the client's config, and Where a phrase that says where it goes.
	Text, Where string
	// Note, if set, says what no config can mend.
	Note string
}

// LongestRun is the most time that code may have if a client is to get its output. It is
// zero for a client that can be told to wait.
func LongestRun(client string) time.Duration {
	if client == "claude-desktop" {
		return 50 * time.Second // it drops a call at 60
	}
	return 0
}

// Config sets a client up for a server whose code may run for maxTimeout. The empty
// name gives the form that most clients read.
func Config(client string, launch Launch, maxTimeout time.Duration) (s Setup, err error) {
	typed := struct {
		Type string `json:"type"`
		Launch
	}{"stdio", launch}
	wait := maxTimeout + slack

	switch client {
	case "":
		s.Text, err = asJSON("mcpServers", launch)
		s.Where = "your MCP client's config"
	case "claude-code":
		s.Text, err = asJSON("mcpServers", typed)
		s.Where = ".mcp.json in your project, or ~/.claude.json for all projects"
	case "claude-desktop":
		s.Text, err = asJSON("mcpServers", launch)
		s.Where = "claude_desktop_config.json (Settings, Developer, Edit Config)"
		s.Note = "Claude Desktop drops a call after a minute, so code is stopped before that. Longer work needs a background call (--sessions and --max-job)."
	case "cursor":
		s.Text, err = asJSON("mcpServers", typed)
		s.Where = ".cursor/mcp.json in your project, or ~/.cursor/mcp.json for all projects"
	case "vscode":
		s.Text, err = asJSON("servers", typed)
		s.Where = ".vscode/mcp.json in your workspace, or the mcp.json of your user profile"
	case "codex":
		s.Text, err = asCodex(launch, wait)
		s.Where = "~/.codex/config.toml"
		s.Note = "Codex will wait for the server to start, and not start without it. When the token expires, run init again."
	case "gemini":
		s.Text, err = asJSON("mcpServers", struct {
			Launch
			Timeout int64 `json:"timeout"`
		}{launch, wait.Milliseconds()})
		s.Where = ".gemini/settings.json in your project, or ~/.gemini/settings.json for all projects"
		s.Note = "Gemini CLI does not tell a server of Esc, so code runs on to its time limit. Quitting Gemini CLI stops it."
	case "opencode":
		s.Text, err = asJSON("mcp", map[string]any{
			"type": "local", "command": append([]string{launch.Command}, launch.Args...), "environment": launch.Env, "timeout": wait.Milliseconds(),
		})
		s.Where = "opencode.json in your project, or ~/.config/opencode/opencode.json for all projects"
	default:
		err = fmt.Errorf("there is no config for %q; use claude-code, claude-desktop, cursor, vscode, codex, gemini or opencode", client)
	}
	return s, err
}

func asJSON(section string, server any) (string, error) {
	text, err := json.MarshalIndent(map[string]any{section: map[string]any{serverName: server}}, "", "  ")
	return string(text) + "\n", err
}

func asCodex(launch Launch, wait time.Duration) (string, error) {
	// For a model that it does not know, Codex cuts a result at 12 KB. It counts four
	// bytes to a token, and the server sends it under 40 KB.
	whole := map[string]map[string]int{}
	for _, tool := range []string{"run_code", "job", "read_file", "fetch_url"} {
		whole[tool] = map[string]int{"output_token_limit": 12_000}
	}
	server := struct {
		Launch
		// Without this, Codex sends its first turn with no tools if the start is slow.
		Required     bool                      `toml:"required"`
		StartTimeout int                       `toml:"startup_timeout_sec"`
		ToolTimeout  int                       `toml:"tool_timeout_sec"`
		Tools        map[string]map[string]int `toml:"tools,inline"`
	}{launch, true, int(startTime.Seconds()), int(wait.Seconds()), whole}
	text, err := toml.Marshal(map[string]any{"mcp_servers": map[string]any{serverName: server}})
	// The encoder opens the parent table too, which a file may do only once.
	return strings.TrimPrefix(string(text), "[mcp_servers]\n"), err
}
