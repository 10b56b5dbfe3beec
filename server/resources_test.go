package server

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/tools"
)

const alicesFile = "cofferdam://out/call/dir/Q3%20%28final%29.md"

func (f *fixture) Outputs(caller auth.Caller) []tools.Link {
	if caller.Subject != "alice" {
		return nil
	}
	return []tools.Link{{URI: alicesFile, Name: "dir/Q3 (final).md", MIME: "text/markdown", Size: 4}}
}

func (f *fixture) ReadOutput(_ context.Context, caller auth.Caller, uri string) (tools.Output, error) {
	switch file, query, _ := strings.Cut(uri, "?"); {
	case caller.Subject != "alice" || file != alicesFile:
		return tools.Output{}, fmt.Errorf("no such file: %w", fs.ErrNotExist)
	case query != "":
		return tools.Output{Blob: []byte("png")}, nil
	}
	return tools.Output{MIME: "text/markdown", Text: "# Q3"}, nil
}

func TestLinksAreSentOnTheRevisionsThatHaveThem(t *testing.T) {
	for _, revision := range mcp.ValidProtocolVersions {
		onBoth(t, revision, func(t *testing.T, f *fixture, connect connector) {
			reply := connect(f.token(t, "alice"), nil).call("run_code", "file")
			want := revision != "2024-11-05" && revision != "2025-03-26"
			sent := strings.Contains(reply, `{"type":"resource_link","uri":"`+alicesFile+`","name":"dir/Q3 (final).md","mimeType":"text/markdown","size":4}`)
			if sent != want {
				t.Errorf("got %s", reply)
			}
		})
	}
}

func TestAResourceIsReadAsTheCallerOfThatRequest(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		token, id := f.mint(t, "alice")
		alice, bob := connect(token, nil), connect(f.token(t, "bob"), nil)
		has(t, alice.ask("resources/templates/list", nil), outputTemplate)
		has(t, alice.ask("resources/list", nil), alicesFile, `"size":4`)
		has(t, alice.ask("resources/read", object{"uri": alicesFile}), `"text":"# Q3"`)
		has(t, alice.ask("resources/read", object{"uri": alicesFile + "?offset=1"}), `"blob":"cG5n"`)

		has(t, bob.ask("resources/list", nil), `"resources":[]`)
		has(t, bob.ask("resources/read", object{"uri": alicesFile}), "no such file", map[string]string{legacy: "-32002", modern: "-32602"}[bob.revision])
		must(t, f.issuer.Revoke(id))
		has(t, alice.ask("resources/read", object{"uri": alicesFile}), "revoked")
	})
}

func TestManyReadsAtOnceTakeTurns(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		for range 30 {
			l.send(l.request("resources/read", object{"uri": alicesFile}))
		}
		for range 30 {
			has(t, l.next(), "# Q3")
		}
	})
}
