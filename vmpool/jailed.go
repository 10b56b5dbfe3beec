package vmpool

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/jail"
)

// A jailedBox is a box that is one jail and one socket, and has no files to remove.
type jailedBox struct {
	process *jail.Process
	conn    net.Conn
}

func (b *jailedBox) stream() io.ReadWriteCloser { return b.conn }
func (b *jailedBox) hurry(on bool)              { b.process.Hurry(on) }
func (b *jailedBox) exited() <-chan struct{}    { return b.process.Exited() }
func (b *jailedBox) runnable() bool             { return b.process.Runnable() }
func (b *jailedBox) explain(err error) error    { return b.process.Explain(err) }

func (b *jailedBox) usage() usage {
	u := b.process.Usage()
	return usage{cpu: u.CPU, peakMemory: u.PeakMemory, outOfMemory: u.OutOfMemory}
}

func (b *jailedBox) destroy() {
	b.process.Kill()
	_ = b.conn.Close()
}

// socketPair returns our end, and the end to hand to a jail.
func socketPair() (*net.UnixConn, *os.File, error) {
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

// duplicate is conn.File, without making conn block.
func duplicate(conn *net.UnixConn) (*os.File, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	var failure error
	err = raw.Control(func(fd uintptr) { copied, failure = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), "socket"), nil
}
