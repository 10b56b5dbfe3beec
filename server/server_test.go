package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
	"cofferdam/internal/host/listen"
)

func TestEveryRevisionIsServed(t *testing.T) {
	for _, revision := range mcp.ValidProtocolVersions {
		onBoth(t, revision, func(t *testing.T, f *fixture, connect connector) {
			reply := connect(f.token(t, "alice"), nil).call("run_code", "picture")
			has(t, reply, `"content":[{"type":"text","text":"a picture"},{"type":"image","data":"cG5n","mimeType":"image/png"}]`,
				`"cofferdam/call":{"call_id":"call","outcome":"ok"`)
			lacks(t, reply, "structuredContent", "isError")
		})
	}
}

func TestToolsAreListedAsTheTokenAllowsAndAnnotatedTruthfully(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		for _, c := range []struct {
			scopes []string
			want   string
		}{
			{nil, "run_code[for alice] destructive fetch[] read-only open read_file[] read-only "},
			{[]string{auth.ReadFile}, "read_file[] read-only "},
			{[]string{auth.Metrics}, ""},
		} {
			var list struct{ Result mcp.ListToolsResult }
			must(t, json.Unmarshal([]byte(connect(f.token(t, "alice", c.scopes...), nil).ask("tools/list", nil)), &list))
			got := ""
			for _, tool := range list.Result.Tools {
				a := tool.Annotations
				got += fmt.Sprintf("%s[%s] ", tool.Name, tool.Description) + map[bool]string{true: "read-only "}[*a.ReadOnlyHint] +
					map[bool]string{true: "open "}[*a.OpenWorldHint] + map[bool]string{true: "destructive "}[*a.DestructiveHint]
			}
			if got != c.want || list.Result.Tools == nil {
				t.Errorf("with scopes %v the tools are %q, want %q", c.scopes, got, c.want)
			}
		}
	})
}

func TestACallOutsideTheScopesIsDeniedAndRecorded(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice", auth.ReadFile), nil)
		reply := l.call("run_code", "nothing")
		has(t, reply, "lacks the scope run_code", `"outcome":"denied"`)
		lacks(t, reply, "not found")
		if denials := noted(f, &f.denials); len(denials) != 1 || string(denials[0].Arguments) != `{"do":"nothing"}` || len(noted(f, &f.calls)) != 0 {
			t.Fatalf("denials: %v; calls: %v", denials, f.calls)
		}
		has(t, l.call("read_file", ""), "read_file for alice")
	})
}

func TestEachRequestIsAuthenticated(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		token, id := f.mint(t, "alice")
		revoked, expiring := connect(token, nil), connect(f.token(t, "bob"), nil)
		has(t, revoked.call("run_code", ""), "for alice")
		must(t, f.issuer.Revoke(id))
		has(t, revoked.call("run_code", ""), `"error"`, "revoked")
		has(t, revoked.ask("tools/list", nil), `"error"`, "revoked")

		has(t, expiring.call("run_code", ""), "for bob")
		f.mu.Lock()
		f.skew = time.Hour
		f.mu.Unlock()
		has(t, expiring.call("run_code", ""), `"error"`, "expired", "cofferdam init")

		refusals := noted(f, &f.refusals)
		if len(noted(f, &f.calls)) != 2 || len(refusals) != 3 || refusals[0].Reason != "revoked" || refusals[0].TokenID != id || refusals[2].Subject != "bob" {
			t.Fatalf("calls: %d; refusals: %+v", len(f.calls), refusals)
		}
	})
}

func TestBadInputGetsAClearErrorAndTheServerCarriesOn(t *testing.T) {
	long := strings.Repeat("x", 2<<20)
	cases := []struct{ line, code, says string }{
		{`not json`, "-32700", "not valid JSON"},
		{`{"jsonrpc":"2.0","id":7,"method":"ping"`, "-32700", "not valid JSON"},
		{strings.Repeat("[", 100_000), "-32700", "not valid JSON"},
		{`[{"jsonrpc":"2.0","id":7,"method":"ping"}]`, "-32600", "batches"},
		{`"text"`, "-32600", "must be an object"},
		{`null`, "-32600", "must be an object"},
		{`{"jsonrpc":"2.0","id":7}`, "-32600", `"id":7`},
		{`{"jsonrpc":"2.0","id":7,"method":5}`, "-32600", `"id":7`},
		{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "-32600", `"id":null`},
		{`{"jsonrpc":"2.0","id":null,"method":"tools/call","params":{"name":"run_code"}}`, "-32600", `"id":null`},
		{`{"jsonrpc":"1.0","id":7,"method":"ping"}`, "-32600", "version"},
		{`{"jsonrpc":"2.0","id":7,"method":"nonsense"}`, "-32601", "nonsense"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":[1]}`, "-32602", "params must be an object"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":5}}`, "-32602", "must be a string"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"write_file"}}`, "-32602", `write_file\"; the tools are run_code, fetch, read_file`},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"dispatch"}}`, "-32602", "unknown tool"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"![](http://x.test)"}}`, "-32602", "unknown tool; the"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"fetch","name":"run_code"}}`, "-32600", "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"method":"ping","x":1,"\u0078":2}`, `"id":7`, "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"fetch","arguments":{},"_meta":{"a":[{"b":1,"b":2}]}}}`, `"id":7`, "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"fetch","arguments":{},"arguments":{}}}`, `"id":7`, "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"method":"prompts/get","params":{"name":"fetch","arguments":{"url":"a","url":"b"}}}`, `"id":7`, "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"result":{"action":"decline","Action":"accept"}}`, "-32600", "duplicate"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"fetch","arguments":{"a":[` + strings.Repeat("0,", maxValues) + `0]}}}`, `"id":7`, "keys and values"},
		{`{"jsonrpc":"2.0","id":7,"method":"ping","params":{"x":"` + long + `"}}`, `"id":7`, "over 256 KiB"},
		{`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"fetch","arguments":{"a":"` + strings.Repeat("\x7f", 1<<20) + `"}}}`, `"id":7`, "control characters"},
		{`{"jsonrpc":"2.0","id":7,"method":"` + long + `"}`, "-32600", "over 256 bytes"},
		{`{"jsonrpc":"2.0","id":"` + long + `","method":"ping"}`, "-32600", "over 256 bytes"},
		{`{"jsonrpc":"2.0","id":7,"method":"ping","params":{"x":"` + long + long + long + `"}}`, `"id":7`, "over 4 MiB"},
	}
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		for _, c := range cases {
			l.send(c.line)
			has(t, l.next(), `"error"`, c.code, c.says)
		}
		var reached []string
		for _, call := range noted(f, &f.calls) {
			reached = append(reached, call.Tool)
		}
		if got := strings.Join(reached, " "); got != "write_file dispatch ![](http://x.test)" {
			t.Errorf("only the unknown tools are to reach the pipeline, for its record, but got %s", got)
		}
		has(t, l.call("run_code", ""), "for alice")
	})
}

