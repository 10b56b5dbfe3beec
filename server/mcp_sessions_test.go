package server

import (
	"net/http"
	"strings"
	"testing"

	"cofferdam/auth"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func (s *testSite) openSession(token string) string {
	s.t.Helper()
	return s.want(http.StatusOK, post, mcpPath, initialize, bearer(token)...).Get("Mcp-Session-Id")
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, HTTP{})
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
	s := f.listen(t, HTTP{})
	alice, bob := s.link(f.token(t, "alice")), f.token(t, "bob")
	question := alice.hello(legacy, canAsk).call("fetch", "ask")
	has(t, question, `"id":1,`)
	const yes = `{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`
	s.want(http.StatusNotFound, post, mcpPath, yes, bearer(bob, "Mcp-Session-Id", alice.session)...)
	s.want(http.StatusBadRequest, post, mcpPath, yes, bearer(bob, "Mcp-Session-Id", s.openSession(bob))...)
	has(t, alice.answer(question, `"result":{"action":"decline"}`), "not approved")
}

func TestAFloodOfSessionsDisplacesOnlyTheFloodersIdleOnes(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, HTTP{})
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
	// mcp-go has let go of it too.
	if f.mcp.SendNotificationToSpecificClient(first, "x", nil) == nil || f.mcp.SendNotificationToSpecificClient(last, "x", nil) != nil {
		t.Error("the library's sessions are not ours")
	}
}

func TestTheTotalCapTakesFromWhoeverHasMost(t *testing.T) {
	table := newMCPSessions(4, 3)
	var ids []string
	for _, subject := range []string{"alice", "bob", "bob", "bob", "carol"} {
		owner := auth.Caller{Subject: subject}
		ids = append(ids, mcpSessionManager{table, owner}.Generate())
		removed := table.surplus(owner.Identity())
		if subject != "carol" && len(removed) > 0 || subject == "carol" && (len(removed) != 1 || removed[ids[1]].Subject != "bob") {
			t.Fatalf("a session of %s displaced %v", subject, removed)
		}
	}
}

func TestASessionCannotHoldMuch(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, HTTP{})
	token := f.token(t, "alice")
	large := strings.Replace(initialize, `"params":{`, `"params":{"clientInfo":{"name":"`+strings.Repeat("x", maxInitialize)+`"},`, 1)
	has(t, s.want(http.StatusBadRequest, post, mcpPath, large, bearer(token)...).body, "over 32 KiB")

	l := s.link(token).hello(legacy, object{"roots": object{"listChanged": true}})
	has(t, l.answer(l.call("read_file", "roots"), `"result":{"roots":[{"uri":"`+strings.Repeat("x", maxRootsBytes)+`"}]}`), "list fewer")
}
