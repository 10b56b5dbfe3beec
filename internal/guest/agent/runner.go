package agent

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// A runner is a started interpreter.
type runner struct {
	pid    int
	python bool
	// stdin is a file in memory, so that its end comes without anyone closing it.
	stdin      *os.File
	code, jobs *os.File
	// stdout and stderr are read without blocking, and without Go's poller, which
	// would wake the agent for every line.
	stdout, stderr int
	// said has a line for each time that the script is ready or done.
	said  chan string
	ended chan struct{}
}

// pipeBytes lets code write on while the agent sleeps between ticks.
const pipeBytes = 256 << 10

func (b *box) startRunner(i interpreter) (*runner, error) {
	argv, env, err := i.command(b.boot)
	if err != nil {
		return nil, err
	}
	r := &runner{python: i == plainPython || i == dataPython, said: make(chan string, 1), ended: make(chan struct{})}
	if r.code, err = os.OpenFile(i.codeFile(), os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
		return nil, err
	}
	theirs, status, err := r.makeFiles()
	if err != nil {
		return nil, err
	}
	pid, pidfd, err := b.spawner.spawn(argv, env, theirs)
	for _, file := range theirs[1:] {
		_ = file.Close()
	}
	if err == nil {
		r.pid, err = pid, b.meter.adopt(pid)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", i, err), status.Close(), r.close())
	}
	go r.listen(status)
	go r.awaitEnd(pidfd)

	ready := true
	select {
	case <-r.said:
	case <-r.ended:
		ready = false
	}
	var noise []byte
	for _, fd := range []int{r.stdout, r.stderr} {
		drain(fd, make([]byte, 4096), func(data []byte) { noise = append(noise, data...) })
	}
	if !ready {
		return nil, errors.Join(fmt.Errorf("%s did not start: %s", i, noise), r.close())
	}
	return r, nil
}

// makeFiles returns the interpreter's descriptors 0 to 4, and our end of the last.
func (r *runner) makeFiles() (theirs []*os.File, status *os.File, err error) {
	stdin, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	r.stdin = os.NewFile(uintptr(stdin), "stdin")
	var stdout, stderr, jobs, said [2]int
	for _, pipe := range []*[2]int{&stdout, &stderr, &jobs, &said} {
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return nil, nil, err
		}
	}
	for _, pipe := range [][2]int{stdout, stderr} {
		_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeBytes) // a small pipe is only slower
		// The code must own a pipe to open it as /dev/stdout.
		err = errors.Join(err, unix.SetNonblock(pipe[0], true), unix.Fchown(pipe[0], userID, userID))
	}
	err = errors.Join(err, unix.SetNonblock(said[0], true))
	file := func(fd int) *os.File { return os.NewFile(uintptr(fd), "pipe") }
	r.stdout, r.stderr, r.jobs = stdout[0], stderr[0], file(jobs[1])
	return []*os.File{r.stdin, file(stdout[1]), file(stderr[1]), file(jobs[0]), file(said[1])}, file(said[0]), err
}

func (r *runner) listen(status *os.File) {
	defer status.Close()
	for lines := bufio.NewScanner(status); lines.Scan(); {
		select {
		case r.said <- lines.Text():
		case <-r.ended:
			return
		}
	}
}

func (r *runner) awaitEnd(pidfd int) {
	defer close(r.ended)
	_ = unix.SetNonblock(pidfd, true)
	file := os.NewFile(uintptr(pidfd), "pidfd")
	defer file.Close()
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Read(func(uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
			return n > 0
		})
	}
}

// load puts the code in its file, which is empty between jobs.
func (r *runner) load(code string) error {
	if code == "" {
		return r.code.Truncate(0)
	}
	_, err := r.code.WriteAt([]byte(code), 0)
	return err
}

// begin sets the code going. A job is a mode and then the variables to add,
// each ended by a NUL, and one more NUL.
func (r *runner) begin(run *wire.Run, rehearsal bool) error {
	if run.Stdin != "" {
		if _, err := r.stdin.WriteAt([]byte(run.Stdin), 0); err != nil {
			return err
		}
	}
	job := "call\x00"
	if rehearsal {
		job = "rehearsal\x00"
	}
	for name, value := range run.Env {
		job += name + "=" + value + "\x00"
	}
	_, err := r.jobs.WriteString(job + "\x00")
	return err
}

// parseDone reads the line that a script sends in place of exiting, which takes
// an interpreter longer than a small job does: the exit code, and "files" if it
// had run out of descriptors.
func parseDone(line string) (code int, outOfFiles bool) {
	number, flag, _ := strings.Cut(line, " ")
	code, _ = strconv.Atoi(number)
	return code, flag == "files"
}

func (r *runner) close() error {
	return errors.Join(r.stdin.Close(), r.code.Close(), r.jobs.Close(), unix.Close(r.stdout), unix.Close(r.stderr))
}

// drain passes on what a pipe holds, and returns how much that was. It stops
// after a pipeful, so that a flood cannot keep the agent from its other duties.
func drain(fd int, buffer []byte, to func([]byte)) (total int) {
	for total < 4*pipeBytes {
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n > 0 {
			to(buffer[:n])
			total += n
		}
		if n < len(buffer) {
			break
		}
	}
	return total
}
