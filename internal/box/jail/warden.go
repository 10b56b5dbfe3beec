package jail

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// startWarden has a jail's process group killed as soon as the server is gone,
// until dismiss is called.
//
// bubblewrap ties the jail to the server only once it has set it up. A server
// killed during those milliseconds would leave the jail running, or stuck half
// made. The warden is a shell that waits on a pipe which only the server holds.
func startWarden(group int) (dismiss func(), err error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	warden := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(group)},
		Env: []string{}, Dir: "/", Stdin: theirs, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := warden.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start the jail's warden: %w", err), ours.Close())
	}
	return func() {
		_ = warden.Process.Kill()
		_ = warden.Wait()
		_ = ours.Close()
	}, nil
}
