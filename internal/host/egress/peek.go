package egress

import (
	"bufio"
	"net"
	"time"
)

// A peekConn can show what the client sent first without using it up.
type peekConn struct {
	net.Conn
	reader *bufio.Reader
}

func newPeekConn(conn net.Conn) *peekConn { return &peekConn{conn, bufio.NewReader(conn)} }

func (c *peekConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// peek returns at least one byte, or an error.
func (c *peekConn) peek() ([]byte, error) {
	// Setting a deadline fails only on a closed connection, which Peek reports.
	_ = c.SetReadDeadline(time.Now().Add(patience))
	_, err := c.reader.Peek(1)
	_ = c.SetReadDeadline(time.Time{})
	if err != nil {
		return nil, err
	}
	return c.reader.Peek(c.reader.Buffered())
}
