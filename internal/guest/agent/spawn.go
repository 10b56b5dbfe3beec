package agent

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/seccomp"
	"cofferdam/internal/wire"
)

// A spawner starts programs as the code's user. It is one thread of the agent
// that has taken on the code's filter and priority, for its children to inherit.
type spawner struct {
	// oneUser is set in a jail, where the agent and the code are the same user.
	oneUser bool
	tasks   chan func()
}

// newSpawner has every command that the code starts reported. gVisor has no
// way to do that inside, and tells the host itself.
func newSpawner(boot wire.Boot, report func(line string)) (*spawner, error) {
	s := &spawner{oneUser: boot.Stream == wire.StreamStdin, tasks: make(chan func())}
	go func() {
		runtime.LockOSThread() // for as long as the box lives
		for task := range s.tasks {
			task()
		}
	}()
	if boot.GVisor() {
		return s, s.onThread(func() error {
			_, err := seccomp.Load(seccomp.Hardening(), 0)
			return err
		})
	}
	var listener int
	err := s.onThread(func() (err error) {
		listener, err = s.confineThread()
		return err
	})
	if err == nil {
		go watchCommands(listener, report)
	}
	return s, err
}

func (s *spawner) onThread(task func() error) error {
	done := make(chan error)
	s.tasks <- func() { done <- task() }
	return <-done
}

// confineThread returns the descriptor on which attempts to execute arrive.
func (s *spawner) confineThread() (int, error) {
	var err error
	if s.oneUser {
		err = dropCapabilities()
	} else {
		err = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 0)
	}
	if err != nil {
		return 0, err
	}
	return seccomp.Load(append(seccomp.WatchPrograms(), seccomp.Hardening()...), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
}

// dropCapabilities leaves this thread, and whatever it executes, with none. In
// a jail there is one user, so that is all that sets the code apart from the agent.
func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last one
		} else if err != nil {
			return os.NewSyscallError("drop capabilities", err)
		}
	}
	var none [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

// spawn returns the new process's number.
func (s *spawner) spawn(argv, env []string, files []*os.File) (pid int, err error) {
	attr := &syscall.ProcAttr{Dir: workDir, Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
	if !s.oneUser {
		attr.Sys.Credential = &syscall.Credential{Uid: userID, Gid: userID}
	}
	for _, file := range files {
		attr.Files = append(attr.Files, file.Fd())
	}
	// The forking thread keeps its processor until the child has executed, which
	// it cannot do before watchCommands has run on another.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))))
	err = s.onThread(func() (err error) {
		pid, err = syscall.ForkExec(argv[0], argv, attr)
		return err
	})
	return pid, err
}
