// Package jail runs one program under bubblewrap: in its own namespaces, with
// no network, an empty environment, only the files named, a system call filter
// and never with the powers of the host's root. The program dies with the server.
//
// It trusts bubblewrap and the host's kernel, and not the program.
package jail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"cofferdam/internal/base/tail"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/seccomp"
)

// A Spec says what to run and what it may have.
type Spec struct {
	Command []string
	// Mounts are bubblewrap's options that build the file system, which starts
	// empty and ends read-only.
	Mounts []string
	Env    map[string]string
	// Stdin may be nil. Files become descriptors 3 and up. Both stay the caller's to close.
	Stdin *os.File
	Files []*os.File
	// Stdout, if set, gets what the program prints, apart from its errors.
	Stdout io.Writer
	// As, if set, is whom a root server's program runs as in place of Nobody: the owner
	// of the files that it must work on. It has no capabilities, even if that is root.
	As *User
	// Filter comes before seccomp.Hardening.
	Filter []seccomp.Rule
	// Device, if set, is a device node that the program needs.
	Device string

	// Root, if set, is a folder to use as the file system's root, with Mounts on
	// top. The program is then process 1 and user 1000 of a user namespace, with
	// the capabilities to set up mounts and a network of its own.
	Root string

	// Nests says that the program builds a sandbox of its own inside this one. It
	// may make namespaces, change its root and trace its children.
	Nests bool

	// Supervises says that nothing below the program can execute without its answer.
	Supervises bool

	// Jailer says that the program is Firecracker's jailer, started by root. It
	// keeps the capabilities that it needs to build a jail of its own inside this
	// one, and is trusted to give up root and to filter system calls.
	Jailer bool

	// Limits are enforced by a cgroup from Cgroups. With no Cgroups, Memory is
	// enforced more loosely, for each process, by an rlimit.
	Cgroups *cgroup.Tree
	Limits  cgroup.Limits
	// FileSize caps any file that the program writes.
	FileSize int64
}

// A User is one of the host's, by number.
type User struct{ ID, Group int }

// addressSlack is added to the memory rlimit, which also counts what is
// reserved and never touched: thread stacks and a translator's code buffer.
const addressSlack = 2 << 30

// Installed fails, with the cure, if bubblewrap is missing.
func Installed() error {
	_, err := findBubblewrap()
	return err
}

func findBubblewrap() (string, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("bubblewrap is not installed; install it with `sudo apt-get install bubblewrap`")
	}
	return bwrap, nil
}

// Start runs the program. After an error nothing is left of it.
func Start(spec Spec) (_ *Process, err error) {
	bwrap, err := findBubblewrap()
	if err != nil {
		return nil, err
	}
	filter, err := filterFile(spec.rules())
	if err != nil {
		return nil, err
	}
	defer filter.Close()
	// bubblewrap does nothing until it has read its options from this pipe,
	// which leaves time to set the rlimits that the program inherits.
	pending, opener, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer pending.Close()
	defer opener.Close()

	filterFD, optionsFD := strconv.Itoa(3+len(spec.Files)), strconv.Itoa(4+len(spec.Files))
	options := spec.options(filterFD, os.Geteuid() == 0)
	p := &Process{nests: spec.Nests, supervises: spec.Supervises, exited: make(chan struct{}), output: tail.Buffer{Size: lastBytes}}
	p.cmd = &exec.Cmd{
		Path: bwrap, Args: slices.Concat([]string{"bwrap", "--args", optionsFD, "--"}, spec.Command),
		Env: []string{}, Dir: "/", Stdout: &p.output, Stderr: &p.output,
		ExtraFiles:  slices.Concat(spec.Files, []*os.File{filter, pending}),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	}
	if spec.Stdin != nil {
		p.cmd.Stdin = spec.Stdin
	}
	if spec.Stdout != nil {
		p.cmd.Stdout = spec.Stdout
	}
	var needed []*string
	if os.Geteuid() == 0 && !spec.Jailer {
		if err := becomeNobody(p.cmd.SysProcAttr, spec.Device); err != nil {
			return nil, err
		}
		if child := p.cmd.SysProcAttr; spec.As != nil {
			child.UidMappings[0].HostID, child.GidMappings[0].HostID = spec.As.ID, spec.As.Group
		}
		needed = append(sources(options), &p.cmd.Path)
	}
	if p.group, err = spec.Cgroups.New(uuid.NewString()[:13], spec.Limits); err != nil {
		return nil, err
	}
	started := make(chan error)
	go p.live(needed, started)
	if err = <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("start bubblewrap: %w", err), p.group.Remove())
	}
	if err = spec.setRlimits(p.cmd.Process.Pid); err == nil {
		_, err = opener.WriteString(strings.Join(options, "\x00") + "\x00")
	}
	if err != nil {
		p.Kill()
		return nil, fmt.Errorf("confine bubblewrap: %w", err)
	}
	return p, nil
}

// live starts bubblewrap from a thread that lasts as long as the jail, because
// the kernel sends the parent-death signal when that thread ends. It is never
// unlocked, so that its mounts end with it.
func (p *Process) live(needed []*string, started chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread cannot end. While it is held, the next try gets another.
		defer runtime.UnlockOSThread()
		relay := make(chan error)
		go p.live(needed, relay)
		started <- <-relay
		return
	}
	err := bringWithinReach(needed)
	if err == nil {
		err = p.group.Start(p.cmd)
	}
	if err != nil {
		started <- err
		return
	}
	defer close(p.exited)
	if dismiss, err := startWarden(p.cmd.Process.Pid); err == nil {
		defer dismiss()
		started <- nil
	} else {
		_ = p.cmd.Process.Kill()
		defer func() { started <- err }()
	}
	p.status = p.cmd.Wait()
}

func (s Spec) rules() []seccomp.Rule {
	if s.Jailer {
		return s.Filter
	}
	nesting := []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_PTRACE}
	return slices.Concat(s.Filter, slices.DeleteFunc(seccomp.Hardening(), func(rule seccomp.Rule) bool {
		return s.Nests && slices.Contains(nesting, rule.Call)
	}))
}

func (s Spec) setRlimits(pid int) error {
	limits := map[int]int64{unix.RLIMIT_CORE: 0, unix.RLIMIT_FSIZE: s.FileSize}
	if s.Cgroups == nil && s.Limits.Memory > 0 {
		limits[unix.RLIMIT_DATA] = s.Limits.Memory + addressSlack
	}
	for resource, value := range limits {
		var limit unix.Rlimit
		if err := unix.Prlimit(pid, resource, nil, &limit); err != nil {
			return err
		}
		limit.Max = min(limit.Max, uint64(value))
		limit.Cur = limit.Max
		if err := unix.Prlimit(pid, resource, &limit, nil); err != nil {
			return err
		}
	}
	return nil
}

// filterFile returns a pipe from which bubblewrap reads the filter.
func filterFile(rules []seccomp.Rule) (*os.File, error) {
	program, err := seccomp.Encode(rules)
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	// A pipe holds at least a page, and the program is far shorter.
	if _, err := w.Write(program); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}
