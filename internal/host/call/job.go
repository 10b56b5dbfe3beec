package call

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/reply"
	"cofferdam/vmpool"
)

const (
	// behindJobFor is how long a call waits for a session that has a job. Then it is told
	// so, before its client has given up.
	behindJobFor = 25 * time.Second
	// cancelWithin is enough for code to be interrupted, or else for its box to be killed.
	cancelWithin = 20 * time.Second
)

// A job is a call that goes on after its caller has been answered. It takes every step
// that any call takes, and keeps its places, its broker and its watch until it ends.
type job struct {
	call   *call
	cancel context.CancelFunc
	// untie stops the request's end from ending the job, unless that has happened.
	untie func() bool
	// answer takes the one result that the request gets.
	answer   chan reply.Result
	detached atomic.Bool
	// step is what the call last announced.
	step atomic.Pointer[string]
	logs logs

	// result is set once done is closed.
	done   chan struct{}
	result reply.Result

	// mu guards how much of each log has been shown.
	mu                       sync.Mutex
	stdoutShown, stderrShown int64
}

// An endedJob is one whose record owns its logs.
type endedJob struct{ *job }

func (e endedJob) Close() error { return e.logs.Close() }

// jobs are those of one pipeline that are under way.
type jobs struct {
	running sync.WaitGroup

	mu     sync.Mutex
	all    map[*job]kept.Key // with its session, once it is detached
	closed bool
}

func (p *Pipeline) wantsBackground(req Request) bool {
	t, ok := find(p.tools, req.Tool)
	if !ok || t.InBackground == nil {
		return false
	}
	offer := p.offer(p.config.Policy().For(req.Caller))
	if !offer.Has(Background) {
		return false
	}
	given, err := t.parse(offer, req.Arguments)
	return err == nil && t.InBackground(given)
}

// inBackground does a call apart from its request. It returns the call's own result if
// that comes before the code is under way, and otherwise word that it goes on.
func (p *Pipeline) inBackground(request context.Context, tools []Tool, req Request) reply.Result {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	j := &job{cancel: cancel, untie: context.AfterFunc(request, cancel), answer: make(chan reply.Result, 1), done: make(chan struct{})}
	tell := req.Progress
	req.Progress = func(step string) {
		if j.step.Store(&step); tell != nil && !j.detached.Load() {
			tell(step)
		}
	}
	c := p.begin(req)
	c.job, j.call = j, c
	c.tenure.update(func(t *terms) { t.jobSince = c.began })
	p.jobs.start(j, func() {
		defer cancel()
		result := c.finish(c.do(ctx, tools))
		c.admission.held.run()
		j.end(result)
	})
	return <-j.answer
}

func (js *jobs) start(j *job, work func()) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if js.closed {
		j.cancel()
		go work() // it only has to refuse, and its request waits for that
		return
	}
	js.all[j] = kept.Key{}
	js.running.Go(func() {
		work()
		js.mu.Lock()
		defer js.mu.Unlock()
		delete(js.all, j)
	})
}

// close ends every job, and waits until each is on record.
func (js *jobs) close() {
	js.mu.Lock()
	js.closed = true
	for j := range js.all {
		j.cancel()
	}
	js.mu.Unlock()
	js.running.Wait()
}

// in returns the ID of the job that has a session, or else nothing.
func (js *jobs) in(session kept.Key) string {
	js.mu.Lock()
	defer js.mu.Unlock()
	for j, key := range js.all {
		if key == session {
			return j.call.record.CallID
		}
	}
	return ""
}

// awaitTurn waits for the calls that are ahead in the session, but not for all of a job.
func (c *call) awaitTurn(ctx context.Context) error {
	for {
		timed, cancel := context.WithTimeout(ctx, behindJobFor)
		err := c.admission.turn.Wait(timed)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if id := c.pipeline.jobs.in(c.admission.session); id != "" {
			return &vmpool.BusyError{Reason: "this session is running the background call " + id + "; wait for that with the tool job, or cancel it", RetryAfter: behindJobFor}
		}
	}
}

// detach answers the request of a background call, which then goes on alone. It does
// nothing for any other call, or a second time. Nobody can be asked afterwards.
func (c *call) detach(ctx context.Context) error {
	j := c.job
	if j == nil || j.detached.Load() {
		return nil
	}
	if _, err := (Files{c}).narrowed(ctx, c.grant.Folders()); err != nil { // while the client can still say
		return err
	}
	if err := c.stands(ctx); err != nil {
		return err
	}
	if !j.untie() {
		return context.Canceled
	}
	// Until it has ended, it may at any moment be hearing from any host that it can reach.
	origin, p := c.origin(), c.pipeline
	origin.Open = c.grant.Network()
	record := kept.Record{Key: c.ownKey(kept.Job), Origin: origin, Value: j, Busy: true}
	record.Expires = p.config.Now().Add(time.Duration(c.grant.MaxJob) + kept.Job.Life)
	if err := p.kept.Commit(ctx, record); err != nil {
		p.kept.Drop(record.Key)
		return err
	}
	p.jobs.mu.Lock()
	p.jobs.all[j] = c.admission.session
	p.jobs.mu.Unlock()

	var r reply.Reply
	r.Say("Started in the background, as call %s. Call job with that call_id to wait for it and see its output.", reply.Own(c.record.CallID))
	result, _ := reply.Presenter{Links: p.config.Links, Scrub: c.scrub}.Present(r, reply.RoomFor(0))
	result.Meta.CallID, result.Meta.Running = c.record.CallID, true
	if s := c.record.Session; s != nil {
		result.Meta.Session = &reply.SessionMeta{Name: s.Name, Call: s.Step}
	}
	j.step.Store(nil)
	j.detached.Store(true)
	j.answer <- result
	return nil
}

