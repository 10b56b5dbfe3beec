package tools

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/sessions"
	"cofferdam/internal/host/state"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// maxHeldHosts bounds what a session remembers. Past it, the session counts as
// having used all of its network.
const maxHeldHosts = 1000

var (
	sessionParam = param{
		name: "session", pattern: regexp.MustCompile(`^[A-Za-z0-9._-]{0,64}$`), shape: "a name of up to 64 letters, digits and ._-",
		about:   "A name of up to 64 letters, digits and ._-. Calls with the same name share variables, files and installed packages.",
		offered: hasSessions, withheld: "The operator can turn sessions on with --sessions N.",
	}
	endSessionParam = param{
		name: "end_session", kind: kindFlag, about: "End the session after this call. Then code may be empty.",
		offered: hasSessions, withheld: sessionParam.withheld,
	}
)

// A holder is Boxes that can also lend a box for many calls.
type holder interface {
	Hold(context.Context, vmpool.Request) (*vmpool.Lease, error)
}

func hasSessions(p *Pipeline, grant *policy.Grant) bool {
	_, can := p.config.Boxes.(holder)
	return can && grant.Sessions > 0
}

type (
	session     = sessions.Session[*sessionBox]
	sessionTurn = sessions.Turn[*sessionBox]
)

// A sessionBox is what lasts from call to call. Only the call whose turn it is
// uses files and unsaid.
type sessionBox struct {
	*vmpool.Lease
	pipeline *Pipeline
	// tenure has the last call's grant, and what all the calls have taken.
	tenure tenure
	files  workspaceMemory
	// unsaid is the news that this is a new session, until a caller has had it.
	unsaid *line
}

func (p *Pipeline) newSessionTable() *sessions.Table[*sessionBox] {
	return sessions.NewTable[*sessionBox](sessions.Config{
		Records: p.config.Ledger.Sessions, CheckEvery: recheckEvery, Log: p.config.Log, Now: p.config.Now,
		Ended: func(s state.Session) {
			end := audit.SessionEnd{Issuer: s.Issuer, Subject: s.Subject, Session: auditSession(s), Reason: s.Ended}
			if err := p.config.Audit.SessionEnded(end); err != nil {
				p.config.Signals.AuditFailed(err)
			}
		},
	})
}

func auditSession(s state.Session) audit.Session {
	return audit.Session{Name: s.Name, ID: s.ID, Step: s.Calls}
}

// Lapsed implements sessions.Box. A box that is frozen can wait out a doubt about
// its token, since no call is let in meanwhile.
func (b *sessionBox) Lapsed(ctx context.Context) string {
	if w := b.pipeline.withdrawn(ctx, &b.tenure); w != nil && !w.unsure {
		return w.reason
	}
	select {
	case <-b.Ended():
		return "its box was lost"
	default:
		return ""
	}
}

// joinSession puts the call in line, if it names a session.
func (c *call) joinSession() (err error) {
	name := c.args.text(sessionParam.name)
	if name == "" {
		return nil
	}
	if c.turn, err = c.pipeline.sessions.Join(c.grant.Identity(), name); err != nil {
		return &vmpool.BusyError{Reason: err.Error(), RetryAfter: time.Second}
	}
	c.atEnd(c.turn.Leave)
	return nil
}

func (c *call) sessionTerms() sessions.Terms {
	return sessions.Terms{Most: c.grant.Sessions, Idle: time.Duration(c.grant.SessionIdle), Life: time.Duration(c.grant.SessionLife)}
}

// rejoin judges the call for a session that exists. What is in the box must be
// the caller's to see, and if any of that is private the subject is marked again.
func (c *call) rejoin(ctx context.Context, s *session) error {
	if was, held := s.Box.tenure.terms(); !c.grant.Same(was) {
		if lacked := c.grant.Lacks(was, held); lacked != "" {
			return denial(policy.Decision{
				Rule: "session", Reason: "this token lacks " + lacked + ", which the session has used",
				Cure: "use a token like the one that began it, or name another session",
			})
		}
	}
	if s.Record().Private {
		return c.gate.ReadPrivate(ctx)
	}
	return nil
}

