package tools

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

// privateRig is a rig whose subject has read a file, with the web open.
func privateRig(t *testing.T, profile policy.Profile) *rig {
	profile.AllowHost = append(profile.AllowHost, "*", "named.example")
	r := newRig(t, profile)
	r.serves("/", "a page")
	r.write("private.txt", "private")
	r.want(request("read_file", with{"path": "private.txt"}), OK)
	return r
}

// asked makes a call that must stop at a question, having sent nothing to host.
func (r *rig) asked(req Request, host string, texts ...string) *Question {
	r.Helper()
	result := r.Call(r.Context(), req)
	if result.Question == nil {
		r.Fatalf("%s was not asked about:\n%s", req.Arguments, result.Text)
	}
	for _, text := range texts {
		if !strings.Contains(result.Question.Message, text) {
			r.Errorf("%q is not in the question:\n%s", text, result.Question.Message)
		}
	}
	r.untouched(host)
	return result.Question
}

func (r *rig) untouched(host string) {
	r.Helper()
	if slices.ContainsFunc(r.traffic, func(seen string) bool { return strings.Contains(seen, host) }) {
		r.Errorf("%s is in the traffic: %v", host, r.traffic)
	}
}

func answered(req Request, q *Question, yes bool) Request {
	req.Answer = &Answer{State: q.State, Approved: yes, Declined: !yes}
	return req
}

func TestOpenWebAfterAPrivateReadTakesAYes(t *testing.T) {
	r := privateRig(t, policy.Profile{})
	r.config.Links = neutralize.Drop
	r.restart()
	r.want(request("fetch_url", with{"url": "http://named.example/"}), OK)

	url := "http://open.example/?d=" + strings.Repeat("0123456789", 500)
	req := request("fetch_url", with{"url": url, "raw": true})
	q := r.asked(req, "open.example", "`open.example`", "\n"+url+"\n")
	declined := r.record(r.want(answered(req, q, false), Denied, "declined", "trifecta reset"))
	if r.untouched("open.example"); len(declined.Approvals) != 1 || declined.Approvals[0].Approved || declined.Approvals[0].Host != "open.example" {
		t.Errorf("the record is %+v", declined)
	}
	r.want(answered(req, q, true), Denied, "answered before")

	yes := answered(req, r.asked(req, "open.example"), true)
	yes.Arguments = json.RawMessage(`{ "raw": true, "url": "` + url + `" }`) // as a client might encode them anew
	result := r.want(yes, OK, "a page")
	if record := r.record(result); !record.Approvals[0].Approved || strings.Count(r.auditText(), result.Meta.CallID) != 4 {
		t.Errorf("the question and the answer are not one story: %+v", record)
	}
	r.want(request("fetch_url", with{"url": "http://open.example/again"}), OK)
	r.asked(request("fetch_url", with{"url": "http://other.example/"}), "other.example")
}

func TestForgedOrMovedApprovalIsRefusedWithAnAlert(t *testing.T) {
	r := privateRig(t, policy.Profile{})
	req := request("fetch_url", with{"url": "http://open.example/"})
	q := r.asked(req, "open.example")
	asBob := answered(req, q, true)
	asBob.Caller.Subject = "bob"
	for _, forged := range []Request{
		answered(req, &Question{}, true),
		answered(req, &Question{State: q.State + "A"}, true),
		answered(request("fetch_url", with{"url": "http://open.example/?private"}), q, true),
		asBob,
	} {
		if alerts := r.record(r.want(forged, Denied, "did not ask")).Alerts; len(alerts) != 1 || alerts[0].Kind != audit.AlertApproval {
			t.Errorf("the alerts are %v", alerts)
		}
	}
	r.untouched("open.example")
	r.want(answered(req, q, true), OK)
}

func TestWhoCannotBeAskedIsDeniedWithTheCure(t *testing.T) {
	req := request("fetch_url", with{"url": "http://open.example/"})
	r := privateRig(t, policy.Profile{Trifecta: policy.TrifectaDeny})
	r.want(req, Denied, "trifecta deny", "cofferdam trifecta reset --subject alice", "an hour")
	r.enforce(policy.Profile{AllowHost: []string{"*"}})
	req.CanAsk = false
	r.want(req, Denied, "elicitation", "--allow-host open.example", "cofferdam trifecta reset")
	r.untouched("open.example")
	r.enforce(policy.Profile{AllowHost: []string{"*"}, Trifecta: policy.TrifectaOff})
	r.want(req, OK)
}

