package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sys/unix"

	"cofferdam/auth"
)

const (
	// lingerTime lets a script that pipes requests in still read their answers,
	// and is short enough for a client that closes our input to end us.
	lingerTime = 3 * time.Second
	// unwindTime is how long cancelled calls get to finish their audit records.
	// It has a limit because a client that has stopped reading blocks them.
	unwindTime = 5 * time.Second
)

// stdioConn is the stdio transport. It stands in for mcp-go's, which has no
// limit on a line, keeps its session in a global, answers cancelled calls and
// lets progress overtake results.
type stdioConn struct {
	server *Server
	token  auth.TokenSource
	stream *clientStream
	roots  rootsCache
	// lastTurn is the reader's alone.
	lastTurn *turn

	mu       sync.Mutex
	closing  bool
	inFlight map[string]context.CancelFunc
	handlers sync.WaitGroup
}

// ServeStdio serves one client until its input ends, its output breaks or ctx
// ends. Every request is judged by the token that source then gives. A read
// cannot be interrupted, so one may be left waiting until the caller closes in.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, source auth.TokenSource) error {
	c := &stdioConn{server: s, token: source, stream: newClientStream(out), inFlight: map[string]context.CancelFunc{}}
	calls, cancel := context.WithCancelCause(s.mcp.WithContext(context.WithoutCancel(ctx), c.stream))
	defer cancel(nil)
	read := make(chan error, 1)
	go func() { read <- c.read(calls, in) }()

	var err error
	var grace time.Duration
	select {
	case err = <-read:
		grace = lingerTime
	case <-ctx.Done():
		grace = s.cfg.Drain
	case <-c.stream.broken:
	}
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		c.handlers.Wait()
		close(idle)
	}()
	waitFor(idle, grace, func() bool { return hungUp(out) })
	cancel(errShuttingDown)
	waitFor(idle, unwindTime, func() bool { return false })
	return err
}

