package egress

import "context"

// Session is the former name of Call.
type Session = Call

// Session is the former name of Open.
func (e *Egress) Session(ctx context.Context, rules *Rules, hooks Hooks) *Call {
	return e.Open(ctx, rules, hooks)
}
