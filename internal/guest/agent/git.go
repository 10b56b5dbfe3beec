package agent

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// gitPatience bounds one command, under emulation too.
const gitPatience = 20 * time.Second

// git is a workdir.Git. The repository is the code's, config and all, so git gets no
// more rights than the code has.
func (b *box) git(stdin string, most int64, args ...string) (output []byte, err error) {
	in, toIn, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer toIn.Close()
	fromOut, out, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	defer fromOut.Close()
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	var pid int
	if err == nil {
		defer null.Close()
		pid, err = b.spawner.spawn(append([]string{"/usr/bin/git"}, args...), append(codeEnv(), "GIT_NO_LAZY_FETCH=1"), []*os.File{in, out, null})
	}
	if err = errors.Join(err, in.Close(), out.Close()); pid == 0 {
		return nil, err
	}
	go func() { // it ends when git does
		_, _ = toIn.WriteString(stdin)
		_ = toIn.Close()
	}()
	_ = fromOut.SetReadDeadline(time.Now().Add(gitPatience)) // a pipe has deadlines
	if output, err = io.ReadAll(io.LimitReader(fromOut, max(most, 0)+1)); int64(len(output)) > most {
		err = unix.EFBIG
	}
	if err != nil {
		_ = unix.Kill(-pid, unix.SIGKILL)
	}
	var status unix.WaitStatus
	for {
		if _, waitErr := unix.Wait4(pid, &status, 0, nil); !errors.Is(waitErr, unix.EINTR) {
			break
		}
	}
	if err == nil && exitCode(status) != 0 {
		err = errors.New("git failed")
	}
	return output, err
}