// waitFor waits for done, but no longer than limit or than there is a point.
func waitFor(done <-chan struct{}, limit time.Duration, pointless func() bool) {
	for end := time.Now().Add(limit); time.Now().Before(end) && !pointless(); {
		select {
		case <-done:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// hungUp reports whether out is a pipe or socket that nobody reads any more.
func hungUp(out io.Writer) bool {
	f, ok := out.(*os.File)
	if !ok {
		return false
	}
	fds := []unix.PollFd{{Fd: int32(f.Fd())}}
	n, err := unix.Poll(fds, 0)
	return err == nil && n > 0
}

func (c *stdioConn) read(ctx context.Context, in io.Reader) error {
	lines := bufio.NewReaderSize(in, 64<<10)
	var buffer []byte
	for ctx.Err() == nil {
		line, tail, err := readLine(lines, buffer[:0])
		if buffer = line; tail != nil {
			c.stream.send(errTooLarge.reply(outerID(line, tail)))
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			c.receive(ctx, line)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("read standard input: %w", err)
		}
	}
	return nil
}

// readLine reads through the next line, into buffer. If that is over maxMessage,
// it keeps only the start, and returns the last few bytes as tail.
func readLine(r *bufio.Reader, buffer []byte) (line, tail []byte, err error) {
	line = buffer
	for more := true; more; more = errors.Is(err, bufio.ErrBufferFull) {
		var part []byte
		part, err = r.ReadSlice('\n')
		if tail == nil {
			line = append(line, part...)
			if len(bytes.TrimSuffix(line, []byte("\n"))) <= maxMessage {
				continue
			}
			part = line[len(line)-2*maxName:]
		}
		tail = append(tail[max(0, len(tail)-2*maxName):], part...)
	}
	return line, tail, err
}

// weigh returns the message in line once the budget has admitted it, or else the
// reply that refuses it.
func (c *stdioConn) weigh(line []byte, t *ticket) (*message, mcp.JSONRPCMessage) {
	busy := func(over *overload, id mcp.RequestId) (*message, mcp.JSONRPCMessage) {
		c.server.cfg.Refused(Refusal{Reason: "busy", Detail: over.cause, Remote: "stdio"})
		return nil, over.reply(id)
	}
	if len(line) > smallMessage {
		if over := t.raise(requestWeight+len(line), false); over != nil {
			return busy(over, outerID(line, line))
		}
	}
	m, fault := parseMessage(bytes.Clone(line))
	if fault == nil && (m.isResponse() || m.ID.IsNil()) {
		// Nothing may answer these, and the reader is done with one before the next.
		return m, nil
	}
	if over := t.raise(requestWeight+m.weight, false); over != nil {
		return busy(over, m.ID)
	}
	if fault != nil {
		return nil, fault.reply(m.ID)
	}
	return m, nil
}

// receive runs on the reader, so it sees messages in the order they were sent.
func (c *stdioConn) receive(ctx context.Context, line []byte) {
	// A client has one token, so it stands for its subject before that is checked.
	t := c.server.budget.open(c.stream.id)
	m, refusal := c.weigh(line, t)
	switch {
	case refusal != nil:
		c.stream.send(refusal)
	case m.isResponse():
		c.stream.deliver(m)
	case m.Method == mcp.MethodNotificationCancelled:
		c.mu.Lock()
		defer c.mu.Unlock()
		if cancel, ok := c.inFlight[m.Params.RequestID.String()]; ok {
			cancel()
		}
	case m.Method == mcp.MethodNotificationRootsListChanged:
		c.roots.forget()
	case m.ID.IsNil():
		// No handler runs for a message without an ID, but a malformed one
		// gets its error from the library.
		if reply := c.server.mcp.HandleMessage(ctx, m.envelope); reply != nil {
			c.stream.send(reply)
		}
	default:
		c.start(ctx, m, t)
		return
	}
	t.close()
}

// start answers a request, and then closes its ticket.
func (c *stdioConn) start(ctx context.Context, m *message, t *ticket) {
	ctx, cancel := context.WithCancel(ctx)
	key := m.ID.String()
	if refusal := c.admit(key, m.ID, cancel); refusal != nil {
		cancel()
		t.close()
		c.stream.send(refusal)
		return
	}
	var place *turn
	if _, places := c.server.cfg.Tools.(fullPipeline); places && m.Method == mcp.MethodToolsCall {
		place = c.lastTurn.next()
		c.lastTurn = place
	}
	handle := func() {
		defer c.handlers.Done()
		defer cancel()
		defer t.close()
		reply := c.answer(ctx, m, t, place)
		place.pass()
		c.mu.Lock()
		delete(c.inFlight, key)
		c.mu.Unlock()
		// Only a request that the client itself cancelled goes unanswered.
		if reply != nil && !errors.Is(context.Cause(ctx), context.Canceled) {
			c.stream.send(reply)
		}
	}
	// Requests sent right behind initialize depend on what it declares.
	if m.Method == mcp.MethodInitialize {
		handle()
	} else {
		go handle()
	}
}

// admit counts a request as in flight, or returns the reply that refuses it.
func (c *stdioConn) admit(key string, id mcp.RequestId, cancel context.CancelFunc) mcp.JSONRPCMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch _, taken := c.inFlight[key]; {
	case taken:
		// Under its own ID, this would be taken for the answer to the first.
		return rpcError{mcp.INVALID_REQUEST, "that id belongs to a request that is still under way"}.reply(mcp.RequestId{})
	case c.closing:
		return errShuttingDown.reply(id)
	}
	c.inFlight[key] = cancel
	c.handlers.Add(1)
	return nil
}

func (c *stdioConn) answer(ctx context.Context, m *message, t *ticket, place *turn) (reply mcp.JSONRPCMessage) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = c.server.panicked(cause).reply(m.ID)
		}
	}()
	v, err := c.server.authenticate(ctx, c.token, "stdio")
	if err != nil {
		return unauthorized(err).reply(m.ID)
	}
	v.ticket, v.turn, v.arguments, v.roots, v.notify = t, place, m.arguments, &c.roots, c.stream.notify
	return c.server.mcp.HandleMessage(withVisit(ctx, v), m.envelope)
}
