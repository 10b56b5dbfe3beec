package policy

import (
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/auth"
)

func TestStateIsGoodOnceAndOnlyForItsCall(t *testing.T) {
	now := time.Now()
	clock := func() time.Time { return now }
	approvals := NewApprovals(clock)
	call := Binding{auth.Caller{Issuer: "ours", Subject: "alice", TokenID: "1"}, "fetch_url", []byte(`{"url":"a"}`)}
	ask := Ask{Host: "a.example", Private: true}
	state := must(approvals.Sign(call, "id", ask))
	payload, signature, _ := strings.Cut(state, ".")
	edited := strings.Replace(string(must(base64.RawURLEncoding.DecodeString(payload))), "a.example", "b.example", 1)

	for name, test := range map[string]struct {
		call  Binding
		state string
	}{
		"empty":           {call, ""},
		"unsigned":        {call, payload + "."},
		"edited":          {call, base64.RawURLEncoding.EncodeToString([]byte(edited)) + "." + signature},
		"another server":  {call, must(NewApprovals(clock).Sign(call, "id", ask))},
		"another subject": {Binding{auth.Caller{Issuer: "ours", Subject: "bob"}, call.Tool, call.Arguments}, state},
		"another issuer":  {Binding{auth.Caller{Issuer: "theirs", Subject: "alice"}, call.Tool, call.Arguments}, state},
		"shifted parts":   {Binding{auth.Caller{Issuer: "oursa", Subject: "lice"}, call.Tool, call.Arguments}, state},
		"another tool":    {Binding{call.Caller, "fetch", call.Arguments}, state},
		"other arguments": {Binding{call.Caller, call.Tool, []byte(`{"url":"b"}`)}, state},
	} {
		if _, err := approvals.Redeem(test.call, test.state); !errors.Is(err, errForged) {
			t.Errorf("%s: %v", name, err)
		}
	}

	call.Caller.TokenID = "refreshed"
	if ticket, err := approvals.Redeem(call, state); err != nil || ticket.Ask != ask || ticket.CallID != "id" {
		t.Fatalf("the real answer: %+v, %v", ticket, err)
	}
	if _, err := approvals.Redeem(call, state); !errors.Is(err, errReplayed) {
		t.Errorf("a replay: %v", err)
	}

	late := must(approvals.Sign(call, "id", ask))
	now = now.Add(answerWithin + time.Second)
	if _, err := approvals.Redeem(call, late); !errors.Is(err, errExpired) {
		t.Errorf("a late answer: %v", err)
	}
	must(approvals.Redeem(call, must(approvals.Sign(call, "id", ask))))
	if _, err := approvals.Redeem(call, state); !errors.Is(err, errExpired) || len(approvals.spent) != 1 {
		t.Errorf("a replay of what has been forgotten: %v, with %d remembered", err, len(approvals.spent))
	}
}

func TestOnlyOneOfManyRacingAnswersCounts(t *testing.T) {
	approvals := NewApprovals(time.Now)
	state := must(approvals.Sign(Binding{}, "id", Ask{}))
	var redeemed atomic.Int32
	var racers sync.WaitGroup
	for range 32 {
		racers.Go(func() {
			if _, err := approvals.Redeem(Binding{}, state); err == nil {
				redeemed.Add(1)
			}
		})
	}
	racers.Wait()
	if n := redeemed.Load(); n != 1 {
		t.Errorf("%d answers counted", n)
	}
}