func TestWhatCountsAsAPrivateRead(t *testing.T) {
	for _, test := range []struct {
		req     Request
		private bool
	}{
		{request("read_file", with{"path": "a.txt"}), true},
		{request("read_file", with{"path": "."}), true},
		{request("run_code", with{"code": "", "files": []string{"a.txt"}}), true},
		{request("fetch_url", with{"url": "http://wiki.corp/"}), true},
		{request("read_file", with{"path": "absent.txt"}), false},
		{request("read_file", with{"path": "/etc/passwd"}), false},
		{request("run_code", with{"code": ""}), false},
		{request("fetch_url", with{"url": "http://public.example/"}), false},
	} {
		r := newRig(t, policy.Profile{AllowHost: []string{"*", "wiki.corp=10.0.0.0/8"}})
		r.serves("/", "a page")
		r.write("a.txt", "a")
		r.Call(t.Context(), test.req)
		if asked := r.Call(t.Context(), request("fetch_url", with{"url": "http://open.example/"})).Question != nil; asked != test.private {
			t.Errorf("after %s %s, asked is %v", test.req.Tool, test.req.Arguments, asked)
		}
	}
}

func TestCachedPrivatePageCountsAgainAfterAReset(t *testing.T) {
	r := privateRig(t, policy.Profile{AllowHost: []string{"wiki.corp=10.0.0.0/8"}})
	r.want(request("fetch_url", with{"url": "http://wiki.corp/"}), OK)
	must(r.config.State.Marks.Reset(t.Context(), "alice"))
	if result := r.want(request("fetch_url", with{"url": "http://wiki.corp/", "start_index": 1}), OK); result.Meta.Isolation != "" {
		t.Fatal("the page did not come from the cache")
	}
	r.asked(request("fetch_url", with{"url": "http://open.example/"}), "open.example")
}

func TestRedirectToTheOpenWebIsAskedAbout(t *testing.T) {
	r := privateRig(t, policy.Profile{})
	r.web.Handle("named.example/out", http.RedirectHandler("http://open.example/in?d=1", http.StatusFound))
	req := request("fetch_url", with{"url": "http://named.example/out"})
	r.want(answered(req, r.asked(req, "open.example", "http://open.example/in?d=1"), true), OK, "a page")
}

func TestUnlistedPublicHostIsAskedAboutButAPrivateOneNever(t *testing.T) {
	r := newRig(t, policy.Profile{AskUnlisted: true})
	r.serves("/", "a page")
	for _, url := range []string{"http://10.0.0.1/", "http://169.254.169.254/", "http://localhost:8080/", "http://[::1]/"} {
		r.want(request("fetch_url", with{"url": url}), Denied)
	}
	req := request("fetch_url", with{"url": "http://wiki.corp/"})
	r.want(answered(req, r.asked(req, "wiki.corp"), true), Denied, "private address")
	r.untouched("wiki.corp/")

	req = request("fetch_url", with{"url": "http://unlisted.example/"})
	r.want(answered(req, r.asked(req, "unlisted.example", "not listed"), true), OK, "a page")
	r.want(req, OK)
}

func TestPublicCodeIsAskedAboutBeforeItStarts(t *testing.T) {
	public := policy.Profile{CodeNetwork: egress.ModePublic}
	r := newRig(t, public)
	r.write("a.csv", "a")
	plain, withFiles := request("run_code", with{"code": "send()"}), request("run_code", with{"code": "send()", "files": []string{"a.csv"}})
	r.want(plain, OK)

	r.boxes = 0
	r.want(answered(withFiles, r.asked(withFiles, "any", "a.csv", "send()"), false), Denied, "declined")
	if r.boxes > 0 {
		t.Error("declined code ran")
	}
	r.want(plain, OK) // the file was never read

	r.want(answered(withFiles, r.asked(withFiles, "any"), true), OK)
	r.want(answered(plain, r.asked(plain, "any"), true), OK)
	r.asked(plain, "any")

	public.Trifecta = policy.TrifectaDeny
	r.enforce(public)
	r.want(plain, OK, "Only the hosts that the operator named", "trifecta reset")
}
