package wire

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// ErrGone is wrapped when the stream to the box ends.
var ErrGone = errors.New("the box stopped")

// A PanicError is a fault of the host's own, met while it handled a guest's
// bytes. It ends that box alone. Value and Stack are for the log, not the caller.
type PanicError struct {
	Value any
	Stack []byte
}

func (*PanicError) Error() string { return "the server failed on what the box sent" }

// Unwrap makes it count as a box that is lost.
func (*PanicError) Unwrap() error { return ErrProtocol }

// contain is deferred by every goroutine that handles a guest's bytes.
func contain(fail func(error)) {
	if value := recover(); value != nil {
		fail(&PanicError{Value: value, Stack: debug.Stack()})
	}
}

// entropyBytes is twice what the guest's kernel needs for a full reseed.
const entropyBytes = 64

// A Host is the host's end of the stream to one box. It does one thing at a
// time. After any error it is dead, since nobody knows what state the box is in.
type Host struct {
	stream io.Closer
	link   *link
	dead   chan struct{}

	mu      sync.Mutex
	current *roundTrip
	// used is set by the first job that is no rehearsal, and lasts if that was a session's.
	used, lasts bool
	cause       error
}

// A roundTrip is the time between a request and the end of its answer. Outside one,
// the agent may say nothing.
type roundTrip struct {
	// handle is called on the reading goroutine, for each frame until it is done.
	handle func(kind, []byte) (done bool, err error)
	done   chan struct{}
}

// NewHost starts reading from the stream, until Close.
func NewHost(stream io.ReadWriteCloser) *Host {
	h := &Host{stream: stream, link: newLink(stream, maxAgentFrame), dead: make(chan struct{})}
	go func() {
		defer close(h.dead)
		defer contain(h.fail)
		h.fail(h.read())
	}()
	return h
}

// Dead is closed once the stream has ended or the agent has broken the rules.
func (h *Host) Dead() <-chan struct{} { return h.dead }

// Close closes the stream and waits for the reading to end.
func (h *Host) Close() {
	h.fail(ErrGone)
	<-h.dead
}

// Hello waits until the agent has booted and settled. It gives it nothing, so
// that a snapshot taken afterwards holds nothing that should differ between clones.
func (h *Host) Hello(ctx context.Context) error {
	return h.take(ctx, expectReady, kindHello)
}

// Wake gives the agent fresh entropy and the time. Before that it takes only
// rehearsals.
func (h *Host) Wake(ctx context.Context) error {
	entropy := make([]byte, entropyBytes)
	_, _ = rand.Read(entropy) // documented never to fail
	return h.take(ctx, expectReady, kindWake, packNumbers(time.Now().UnixNano()), entropy)
}

func expectReady(k kind, payload []byte) (bool, error) {
	var version int64
	if k != kindReady || unpackNumbers(payload, &version) != nil {
		return false, fmt.Errorf("%w: frame %d in place of a greeting", ErrProtocol, k)
	}
	if version != Version {
		return false, fmt.Errorf("cofferdam-guest speaks protocol %d and cofferdam speaks %d; install both from one build", version, Version)
	}
	return true, nil
}

// Do has the agent do a job. With an error comes as much of the Result as had
// arrived. Output past MaxOutput ends the call with LimitOutput and no error; a
// session's code is interrupted for it, and any other's box is lost.
// When Do returns, nothing in the Call is in use any more.
func (h *Host) Do(ctx context.Context, call Call) (Result, error) {
	job, head, err := encodeJob(call)
	if err == nil {
		err = h.admit(call.Job)
	}
	if err != nil {
		return Result{}, err
	}
	defer context.AfterFunc(ctx, func() { h.fail(context.Cause(ctx)) })()

	x := &exchange{ctx: ctx, call: call, link: h.link, fail: h.fail, overflow: make(chan struct{})}
	t := h.begin(x.handle, kindJob, binary.BigEndian.AppendUint32(nil, uint32(len(job))), job, head)
	select {
	case <-call.Interrupt:
		h.interrupt()
	case <-x.overflow:
		h.interrupt()
	case <-t.done:
	case <-h.dead:
	}
	err = h.await(t)
	if x.tunnel != nil {
		h.closeTunnel(x.tunnel, err == nil && call.Job.inSession())
	}
	if errors.Is(err, errOutput) || err == nil && x.overflowed {
		x.result.Limit, err = LimitOutput, nil
	}
	return x.result, err
}

