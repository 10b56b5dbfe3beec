package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// listen returns the function that waits for the stream to the host.
func listen(stream wire.Stream) (func() (io.ReadWriteCloser, error), error) {
	switch stream {
	case wire.StreamSerial:
		return openSerialPort, nil
	case wire.StreamVsock:
		listener, err := vsock.Listen(wire.VsockPort, nil)
		if err != nil {
			return nil, err
		}
		return func() (io.ReadWriteCloser, error) { return listener.Accept() }, nil
	case wire.StreamStdin, wire.StreamGVisor:
		return openStdin, nil
	}
	return nil, fmt.Errorf("unknown stream %q", stream)
}

func openStdin() (io.ReadWriteCloser, error) {
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	return os.NewFile(uintptr(fd), "host"), err
}

func openSerialPort() (io.ReadWriteCloser, error) {
	const pattern = "/dev/vport*p1"
	if err := awaitFile(pattern); err != nil {
		return nil, err
	}
	ports, _ := filepath.Glob(pattern)
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	// Until the kernel has heard that the host's end is open, a read means "end of file".
	conn, err := port.SyscallConn()
	if err == nil {
		err = conn.Read(func(fd uintptr) bool {
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(state, 0)
			return state[0].Revents&unix.POLLIN != 0
		})
	}
	return port, err
}
