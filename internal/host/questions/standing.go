package questions

import (
	"slices"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/policy"
)

// IsOperator reports whether the person has the home, and so needs no grant.
func (p Person) IsOperator() bool { return p.operator }

// Record names the person as the caller of something that they do themselves.
func (p Person) Record() audit.Call {
	if p.operator {
		return audit.Call{Subject: "operator"}
	}
	return audit.Call{Issuer: p.caller.Issuer, Subject: p.caller.Subject, TokenID: p.caller.TokenID}
}

// Subjects names those whom the person may answer for, or none if that is everyone. It
// only narrows a search: Standing decides. The error is ErrScope.
func (d *Desk) Subjects(who Person) ([]string, error) {
	if who.operator {
		return nil, nil
	}
	if !mayAnswer(who.caller) || d.config.Policy == nil {
		return nil, ErrScope
	}
	others := d.config.Policy().For(who.caller).ApproveFor
	if slices.Contains(others, "*") {
		return nil, nil
	}
	return append([]string{who.caller.Subject}, others...), nil
}

// Standing returns the grant that a token is held to when it looks at a past call, or nil
// if that call is none of its business. As with a question, it needs no tool's scope, and
// for another subject's call it stands in that call's profile.
func (d *Desk) Standing(who Person, call audit.Call) *policy.Grant {
	if d.config.Policy == nil {
		return nil
	}
	inForce, reader := d.config.Policy(), who.caller
	if !MayAnswerFor(inForce.For(reader), call.Issuer, call.Subject) {
		return nil
	}
	if reader.Scopes = policy.Tools(); reader.Issuer == call.Issuer && reader.Subject == call.Subject {
		return inForce.For(reader)
	}
	reader.Issuer, reader.Subject, reader.Groups = call.Issuer, call.Subject, nil
	return inForce.As(call.Profile, reader)
}
