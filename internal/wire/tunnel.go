package wire

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// The guest's network connections share the stream through yamux, inside
// frames of one kind. A call that opens none never starts it.

// maxConnections, times yamux's window of 256 KiB, is the most that a guest can
// make the host buffer. An honest agent stays a little below it.
const (
	maxConnections    = 128
	honestConnections = maxConnections - 16
)

// A tunnel is the byte stream that yamux runs on.
type tunnel struct {
	*io.PipeReader
	inbound *io.PipeWriter
	link    *link
}

func newTunnel(l *link) *tunnel {
	r, w := io.Pipe()
	return &tunnel{PipeReader: r, inbound: w, link: l}
}

func (t *tunnel) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		if err := t.link.send(kindTunnel, chunk); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func tunnelConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.AcceptBacklog = maxConnections
	config.EnableKeepAlive = false
	config.StreamCloseTimeout = 10 * time.Second
	// A busy emulated guest can be slow. The call's own clock is the one that counts.
	config.ConnectionWriteTimeout = time.Hour
	config.StreamOpenTimeout = 0
	config.LogOutput = io.Discard
	return config
}

// A hostTunnel hands each of the guest's connections to the call's handler.
type hostTunnel struct {
	*tunnel
	mux     *yamux.Session
	serving sync.WaitGroup

	// Where the stream stands in yamux's own framing.
	header   []byte
	bodyLeft uint32
}

func newHostTunnel(l *link, serve func(net.Conn), fail func(error)) (*hostTunnel, error) {
	t := &hostTunnel{tunnel: newTunnel(l)}
	var err error
	if t.mux, err = yamux.Server(t.tunnel, tunnelConfig()); err != nil {
		return nil, err
	}
	t.serving.Go(func() {
		defer contain(fail)
		// A guest that resets its streams frees their places before their
		// handlers have ended, so those are counted apart.
		handlers := make(chan struct{}, maxConnections)
		for {
			conn, err := t.mux.Accept()
			if err != nil {
				return
			}
			handlers <- struct{}{}
			t.serving.Go(func() {
				defer func() {
					_ = conn.Close()
					<-handlers
				}()
				defer contain(fail)
				if serve != nil {
					serve(conn)
				}
			})
		}
	})
	return t, nil
}

// yamux's header: version, type, 16 bits of flags, stream, length.
const (
	yamuxHeaderBytes = 12
	yamuxData        = 0
	yamuxPing        = 2
)

// deliver passes the guest's bytes to yamux a header at a time, to refuse what
// it does not bound: pings, which each start a goroutine, and open streams.
func (t *hostTunnel) deliver(ctx context.Context, data []byte) error {
	defer context.AfterFunc(ctx, func() { _ = t.inbound.Close() })()
	for len(data) > 0 {
		n := min(len(data), int(t.bodyLeft))
		t.bodyLeft -= uint32(n)
		if n == 0 {
			n = min(len(data), yamuxHeaderBytes-len(t.header))
			t.header = append(t.header, data[:n]...)
		}
		if len(t.header) == yamuxHeaderBytes {
			if t.header[1] == yamuxPing || t.mux.NumStreams() > maxConnections {
				return fmt.Errorf("%w: a ping, or too many connections", ErrProtocol)
			}
			if t.header[1] == yamuxData {
				t.bodyLeft = binary.BigEndian.Uint32(t.header[8:])
			}
			t.header = t.header[:0]
		}
		if _, err := t.inbound.Write(data[:n]); err != nil {
			return fmt.Errorf("%w: nonsense in the network tunnel", ErrProtocol)
		}
		data = data[n:]
	}
	return nil
}

func (t *hostTunnel) close() {
	_ = t.mux.Close()
	t.serving.Wait()
}
