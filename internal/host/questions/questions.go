// Package questions holds what waits for a person's yes. The client's form, the command
// line and the review page are three views of one question, and an answer from any of
// them counts once.
//
// What a question shows is a kept record, in the home of the server that asked. Whether
// it is open, and its answer, are in its subject's docket, which replicas share.
//
// It trusts the home, and the Caller of a Person. It cannot tell whether that is a person.
package questions

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/peers"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/state"
)

const (
	// AnswerLife is how long an answer waits for its call to be made again.
	AnswerLife = 10 * time.Minute
	// idBytes make an ID that can be typed. It is a label, and no secret.
	idBytes = 5
	// watchEvery is how often a form that is open looks for an answer from another view.
	watchEvery = 500 * time.Millisecond
)

// A Question is one thing that a person is asked.
type Question struct {
	ID      string         `json:"id"`
	CallID  string         `json:"call_id"`
	Issuer  string         `json:"issuer,omitempty"`
	Subject string         `json:"subject"`
	Tool    string         `json:"tool"`
	Kind    policy.AskKind `json:"kind"`
	Asked   time.Time      `json:"asked"`
	Expires time.Time      `json:"expires"`
	Sheet
}

// An Answer is what a person said, who that was, and by which way.
type Answer struct {
	Yes     bool   `json:"yes"`
	By      string `json:"by"`
	TokenID string `json:"token_id,omitempty"`
	Way     Way    `json:"way"`
}

// A Way is the view through which an answer came.
type Way string

// The ways.
const (
	ByForm    Way = "form"
	ByCommand Way = "command"
	ByHTTP    Way = "http"
	ByPage    Way = "page"
)

// Record is the answer to the question id, as the audit log keeps it.
func (a Answer) Record(id string, ask policy.Ask) audit.Approval {
	r := audit.Approval{Host: ask.Host, Digest: ask.Digest, Approved: a.Yes, QuestionID: id, By: a.By, ByToken: a.TokenID, Way: string(a.Way)}
	switch ask.Kind {
	case policy.AskHost:
	case policy.AskWeb:
		r.Host = "*"
	default:
		r.Kind = string(ask.Kind)
	}
	return r
}

// Sharing is what a Desk needs among replicas. The zero value is for a server that has none.
type Sharing struct {
	// Secret gives a key that all of them have.
	Secret func(purpose string) ([]byte, error)
	Peers  *peers.Mesh
}

// Config is what a Desk is made of.
type Config struct {
	Sharing
	State *state.Store
	Kept  *kept.Store
	Audit *audit.Log
	// Policy returns the one in force. Without it only the operator is served.
	Policy func() *policy.Policy
	Now    func() time.Time
}

// A Desk is where calls leave questions and people answer them. It is safe for
// concurrent use, and any number of processes may have one on the same state.
type Desk struct{ config Config }

// New touches nothing.
func New(config Config) *Desk { return &Desk{config} }

// The verdicts.
var (
	// ErrMissing is the same for a question that never was, has lapsed, or is another's.
	ErrMissing     = errors.New("no such question is waiting: it has lapsed, its answer has been used, or it is another subject's")
	ErrAnswered    = errors.New("the question has been answered before")
	ErrNoAnswer    = errors.New(`that is no answer; send {"allow": true} or {"allow": false}`)
	ErrScope       = errors.New("the token lacks the scope approve; `cofferdam token new --scope approve` mints one that has it")
	ErrUnreachable = errors.New("the replica that has the question cannot be reached; try again, or have the agent make its call again")
)

// A Draft is a question that a call wants put.
type Draft struct {
	Caller       auth.Caller
	CallID, Tool string
	Ask          policy.Ask
	// About is all that a yes is bound to, beside the caller's identity.
	About string
	// Sheet must be inert, and Origin is what has fed it.
	Sheet  Sheet
	Origin kept.Origin
}

func identity(who auth.Caller) state.Identity {
	return state.Identity{Issuer: who.Issuer, Subject: who.Subject}
}

func keyOf(owner state.Identity, id string) kept.Key {
	return kept.KeyOf(auth.Caller{Issuer: owner.Issuer, Subject: owner.Subject}, kept.Question, id)
}

