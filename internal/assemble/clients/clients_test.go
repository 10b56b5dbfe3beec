package clients

import (
	"encoding/json"
	"reflect"
	"testing"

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
		"vscode":         {"servers", "stdio", json.Unmarshal},
		"codex": {"mcp_servers", "", func(text []byte, into any) error {
			// The text is appended to a file that may have the parent table already.
			return toml.Unmarshal(append([]byte("[mcp_servers]\n"), text...), into)
		}},
	} {
		text, _, err := Config(client, launch)
		var got map[string]map[string]server
		if err == nil {
			err = c.parse([]byte(text), &got)
		}
		if want := (server{c.kind, launch}); err != nil || !reflect.DeepEqual(got[c.section]["cofferdam"], want) {
			t.Errorf("%q: %v in\n%s", client, err, text)
		}
	}
	if _, _, err := Config("emacs", launch); err == nil {
		t.Error("an unknown client got a config")
	}
}
