// Package rawfile reads small files and folders with few system calls. Package os
// offers each file to the poller, which makes ten calls of three, and under gVisor
// or emulation those are most of what a short job costs.
package rawfile

import (
	"bytes"
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Read returns a file of /proc or /sys, or as much as could be read, which may be nothing.
func Read(path string) (content []byte) {
	fd, err := open(path, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var page [4096]byte
	for {
		n, err := retry(func() (int, error) { return unix.Read(fd, page[:]) })
		if err != nil || n == 0 {
			return content
		}
		content = append(content, page[:n]...)
		// The kernel fills the page with whole lines for as long as there are any.
		if n < len(page)/2 && bytes.HasSuffix(content, []byte("\n")) {
			return content
		}
	}
}

// Names lists a folder, in no order. It does not follow a link in the last place.
func Names(path string) (names []string, err error) {
	fd, err := open(path, unix.O_DIRECTORY|unix.O_NOFOLLOW)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var entries [8192]byte
	for {
		n, err := retry(func() (int, error) { return unix.ReadDirent(fd, entries[:]) })
		if err != nil {
			return names, &fs.PathError{Op: "list", Path: path, Err: err}
		} else if n == 0 {
			return names, nil
		}
		_, _, names = unix.ParseDirent(entries[:n], -1, names)
	}
}

func open(path string, flags int) (int, error) {
	return retry(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|flags, 0) })
}

func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