// admit holds a box to one call, or to the calls of one session.
func (h *Host) admit(job Job) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.used && (!h.lasts || !job.inSession()) {
		return errors.New("the box has already served its call")
	}
	h.used, h.lasts = !job.Rehearsal, job.inSession()
	return nil
}

// interrupt may cross the result on its way. The agent then ignores it, and it
// cannot hit the next job, which is sent after it.
func (h *Host) interrupt() {
	if err := h.link.send(kindInterrupt); err != nil {
		h.fail(fmt.Errorf("%w: %w", ErrGone, err))
	}
}

// tunnelDrain is how long a session's guest has to read the last frames of its network.
const tunnelDrain = 5 * time.Second

// closeTunnel ends the call's connections. A write may be stuck on the guest,
// and only closing the stream frees it.
func (h *Host) closeTunnel(t *hostTunnel, keepBox bool) {
	if keepBox {
		stuck := fmt.Errorf("%w: it stopped reading", ErrProtocol)
		defer time.AfterFunc(tunnelDrain, func() { h.fail(stuck) }).Stop()
	} else {
		h.Close()
	}
	t.close()
}

func encodeJob(call Call) (encoded, head []byte, err error) {
	job := call.Job
	job.Now = time.Now().UnixNano()
	if len(job.Extract) > len(call.Sources) {
		return nil, nil, errors.New("a job has more to extract than it has sources")
	}
	job.Extract = slices.Clone(job.Extract)
	for i := range job.Extract {
		job.Extract[i].Size = call.Sources[i].Size()
	}
	if len(job.Extract) > 0 {
		// A source that fails here fails again when the guest asks, and is reported then.
		head = make([]byte, min(job.Extract[0].Size, headBytes))
		n, _ := call.Sources[0].ReadAt(head, 0)
		head = head[:n]
	}
	encoded, err = json.Marshal(job)
	return encoded, head, err
}

// take sends a request and returns once handle will not be called again.
func (h *Host) take(ctx context.Context, handle func(kind, []byte) (bool, error), k kind, pieces ...[]byte) error {
	defer context.AfterFunc(ctx, func() { h.fail(context.Cause(ctx)) })()
	return h.await(h.begin(handle, k, pieces...))
}

func (h *Host) begin(handle func(kind, []byte) (bool, error), k kind, pieces ...[]byte) *roundTrip {
	t := &roundTrip{handle: handle, done: make(chan struct{})}
	h.mu.Lock()
	h.current = t
	h.mu.Unlock()
	if err := h.link.send(k, pieces...); err != nil {
		h.fail(fmt.Errorf("%w: %w", ErrGone, err))
	}
	return t
}

func (h *Host) await(t *roundTrip) error {
	select {
	case <-t.done:
	case <-h.dead:
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != t {
		return nil
	}
	return h.cause
}

func (h *Host) read() error {
	for {
		k, payload, err := h.link.receive()
		if errors.Is(err, ErrProtocol) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: %w", ErrGone, err)
		}
		h.mu.Lock()
		t, cause := h.current, h.cause
		h.mu.Unlock()
		if cause != nil {
			return cause
		}
		if t == nil {
			return fmt.Errorf("%w: frame %d came unasked", ErrProtocol, k)
		}
		done, err := t.handle(k, payload)
		if err != nil {
			return err
		}
		if done {
			h.mu.Lock()
			h.current = nil
			h.mu.Unlock()
			close(t.done)
		}
	}
}

// fail keeps the first cause, and closes the stream to wake whoever waits on it.
func (h *Host) fail(cause error) {
	h.mu.Lock()
	first := h.cause == nil
	if first {
		h.cause = cause
	}
	h.mu.Unlock()
	if first {
		_ = h.stream.Close()
	}
}
