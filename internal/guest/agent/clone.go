package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// templateTime is the clock while a template boots. OpenSSL has no call that
// reseeds it from JavaScript, but each of its generators reseeds from the kernel
// once it is an hour old, which is what a clone's real clock then makes it.
func templateTime() time.Time { return time.Date(2001, time.January, 1, 0, 0, 0, 0, time.UTC) }

func setClock(now time.Time) error {
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("clock_settime", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}

// correctClock makes up for drift, and for a host that slept, while the VM waited.
func correctClock(now time.Time) error {
	const tolerance = 20 * time.Millisecond
	if time.Since(now).Abs() < tolerance {
		return nil
	}
	return setClock(now)
}

// reseedKernel mixes the host's entropy in and has it used at once.
func reseedKernel(entropy []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open /dev/urandom", err)
	}
	defer unix.Close(fd)

	// struct rand_pool_info: bits of entropy, bytes that follow, the bytes.
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy)))
	info = append(binary.NativeEndian.AppendUint32(info, uint32(len(entropy))), entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return os.NewSyscallError("RNDADDENTROPY", errno)
	}
	return os.NewSyscallError("RNDRESEEDCRNG", unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0))
}

// warmHeap is about what a rehearsal and a large page take together.
const warmHeap = 16 << 20

// settleTemplate does, once, what each clone would otherwise do for itself.
func settleTemplate() {
	// Files read now are in the snapshot, which all clones share.
	for _, name := range []string{"cat", "ls", "env", "sleep", "head", "tail", "grep", "sed", "sort", "wc", "mkdir", "dash", "jq", "curl", "git", "pdftotext"} {
		if file, err := os.Open(filepath.Join("/usr/bin", name)); err == nil {
			_, _ = io.Copy(io.Discard, file)
			_ = file.Close()
		}
	}
	// Heap that has been used once costs no page faults in the guest.
	warm := make([]byte, warmHeap)
	for i := 0; i < len(warm); i += os.Getpagesize() {
		warm[i] = 1
	}
	runtime.KeepAlive(warm)
	runtime.GC()
	unix.Sync()
	if err := calmMonitorThread(); err != nil {
		fmt.Fprintln(os.Stderr, "cofferdam-guest: calls will be slower:", err)
	}
}

// settleCheckpoint is for gVisor, where a restore copies every page: the less, the better.
func settleCheckpoint() { debug.FreeOSMemory() }

// calmMonitorThread slows the Go runtime's monitor, which is its second thread.
// While any goroutine is busy it wakes every 20 µs, and an emulated timer
// interrupt takes longer than that.
func calmMonitorThread() error {
	const slack = 10 * time.Millisecond
	threads, err := agentThreads()
	if err != nil || len(threads) < 2 {
		return errors.Join(err, errors.New("no monitor thread"))
	}
	return writeSetting(fmt.Sprintf("/proc/%d/timerslack_ns", threads[1]), fmt.Sprint(slack.Nanoseconds()))
}
