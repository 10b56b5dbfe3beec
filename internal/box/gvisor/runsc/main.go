//go:build ignore

// Command cofferdam-runsc is gVisor's runsc, from the module that runsc.mod pins.
//
// It adds one thing. runsc can keep a tmpfs in a file of the host's, but opens that
// file only if it also starts a file server, which a box has no use for. So the
// kernel's process is given the file here.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/runsc/cli/maincli"
)

// disk is where the jail has the file.
const disk = "/disk"

func main() {
	// The kernel's process executes itself again, with the flags that it has by then.
	const flag = "--gofer-filestore-fds="
	given := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, flag) })
	if boot := slices.Index(os.Args, "boot"); boot > 0 && !given {
		// Without the file, runsc itself refuses a bundle that needs it.
		if fd, err := syscall.Open(disk, syscall.O_RDWR, 0); err == nil {
			pgalloc.IMAWorkAroundForMemFile(uintptr(fd))
			os.Args = slices.Insert(os.Args, boot+1, fmt.Sprint(flag, fd))
		}
	}
	maincli.Main()
}
