package postgres

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"cofferdam/internal/base/units"
)

const (
	// A message is a kind, a length that counts itself, and a body.
	headBytes = 5
	// maxMessage is the server's own limit.
	maxMessage = 1 << 30
	// bufferBytes, four times over, is a connection's memory, whatever passes through it.
	bufferBytes = 64 << 10
	// lookBytes is as much of a body as is ever looked at.
	lookBytes = 32 << 10
	// farewell is how long an idle server gets to close its end.
	farewell = time.Second

	// The messages that may follow a login. None of them asks for a password or holds one.
	clientKinds = "dBEPDSQCHXcfF"
	serverKinds = "DdCZT123ntIsENSAGHcV"
)

// errClosed is a side that has left, which is how every connection ends.
var errClosed = errors.New("closed")

// A link carries messages between a client and a server that it is logged in to.
type link struct {
	relay          *Relay
	database       *Database
	share          *share
	client, server net.Conn

	tracker        *tracker
	up, down       *stream
	sent, received int64
}

// run returns once both directions have stopped, with the reason if that is news.
func (l *link) run(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	limit := l.database.Spec.statement()
	l.tracker = newTracker(l.relay, l.database, func() {
		end(l.database.capped(fmt.Sprintf("one statement may take %v", units.Duration(limit)), "max_statement"))
	})
	l.up, l.down = newStream("client", clientKinds, l.client, l.server), newStream("server", serverKinds, l.server, l.client)
	var both sync.WaitGroup
	both.Go(func() {
		// After its goodbye, what the client sent before may still be running.
		if err := l.carryUp(); err != nil {
			end(err)
		}
	})
	both.Go(func() { end(l.carryDown()) })

	<-ctx.Done()
	l.tracker.close()
	now := time.Now()
	_, _, _ = l.server.SetDeadline(now), l.client.SetReadDeadline(now), l.client.SetWriteDeadline(now.Add(farewell))
	both.Wait()
	refusal, refused := errors.AsType[*Refusal](context.Cause(ctx))
	if !refused {
		return nil
	}
	if !l.down.midway && l.down.to.Flush() == nil {
		l.relay.tell(l.client, refusal)
	}
	return refusal
}

// hangUp reports whether the server has closed its end, and so runs nothing. That is
// not left to the tracker, which a client can mislead.
func (l *link) hangUp() bool {
	if l.down.ended {
		return true
	}
	if l.tracker.busy() || l.up.midway {
		return false
	}
	_ = l.server.SetDeadline(time.Now().Add(farewell))
	_, _ = l.server.Write([]byte{'X', 0, 0, 0, 4}) // it may have closed already
	_, err := io.Copy(io.Discard, l.server)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// charge comes before a message is passed on, so none of one that does not fit is.
func (l *link) charge(total *int64, size int) error {
	n, limit := int64(headBytes+size), l.database.Spec.bytes()
	if l.share.bytes.Add(n) > int64(limit) {
		l.share.bytes.Add(-n)
		return l.database.capped("one call may send and receive "+limit.String(), "max_bytes")
	}
	*total += n
	return nil
}

func (l *link) carryUp() error {
	for {
		kind, size, err := l.up.next()
		if err != nil {
			return err
		}
		if err := l.charge(&l.sent, size); err != nil {
			return err
		}
		var start []byte
		if kind != 'd' {
			if start, err = l.up.look(size); err != nil {
				return err
			}
		}
		if err := l.tracker.asked(kind, size, start, l.up.to.Flush); err != nil {
			return err
		}
		if err := l.up.pass(size); err != nil {
			return err
		}
		if kind == 'X' {
			return l.up.to.Flush()
		}
	}
}

func (l *link) carryDown() error {
	for {
		kind, size, err := l.down.next()
		if err != nil {
			return err
		}
		if err := l.charge(&l.received, size); err != nil {
			return err
		}
		var start []byte
		if kind == 'C' || kind == 'E' || kind == 'N' {
			if start, err = l.down.look(size); err != nil {
				return err
			}
		}
		l.tracker.answered(kind, size, start)
		if kind == 'E' || kind == 'N' {
			err = l.down.replace(size, kind, scrubFields(start, len(start) < size, l.relay.scrub))
		} else {
			err = l.down.pass(size)
		}
		if err != nil {
			return err
		}
	}
}

// scrubFields makes the body of an error or a notice anew. Rows are left alone: writing
// over them would falsify data, and SQL could spell a value in any other way.
func scrubFields(body []byte, cut bool, scrub func(string) string) (clean []byte) {
	for len(body) > 0 && body[0] != 0 {
		field := body[0]
		value, rest, whole := bytes.Cut(body[1:], []byte{0})
		text := string(value)
		if field != 'S' && field != 'V' && field != 'C' { // the severity and the code
			text = scrub(text)
		}
		if !whole && cut { // half of a password would not have been found
			text = strings.ToValidUTF8(text[:max(0, len(text)-lookBytes/2)], "") + "…"
		}
		clean, body = append(append(append(clean, field), text...), 0), rest
	}
	return append(clean, 0)
}

// A stream is one direction of a link.
type stream struct {
	side, kinds string
	from        *bufio.Reader
	to          *bufio.Writer
	// midway says that part of a message has been passed on, and ended that its source has closed.
	midway, ended bool
}

func newStream(side, kinds string, from io.Reader, to io.Writer) *stream {
	s := &stream{side: side, kinds: kinds, to: bufio.NewWriterSize(to, bufferBytes)}
	// What is in hand goes on before any wait for more.
	s.from = bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		if err := s.to.Flush(); err != nil {
			return 0, err
		}
		n, err := from.Read(p)
		s.ended = errors.Is(err, io.EOF)
		return n, err
	}), bufferBytes)
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// next returns the kind of the next message and the size of its body, and consumes nothing.
func (s *stream) next() (kind byte, size int, err error) {
	head, err := s.from.Peek(headBytes)
	if err != nil {
		return 0, 0, errClosed
	}
	length := binary.BigEndian.Uint32(head[1:])
	if strings.IndexByte(s.kinds, head[0]) < 0 || length < 4 || length > maxMessage {
		return 0, 0, violation(fmt.Sprintf("the %s sent a message of the kind %q and the length %d", s.side, head[0], length))
	}
	return head[0], int(length) - 4, nil
}

// look returns the start of that body, which is good until the stream is next used.
func (s *stream) look(size int) ([]byte, error) {
	start, err := s.from.Peek(headBytes + min(size, lookBytes))
	if err != nil {
		return nil, errClosed
	}
	return start[headBytes:], nil
}

// pass sends the message on as it comes.
func (s *stream) pass(size int) error {
	s.midway = true
	for left := headBytes + size; left > 0; {
		part, err := s.from.Peek(min(left, max(1, s.from.Buffered())))
		if err == nil {
			_, err = s.to.Write(part)
		}
		if err != nil {
			return errClosed
		}
		left -= len(part)
		_, _ = s.from.Discard(len(part)) // it is in the buffer
	}
	s.midway = false
	return nil
}

// replace sends another message in its place.
func (s *stream) replace(size int, kind byte, body []byte) error {
	_, err := s.from.Discard(headBytes + size)
	if err == nil {
		_, err = s.to.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(body)+4)), body...))
	}
	if err != nil {
		return errClosed
	}
	return nil
}
