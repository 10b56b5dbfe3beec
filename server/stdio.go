package server

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/sys/unix"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
)

const (
	// lingerTime lets a script that pipes requests in still read their answers,
	// and is short enough for a client that closes our input to end us.
	lingerTime = 3 * time.Second
	// unwindTime is how long cancelled calls get to finish their audit records.
	// It has a limit because a client that has stopped reading blocks them.
	unwindTime = 5 * time.Second
	// deafTime is how long a client may leave a message unread. It is longer than over
	// HTTP, since giving up ends the server.
	deafTime = 5 * time.Minute
)

// stdioConn is the stdio transport. It stands in for mcp-go's, which has no
// limit on a line, keeps its session in a global, answers cancelled calls and
// lets progress overtake results.
type stdioConn struct {
	server  *Server
	token   auth.TokenSource
	session *mcpSession
	// account stands for the client's subject at the door, before its one token is checked.
	account string
	// lastBaton is the reader's alone.
	lastBaton *baton

	writing sync.Mutex
	out     *json.Encoder
	// open ends when the client can be sent no more.
	open   context.Context
	giveUp context.CancelFunc

	mu       sync.Mutex
	closing  bool
	handlers sync.WaitGroup
}

// ServeStdio serves one client until its input ends, its output breaks or ctx
// ends. Every request is judged by the token that source then gives. A read
// cannot be interrupted, so one may be left waiting until the caller closes in.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, source auth.TokenSource) error {
	c := &stdioConn{server: s, token: source, session: newMCPSession(), account: rand.Text(), out: json.NewEncoder(out)}
	c.open, c.giveUp = context.WithCancel(context.Background())
	calls, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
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
	case <-c.open.Done():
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
			c.send(errTooLarge.reply(outerID(line, tail)))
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

// readLine reads through the next line, into buffer. If that is over door.MaxMessage,
// it keeps only the start, and returns the last few bytes as tail.
func readLine(r *bufio.Reader, buffer []byte) (line, tail []byte, err error) {
	line = buffer
	for more := true; more; more = errors.Is(err, bufio.ErrBufferFull) {
		var part []byte
		part, err = r.ReadSlice('\n')
		if tail == nil {
			line = append(line, part...)
			if len(bytes.TrimSuffix(line, []byte("\n"))) <= door.MaxMessage {
				continue
			}
			part = line[len(line)-2*maxName:]
		}
		tail = append(tail[max(0, len(tail)-2*maxName):], part...)
	}
	return line, tail, err
}

// send writes one message as one line. After a failure it writes no more.
func (c *stdioConn) send(message any) {
	c.writing.Lock()
	defer c.writing.Unlock()
	defer time.AfterFunc(deafTime, c.giveUp).Stop()
	if c.open.Err() == nil && c.out.Encode(message) != nil {
		c.giveUp()
	}
}

// weigh returns the message in line once the door has admitted it, or else the
// reply that refuses it.
func (c *stdioConn) weigh(line []byte, tab *door.Tab) (*message, mcp.JSONRPCMessage) {
	refuse := func(over *door.Overload, id mcp.RequestId) (*message, mcp.JSONRPCMessage) {
		c.server.cfg.Refused(Refusal{Reason: "busy", Detail: over.Cause, Remote: "stdio"})
		return nil, busy(over.Cause, id)
	}
	if len(line) > door.SmallMessage {
		if over := tab.Raise(len(line), false); over != nil {
			return refuse(over, outerID(line, line))
		}
	}
	m, fault := parseMessage(bytes.Clone(line))
	if fault == nil && !m.isRequest() {
		// Nothing may answer these, and the reader is done with one before the next.
		return m, nil
	}
	if over := tab.Raise(m.weight, false); over != nil {
		return refuse(over, m.ID)
	}
	if fault != nil {
		return nil, fault.reply(m.ID)
	}
	return m, nil
}

// receive runs on the reader, so it sees messages in the order they were sent.
func (c *stdioConn) receive(ctx context.Context, line []byte) {
	tab := c.server.door.Open(c.account)
	m, reply := c.weigh(line, tab)
	switch {
	case reply != nil, c.session.hear(m), m.isResponse():
	case !m.isRequest():
		// No handler runs for a message without an ID, but a malformed one
		// gets its error from the library.
		reply = c.server.mcp.HandleMessage(ctx, m.envelope)
	default:
		if reply = c.start(ctx, m, tab); reply == nil {
			return
		}
	}
	if reply != nil {
		c.send(reply)
	}
	tab.Close()
}

// start answers a request and then closes its tab, or returns the reply that refuses it.
func (c *stdioConn) start(ctx context.Context, m *message, tab *door.Tab) (refusal mcp.JSONRPCMessage) {
	ctx, finish := c.session.begin(ctx, m.ID)
	if finish == nil {
		return errIDInUse.JSONRPCError()
	}
	if !c.enter() {
		finish()
		return errShuttingDown.reply(m.ID)
	}
	var order *baton
	if m.Method == mcp.MethodToolsCall {
		order = c.lastBaton.next()
		c.lastBaton = order
	}
	handle := func() {
		defer c.handlers.Done()
		defer tab.Close()
		reply := c.answer(ctx, m, tab, order)
		order.pass()
		// Only a request that the client itself cancelled goes unanswered.
		withdrawn := errors.Is(context.Cause(ctx), context.Canceled)
		if finish(); reply != nil && !withdrawn {
			c.send(reply)
		}
	}
	// Requests sent right behind initialize depend on what it declares.
	if m.Method == mcp.MethodInitialize {
		handle()
	} else {
		go handle()
	}
	return nil
}

func (c *stdioConn) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closing {
		c.handlers.Add(1)
	}
	return !c.closing
}

func (c *stdioConn) answer(ctx context.Context, m *message, tab *door.Tab, order *baton) (reply mcp.JSONRPCMessage) {
	defer c.server.containReply(m, &reply)
	v, err := c.server.authenticate(ctx, c.token, "stdio")
	if err != nil {
		return unauthorized(err).reply(m.ID)
	}
	v.tab, v.session, v.send, v.baton = tab, c.session, c.send, order
	return c.server.answer(ctx, v, m)
}

// A baton keeps the calls that come down one stream in order until each has its
// place in the pipeline, since a session runs them in the order of those places.
// A nil baton keeps no order.
type baton struct {
	previous <-chan struct{}
	placed   chan struct{}
	once     sync.Once
}

func (b *baton) next() *baton {
	next := &baton{placed: make(chan struct{})}
	if b != nil {
		next.previous = b.placed
	}
	return next
}

// wait returns once the call before has been placed, which takes no longer than
// checking its token. The function that it returns lets the next one go.
func (b *baton) wait() (place func()) {
	if b == nil {
		return nil
	}
	if b.previous != nil {
		<-b.previous
	}
	return func() { b.once.Do(func() { close(b.placed) }) }
}

// pass is for a call that has ended, whether or not it was placed.
func (b *baton) pass() {
	if b != nil {
		b.wait()()
	}
}
