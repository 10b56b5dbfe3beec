package server

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	"cofferdam/internal/host/listen"
)

func TestTheHeadersMustAgreeWithTheMessage(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	token := f.token(t, "alice")
	session := s.openSession(token)
	l := &link{revision: modern, can: object{}}
	call, read := modernRequest(""), l.request("resources/read", object{"uri": alicesFile})
	type headers = map[string]string
	for name, c := range map[string]struct {
		body    string
		changed headers
		status  int
		says    string
	}{
		"all in order":           {call, nil, 200, "for alice"},
		"an encoded name":        {call, headers{"Mcp-Name": "=?base64?cnVuX2NvZGU=?="}, 200, "for alice"},
		"a session, unheeded":    {call, headers{"Mcp-Session-Id": "none"}, 200, "for alice"},
		"a resource":             {read, headers{"Mcp-Method": "resources/read", "Mcp-Name": alicesFile}, 200, "# Q3"},
		"another resource":       {read, headers{"Mcp-Method": "resources/read"}, 400, "-32020"},
		"another name":           {call, headers{"Mcp-Name": "read_file"}, 400, "-32020"},
		"no name":                {call, headers{"Mcp-Name": ""}, 400, "-32020"},
		"another method":         {call, headers{"Mcp-Method": "tools/list"}, 400, "-32020"},
		"no revision":            {call, headers{"Mcp-Protocol-Version": ""}, 400, "-32020"},
		"an older revision":      {call, headers{"Mcp-Protocol-Version": legacy, "Mcp-Session-Id": session}, 400, "-32020"},
		"a stream to resume":     {call, headers{"Last-Event-ID": "1"}, 400, "-32020"},
		"no revision inside":     {ping, headers{"Mcp-Method": "ping"}, 400, "-32602"},
		"an unknown revision":    {strings.Replace(call, modern, "1999-01-01", 1), headers{"Mcp-Protocol-Version": "1999-01-01"}, 400, `"supported":[`},
		"an unknown method":      {l.request("nonsense", nil), headers{"Mcp-Method": "nonsense"}, 404, "-32601"},
		"an unknown tool":        {l.request("tools/call", callParams("x", "")), headers{"Mcp-Name": "x"}, 400, "-32602"},
		"an older unknown one":   {strings.Replace(ping, "ping", "x", 1), headers{"Mcp-Protocol-Version": legacy, "Mcp-Session-Id": session}, 200, "-32601"},
		"an older client's typo": {ping, headers{"Mcp-Protocol-Version": "2025-01-01", "Mcp-Session-Id": session}, 400, "unsupported protocol version"},
		"a notification":         {`{"jsonrpc":"2.0","method":"notifications/initialized"}`, headers{"Mcp-Protocol-Version": "", "Mcp-Session-Id": session}, 202, ""},
	} {
		t.Run(name, func(t *testing.T) {
			all, list := headers{"Mcp-Protocol-Version": modern, "Mcp-Method": "tools/call", "Mcp-Name": "run_code"}, bearer(token)
			maps.Copy(all, c.changed)
			for name, value := range all {
				list = append(list, name, value)
			}
			has(t, (&testSite{t: t, base: s.base, client: s.client}).want(c.status, post, mcpPath, c.body, list...).body, c.says)
		})
	}
}

// A page may send other types to any site, with no preflight.
func TestOnlyJSONIsTaken(t *testing.T) {
	m, _ := parseMessage([]byte(initialize))
	for kind, taken := range map[string]bool{"application/json": true, "Application/JSON; charset=utf-8": true, "text/plain": false, "": false} {
		if _, refusal := checkHeaders(http.Header{"Content-Type": {kind}}, m); (refusal == nil) != taken {
			t.Errorf("%q: %v", kind, refusal)
		}
	}
}

func TestAnIDThatIsInUseIsRefusedAndACancelledQuestionWithdrawn(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), canAsk)
		call := l.request("tools/call", callParams("fetch", "ask"))
		l.send(call)
		has(t, l.next(), `"id":1`, "elicitation/create")
		l.send(call)
		has(t, l.next(), `"id":null`, "still under way")
		l.send(cancellation(l.lastID))
		has(t, l.next(), "notifications/cancelled", `"requestId":1`)
	})
}

func TestASubscriptionIsAcknowledgedAndEnds(t *testing.T) {
	onBoth(t, modern, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), nil)
		has(t, l.ask("subscriptions/listen", object{"notifications": object{"toolsListChanged": true}}), "subscriptions/acknowledged")
		has(t, l.next(), `"id":1`, `"result"`)
	})
}
