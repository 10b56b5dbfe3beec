package server

import (
	"bufio"
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/host/listen"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func (s *testSite) openSession(token string) string {
	s.t.Helper()
	return s.want(http.StatusOK, post, mcpPath, initialize, bearer(token)...).Get("Mcp-Session-Id")
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	alice, bob := f.token(t, "alice"), f.token(t, "bob")
	session := s.openSession(alice)
	gone := func(token, id string) {
		t.Helper()
		for _, method := range []string{post, get, http.MethodDelete} {
			s.want(http.StatusNotFound, method, mcpPath, ping, bearer(token, "Mcp-Session-Id", id)...)
		}
	}
	gone(bob, session)
	gone(alice, "mcp-session-3b1f1c52-7a55-4a5e-8f0b-0d6c5f3f8a11")
	s.want(http.StatusBadRequest, post, mcpPath, ping, bearer(alice)...)
	s.want(http.StatusUnauthorized, post, mcpPath, ping, "Mcp-Session-Id", session)

	// It goes with the subject, so it outlives a refresh of the token.
	renewed := bearer(f.token(t, "alice"), "Mcp-Session-Id", session)
	s.want(http.StatusOK, post, mcpPath, ping, renewed...)
	s.want(http.StatusMethodNotAllowed, get, mcpPath, "", renewed...)
	s.want(http.StatusOK, http.MethodDelete, mcpPath, "", renewed...)
	gone(alice, session)
}

func TestOneCallerCannotAnswerAnothersQuestion(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	alice, bob := s.link(f.token(t, "alice")), f.token(t, "bob")
	question := alice.hello(legacy, canAsk).call("fetch", "ask")
	has(t, question, `"id":1,`)
	const yes = `{"jsonrpc":"2.0","id":1,` + ticked + `}`
	s.want(http.StatusNotFound, post, mcpPath, yes, bearer(bob, "Mcp-Session-Id", alice.session)...)
	s.want(http.StatusBadRequest, post, mcpPath, yes, bearer(bob, "Mcp-Session-Id", s.openSession(bob))...)
	has(t, alice.answer(question, `"result":{"action":"decline"}`), "not approved")
}

func TestAFloodOfSessionsDisplacesOnlyTheFloodersIdleOnes(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	alice, bob := f.token(t, "alice"), f.token(t, "bob")
	alices := s.openSession(alice)
	working := s.link(bob).hello(legacy, nil)
	working.send(working.request("tools/call", callParams("run_code", "block")))
	await(t, "the call to start", f.started)
	first, last := s.openSession(bob), ""
	for range maxMCPSessionsEach {
		last = s.openSession(bob)
	}

	s.want(http.StatusNotFound, post, mcpPath, ping, bearer(bob, "Mcp-Session-Id", first)...)
	s.want(http.StatusOK, post, mcpPath, ping, bearer(bob, "Mcp-Session-Id", last)...)
	s.want(http.StatusOK, post, mcpPath, ping, bearer(alice, "Mcp-Session-Id", alices)...)
	close(f.release)
	has(t, working.next(), "for bob")
}

func TestTheTotalCapTakesFromWhoeverHasMost(t *testing.T) {
	table := newSessionTable()
	table.limit, table.limitEach = 4, 3
	var ids []string
	for n, subject := range []string{"alice", "bob", "bob", "bob", "carol"} {
		ids = append(ids, table.add(newMCPSession(), subject))
		if len(table.all) != min(n+1, 4) || subject == "carol" && table.all[ids[1]] != nil {
			t.Fatalf("a session of %s left %v", subject, table.all)
		}
	}
}

func TestAReplicaKeepsASessionOnlyWhileItHasRequests(t *testing.T) {
	table := newSessionTable()
	table.replica = "a"
	greeted := newMCPSession()
	greeted.greet(greeting{Revision: legacy, Forms: true, Roots: true, announces: true})
	id := table.add(greeted, "alice")

	first, leaveFirst := table.join(id, "alice")
	second, leaveSecond := table.join(id, "alice")
	if stolen, _ := table.join(id, "bob"); stolen != nil || first != second || first.greeted() != (greeting{Revision: legacy, Forms: true, Roots: true}) {
		t.Fatalf("bob has %v, and alice %v and %v", stolen, first, second)
	}
	withdrawn, _, _ := first.expect()
	leaveFirst()
	if leaveSecond(); len(table.all) > 0 {
		t.Errorf("it keeps %v", table.all)
	}

	later, _ := table.join(id, "alice")
	asked, _, _ := later.expect()
	if yes := []byte("{}"); later.hear(&message{ID: withdrawn, Result: yes}) || !later.hear(&message{ID: asked, Result: yes}) {
		t.Errorf("the answers to %v and %v were mixed up", withdrawn, asked)
	}
}

// Clients hold such IDs while replicas are upgraded under them.
func TestTheFormOfASessionIDHolds(t *testing.T) {
	text := `{"Nonce":"N","Owner":"pA-PYElcZO_xJz2QQmyjBA","Revision":"2025-06-18","Forms":true,"Roots":false}`
	got, ok := parseSessionID(base64.RawURLEncoding.EncodeToString([]byte(text)), "cofferdam alice")
	if !ok || got.greeting != (greeting{Revision: "2025-06-18", Forms: true}) {
		t.Errorf("got %+v, %v", got, ok)
	}
}

func TestASessionCannotHoldMuch(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	token := f.token(t, "alice")
	large := strings.Replace(initialize, `"params":{`, `"params":{"clientInfo":{"name":"`+strings.Repeat("x", maxInitialize)+`"},`, 1)
	has(t, s.want(http.StatusBadRequest, post, mcpPath, large, bearer(token)...).body, "over 32 KiB")

	l := s.link(token).hello(legacy, object{"roots": object{"listChanged": true}})
	has(t, l.answer(l.call("read_file", "roots"), `"result":{"roots":[{"uri":"`+strings.Repeat("x", maxRootsBytes)+`"}]}`), "list fewer")
}

func TestAnIdleSessionLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		visit := func(headers, body string) *http.Response {
			resp, err := http.ReadResponse(bufio.NewReader(send(rawPost(f.token(t, "alice"), headers, body))), nil)
			must(t, err)
			resp.Body.Close()
			return resp
		}
		session := "Mcp-Session-Id: " + visit("", initialize).Header.Get("Mcp-Session-Id") + "\r\n"
		time.Sleep(mcpSessionIdleTime / 2)
		kept := visit(session, ping).StatusCode
		time.Sleep(2 * mcpSessionIdleTime)
		if lapsed := visit(session, ping).StatusCode; kept != http.StatusOK || lapsed != http.StatusNotFound {
			t.Errorf("the statuses are %d and %d, want 200 and 404", kept, lapsed)
		}
	})
}