// Ask has a question wait, and returns its ID. One that is asked again keeps its ID. Past
// the subject's bound its oldest unanswered one goes. The error may be kept.ErrTooLarge.
func (d *Desk) Ask(ctx context.Context, draft Draft) (id string, err error) {
	owner, now, fresh := identity(draft.Caller), d.config.Now(), make([]byte, idBytes)
	rand.Read(fresh)
	next := entry{Expires: now.Add(kept.Question.Life)}
	if replicas := d.config.State.Replicas; replicas != nil {
		next.Holder = replicas.Self()
	}
	var evicted string
	err = d.update(ctx, owner, func(theirs *docket, key seal) error {
		next.ID, next.About, evicted = hex.EncodeToString(fresh), key.of("about", draft.About), ""
		if same := theirs.about(next.About); same != nil {
			if next.ID = same.ID; same.Claimed {
				return nil
			}
			theirs.remove(next.ID)
		}
		if len(theirs.Entries) >= kept.Question.PerOwner.Records {
			evicted = theirs.Entries[max(slices.IndexFunc(theirs.Entries, func(e entry) bool { return !e.Claimed }), 0)].ID
			theirs.remove(evicted)
		}
		theirs.Entries = append(theirs.Entries, next)
		return nil
	})
	if err != nil {
		return "", err
	}
	if evicted != "" {
		d.config.Kept.Drop(keyOf(owner, evicted))
	}
	body := paper{Ask: draft.Ask, Groups: draft.Caller.Groups, Question: Question{
		ID: next.ID, CallID: draft.CallID, Issuer: owner.Issuer, Subject: owner.Subject, Tool: draft.Tool, Kind: draft.Ask.Kind,
		Asked: now, Expires: next.Expires, Sheet: draft.Sheet,
	}}.encode()
	record := kept.Record{Key: keyOf(owner, next.ID), Origin: draft.Origin, Expires: next.Expires, Size: int64(len(body)), Body: body}
	if err := d.config.Kept.Commit(ctx, record); err != nil {
		_, _ = d.Settle(ctx, draft.Caller, next.ID) // nobody can see it, and it lapses
		return "", err
	}
	return next.ID, nil
}

// Take spends the answer that waits for what about stands for. It returns nil if none does.
func (d *Desk) Take(ctx context.Context, who auth.Caller, about string) (id string, answer *Answer, err error) {
	err = d.update(ctx, identity(who), func(theirs *docket, key seal) error {
		id, answer = "", nil
		if e := theirs.about(key.of("about", about)); e != nil && e.Answer != nil {
			id, answer = e.ID, e.Answer
			theirs.remove(id)
		}
		return nil
	})
	if err != nil || answer == nil {
		return "", nil, err
	}
	d.config.Kept.Drop(keyOf(identity(who), id))
	return id, answer, nil
}

// Settle closes a question that its form has answered, and returns the answer that
// another view gave first, if one did. The error may be ErrMissing or ErrAnswered.
func (d *Desk) Settle(ctx context.Context, who auth.Caller, id string) (earlier *Answer, err error) {
	err = d.update(ctx, identity(who), func(theirs *docket, _ seal) error {
		e := theirs.find(id)
		if e == nil {
			return ErrMissing
		} else if earlier = e.Answer; e.Claimed && earlier == nil {
			return ErrAnswered
		}
		theirs.remove(id)
		return nil
	})
	if err != nil {
		return nil, err
	}
	d.config.Kept.Drop(keyOf(identity(who), id))
	return earlier, nil
}

// Await returns once the question has an answer, or ctx ends.
func (d *Desk) Await(ctx context.Context, who auth.Caller, id string) {
	for answered := false; !answered; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchEvery):
		}
		_ = d.update(ctx, identity(who), func(theirs *docket, _ seal) error { // the next look may do better
			e := theirs.find(id)
			answered = e != nil && e.Answer != nil
			return nil
		})
	}
}

// A paper is the body of a question's record.
type paper struct {
	Question
	Ask policy.Ask `json:"ask"`
	// Groups are the asker's, which chose its profile.
	Groups []string `json:"groups,omitempty"`
}

// encode gives two lines, so that a list need not decode the long one.
func (p paper) encode() []byte {
	rest, _ := json.Marshal(Sheet{Headline: p.Headline, Size: p.Size, Notes: p.Notes, Parts: p.Parts}) // strings
	p.Notes, p.Parts = nil, nil
	first, _ := json.Marshal(p) // strings and times
	return slices.Concat(first, []byte("\n"), rest)
}
