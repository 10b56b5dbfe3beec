package agent

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cofferdam/internal/guest/netd"
)

// startNetwork brings loopback up, the only interface there is, and has every
// client trust the broker alone.
func startNetwork(dial func() (net.Conn, error), gVisor bool) (*netd.Service, error) {
	const authority, trusted = scriptDir + "/ca.pem", "/etc/ssl/certs/ca-certificates.crt"
	err := os.WriteFile(authority, nil, 0o644)
	if !gVisor { // where it is up already
		err = errors.Join(err, raiseLoopback())
	}
	if err != nil {
		return nil, err
	}
	// An image that lacks the file has clients that find the authority by their variables.
	if _, err := os.Stat(trusted); err == nil {
		if err := bind(authority, trusted).do(); err != nil {
			return nil, err
		}
	}
	// Debian's own is read whatever a command makes of PYTHONPATH, and has only a crash reporter.
	hooks, _ := filepath.Glob("/etc/python3*/sitecustomize.py")
	if err := each(hooks, func(hook string) error { return bind(scriptDir+"/sitecustomize.py", hook).do() }); err != nil {
		return nil, err
	}
	return netd.Start(dial, gVisor)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
