package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
	"cofferdam/tools"
)

func TestStdioServesNothingWithoutAValidToken(t *testing.T) {
	f := newFixture(t)
	foreign := newFixture(t).token(t, "alice")
	for _, token := range []string{"", "nonsense", foreign, f.token(t, "alice")} {
		l := f.stdio(t, fixed(token))
		// A call that skips the handshake is judged like any other.
		for _, reply := range []string{l.call("run_code", ""), l.ask("tools/list", nil), l.ask("initialize", nil)} {
			if valid := len(noted(f, &f.calls)) > 0; valid == strings.Contains(reply, "unauthorized") {
				t.Errorf("with the token %.10q: %s", token, reply)
			}
		}
	}
	if calls, refusals := noted(f, &f.calls), noted(f, &f.refusals); len(calls) != 1 || len(refusals) != 9 {
		t.Errorf("%d calls and %d refusals, want 1 and 9", len(calls), len(refusals))
	}
}

func TestStdioFollowsARenewedTokenFile(t *testing.T) {
	f := newFixture(t)
	file := filepath.Join(t.TempDir(), "token")
	token, id := f.mint(t, "alice")
	must(t, os.WriteFile(file, []byte(token+"\n"), 0o600))
	source, err := auth.NewTokenSource("", file)
	must(t, err)
	l := f.stdio(t, source).hello(legacy, nil)

	must(t, f.issuer.Revoke(id))
	has(t, l.call("run_code", ""), "revoked")
	must(t, os.Remove(file))
	has(t, l.call("run_code", ""), "COFFERDAM_TOKEN_FILE")
	must(t, os.WriteFile(file, []byte("\ufeff"+f.token(t, "alice")+"\r\n"), 0o600))
	has(t, l.call("run_code", ""), "for alice")
}

func TestStdioDoesNotAnswerACancelledCall(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice")))
	// The cancellation may be read before the call has started.
	l.send(l.request("tools/call", callParams("run_code", "block")) + "\n" + cancellation(1))
	l.send(l.request("tools/call", callParams("run_code", "block")))
	await(t, "a call to start", f.started)
	l.send(cancellation(2))
	await(t, "a call to be cancelled", f.cancelled)
	has(t, l.call("run_code", ""), `"id":3`)
	l.in.Close()
	if extra := l.next(); extra != "" {
		t.Errorf("the cancelled call was answered: %s", extra)
	}
}

func TestStdioRefusesAnIDThatIsInUse(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice")))
	call := l.request("tools/call", callParams("run_code", "block"))
	l.send(call)
	l.send(call)
	has(t, l.next(), `"id":null`, "still under way")
	close(f.release)
	has(t, l.next(), `"id":1`, "for alice")
	l.send(call)
	has(t, l.next(), `"id":1`, "for alice")
}

func TestStdioAnswersAnOversizedLineUnderItsOwnID(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice")))
	params := `"params":{"id":1,"x":"` + strings.Repeat("x", door.MaxMessage) + `","id":2}`
	for line, id := range map[string]string{
		`{"jsonrpc": "2.0", "id": "first", "method": "ping", ` + params + `}`: `"first"`,
		`{"method":"ping",` + params + `,"jsonrpc":"2.0","id":9}`:             `9`,
		`{"method":"ping",` + params + `}`:                                    `null`,
	} {
		l.send(line)
		has(t, l.next(), `"id":`+id+`,`, "over 4 MiB")
	}
}

func TestStdioAnswersWhatWasPipedInBeforeItEnds(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice")))
	l.in.WriteString("\r\n" + initialize + "\r\n" + l.request("tools/call", callParams("run_code", "")))
	l.in.Close()
	has(t, l.next(), "serverInfo")
	has(t, l.next(), "for alice")
	await(t, "the server to end", l.ended)
}

func TestStdioEndsItsCallsWhenTheClientGoes(t *testing.T) {
	for name, leave := range map[string]func(*stdioLink){
		"killed":           func(l *stdioLink) { l.in.Close(); l.out.Close() },
		"closed its input": func(l *stdioLink) { l.in.Close() },
		"stopped reading":  func(l *stdioLink) { l.out.Close(); l.send(l.request("ping", nil)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			l := f.stdio(t, fixed(f.token(t, "alice")))
			l.send(l.request("tools/call", callParams("run_code", "block")))
			await(t, "the call to start", f.started)
			leave(l)
			await(t, "the call to be cancelled", f.cancelled)
			await(t, "the server to end", l.ended)
		})
	}
}

func TestStdioHandsOnPipelinedCallsInOrder(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice", auth.RunCode)))
	const calls = 150
	for n := range calls {
		// Every third is denied, and so never reaches Call.
		l.send(l.request("tools/call", callParams([]string{"run_code", "run_code", "fetch"}[n%3], fmt.Sprintf("%03d", n))))
	}
	for range calls {
		l.next()
	}
	got := noted(f, &f.calls)
	if len(got) != calls*2/3 || !slices.IsSortedFunc(got, func(a, b tools.Request) int { return bytes.Compare(a.Arguments, b.Arguments) }) {
		t.Errorf("%d calls came, or not in order", len(got))
	}
}

func TestStdioDrains(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.Drain = patience })
	l := f.stdio(t, fixed(f.token(t, "alice")))
	l.send(l.request("tools/call", callParams("run_code", "block")))
	await(t, "the call to start", f.started)
	l.stop()
	for !strings.Contains(l.ask("ping", nil), "shutting down") {
		continue
	}
	close(f.release)
	has(t, l.next(), `"id":1`, "for alice")
	await(t, "the server to end", l.ended)
}

func TestStdioAnswersACallThatOutlastsTheDrain(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice")))
	l.send(l.request("tools/call", callParams("run_code", "block")))
	await(t, "the call to start", f.started)
	l.stop()
	has(t, l.next(), `"id":1`, "cancelled")
}

func FuzzParseMessage(f *testing.F) {
	f.Add(initialize)
	f.Add(`{"id":1,"params":{"_meta":{"arguments":1},"\u0061rguments" : {"a":["}\\",{"b":2}],"a":1} ,"name":"x"},"method":"tools/call"}`)
	f.Add(cancellation(1))
	f.Add(`{"id":1e400,"method":"x","params":{"name":[]}}`)
	f.Fuzz(func(t *testing.T, line string) {
		m, fault := parseMessage([]byte(line))
		if fault == nil && (m.Method == "" && !m.isResponse() || len(m.Method) > maxName || len(m.Params.Name) > maxName) {
			t.Errorf("accepted %q", line)
		}
		var whole struct{ Params map[string]json.RawMessage }
		if fault == nil && json.Unmarshal([]byte(line), &whole) == nil && m.arguments != nil &&
			(!bytes.Equal(whole.Params["arguments"], m.arguments) || !json.Valid(m.envelope)) {
			t.Errorf("%q was split into %q and %q", line, m.envelope, m.arguments)
		}
		if _, err := m.ID.MarshalJSON(); err != nil {
			t.Errorf("%q cannot be answered: %v", line, err)
		}
	})
}
