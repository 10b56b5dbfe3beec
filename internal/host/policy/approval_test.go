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
	"cofferdam/internal/host/state"
)

func TestStateIsGoodOnceAndOnlyForItsCall(t *testing.T) {
	now := time.Now()
	clock := func() time.Time { return now }
	approvals := NewApprovals(state.Embedded(t.TempDir(), clock).Nonces, nil, clock)
	call := Binding{auth.Caller{Issuer: "ours", Subject: "alice", TokenID: "1"}, "fetch_url", []byte(`{"url":"a"}`)}
	ask := Ask{Host: "a.example", Private: true}
	signed := must(approvals.Sign(call, Ticket{Ask: ask, CallID: "id"}))
	payload, signature, _ := strings.Cut(signed, ".")
	edited := strings.Replace(string(must(base64.RawURLEncoding.DecodeString(payload))), "a.example", "b.example", 1)

	for name, test := range map[string]struct {
		call   Binding
		signed string
	}{
		"empty":           {call, ""},
		"unsigned":        {call, payload + "."},
		"edited":          {call, base64.RawURLEncoding.EncodeToString([]byte(edited)) + "." + signature},
		"another server":  {call, must(NewApprovals(state.Embedded(t.TempDir(), clock).Nonces, nil, clock).Sign(call, Ticket{Ask: ask, CallID: "id"}))},
		"another subject": {Binding{auth.Caller{Issuer: "ours", Subject: "bob"}, call.Tool, call.Arguments}, signed},
		"another issuer":  {Binding{auth.Caller{Issuer: "theirs", Subject: "alice"}, call.Tool, call.Arguments}, signed},
		"shifted parts":   {Binding{auth.Caller{Issuer: "oursa", Subject: "lice"}, call.Tool, call.Arguments}, signed},
		"another tool":    {Binding{call.Caller, "fetch", call.Arguments}, signed},
		"other arguments": {Binding{call.Caller, call.Tool, []byte(`{"url":"b"}`)}, signed},
	} {
		if _, err := approvals.Redeem(t.Context(), test.call, test.signed); !errors.Is(err, errForged) {
			t.Errorf("%s: %v", name, err)
		}
	}

	call.Caller.TokenID = "refreshed"
	if ticket, err := approvals.Redeem(t.Context(), call, signed); err != nil || ticket.Ask != ask || ticket.CallID != "id" {
		t.Fatalf("the real answer: %+v, %v", ticket, err)
	}
	if _, err := approvals.Redeem(t.Context(), call, signed); !errors.Is(err, errReplayed) {
		t.Errorf("a replay: %v", err)
	}

	late := must(approvals.Sign(call, Ticket{Ask: ask, CallID: "id"}))
	now = now.Add(answerWithin + time.Second)
	if _, err := approvals.Redeem(t.Context(), call, late); !errors.Is(err, errExpired) {
		t.Errorf("a late answer: %v", err)
	}
	must(approvals.Redeem(t.Context(), call, must(approvals.Sign(call, Ticket{Ask: ask, CallID: "id"}))))
	if _, err := approvals.Redeem(t.Context(), call, signed); !errors.Is(err, errExpired) {
		t.Errorf("a replay of what has been forgotten: %v", err)
	}
}

func TestOnlyOneOfManyRacingAnswersCounts(t *testing.T) {
	approvals := NewApprovals(state.Embedded(t.TempDir(), time.Now).Nonces, nil, time.Now)
	signed := must(approvals.Sign(Binding{}, Ticket{}))
	var redeemed atomic.Int32
	var racers sync.WaitGroup
	for range 32 {
		racers.Go(func() {
			if _, err := approvals.Redeem(t.Context(), Binding{}, signed); err == nil {
				redeemed.Add(1)
			}
		})
	}
	racers.Wait()
	if n := redeemed.Load(); n != 1 {
		t.Errorf("%d answers counted", n)
	}
}
