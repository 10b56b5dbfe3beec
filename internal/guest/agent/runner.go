package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A runner is a started interpreter.
type runner struct {
	pid  int
	kind interpreter
	// exited and exitCode are set by reap.
	exited   bool
	exitCode int
	// holdsState says that it has run a session's code, last with this env and ca.
	holdsState bool
	env        map[string]string
	ca         string
	openFiles  int

	// stdin is a file in memory, so that its end comes without anyone closing it.
	stdin      *os.File
	fed        bool
	code, jobs *os.File
	// stdout and stderr are read without blocking, and without Go's poller, which
	// would wake the agent for every line.
	stdout, stderr int
	// said has a line for each time that the script is ready or done.
	said chan string
}

// pipeBytes lets code write on while the agent sleeps between ticks.
const pipeBytes = 256 << 10

func (b *box) startRunner(i interpreter) (*runner, error) {
	argv, env, err := i.command(b.boot)
	if err != nil {
		return nil, err
	}
	r := &runner{kind: i, said: make(chan string, 4)}
	if r.code, err = os.OpenFile(i.codeFile(), os.O_WRONLY|os.O_CREATE, 0o644); err != nil {
		return nil, err
	}
	theirs, status, err := r.makeFiles()
	if err != nil {
		return nil, err
	}
	pid, err := b.spawner.spawn(argv, env, theirs)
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
	b.runners = append(b.runners, r)

	for ready := false; !ready && !r.exited; {
		select {
		case <-r.said:
			ready = true
		case <-b.childEnded:
			b.reap()
		}
	}
	var noise []byte
	for _, fd := range []int{r.stdout, r.stderr} {
		drain(fd, make([]byte, 4096), func(data []byte) { noise = append(noise, data...) })
	}
	if r.exited {
		b.dropRunner(r)
		return nil, fmt.Errorf("%s did not start: %s", i, noise)
	}
	if b.session == nil || b.session.calls == 1 { // later, the code's own memory would pass for idle
		b.meter.rebase()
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
		default: // only the code itself would say so much
		}
	}
}

// load puts the code in its file, which is empty between a rehearsal and the next job.
func (r *runner) load(code string) error {
	_, err := r.code.WriteAt([]byte(code), 0)
	if code == "" || r.holdsState {
		err = errors.Join(err, r.code.Truncate(int64(len(code))))
	}
	return err
}

func (r *runner) limitFiles(n int) error {
	if r.openFiles == n {
		return nil
	}
	r.openFiles = n
	return setLimit(r.pid, unix.RLIMIT_NOFILE, n)
}

// begin sets the code going.
func (r *runner) begin(job job, stdin string) error {
	if r.fed {
		_, err := r.stdin.Seek(0, io.SeekStart) // the interpreter shares the offset
		if err = errors.Join(err, r.stdin.Truncate(0)); err != nil {
			return err
		}
	}
	if r.fed = stdin != ""; r.fed {
		if _, err := r.stdin.WriteAt([]byte(stdin), 0); err != nil {
			return err
		}
	}
	for len(r.said) > 0 {
		<-r.said
	}
	_, err := r.jobs.WriteString(job.encode())
	return err
}

func (r *runner) signal(signal unix.Signal) {
	if !r.exited {
		_ = unix.Kill(r.pid, signal)
	}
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
