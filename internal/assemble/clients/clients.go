// Package clients writes the config with which each MCP client starts the
// server. It trusts its caller, and only makes text.
package clients

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const serverName = "cofferdam"

// A Launch is how to start the server on stdio.
type Launch struct {
	Command string            `json:"command" toml:"command"`
	Args    []string          `json:"args" toml:"args"`
	Env     map[string]string `json:"env" toml:"env"`
}

// Config returns a client's config, and a phrase that says where it goes. The
// empty name gives the form that most clients read.
func Config(client string, launch Launch) (text, where string, err error) {
	typed := struct {
		Type string `json:"type"`
		Launch
	}{"stdio", launch}

	switch client {
	case "":
		text, err = asJSON("mcpServers", launch)
		where = "your MCP client's config"
	case "claude-code":
		text, err = asJSON("mcpServers", typed)
		where = ".mcp.json in your project, or ~/.claude.json for all projects"
	case "claude-desktop":
		text, err = asJSON("mcpServers", launch)
		where = "claude_desktop_config.json (Settings, Developer, Edit Config)"
	case "cursor":
		text, err = asJSON("mcpServers", typed)
		where = ".cursor/mcp.json in your project, or ~/.cursor/mcp.json for all projects"
	case "vscode":
		text, err = asJSON("servers", typed)
		where = ".vscode/mcp.json in your workspace, or the mcp.json of your user profile"
	case "codex":
		text, err = asCodex(launch)
		where = "~/.codex/config.toml"
	default:
		err = fmt.Errorf("there is no config for %q; use claude-code, claude-desktop, cursor, vscode or codex", client)
	}
	return text, where, err
}

func asJSON(section string, server any) (string, error) {
	text, err := json.MarshalIndent(map[string]any{section: map[string]any{serverName: server}}, "", "  ")
	return string(text) + "\n", err
}

func asCodex(launch Launch) (string, error) {
	// Codex gives up on a call after a minute, and a call may ask for five.
	const toolTimeout = 330
	server := struct {
		Launch
		ToolTimeout int `toml:"tool_timeout_sec"`
	}{launch, toolTimeout}
	text, err := toml.Marshal(map[string]any{"mcp_servers": map[string]any{serverName: server}})
	// The encoder opens the parent table too, which a file may do only once.
	return strings.TrimPrefix(string(text), "[mcp_servers]\n"), err
}
