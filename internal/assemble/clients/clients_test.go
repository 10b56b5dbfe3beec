package clients

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
)

func TestAwkwardPathsSurviveEachFormat(t *testing.T) {
	launch := Launch{Command: `/home/O'Neil/my "bin"\cofferdam`, Args: []string{"serve"}, Env: map[string]string{"FILE": "/données/a b"}}
	type server struct {
		Type string
		Launch
	}
	for client, c := range map[string]struct {
		section, kind string
		parse         func([]byte, any) error
	}{
		"":               {"mcpServers", "", json.Unmarshal},
		"claude-code":    {"mcpServers", "stdio", json.Unmarshal},
		"claude-desktop": {"mcpServers", "", json.Unmarshal},
		"cursor":         {"mcpServers", "stdio", json.Unmarshal},
		"gemini":         {"mcpServers", "", json.Unmarshal},
		"vscode":         {"servers", "stdio", json.Unmarshal},
		"codex": {"mcp_servers", "", func(text []byte, into any) error {
			// The text is appended to a file that may have the parent table already.
			return toml.Unmarshal(append([]byte("[mcp_servers]\n"), text...), into)
		}},
	} {
		setup, err := Config(client, launch, time.Minute)
		text := setup.Text
		var got map[string]map[string]server
		if err == nil {
			err = c.parse([]byte(text), &got)
		}
		if want := (server{c.kind, launch}); err != nil || !reflect.DeepEqual(got[c.section]["cofferdam"], want) {
			t.Errorf("%q: %v in\n%s", client, err, text)
		}
	}
	if _, err := Config("emacs", launch, time.Minute); err == nil {
		t.Error("an unknown client got a config")
	}
}

func TestAClientWaitsLongerThanCodeMayRun(t *testing.T) {
	for client, wants := range map[string][]string{
		"codex":    {"tool_timeout_sec = 3960", "startup_timeout_sec = 120", "required = true", "read_file = {output_token_limit = 12000}"},
		"gemini":   {`"timeout": 3960000`},
		"opencode": {`"timeout": 3960000`, `"type": "local"`, `"command": [ "cofferdam", "serve" ]`, `"environment": { "A": "b" }`},
	} {
		setup, err := Config(client, Launch{Command: "cofferdam", Args: []string{"serve"}, Env: map[string]string{"A": "b"}}, time.Hour)
		for _, want := range wants {
			if err != nil || !strings.Contains(strings.Join(strings.Fields(setup.Text), " "), want) {
				t.Errorf("%s: %v, and no %s in\n%s", client, err, want, setup.Text)
			}
		}
	}
}
