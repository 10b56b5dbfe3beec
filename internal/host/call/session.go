package call

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/sessions"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

type (
	session     = sessions.Session[*sessionBox]
	sessionTurn = sessions.Turn[*sessionBox]
)

// A sessionBox is what lasts from call to call. Only the call whose turn it is
// uses files and unsaid.
type sessionBox struct {
	Lease
	pipeline *Pipeline
	key      kept.Key
	shape    vmpool.Shape
	// grant is the last call's.
	grant atomic.Pointer[policy.Grant]
	files *workspace.Workspace
	// unsaid is the news that this is a new session, until a caller has had it.
	unsaid []reply.Line
	// work is that of the last run that reported any.
	work atomic.Pointer[work]
}

// Release implements sessions.Box.
func (b *sessionBox) Release() {
	b.Lease.Release()
	if w := b.work.Swap(nil); w != nil {
		b.pipeline.outlive(b.key.ID, *w)
	}
}

func (p *Pipeline) newSessionTable() *sessions.Table[*sessionBox] {
	return sessions.NewTable[*sessionBox](sessions.Config{
		Records: p.config.State.Sessions, CheckEvery: recheckEvery, Log: p.config.Log, Now: p.config.Now,
		Ended: func(s state.Session) {
			p.kept.Drop(kept.KeyOf(auth.Caller{Issuer: s.Issuer, Subject: s.Subject}, kept.Session, s.Name))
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

// Lapsed implements sessions.Box: a session lasts while its last caller could have it.
// A box that is frozen can wait out a doubt about that token, since no call is let in
// meanwhile.
func (b *sessionBox) Lapsed(ctx context.Context) string {
	p, was := b.pipeline, b.grant.Load()
	held := terms{grant: was, origin: kept.Origin{Box: &b.shape}}
	if server, hosted := auth.ServerOf(b.key.ID); hosted {
		held.scope, held.origin.Server = b.key.ID, server
	}
	if w := p.withdrawn(ctx, held); w != nil && !w.unsure {
		return w.reason
	}
	if current := p.config.Policy(); !was.From(current) {
		_, err := p.kept.Have(current.For(was.Caller), kept.Session, b.key.ID)
		if lacking, ok := errors.AsType[*kept.LackingError](err); ok {
			return withdrawal(lacking.What).reason
		}
	}
	select {
	case <-b.Ended():
		return "its box was lost"
	default:
		return ""
	}
}

// A stay is one call's use of the session that it names.
type stay struct {
	call *call
	turn *sessionTurn
	// session is nil until one has begun.
	session *session
	files   *workspace.Workspace
	// work is this call's, once it has any.
	work *work
	// earlier is why the last session of its name ended, if this call began a new one.
	earlier string
}

// rejoin returns nil for a call that names no session. If that exists, what is in its
// box must be this token's to have.
func (c *call) rejoin(ctx context.Context) (*stay, error) {
	turn := c.admission.turn
	if turn == nil {
		return nil, nil
	}
	if s := turn.Current(ctx); s != nil {
		_, err := c.have(ctx, kept.Session, c.admission.session.ID)
		if !errors.Is(err, kept.ErrMissing) {
			return &stay{call: c, turn: turn, session: s, files: s.Box.files}, err
		}
		s.End("it expired at the end of its life (session_life)")
	}
	return &stay{call: c, turn: turn, files: new(workspace.Workspace)}, nil
}

func (s *stay) terms() sessions.Terms {
	g := s.call.grant
	return sessions.Terms{Most: g.Sessions, Idle: time.Duration(g.SessionIdle), Life: time.Duration(g.SessionLife)}
}

// begin takes a box for good. Request only helps the pool to choose one.
func (s *stay) begin(ctx context.Context, request vmpool.Request) error {
	c, key := s.call, s.call.admission.session
	news := reply.Linef("This is a new session, with nothing from earlier calls in it.")
	if s.earlier = s.turn.Earlier(ctx); s.earlier != "" {
		news = reply.Linef("This is a new session. The variables and files of the earlier one of this name are gone: %s.", reply.Sentence(s.earlier))
	}
	other, release, err := c.pipeline.kept.Reserve(ctx, key, s.terms().Life)
	c.admission.held.add(release)
	if err != nil {
		return err
	} else if other != "" {
		return reply.Refuse(reply.Error, "Another replica has this session, and this call cannot be passed on to it. Call over HTTP, or name another session.")
	}
	s.session, err = s.turn.Begin(ctx, s.terms(), func() (_ *sessionBox, err error) {
		box := &sessionBox{pipeline: c.pipeline, key: key, shape: request.Shape, files: s.files, unsaid: []reply.Line{news}}
		box.grant.Store(c.grant)
		began := time.Now()
		box.Lease, err = c.pipeline.config.Boxes.Hold(ctx, request)
		if c.spent("lease", time.Since(began)); err == nil {
			box.unsaid = append(box.unsaid, c.wordOfUnapplied()...)
		}
		return box, noBox(ctx, err)
	})
	if full, ok := errors.AsType[*state.CapError](err); ok {
		r := reply.Refuse(reply.Denied, "Denied: this subject may hold %s, and has: %s.", reply.Count(c.grant.Sessions, "session"), reply.Sentence(strings.Join(full.Held, ", ")))
		r.Say("Use one of those, end one with end_session, or leave out session. The operator can raise %s.", reply.Sentence(c.grant.Setting("sessions")))
		r.Rule = "sessions"
		return r
	}
	return err
}

// do does one job in the session's box, which it takes first if there is none.
func (s *stay) do(ctx context.Context, request vmpool.Request) (vmpool.Report, error) {
	c, renews := s.call, s.session != nil
	if !renews {
		if err := s.begin(ctx, request); err != nil {
			return vmpool.Report{}, err
		}
	}
	session, box := s.session, s.session.Box
	box.grant.Store(c.grant)
	record := session.Step(s.terms())
	c.record.Session = new(auditSession(record))
	// The subject's mark may be gone by the end of the call, so it is looked at now.
	private := c.gate.Holds(ctx)
	defer func() { session.Rest(private || c.gate.HasRead()) }()
	c.leave(leftover{
		Record: kept.Record{Key: box.key, Origin: kept.Origin{Private: private, Box: &box.shape}, Expires: record.Started.Add(s.terms().Life)},
		renews: renews,
		settled: func(err error) {
			switch w, withdrawn := errors.AsType[*withdrawalError](err); {
			case withdrawn && !w.unsure:
				session.End(w.reason)
			case err != nil && !renews:
				session.End("its first call had no result")
			case err != nil: // what entered the box stays there
				c.pipeline.kept.Feed(box.key, c.origin().With(kept.Origin{Private: private}))
			case session.Record().Ended != "":
				c.pipeline.kept.Drop(box.key)
			case s.work != nil:
				s.work.origin = c.origin().With(kept.Origin{Private: private})
				box.work.Store(s.work)
			}
		},
	})

	if err := c.detach(ctx); err != nil {
		return vmpool.Report{Alive: true}, err
	}
	// An interrupt would leave the code time to go on. Without authority it gets none.
	defer context.AfterFunc(ctx, func() {
		if w, ok := errors.AsType[*withdrawalError](context.Cause(ctx)); ok && !w.unsure {
			session.End(w.reason)
		}
	})()
	return box.Do(ctx, request)
}

// settle ends a session that cannot or should not go on, and tells the caller how
// it stands.
func (s *stay) settle(ctx context.Context, ran *Run, left *work, end bool) {
	c, session := s.call, s.session
	if session == nil {
		return
	}
	if box := session.Box; box.unsaid != nil {
		c.notices = append(c.notices, box.unsaid...)
		if ctx.Err() == nil {
			box.unsaid = nil
		}
	}
	// A session that ends here leaves this run's work, in place of the one before.
	var earlier *work
	if s.work = left; left != nil {
		earlier = session.Box.work.Swap(nil)
	}
	lost := reply.Own(strings.Join(ran.Result.Lost, " and "))
	switch stopped := ran.Limit != "" || ctx.Err() != nil; {
	case ran.Result.Interrupted && lost != "", !ran.Alive && stopped && ran.Limit != wire.LimitMemory:
		session.End("its code would not stop when it was interrupted")
	case !ran.Alive && ran.Limit != "":
		session.End("it hit the " + string(ran.Limit) + " limit")
	case !ran.Alive:
		session.End("its box was lost")
	case end:
		session.End(endedByCaller)
	case lost != "":
		c.notice("The session's %s interpreter died, and its variables are gone. Files and other languages are as they were.", lost)
	case ran.Result.Restarted:
		c.notice("This ran in a new interpreter, since the last one died: earlier variables are gone, and files are still there.")
	case stopped:
		c.notice("The session goes on, with its variables and files.")
	}
	why := session.Record().Ended
	if why != "" {
		c.notice("The session has ended, and its variables and files are gone: %s.", reply.Sentence(why))
	}
	if left != nil {
		c.leaveCommits(left, earlier, why != "")
		session.Box.work.Store(earlier) // until this call has passed its last check
	} else if why != "" {
		ran.Earlier = c.unapplied(ctx)
	}
}

const endedByCaller = "it was ended with end_session"

// EndSession ends the call's session without running anything, and reports whether
// there was one. That takes no more than being its subject. Left is what it, or one of
// its name that ended lately, has not had applied, if this token may know.
func (code Code) EndSession(ctx context.Context) (found bool, left Unapplied) {
	c := code.call
	s := &stay{call: c, session: c.admission.turn.Current(ctx)}
	if s.session != nil {
		c.record.Session = new(auditSession(s.session.Step(s.terms())))
		s.session.End(endedByCaller)
	}
	return s.session != nil, c.unapplied(ctx)
}
