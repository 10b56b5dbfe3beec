package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// The kernel's struct seccomp_notif and struct seccomp_notif_resp.
type (
	notification struct {
		id        uint64
		pid, _    uint32
		call, _   uint32
		_         uint64
		arguments [6]uint64
	}
	verdict struct {
		id    uint64
		_     int64
		_     int32
		flags uint32
	}
)

// watchCommands reports each execution while the kernel holds it, and lets it
// go on. It keeps a record and is no guard: another thread of the code could
// change the arguments after they were read.
func watchCommands(listener int, report func(line string)) {
	control := func(request uintptr, argument unsafe.Pointer) error {
		for {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(argument)); errno == 0 {
				return nil
			} else if errno != unix.EINTR {
				return errno
			}
		}
	}
	for {
		var n notification
		if err := control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); errors.Is(err, unix.ENOENT) {
			continue // the process was killed meanwhile
		} else if err != nil {
			// With the listener closed, nothing more can be executed.
			_ = unix.Close(listener)
			return
		}
		if line := commandLine(n); line != "" {
			report(line)
		}
		_ = control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&verdict{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
	}
}

// As much of a command as is read.
const (
	maxArguments     = 64
	maxArgumentBytes = 512
)

// commandLine is empty for the misses of a search along PATH.
func commandLine(n notification) string {
	process := "/proc/" + strconv.Itoa(int(n.pid))
	memory, err := os.Open(process + "/mem")
	if err != nil {
		return wire.UnreadCommand
	}
	defer memory.Close()
	read := func(address uint64, size int) []byte {
		buffer := make([]byte, size)
		got, _ := memory.ReadAt(buffer, int64(address))
		return buffer[:got]
	}
	text := func(address uint64) string {
		before, _, _ := bytes.Cut(read(address, maxArgumentBytes), []byte{0})
		return string(before)
	}

	arguments := n.arguments[:]
	if n.call == unix.SYS_EXECVEAT {
		arguments = arguments[1:]
	}
	program := text(arguments[0])
	if strings.HasPrefix(program, "/") && !strings.HasPrefix(program, "/proc/") && !strings.HasPrefix(program, "/dev/") &&
		len(program) < maxArgumentBytes && errors.Is(unix.Access(program, unix.F_OK), unix.ENOENT) {
		return ""
	}
	var argv []string
	pointers := read(arguments[1], 8*maxArguments)
	for i := 0; i+8 <= len(pointers); i += 8 {
		address := binary.NativeEndian.Uint64(pointers[i:])
		if address == 0 {
			break
		}
		argv = append(argv, text(address))
	}
	return wire.CommandLine(program, argv)
}