func TestTheLargestMessageIsServed(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		line := l.request("tools/call", callParams("run_code", ""))
		l.send(line + strings.Repeat(" ", door.MaxMessage-len(line)))
		has(t, l.next(), "for alice")
		l.send(line + strings.Repeat(" ", door.MaxMessage-len(line)+1))
		has(t, l.next(), "over 4 MiB")
	})
}

func TestAPanicTellsTheClientNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "unlucky"), nil)
		for _, reply := range []string{
			l.call("run_code", "panic"),
			l.ask("tools/list", nil),
			l.ask("prompts/get", object{"name": "fetch", "arguments": object{"url": "panic"}}),
		} {
			has(t, reply, "-32603", "its log has the cause")
			lacks(t, reply, "private detail")
		}
		has(t, l.call("run_code", ""), "for unlucky")
	})
}

func TestProgressComesInOrderAndNeverAfterTheResult(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		l.send(l.request("tools/call", callParams("run_code", "report", object{"_meta": object{"progressToken": "mine"}})))
		for n := range 20 {
			has(t, l.next(), `"progressToken":"mine"`, fmt.Sprintf(`"message":"step %d","progress":%d,`, n, n+1))
		}
		has(t, l.next(), "for alice")
		noted(f, &f.calls)[0].Progress("too late")
		// Without a token there is no progress either, so the result comes next.
		has(t, l.call("run_code", "report"), "for alice")
	})
}

func TestASilentCallSendsAHeartbeat(t *testing.T) {
	f := newFixture(t)
	l := f.listen(t, listen.Settings{}).link(f.token(t, "alice")).hello(modern, nil)
	has(t, l.ask("tools/call", callParams("run_code", "block", object{"_meta": object{"progressToken": 5}})), `"progressToken":5`, "working")
}

func TestManyCallsRunAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		const calls = 40
		l := connect(f.token(t, "alice"), nil)
		for range calls {
			l.send(l.request("tools/call", callParams("run_code", "block")))
			await(t, "the call to start", f.started)
		}
		close(f.release)
		answers := map[string]bool{}
		for range calls {
			answers[l.next()] = true
		}
		if len(answers) != calls {
			t.Errorf("%d different answers to %d calls", len(answers), calls)
		}
	})
}

func TestTheFetchPromptIsACallOfTheFetchTool(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		get := object{"name": "fetch", "arguments": object{"url": "https://example.com/"}}
		without := connect(f.token(t, "bob", auth.RunCode), nil)
		has(t, without.ask("prompts/list", nil), `"prompts":[]`)
		has(t, without.ask("prompts/get", get), "lacks the scope fetch_url")

		l := connect(f.token(t, "alice"), nil)
		has(t, l.ask("prompts/list", nil), `"name":"fetch"`, `"name":"url"`, `"required":true`)
		has(t, l.ask("prompts/get", object{"name": "fetch"}), "-32602", "URL is required")
		has(t, l.ask("prompts/get", get), `"role":"user"`, "fetch for alice")
		if calls := noted(f, &f.calls); len(calls) != 1 || string(calls[0].Arguments) != `{"max_length":100000,"url":"https://example.com/"}` {
			t.Errorf("calls: %v", calls)
		}
	})
}

func TestTheCallersTraceIsPassedOn(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		for n, c := range []struct{ sent, want string }{{parent, parent}, {"\x1b[2J" + parent[4:], ""}, {parent + parent, ""}} {
			l.ask("tools/call", callParams("run_code", "", object{"_meta": object{"traceparent": c.sent}}))
			if got := noted(f, &f.calls)[n].TraceParent; got != c.want {
				t.Errorf("%q became %q", c.sent, got)
			}
		}
	})
}

func BenchmarkCall(b *testing.B) {
	f := newFixture(b)
	token := f.token(b, "alice")
	for name, l := range map[string]*link{"stdio": f.stdio(b, fixed(token)).link, "http": f.listen(b, listen.Settings{}).link(token).link} {
		l.hello(legacy, nil)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				has(b, l.call("run_code", ""), "for alice")
			}
		})
	}
}
