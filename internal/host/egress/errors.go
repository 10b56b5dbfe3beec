package egress

import (
	"errors"
	"fmt"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
)

// A Denial is a refusal by policy. Its text may quote a caller or a guest.
type Denial struct { //nolint:errname // It is a decision first, and an error only where one is expected.
	// Target is what was asked for: a host and port, or a name.
	Target string
	Rule   string
	Reason string
	// Cure names the flag or setting that would allow it, if there is one.
	Cure string
	// Ask marks a Gate's refusal that a person's approval would lift.
	Ask bool
}

func (d *Denial) Error() string {
	text := fmt.Sprintf("%s is denied by rule %q: %s", d.Target, d.Rule, d.Reason)
	if d.Cure != "" {
		text += "; " + d.Cure
	}
	return text
}

// The built-in rules. The operator's are named after their flag or section.
const (
	ruleDefault     = "default-deny"
	ruleCodeNetwork = "code-network none"
	ruleToken       = "token-hosts"
	ruleForbidden   = "forbidden-address"
	rulePrivate     = "private-address"
	ruleURL         = "url-form"
	ruleNames       = "max-names"
	ruleFronting    = "host-mismatch"
	ruleNotHTTP     = "http-only"
	ruleScrub       = "secret-scrubbing"
	ruleRobots      = "robots.txt"
	ruleRender      = "render"
	ruleApproval    = "approval"
)

func deny(t hosts.Target, rule, reason, cure string) *Denial {
	return &Denial{Target: t.String(), Rule: rule, Reason: reason, Cure: cure}
}

func denyForbidden(t hosts.Target, verb string) *Denial {
	return deny(t, ruleForbidden, verb+" a link-local, metadata or other special address", "no flag allows that")
}

// ErrBadURL marks text that is not a URL.
var ErrBadURL = errors.New("not a valid URL")

// A TooLargeError ends a download at its cap.
type TooLargeError struct {
	Limit units.Size
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the download was stopped: it is larger than the cap of %s", e.Limit)
}
