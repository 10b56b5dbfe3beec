package door

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxSpare and maxSpareEach cap the connections that carry no admitted request,
	// in all and for each holder. The budget caps those that do.
	maxSpare, maxSpareEach = 1024, 512
	// headerStep is how many bytes of headers count as one more connection.
	headerStep = 4 << 10
)

// connections is a listener that keeps its spare connections within the caps.
// Refusing new ones would let strangers shut subjects out by sitting still, so it
// closes the oldest of whoever holds the most. A holder is the subject that last
// used a connection, or else its address. This does not stop a flood of packets.
type connections struct {
	net.Listener

	mu      sync.Mutex
	holders map[string]*holding
	total   int
}

type holding struct {
	oldestFirst list.List
	weight      int
}

// Cap holds l to the caps on spare connections. It goes under any TLS, and is for a
// server from NewServer.
func Cap(l net.Listener) net.Listener {
	return &connections{Listener: l, holders: map[string]*holding{}}
}

func (l *connections) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, table: l}
	c.change(func() { c.holder = network(conn.RemoteAddr()) })
	return c, nil
}

// network is as much of an address as its owner cannot vary at will.
func network(addr net.Addr) string {
	peer, _ := netip.ParseAddrPort(addr.String())
	ip := peer.Addr().Unmap()
	prefix, _ := ip.Prefix(min(ip.BitLen(), 64))
	return "from " + prefix.String()
}

// surplus takes out the connections over the caps, now that newest holds more.
func (l *connections) surplus(newest string) (out []*connection) {
	for {
		most := l.holders[newest]
		if most == nil || most.weight <= maxSpareEach {
			if l.total <= maxSpare {
				return out
			}
			for _, h := range l.holders {
				if most == nil || h.weight > most.weight {
					most = h
				}
			}
		}
		c, _ := most.oldestFirst.Front().Value.(*connection)
		c.closed = true
		c.unlist()
		out = append(out, c)
	}
}

// A connection also gives up on a client that stops reading. http.Server's
// WriteTimeout would cut short a call that is merely long.
type connection struct {
	net.Conn
	table *connections

	// The rest is guarded by the table's mu.
	holder             string
	closed             bool
	headerBytes        int
	requests, admitted int
	weight             int
	place              *list.Element
}

// weigh counts large headers, and the requests that HTTP/2 can pile on one
// connection, as the connections whose memory they take.
func (c *connection) weigh() int {
	if c.closed {
		return 0
	}
	weight := max(0, c.requests-c.admitted-1)
	if c.admitted == 0 {
		weight += 1 + min(c.headerBytes, maxHeaders)/headerStep
	}
	return weight
}

// change applies update, and closes whichever connections that puts over the caps.
// It does nothing to a nil connection, which is one that another program accepted.
func (c *connection) change(update func()) {
	if c == nil {
		return
	}
	l := c.table
	l.mu.Lock()
	c.unlist()
	update()
	if c.weight = c.weigh(); c.weight > 0 {
		if l.holders[c.holder] == nil {
			l.holders[c.holder] = &holding{}
		}
		h := l.holders[c.holder]
		c.place = h.oldestFirst.PushBack(c)
		h.weight += c.weight
		l.total += c.weight
	}
	surplus := l.surplus(c.holder)
	l.mu.Unlock()
	for _, old := range surplus {
		_ = old.Conn.Close() // it may have closed already
	}
}

func (c *connection) unlist() {
	if c.place == nil {
		return
	}
	h := c.table.holders[c.holder]
	h.oldestFirst.Remove(c.place)
	c.table.total -= c.weight
	if h.weight -= c.weight; h.weight == 0 {
		delete(c.table.holders, c.holder)
	}
	c.place = nil
}

// enter counts a request until leave is called.
func (c *connection) enter() (leave func()) {
	c.change(func() { c.requests++ })
	return func() { c.change(func() { c.requests-- }) }
}

func (c *connection) heldBy(subject string) { c.change(func() { c.holder = subject }) }

// keep counts a request that the budget has admitted, or stops counting it. The
// connection is exempt while it has one.
func (c *connection) keep(kept bool) {
	c.change(func() {
		if kept {
			c.admitted++
		} else {
			c.admitted--
		}
	})
}

// Exempt takes r's connection out of the caps until it closes.
func Exempt(r *http.Request) { connectionOf(r).keep(true) }

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.change(func() {
		if c.requests == 0 {
			c.headerBytes += n
		}
	})
	return n, err
}

func (c *connection) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(writeTime)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite is how net/http gets an error to a client that is still sending.
func (c *connection) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *connection) Close() error {
	c.change(func() { c.closed = true })
	return c.Conn.Close()
}

type connectionKey struct{}

func underTLS(conn net.Conn) *connection {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	c, _ := conn.(*connection)
	return c
}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, underTLS(conn))
}

func connectionOf(r *http.Request) *connection {
	c, _ := r.Context().Value(connectionKey{}).(*connection)
	return c
}

func noteIdle(conn net.Conn, state http.ConnState) {
	if c := underTLS(conn); state == http.StateIdle {
		c.change(func() { c.headerBytes = 0 })
	}
}
