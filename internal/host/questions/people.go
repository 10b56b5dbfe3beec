package questions

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"cofferdam/auth"
	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/state"
)

// A Person is whoever looks at questions. The zero value may see none.
type Person struct {
	operator bool
	caller   auth.Caller
	way      Way
}

// Operator is whoever has the home, and so may answer everything.
func Operator(way Way) Person { return Person{operator: true, way: way} }

// Bearer is whoever brought a valid token. It must have the scope approve.
func Bearer(caller auth.Caller, way Way) Person { return Person{caller: caller, way: way} }

// MayAnswerFor reports whether a token answers the questions of that subject.
func MayAnswerFor(grant *policy.Grant, issuer, subject string) bool {
	who := grant.Caller
	return mayAnswer(who) && (slices.Contains(grant.ApproveFor, "*") ||
		who.Issuer == issuer && (who.Subject == subject || slices.Contains(grant.ApproveFor, subject)))
}

func mayAnswer(who auth.Caller) bool { return who.Can(auth.Approve) || seam.Off("approve-scope") }

// List returns the questions that wait for this person, the oldest first, without their
// Notes and Parts. One whose replica cannot be reached is listed as that.
func (d *Desk) List(ctx context.Context, who Person) (waiting []Question, _ error) {
	dockets, err := d.docketsFor(ctx, who)
	if err != nil {
		return nil, err
	}
	silent := map[string]bool{}
	for _, theirs := range dockets {
		for _, e := range theirs.Entries {
			if e.Claimed {
				continue
			}
			if silent[e.Holder] {
				e.Holder = unreachable
			}
			switch p, err := d.read(ctx, who, theirs.Owner, e, false); {
			case err == nil:
				waiting = append(waiting, p.Question)
			case errors.Is(err, ErrUnreachable):
				silent[e.Holder] = true
				waiting = append(waiting, Question{
					ID: e.ID, Issuer: theirs.Owner.Issuer, Subject: theirs.Owner.Subject, Asked: e.Expires.Add(-kept.Question.Life), Expires: e.Expires,
					Sheet: Sheet{Headline: "This question is with a replica that cannot be reached."},
				})
			case !errors.Is(err, ErrMissing) && !errors.As(err, new(*kept.LackingError)):
				return nil, err
			}
		}
	}
	slices.SortStableFunc(waiting, func(a, b Question) int { return a.Asked.Compare(b.Asked) })
	return waiting, nil
}

// Get returns the whole of a question that waits for this person.
func (d *Desk) Get(ctx context.Context, who Person, id string) (Question, error) {
	p, err := d.find(ctx, who, id, true)
	return p.Question, err
}

// Answer takes a person's answer, which counts once it is on record. It then waits
// AnswerLife for the call to be made again.
func (d *Desk) Answer(ctx context.Context, who Person, id string, yes bool) error {
	p, err := d.find(ctx, who, id, false)
	if err != nil {
		return err
	}
	owner, answer := state.Identity{Issuer: p.Issuer, Subject: p.Subject}, Answer{Yes: yes, By: who.caller.Subject, TokenID: who.caller.TokenID, Way: who.way}
	if who.operator {
		answer.By = "operator"
	}
	err = d.update(ctx, owner, func(theirs *docket, _ seal) error {
		e := theirs.find(p.ID)
		if e == nil {
			return ErrMissing
		} else if e.Claimed {
			return ErrAnswered
		}
		e.Claimed, e.Expires = true, d.config.Now().Add(AnswerLife)
		return nil
	})
	if err != nil {
		return err
	}
	unrecorded := d.config.Audit.Answered(audit.Call{
		CallID: p.CallID, Issuer: p.Issuer, Subject: p.Subject, Tool: p.Tool, Approvals: []audit.Approval{answer.Record(p.ID, p.Ask)},
	})
	return errors.Join(unrecorded, d.update(context.WithoutCancel(ctx), owner, func(theirs *docket, _ seal) error {
		e := theirs.find(p.ID)
		if e == nil {
			return ErrMissing
		} else if e.Claimed = unrecorded == nil; e.Claimed {
			e.Answer = &answer
		}
		return nil
	}))
}

func (d *Desk) find(ctx context.Context, who Person, id string, whole bool) (paper, error) {
	dockets, err := d.docketsFor(ctx, who)
	if err != nil {
		return paper{}, err
	}
	for _, theirs := range dockets {
		if e := theirs.find(strings.ToLower(id)); e != nil && e.Claimed {
			return paper{}, ErrAnswered
		} else if e != nil {
			return d.read(ctx, who, theirs.Owner, *e, whole)
		}
	}
	return paper{}, ErrMissing
}

// docketsFor returns those of the subjects whom this person answers for.
func (d *Desk) docketsFor(ctx context.Context, who Person) (dockets []docket, err error) {
	var grant *policy.Grant
	if !who.operator {
		if !mayAnswer(who.caller) || d.config.Policy == nil {
			return nil, ErrScope
		}
		grant = d.config.Policy().For(who.caller)
	}
	key, err := d.seal()
	if err != nil {
		return nil, err
	}
	stored := make([]string, 1)
	if who.operator || len(grant.ApproveFor) > 0 {
		stored, err = d.config.State.Dockets.AllDockets(ctx)
	} else {
		stored[0], err = d.config.State.Dockets.Docket(ctx, identity(who.caller))
	}
	for _, text := range stored {
		if theirs := key.open(text, d.config.Now()); who.operator || MayAnswerFor(grant, theirs.Owner.Issuer, theirs.Owner.Subject) {
			dockets = append(dockets, theirs)
		}
	}
	return dockets, err
}

// read returns a question, if this person may see what fed it. A token needs no tool's
// scope for that, but its profile and its own roots and hosts count as for any kept
// thing. Whoever answers for another subject stands in that one's profile.
func (d *Desk) read(ctx context.Context, who Person, owner state.Identity, e entry, whole bool) (paper, error) {
	p, origin, err := d.fetch(ctx, owner, e, whole)
	if err != nil || who.operator {
		return p, err
	}
	reader := who.caller
	if reader.Scopes = append(policy.Tools(), auth.ServerScope(origin.Server)); identity(reader) != owner {
		reader.Issuer, reader.Subject, reader.Groups = owner.Issuer, owner.Subject, p.Groups
	}
	if what := origin.Lacking(d.config.Policy().For(reader)); what != "" {
		return paper{}, &kept.LackingError{Kind: kept.Question, What: what}
	}
	return p, nil
}

// Explain words an error of a Desk for a person, with the HTTP status that fits. At 500
// the cause is only for the log.
func Explain(err error) (status int, text string) {
	for verdict, status := range map[error]int{
		ErrMissing: http.StatusNotFound, ErrAnswered: http.StatusConflict, ErrScope: http.StatusForbidden,
		ErrUnreachable: http.StatusServiceUnavailable, ErrNoAnswer: http.StatusBadRequest,
	} {
		if errors.Is(err, verdict) {
			return status, verdict.Error()
		}
	}
	if lacking, ok := errors.AsType[*kept.LackingError](err); ok {
		return http.StatusForbidden, lacking.Error() + "; " + lacking.Decision().Cure
	}
	if errors.As(err, new(*state.UnavailableError)) {
		return http.StatusServiceUnavailable, "the server cannot use the state that its replicas share; try again shortly"
	}
	return http.StatusInternalServerError, "the server failed on this request; its log has the cause"
}
