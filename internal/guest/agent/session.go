package agent

import (
	"slices"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// A session is what the agent remembers from one call to the next. In a box
// that serves one call it is nil.
type session struct {
	calls int
	// left holds the background processes that earlier calls left running.
	left map[int]bool
	// lost holds the languages whose interpreter died and has no successor yet,
	// and unreported those of which the host has not heard.
	lost       map[string]bool
	unreported []string
	// usedUp holds the resources of which none was left at the last look.
	usedUp map[wire.Limit]bool
}

// inherited says whether an earlier call started the process.
func (s *session) inherited(pid int) bool { return s != nil && s.left[pid] }

// isNews says whether a resource has just run out. A call that finds the disk
// full has hit no limit, and must be able to make room.
func (s *session) isNews(limit wire.Limit, usedUp bool) bool {
	if s == nil {
		return usedUp
	}
	was := s.usedUp[limit]
	s.usedUp[limit] = usedUp
	return usedUp && !was
}

func (b *box) beginCall() {
	if b.session == nil {
		b.session = &session{left: map[int]bool{}, lost: map[string]bool{}, usedUp: map[wire.Limit]bool{}}
	}
	b.session.calls++
	b.meter.beginCall()
	b.dropDead()
}

// dropDead forgets the interpreters that have died, and notes what went with them.
func (b *box) dropDead() {
	b.reap()
	for _, r := range slices.Clone(b.runners) {
		if !r.exited {
			continue
		}
		b.dropRunner(r)
		if language := r.kind.language(); r.holdsState {
			b.session.lost[language] = true
			if !slices.Contains(b.session.unreported, language) {
				b.session.unreported = append(b.session.unreported, language)
			}
		}
	}
}

// continueSession tells the interpreter what has changed since its last job.
func (w *watch) continueSession(run *wire.Run, job *job) {
	r, language := w.runner, w.runner.kind.language()
	job.mode, job.call = modeSession, w.session.calls
	job.flag(flagFiles, w.session.calls > 1)
	for name := range r.env {
		if _, kept := run.Env[name]; !kept {
			job.unset = append(job.unset, name)
		}
	}
	if run.Network != nil {
		job.flag(flagNewCA, r.holdsState && r.ca != run.Network.CA)
		r.ca = run.Network.CA
	}
	r.env, r.holdsState = run.Env, true
	w.result.Restarted = w.session.lost[language]
	delete(w.session.lost, language)
}

func (w *watch) endCall() {
	w.dropDead()
	w.result.Lost, w.session.unreported = w.session.unreported, nil
	if w.pids == nil { // no code ran
		return
	}
	clear(w.session.left)
	for _, p := range w.background(w.pids) {
		w.session.left[p.PID] = true
	}
	w.result.Abandoned = len(w.session.left)
}

// own lists the processes of this call: all but the interpreters, what earlier
// calls left running, and the children of that.
func (w *watch) own() (pids []int) {
	others, spared := w.background(w.meter.read().pids), map[int]bool{}
	for pid := range w.session.left {
		spared[pid] = true
		for _, p := range proctree.Descendants(pid) {
			spared[p.PID] = true
		}
	}
	for _, p := range others {
		if !spared[p.PID] {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
