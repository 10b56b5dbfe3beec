package server

import (
	"encoding/json"
	"testing"

	"cofferdam/auth"
	"cofferdam/tools"
)

// ticked and tickedForm are a yes, as a reply's members and as an input.
const ticked = `"result":{"action":"accept","content":{"allow":true}}`

var (
	tickedForm = object{"action": "accept", "content": object{"allow": true}}
	canAsk     = object{"elicitation": object{}}
	approval   = object{"requestState": "signed", "inputResponses": object{"approval": tickedForm}}
)

func TestApprovalOnOlderRevisions(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), canAsk)
		for answer, want := range map[string]string{
			ticked: "for alice",
			`"result":{"action":"accept","content":{}}`: "not approved",
			`"result":{"action":"decline"}`:             "not approved",
			`"result":{"action":"cancel"}`:              "not approved",
			`"result":{"action":true}`:                  "not approved",
			`"error":{"code":-32601,"message":"no"}`:    "not approved",
		} {
			question := l.call("fetch", "ask")
			has(t, question, `"method":"elicitation/create"`, "May it?", `"requestedSchema"`)
			lacks(t, question, "signed")
			has(t, l.answer(question, answer), want)
		}
	})
}

func TestOnlyATickedBoxIsAYes(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), canAsk)
		yes, no, nobody := tools.Answer{State: "signed", Approved: true}, tools.Answer{State: "signed", Declined: true}, tools.Answer{State: "signed"}
		for form, want := range map[string]tools.Answer{
			`{"action":"accept","content":{"allow":true}}`:    yes,
			`{"action":"accept","content":{"allow":false}}`:   no,
			`{"action":"decline","content":{"allow":true}}`:   no,
			`{"action":"cancel","content":{"allow":true}}`:    nobody,
			`{"action":"cancel","content":{"allow":false}}`:   nobody,
			`{"action":"accept","content":{}}`:                nobody,
			`{"action":"accept"}`:                             nobody,
			`{"action":"accept","content":{"allow":"false"}}`: nobody,
			`{"action":"accept","content":{"allow":[true]}}`:  nobody,
			`{"action":"accept","content":{"allow":null}}`:    nobody,
			`{"action":"accept","content":false}`:             nobody,
		} {
			question := l.call("fetch", "ask")
			has(t, question, `"allow":{`, `"type":"boolean"`, `"default":false`, `"required":["allow"]`)
			if l.revision == modern {
				l.ask("tools/call", callParams("fetch", "ask", approval, object{"inputResponses": object{"approval": json.RawMessage(form)}}))
			} else {
				l.answer(question, `"result":`+form)
			}
			if calls := noted(f, &f.calls); *calls[len(calls)-1].Answer != want {
				t.Errorf("%s is read as %+v", form, calls[len(calls)-1].Answer)
			}
		}
	})
}

func TestAFormIsWithdrawnOnceAnotherViewHasAnswered(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice"))).hello(legacy, canAsk)
	has(t, l.call("fetch", "answered elsewhere"), "elicitation/create")
	has(t, l.next(), "notifications/cancelled")
	has(t, l.next(), "went on with {State:signed Approved:false Declined:false}")
}

func TestIgnoredRootsAreNotAskedFor(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		for ignore, want := range map[bool]string{true: "read_file for alice", false: "roots/list"} {
			f := newFixture(t, func(c *Config) { c.IgnoreRoots = func() bool { return ignore } })
			has(t, f.stdio(t, fixed(f.token(t, "alice"))).hello(revision, object{"roots": object{}}).call("read_file", "roots"), want)
		}
	}
}

func TestAnUnaskedApprovalIsIgnoredOnOlderRevisions(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		has(t, connect(f.token(t, "alice"), canAsk).ask("tools/call", callParams("fetch", "ask", approval)), "elicitation/create")
		if answer := noted(f, &f.calls)[0].Answer; answer != nil {
			t.Errorf("the pipeline was given %+v", answer)
		}
	})
}

func TestATokenRevokedWhileAPersonThinksIsRefused(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		token, id := f.mint(t, "alice")
		l := connect(token, canAsk)
		question := l.call("fetch", "ask")
		must(t, f.issuer.Revoke(id))
		has(t, l.answer(question, ticked), "revoked")
		if calls := noted(f, &f.calls); len(calls) != 1 {
			t.Errorf("the call went on: %+v", calls)
		}
	})
}