// end keeps the result for whoever looks, or gives it to the request if that still waits.
func (j *job) end(result reply.Result) {
	c := j.call
	if j.untie(); !j.detached.Load() {
		_ = j.logs.Close() // nobody has been told of them
		j.answer <- result
		return
	}
	j.result = result
	defer close(j.done)
	record := kept.Record{Key: c.ownKey(kept.Job), Origin: c.origin(), Value: endedJob{j}, Size: j.logs.size() + int64(len(result.Text))}
	for _, image := range result.Images {
		record.Size += int64(len(image.Data))
	}
	record.Expires = c.pipeline.config.Now().Add(kept.Job.Life)
	if err := c.pipeline.kept.Commit(context.Background(), record); err != nil {
		c.pipeline.config.Log.Warn("a background call's result may not be found", "call_id", c.record.CallID, "error", err)
	}
}

func (c *call) haveJob(ctx context.Context, id string) (*job, error) {
	record, err := c.have(ctx, kept.Job, id)
	if ended, ok := record.Value.(endedJob); ok {
		return ended.job, nil
	}
	j, _ := record.Value.(*job)
	return j, err
}

// stillHave judges the caller again, after it has taken output of a job: more may have
// fed that, and the job may have been withdrawn.
func (c *call) stillHave(ctx context.Context, j *job) error {
	id := j.call.record.CallID
	c.pipeline.kept.Feed(kept.KeyOf(c.req.Caller, kept.Job, id), j.call.origin())
	_, err := c.haveJob(ctx, id)
	return err
}

// Jobs is a tool's way to the subject's background calls.
type Jobs struct{ call *call }

// A Look is how a job stands.
type Look struct {
	// Ended says that the job's own result takes the place of the tool's reply.
	Ended bool
	// Step is what it is doing, if that is known, and Age how long it has run.
	Step string
	Age  units.Duration
}

// Look waits for a job to end, for no longer than wait. If it runs on, stdout and stderr
// get what it has printed since the last look. The error may be kept.ErrMissing.
func (js Jobs) Look(ctx context.Context, id string, wait time.Duration, cancel bool, stdout, stderr io.Writer) (Look, error) {
	c := js.call
	j, err := c.haveJob(ctx, id)
	if err != nil {
		return Look{}, err
	}
	if cancel {
		j.cancel()
		wait = max(wait, cancelWithin)
	}
	_, done := c.announce("waiting for the background call")
	defer done()
	select {
	case <-j.done:
	case <-time.After(wait):
	case <-ctx.Done():
		return Look{}, ctx.Err()
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	out, outEnd := since(&j.logs.stdout, j.stdoutShown)
	errs, errsEnd := since(&j.logs.stderr, j.stderrShown)
	look := Look{Age: units.Duration(time.Since(j.call.began).Round(time.Second))}
	select {
	case <-j.done:
		look.Ended = true
	default:
	}
	if err := c.stillHave(ctx, j); err != nil {
		return Look{}, err
	}
	if c.looksAt = j; look.Ended {
		c.relayed = &j.result
		return look, nil
	}
	if step := j.step.Load(); step != nil {
		look.Step = *step
	}
	// A log that has just been closed reads as short, and the next look says why.
	_, _ = io.Copy(stdout, out)
	_, _ = io.Copy(stderr, errs)
	j.stdoutShown, j.stderrShown = outEnd, errsEnd
	return look, nil
}

// since returns a log from an offset on, less a character that has not yet come whole.
func since(log *outdir.Log, from int64) (_ io.Reader, end int64) {
	content, _ := log.Read()
	end = max(content.Size(), from)
	last := make([]byte, min(end-from, utf8.UTFMax-1))
	_, _ = content.ReadAt(last, end-int64(len(last))) // zeros are whole characters
	for i := len(last) - 1; i >= 0; i-- {
		if utf8.RuneStart(last[i]) {
			if !utf8.FullRune(last[i:]) {
				end -= int64(len(last) - i)
			}
			break
		}
	}
	return io.NewSectionReader(content, from, end-from), end
}
