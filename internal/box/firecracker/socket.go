package firecracker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// Connect opens a connection to a vsock port of the guest, waiting until the
// guest listens there. No connection survives a snapshot.
func (c *Client) Connect(ctx context.Context, port int) (conn net.Conn, err error) {
	err = c.retry(ctx, func() error {
		if conn, err = c.dial(ctx, path.Base(vsockSocket)); err != nil {
			return err
		}
		if err := handshake(ctx, conn, port); err != nil {
			return errors.Join(err, conn.Close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reach the guest over vsock: %w", err)
	}
	return conn, nil
}

// handshake reads the answer a byte at a time, because the guest's own bytes
// follow it at once.
func handshake(ctx context.Context, conn net.Conn, port int) error {
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	answer := make([]byte, len("OK 4294967295\n"))
	for i := range answer {
		if _, err := io.ReadFull(conn, answer[i:i+1]); err != nil {
			return err
		}
		if answer[i] == '\n' && bytes.HasPrefix(answer, []byte("OK ")) {
			return ctx.Err()
		}
	}
	return fmt.Errorf("%q is no answer to CONNECT", answer)
}

// dial connects by descriptor. So the folder's path may be longer than a socket
// address, and a link that the VMM left in it leads to no socket of the host's.
func (c *Client) dial(ctx context.Context, name string) (net.Conn, error) {
	folder, err := c.folder.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if closed := folder.Control(func(dir uintptr) {
		fd, err = unix.Openat2(int(dir), name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	}); closed != nil || err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: errors.Join(closed, err)}
	}
	defer unix.Close(fd)
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", fd))
}

// retry repeats try until it works, for as long as the VMM and ctx live.
func (c *Client) retry(ctx context.Context, try func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-c.exited:
			return fmt.Errorf("the VMM has ended: %w", err)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}
