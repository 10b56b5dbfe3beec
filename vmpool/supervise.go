package vmpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/wire"
)

const (
	// meterInterval is how far a call can overshoot its CPU time, for each core.
	meterInterval = 50 * time.Millisecond
	// grace is how long an interrupted job has to answer, before its box is killed.
	// It starts anew whenever more of its files arrive, up to longestGrace in all.
	grace        = wire.StopWithin + 3*time.Second
	longestGrace = 30 * time.Second
)

// A limitError is a reason for the host to stop a job.
type limitError wire.Limit

func (l limitError) Error() string { return "limit: " + string(l) }

// do runs a job and holds it to its limits, from outside the box.
func (l *lease) do(caller context.Context, req Request, arrived time.Time) (Report, error) {
	b, began := l.box, time.Now()
	report := Report{Isolation: l.isolation, Warm: l.warm, LeaseTime: began.Sub(arrived)}
	before := b.Usage()
	w := &watch{lease: l, req: req, cpuBefore: before.CPU, interrupt: make(chan struct{})}
	tracer, traced := b.Box.(driver.Tracer)
	if traced && !l.used {
		tracer.Commands() // Those are the rehearsals'. Later they are a session's background's.
	}
	l.used = true
	result, err := w.run(caller)
	if traced && req.Call.Job.Run != nil {
		result.Commands = tracer.Commands()
	}
	after := b.Usage()
	report.Result, report.GuestTime = result, time.Since(began)
	report.CPU, report.PeakMemory = max(0, after.CPU-before.CPU), max(before.PeakMemory, after.PeakMemory)
	report.Alive = l.lasting && err == nil && l.life.Err() == nil && !isClosed(b.agent.Dead())

	hit, stopped := errors.AsType[limitError](w.cause)
	switch {
	case after.OOMKills > before.OOMKills && (err != nil || result.ExitCode != 0):
		report.Limit, err = wire.LimitMemory, nil
	case result.Limit == wire.LimitOutput:
		report.Limit, err = wire.LimitOutput, nil
	case stopped:
		report.Limit, err = wire.Limit(hit), nil
	case caller.Err() != nil && (err != nil || w.cause != nil):
		return report, caller.Err()
	case err == nil:
		report.Limit = result.Limit
	case l.shelf.pool.life.Err() != nil:
		return report, fmt.Errorf("%w: the server is shutting down", ErrBoxLost)
	case l.life.Err() != nil:
		return report, fmt.Errorf("%w: %w", ErrBoxLost, context.Cause(l.life))
	case errors.Is(err, wire.ErrGone), errors.Is(err, wire.ErrProtocol):
		l.logLoss(err)
		err = fmt.Errorf("%w: %w", ErrBoxLost, err)
	}
	// When the host's disk fills, the guest stalls or sees its own disk fail.
	// That is not the code's doing.
	if err != nil || report.Limit == wire.LimitTime || report.Limit == wire.LimitDisk {
		if full := l.shelf.pool.supplier.checkSpace(); full != nil {
			report.Limit = ""
			return report, errors.Join(full, err)
		}
	}
	l.clean = err == nil && report.Limit == ""
	return report, err
}

func (l *lease) logLoss(err error) {
	log := l.shelf.pool.log
	if fault, ok := errors.AsType[*wire.PanicError](err); ok {
		log.Error("a panic while handling a box's bytes ended its call", "panic", fmt.Sprint(fault.Value), "stack", string(fault.Stack))
		return
	}
	log.Warn("a running box was lost", "error", logonly.Reveal(l.box.Explain(err)))
}

// A watch stands over one job.
type watch struct {
	*lease
	req       Request
	cpuBefore time.Duration
	interrupt chan struct{}
	// saved counts the bytes of the job's files.
	saved atomic.Int64
	// cause is why the host stopped the job, if it did.
	cause error
}

func (w *watch) run(caller context.Context) (wire.Result, error) {
	ctx, kill := context.WithCancel(context.WithoutCancel(caller))
	var meter sync.WaitGroup
	defer meter.Wait()
	defer kill()
	meter.Go(func() {
		defer kill()
		w.cause = w.meter(ctx, caller)
		_, atLimit := errors.AsType[limitError](w.cause)
		// Even a box that is to go may have files to hand over.
		if w.cause != nil && (w.lasting || atLimit && w.req.Call.Job.Run != nil) {
			close(w.interrupt)
			w.awaitAnswer(ctx, caller)
		}
	})
	call := w.req.Call
	call.Interrupt = w.interrupt
	if save := call.Save; save != nil {
		call.Save = func(name string) (io.WriteCloser, error) {
			file, err := save(name)
			if file != nil {
				file = countedFile{file, &w.saved}
			}
			return file, err
		}
	}
	return w.box.agent.Do(ctx, call)
}

// meter returns why the job must stop, or nil once it has.
func (w *watch) meter(job, caller context.Context) error {
	deadline := time.NewTimer(w.req.Timeout)
	defer deadline.Stop()
	if seam.Off("deadline") {
		deadline.Stop()
	}
	ticker := time.NewTicker(meterInterval)
	defer ticker.Stop()
	slow := sync.OnceFunc(func() { w.become(slowJob) })
	for {
		select {
		case <-job.Done():
			return nil
		case <-caller.Done():
			return caller.Err()
		case <-w.life.Done():
			return ErrBoxLost
		case <-deadline.C:
			return limitError(wire.LimitTime)
		case <-ticker.C:
			slow()
			if w.req.CPU > 0 && w.box.Usage().CPU-w.cpuBefore > w.req.CPU {
				return limitError(wire.LimitCPU)
			}
		}
	}
}

// awaitAnswer returns when an interrupted job has ended, or has had its time.
func (w *watch) awaitAnswer(job, caller context.Context) {
	abandoned := caller.Done()
	if w.lasting {
		abandoned = nil
	}
	for began, saved := time.Now(), int64(-1); saved != w.saved.Load() && time.Since(began) < longestGrace; {
		saved = w.saved.Load()
		select {
		case <-time.After(grace):
			continue
		case <-job.Done():
		case <-abandoned:
		case <-w.life.Done():
		}
		return
	}
}

type countedFile struct {
	io.WriteCloser
	bytes *atomic.Int64
}

func (f countedFile) Write(data []byte) (int, error) {
	f.bytes.Add(int64(len(data)))
	return f.WriteCloser.Write(data)
}
