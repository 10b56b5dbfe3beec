package tools

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"cofferdam/auth"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/secrets"
	"cofferdam/internal/host/policy"
	"cofferdam/vmpool"
)

func TestWhatIsWithdrawnDuringACallWithholdsItsResult(t *testing.T) {
	secret := map[string]secrets.Spec{"KEY": {Hosts: []string{"a.example"}}}
	granted := func(change func(*policy.Profile)) policy.Profile {
		p := policy.Profile{AllowHost: []string{"a.example", "b.example"}, Secrets: secret}
		change(&p)
		return p
	}
	for name, test := range map[string]struct {
		change func(*policy.Profile)
		want   string
	}{
		"nothing":          {func(*policy.Profile) {}, ""},
		"a host added":     {func(p *policy.Profile) { p.AllowHost = append(p.AllowHost, "c.example") }, ""},
		"another tool":     {func(p *policy.Profile) { p.Tools = []string{auth.RunCode, auth.ReadFile} }, ""},
		"the tool":         {func(p *policy.Profile) { p.Tools = []string{auth.ReadFile} }, "the tool run_code"},
		"the root":         {func(p *policy.Profile) { p.Roots = []string{} }, "a.txt"},
		"a host":           {func(p *policy.Profile) { p.AllowHost = p.AllowHost[:1] }, "network"},
		"a host's methods": {func(p *policy.Profile) { p.Hosts = []egress.HostRule{{Pattern: "a.example", Methods: []string{"GET"}}} }, "network"},
		"a secret":         {func(p *policy.Profile) { p.Secrets = nil }, "network"},
		"code's network":   {func(p *policy.Profile) { p.CodeNetwork = egress.ModeNone }, "network"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, granted(func(*policy.Profile) {}))
			r.write("a.txt", "a")
			r.code = func(req vmpool.Request) (vmpool.Report, error) {
				req.Call.Stdout.Write([]byte("the answer"))
				r.enforce(granted(test.change))
				return vmpool.Report{}, nil
			}
			req := request("run_code", with{"code": "1", "files": []string{"a.txt"}})
			if test.want == "" {
				r.want(req, OK, "the answer")
			} else if result := r.want(req, Denied, test.want); strings.Contains(result.Text, "the answer") || r.record(result).Rule != "withdrawn" {
				t.Errorf("got %s", result.Text)
			}
		})
	}
}

func TestACallIsJudgedAgainWhenItLeavesTheQueue(t *testing.T) {
	r := newRig(t, policy.Profile{})
	req := request("read_file", with{"path": r.write("a.txt", "payroll")})
	var refusal atomic.Pointer[auth.TokenError]
	r.recheck = func(context.Context, auth.Caller) error {
		if e := refusal.Load(); e != nil {
			return e
		}
		return nil
	}
	for reason, want := range map[string]Outcome{"revoked": Denied, "unavailable": Error} {
		r.queued = func() { refusal.Store(&auth.TokenError{Reason: reason}) }
		r.record(r.want(req, want, "revoked"))
	}
	refusal.Store(nil)
	r.queued = func() { r.enforce(policy.Profile{Roots: []string{}}) }
	r.want(req, Denied)
	if r.boxes > 0 {
		t.Errorf("%d boxes were used", r.boxes)
	}
	r.queued = func() { r.enforce(policy.Profile{}) }
	r.want(req, OK, "payroll")
}

func TestARepeatedKeyIsInvalid(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.write("a", "a")
	req := request("read_file", with{"path": "a"})
	r.want(req, OK)
	req.Arguments = json.RawMessage(`{"path":"a","path":"a"}`)
	r.record(r.want(req, Invalid, "twice"))
}

func TestAnApprovalThatIsNotOnRecordIsNotKept(t *testing.T) {
	r := privateRig(t, policy.Profile{})
	req := request("fetch_url", with{"url": "http://open.example/"})
	q := r.asked(req, "open.example")
	r.config.Audit.Close()
	r.want(answered(req, q, true), Error, "audit log")
	if standing := must(r.config.State.Marks.Check(t.Context(), r.policy.For(req.Caller).Identity())); len(standing.Despite) > 0 {
		t.Errorf("it was kept: %+v", standing)
	}
}

func TestTheRateIsTakenBeforeTheArgumentsAreRead(t *testing.T) {
	r := newRig(t, policy.Profile{Limits: policy.Limits{CallsPerMinute: 2}})
	r.want(request("run_code", with{"code": "1"}), OK)
	r.want(request("run_code", with{"nonsense": 1}), Invalid)
	r.want(request("run_code", with{"nonsense": 1}), Busy, "2 calls a minute")
}