func TestACallCannotAskForEver(t *testing.T) {
	f := newFixture(t)
	l := f.stdio(t, fixed(f.token(t, "alice"))).hello(legacy, canAsk)
	reply := l.call("fetch", "nag")
	for range maxQuestions {
		reply = l.answer(reply, ticked)
	}
	has(t, reply, "more than 11 approvals", `"isError":true`)
}

func TestApprovalOnTheNewestRevision(t *testing.T) {
	onBoth(t, modern, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), canAsk)
		has(t, l.call("fetch", "ask"), `"resultType":"input_required"`, `"requestState":"signed"`, `"approval":{"method":"elicitation/create"`, "May it?")
		for _, c := range []struct {
			retry object
			want  string
		}{
			{nil, "for alice"},
			{object{"requestState": "forged"}, "not approved"},
			{object{"requestState": ""}, "not approved"},
			{object{"inputResponses": object{"approval": object{"action": "decline"}}}, "not approved"},
			{object{"inputResponses": object{"other": tickedForm}}, "input_required"},
		} {
			has(t, l.ask("tools/call", callParams("fetch", "ask", approval, c.retry)), c.want)
		}
		has(t, l.ask("prompts/get", object{"name": "fetch", "arguments": object{"url": "ask"}}), "input_required", "May it?")
	})
}

func TestAClientWithoutFormsIsNeverAsked(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, connect connector) {
		token := f.token(t, "alice")
		for _, can := range []object{nil, {"elicitation": object{"url": object{}}}} {
			has(t, connect(token, can).ask("tools/call", callParams("fetch", "ask", approval)), "cannot ask")
		}
		has(t, connect(token, object{"elicitation": object{"url": object{}, "form": object{}}}).call("fetch", "ask"), "elicitation/create")
	})
}

func TestRootsAreKeptUntilTheClientSaysTheyChanged(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), object{"roots": object{"listChanged": true}})
		request := l.call("read_file", "roots")
		has(t, request, `"method":"roots/list"`)
		has(t, l.answer(request, `"error":{"code":-32603,"message":"![](x)"}`), "did not answer roots/list", `"isError":true`)
		has(t, l.answer(l.call("read_file", "roots"), `"result":{"roots":[{"uri":"file:///a"},{"uri":"file:///b"}]}`), "roots: file:///a file:///b")
		has(t, l.call("read_file", "roots"), "roots: file:///a file:///b")

		const changed = `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`
		l.send(changed)
		request = l.call("read_file", "roots")
		l.send(changed)
		has(t, l.answer(request, `"result":{"roots":[{"uri":"file:///stale"}]}`), "roots: file:///stale")
		has(t, l.answer(l.call("read_file", "roots"), `"result":{"roots":[{"uri":"file:///c"}]}`), "roots: file:///c")
	})
}

func TestRootsAreAskedForEachCallWithoutAPromiseOfChanges(t *testing.T) {
	onBoth(t, legacy, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice"), object{"roots": object{}})
		for _, root := range []string{"file:///a", "file:///b"} {
			has(t, l.answer(l.call("read_file", "roots"), `"result":{"roots":[{"uri":"`+root+`"}]}`), "roots: "+root)
		}
		has(t, connect(f.token(t, "bob"), nil).call("read_file", "roots"), "read_file for bob")
	})
}

func TestRootsOnTheNewestRevision(t *testing.T) {
	onBoth(t, modern, func(t *testing.T, f *fixture, connect connector) {
		l := connect(f.token(t, "alice", auth.ReadFile, auth.RunCode), object{"roots": object{}, "elicitation": object{}})
		has(t, l.call("run_code", ""), "for alice")
		has(t, l.call("read_file", "roots"), "input_required", `"roots":{"method":"roots/list"`)
		has(t, l.ask("tools/call", object{"name": "run_code", "arguments": object{"files": []string{"a"}}}), "roots/list")

		roots := object{"roots": []object{{"uri": "file:///a"}}}
		listed := object{"inputResponses": object{"roots": roots}}
		has(t, l.ask("tools/call", callParams("read_file", "roots", listed)), "roots: file:///a")
		// Nothing is kept between attempts, so a question asks for the roots too.
		has(t, l.ask("tools/call", callParams("read_file", "ask", listed)), "roots/list", "elicitation/create")
		both := object{"inputResponses": object{"roots": roots, "approval": tickedForm}}
		has(t, l.ask("tools/call", callParams("read_file", "ask", approval, both)), "roots: file:///a")
	})
}
