package driver

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/jail"
)

// A Jailed is a Box that is one jail and one socket, and has no files to remove.
type Jailed struct {
	*jail.Process
	Conn net.Conn
}

// Stream implements Box.
func (b *Jailed) Stream() io.ReadWriteCloser { return b.Conn }

// Destroy implements Box.
func (b *Jailed) Destroy() {
	b.Kill()
	_ = b.Conn.Close()
}

// SocketPair returns our end, and the end to hand to a jail.
func SocketPair() (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}