// beginSession takes a box for good. Request only helps the pool to choose one.
func (c *call) beginSession(ctx context.Context, request vmpool.Request, box *sessionBox) (*session, error) {
	news := line{format: "This is a new session, with nothing from earlier calls in it."}
	if why := c.turn.Earlier(ctx); why != "" {
		news = line{"This is a new session. The variables and files of the earlier one of this name are gone: %s.", []any{sentence(why)}}
	}
	if err := c.place(ctx, sessionKey(c.req.Caller, c.args.text(sessionParam.name)), time.Duration(c.grant.SessionLife)+placeFirstFor); err != nil {
		return nil, err
	}
	s, err := c.turn.Begin(ctx, c.sessionTerms(), func() (_ *sessionBox, err error) {
		pool, _ := c.pipeline.config.Boxes.(holder) // or the argument would not be offered
		began := time.Now()
		box.Lease, err = pool.Hold(ctx, request)
		c.spent("lease", time.Since(began))
		box.pipeline, box.unsaid = c.pipeline, &news
		box.tenure.moveTo(c.grant)
		return box, noBox(ctx, err)
	})
	if full, ok := errors.AsType[*state.CapError](err); ok {
		r := refuse(Denied, "Denied: this subject may hold %s, and has: %s.", count(c.grant.Sessions, "session"), sentence(strings.Join(full.Held, ", ")))
		r.say("Use one of those, end one with end_session, or leave out session. The operator can raise %s.", sentence(c.grant.Setting("sessions")))
		r.rule = "sessions"
		return nil, r
	}
	return s, err
}

// step does one job in a session's box.
func (c *call) step(ctx context.Context, s *session, request vmpool.Request) (vmpool.Report, error) {
	grant, read := c.tenure.terms()
	s.Box.tenure.update(func(held *policy.Holdings) {
		held.Scope, held.Box, held.Paths = read.Scope, true, union(held.Paths, read.Paths)
	})
	s.Box.tenure.moveTo(grant)
	c.record.Session = new(auditSession(s.Step(c.sessionTerms())))
	// The subject's mark may be gone by the end of the call, so it is looked at now.
	private := c.gate.Holds(ctx)
	defer func() { s.Rest(private || c.gate.HasRead()) }()

	// An interrupt would leave the code time to go on. Without authority it gets none.
	defer context.AfterFunc(ctx, func() {
		if w, ok := errors.AsType[*withdrawalError](context.Cause(ctx)); ok && !w.unsure {
			s.End(w.reason)
		}
	})()
	return s.Box.Do(ctx, request)
}

// settle ends a session that cannot or should not go on, and tells the caller how
// it stands.
func (c *call) settle(ctx context.Context, s *session, ran *run, end bool) {
	s.Box.tenure.update(func(held *policy.Holdings) { holdNetwork(held, ran.network) })
	if s.Box.unsaid != nil {
		c.notices = append(c.notices, *s.Box.unsaid)
		if ctx.Err() == nil {
			s.Box.unsaid = nil
		}
	}
	lost := own(strings.Join(ran.Result.Lost, " and "))
	switch stopped := ran.Limit != "" || ctx.Err() != nil; {
	case ran.Result.Interrupted && lost != "", !ran.Alive && stopped && ran.Limit != wire.LimitMemory:
		s.End("its code would not stop when it was interrupted")
	case !ran.Alive && ran.Limit != "":
		s.End("it hit the " + string(ran.Limit) + " limit")
	case !ran.Alive:
		s.End("its box was lost")
	case end:
		s.End("it was ended with end_session")
	case lost != "":
		c.notice("The session's %s interpreter died, and its variables are gone. Files and other languages are as they were.", lost)
	case ran.Result.Restarted:
		c.notice("This ran in a new interpreter, since the last one died: earlier variables are gone, and files are still there.")
	case stopped:
		c.notice("The session goes on, with its variables and files.")
	}
	if why := s.Record().Ended; why != "" {
		c.notice("The session has ended, and its variables and files are gone: %s.", sentence(why))
	}
}

// endSession ends a session without running anything.
func (c callBoxes) endSession(ctx context.Context) (found bool) {
	s := c.turn.Current(ctx)
	if s != nil {
		c.record.Session = new(auditSession(s.Step(c.sessionTerms())))
		s.End("it was ended with end_session")
	}
	return s != nil
}

// holdNetwork adds what one call used of the network to what its session has.
func holdNetwork(held *policy.Holdings, used egress.Report) {
	held.Secrets = union(held.Secrets, used.SecretsUsed)
	for _, d := range used.Destinations {
		target := hosts.Target{Host: d.Host, Port: uint16(d.Port)}
		switch {
		case d.Decision != audit.Allowed || slices.Contains(held.Hosts, target):
		case len(held.Hosts) < maxHeldHosts:
			held.Hosts = append(held.Hosts, target)
		default:
			held.Network = true
		}
	}
}

// union leaves a as it is, since another goroutine may be reading that.
func union(a, b []string) []string {
	if len(b) == 0 {
		return a
	}
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
