package writes

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/seccomp"
)

// A fileSystem is the local one, with another way of renaming. The kernel hands a
// child's calls to the test, which makes them for it.
type fileSystem struct {
	// dropped are the flags of renameat2 that are ignored, and unknown those that are an error.
	dropped, unknown uint64
	noLinks          bool
	// before is called before each rename, link and removal, with the ID of a thread.
	before func(thread int)
}

func fileSystems() map[string]fileSystem {
	const both = unix.RENAME_EXCHANGE | unix.RENAME_NOREPLACE
	return map[string]fileSystem{
		"an exchange is a plain rename":   {dropped: unix.RENAME_EXCHANGE},
		"every flag is ignored":           {dropped: both},
		"there are no flags and no links": {unknown: both, noLinks: true},
	}
}

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	heldCall struct {
		id        uint64
		thread, _ uint32
		number, _ uint32
		_         uint64
		arguments [6]uint64
	}
	callAnswer struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// run is cmd.CombinedOutput on this file system.
func (f fileSystem) run(t *testing.T, cmd *exec.Cmd) (string, error) {
	t.Helper()
	filter, err := seccomp.Assemble(seccomp.Answer(seccomp.Notify, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT, unix.SYS_UNLINKAT))
	must(t, err)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	listeners, ended := make(chan uintptr), make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good, so that the filter ends with this goroutine
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
			unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
		if listeners <- listener; errno != 0 {
			ended <- errno
			return
		}
		ended <- cmd.Run()
	}()
	listener := <-listeners
	defer unix.Close(int(listener))
	for len(ended) == 0 {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if unix.Poll(ready, 10); ready[0].Revents&unix.POLLIN == 0 {
			continue
		}
		var call heldCall
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno == 0 {
			unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(new(f.answer(call)))))
		}
	}
	err = <-ended
	return out.String(), err
}

func (f fileSystem) answer(call heldCall) callAnswer {
	if f.before != nil {
		f.before(int(call.thread))
	}
	var errno syscall.Errno
	switch flags, isRename := call.arguments[4], call.number == unix.SYS_RENAMEAT2; {
	case call.number == unix.SYS_LINKAT && f.noLinks:
		errno = unix.EPERM
	case isRename && flags&f.unknown != 0:
		errno = unix.EINVAL
	case isRename && flags&f.dropped != 0:
		errors.As(unix.Rename(call.path(0), call.path(2)), &errno)
	default:
		return callAnswer{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	}
	return callAnswer{id: call.id, errno: -int32(errno)}
}

// path is for the folder and the name that are the arguments from this index on.
func (c heldCall) path(index int) string {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", c.thread))
	if err != nil {
		return ""
	}
	defer memory.Close()
	var buffer [256]byte
	memory.ReadAt(buffer[:], int64(c.arguments[index+1]))
	return fmt.Sprintf("/proc/%d/fd/%d/%s", c.thread, c.arguments[index], unix.ByteSliceToString(buffer[:]))
}

func TestTheCrashTestsWithoutAnExchange(t *testing.T) {
	tests := []string{
		"TestAnyHistoryLeavesWholeSets", "TestSIGKILLAtEveryStep", "TestAFullDisk", "TestAChangeOnTheHostIsNeverOverwritten",
		"TestRecoveryKeepsBothVersionsOfAFileEditedSinceTheKill", "TestAFailedPlanTellsWhatItHasLeftChanged", "TestUndo",
	}
	for name, f := range fileSystems() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, err := f.run(t, exec.Command(os.Args[0], "-test.v", "-test.run=^("+strings.Join(tests, "|")+")$"))
			if err != nil || strings.Count(out, "\n--- PASS") != len(tests) {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

// Without this, the tests above might be passing on an ordinary file system.
func TestTheStandInLosesAFileInAnExchange(t *testing.T) {
	if dir := os.Getenv("WRITES_TEST_CHILD"); dir != "" {
		folder, err := os.Open(dir)
		must(t, err)
		defer folder.Close()
		must(t, unix.Renameat2(int(folder.Fd()), "a", int(folder.Fd()), "b", unix.RENAME_EXCHANGE))
		return
	}
	r := newRig(t, picture{"a": "644 a", "b": "644 b"})
	if out, err := (fileSystem{dropped: unix.RENAME_EXCHANGE}).run(t, child(t, r.dir)); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r.want(picture{"b": "644 a"})
}

// A swap without an exchange has moments that lie inside one step of a plan. At each
// the process is killed, or a person saves a file; and so too while a plan is taken back.
func TestEveryMomentWithoutAnExchange(t *testing.T) {
	if settings := strings.Split(os.Getenv("WRITES_TEST_CHILD"), ":"); len(settings) == 3 {
		r := rigAt(t, settings[0], settings[1])
		plan, err := NewPlan(r.writer(), r.changes(picture{"a": "644 new", "b": "", "c": "644 new"}))
		must(t, err)
		var failed bool
		r.store.beforeStep = func() error {
			if settings[2] == "fails" && !failed && r.look()["c"] != "" {
				failed = true
				return syscall.EIO
			}
			return nil
		}
		err = r.store.Apply(t.Context(), "call", plan)
		fmt.Println("outcome:", err == nil, len(plan.Outcome.Changes) > 0)
		return
	}
	before, after := picture{"a": "644 old", "b": "644 old"}, picture{"a": "644 new", "c": "644 new"}
	for _, c := range [][2]string{{"kill", "holds"}, {"kill", "fails"}, {"save", "holds"}, {"save", "fails"}} {
		t.Run(c[0]+", and the plan "+c[1], func(t *testing.T) {
			t.Parallel()
			var gaps int
			for at, left := 0, -1; left < 0; at++ {
				r, f := newRig(t, before), fileSystems()["every flag is ignored"]
				left = at
				f.before = func(thread int) {
					if left--; left != -1 {
						return
					} else if r.look()["a"] == "" {
						gaps++
					}
					if c[0] == "kill" {
						syscall.Kill(thread, syscall.SIGKILL)
					} else {
						r.appendTo("a", " theirs")
					}
				}
				out, _ := f.run(t, child(t, r.top, r.home, c[1]))
				r.restart()
				_, noEntry := r.store.findEntry("call")
				all, moment := fmt.Sprint(r.look()), "at moment "+strconv.Itoa(at)
				switch {
				case (c[0] == "kill" || left >= 0) && noEntry == nil:
					r.want(after)
				case c[0] == "kill" || left >= 0:
					r.want(before)
				case !strings.Contains(all, "theirs"):
					t.Fatalf("%s the person's work is lost: %s", moment, all)
				case strings.Contains(out, "outcome: false false"):
					r.want(picture{"a": "644 old theirs", "b": "644 old"})
				case strings.Contains(out, "outcome: false true") && r.look()["a"] != "644 old" && noEntry != nil:
					t.Fatalf("%s the journal has nothing on %s", moment, all)
				case !strings.Contains(out, "outcome:"):
					t.Fatalf("%s: %s", moment, out)
				}
			}
			if gaps == 0 {
				t.Error("no moment was inside a swap")
			}
		})
	}
}
