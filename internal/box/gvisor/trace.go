package gvisor

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"cofferdam/internal/wire"
)

const traceSocket = "/trace.sock"

// traceConfig has gVisor report each execve before the program starts. It
// holds the caller for up to ten seconds rather than drop a report.
const traceConfig = `{"trace_session": {"name": "Default", "points": [{"name": "sentry/execve"}],
	"sinks": [{"name": "remote", "config": {"endpoint": "` + traceSocket + `", "retries": 1000}}]}}`

// The protocol is that of gVisor's pkg/sentry/seccheck/sinks/remote: after a
// handshake, packets of a header and a protocol buffer.
const (
	handshake     = "\x08\x01" // version 1
	headerBytes   = 8
	execveMessage = 3
	pathField     = 2
	argvField     = 3
	// packetBytes is as much of a report as is read. The environment comes last.
	packetBytes = 8 << 10
)

// A trace collects the commands of one box. It keeps a record and is no guard:
// gVisor does not send a report that is too large, or is not UTF-8.
type trace struct {
	path     string
	listener *net.UnixListener
	done     chan struct{}

	mu       sync.Mutex
	conn     syscall.RawConn
	dropped  uint32
	commands []string
	packet   [packetBytes]byte
}

func listenForTrace(scratch string) (*trace, error) {
	dir, err := os.Open(scratch)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	name := "trace-" + rand.Text()
	t := &trace{path: filepath.Join(scratch, name), done: make(chan struct{})}
	// The folder's own path may be too long for a socket's address.
	t.listener, err = net.ListenUnix("unixpacket", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)})
	if err != nil {
		return nil, fmt.Errorf("listen for gVisor's trace: %w", err)
	}
	t.listener.SetUnlinkOnClose(false)
	go t.serve()
	// The jail's user may not be ours. The folder keeps others out.
	if err := os.Chmod(t.path, 0o666); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// serve takes one connection, and returns once the box has gone.
func (t *trace) serve() {
	defer close(t.done)
	conn, err := t.listener.AcceptUnix()
	_ = errors.Join(t.listener.Close(), os.Remove(t.path))
	if err != nil {
		return
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err == nil {
		_, err = conn.Read(t.packet[:])
	}
	if err != nil {
		return
	}
	t.mu.Lock()
	t.conn = raw
	t.mu.Unlock()
	if _, err := conn.Write([]byte(handshake)); err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		for {
			t.mu.Lock()
			err := t.receive(fd)
			t.mu.Unlock()
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
}

// receive takes one packet, without waiting.
func (t *trace) receive(fd uintptr) error {
	n, err := unix.Read(int(fd), t.packet[:])
	switch {
	case errors.Is(err, unix.EINTR):
		return nil
	case err != nil:
		return err
	case n < headerBytes:
		return net.ErrClosed
	}
	size, kind := int(binary.NativeEndian.Uint16(t.packet[:])), binary.NativeEndian.Uint16(t.packet[2:])
	if dropped := binary.NativeEndian.Uint32(t.packet[4:]); dropped != t.dropped {
		t.dropped = dropped
		t.add(wire.UnreadCommand)
	}
	if kind == execveMessage && size <= n {
		t.add(commandLine(t.packet[size:n]))
	}
	return nil
}

func (t *trace) add(line string) {
	if len(t.commands) < wire.MaxCommands {
		t.commands = append(t.commands, line)
	}
}

// commandLine reads a report, which may have been cut short.
func commandLine(message []byte) string {
	var program string
	var argv []string
	for {
		field, kind, n := protowire.ConsumeTag(message)
		if n < 0 || kind != protowire.BytesType || field > argvField {
			break
		}
		length, m := protowire.ConsumeVarint(message[n:])
		if m < 0 {
			break
		}
		message = message[n+m:]
		value := message[:min(length, uint64(len(message)))]
		message = message[len(value):]
		switch field {
		case pathField:
			program = string(value)
		case argvField:
			argv = append(argv, string(value))
		}
	}
	return wire.CommandLine(program, argv)
}

// take returns the commands since the last take, with those still in the socket.
func (t *trace) take() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil {
		_ = t.conn.Control(func(fd uintptr) {
			for range wire.MaxCommands {
				if t.receive(fd) != nil {
					return
				}
			}
		})
	}
	commands := t.commands
	t.commands = nil
	return commands
}

// peer returns the number of the runsc process that connected, or 0.
func (t *trace) peer() (pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil {
		_ = t.conn.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

// close must follow the box's end, which is what ends the connection.
func (t *trace) close() {
	_ = t.listener.Close()
	<-t.done
}
