package workdir

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// create makes a name that is not there yet, and fills in a file's Sum. It goes
// without package os, whose extra system calls add up under emulation.
func (r *receiver) create(dir int, name string, e *wire.Entry) (err error) {
	switch e.Kind {
	case wire.Absent:
		return unix.EEXIST
	case wire.Folder:
		return makeFolder(dir, name, r.owner)
	case wire.Link:
		err = unix.Symlinkat(e.Target, dir, name)
	case wire.Regular:
		err = r.createFile(dir, name, e)
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Fchownat(dir, name, r.owner.User, r.owner.Group, unix.AT_SYMLINK_NOFOLLOW), setTime(dir, name, *e))
}

func (r *receiver) createFile(dir int, name string, e *wire.Entry) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(e.Mode))
	if err != nil {
		return err
	}
	r.samples = samples{}
	refs := holdsRefs(e.Path)
	var listed []byte
	for left := e.Size; left > 0 && err == nil; left -= int64(len(r.buffer)) {
		chunk := r.buffer[:min(left, int64(len(r.buffer)))]
		if _, err = io.ReadFull(r.in, chunk); err == nil {
			err = errors.Join(r.stopped(), writeAll(fd, chunk))
		}
		if left == e.Size {
			r.samples = r.sample(chunk)
		}
		if refs {
			listed = append(listed, chunk...)
		}
	}
	r.noteTips(listed)
	if err == nil && e.Mode&0o022 != 0 { // the agent's umask took those
		err = unix.Fchmod(fd, uint32(e.Mode))
	}
	if err == nil {
		e.Sum, err = r.in.Sum()
	}
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		_ = unix.Unlinkat(dir, name, 0) // half of it would pass for the code's own file
	}
	return err
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}

func setTime(dir int, name string, e wire.Entry) error {
	modified := unix.NsecToTimespec(e.Modified.UnixNano())
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

func makeFolder(dir int, name string, owner Owner) error {
	if err := unix.Mkdirat(dir, name, 0o755); err != nil {
		return err
	}
	return unix.Fchownat(dir, name, owner.User, owner.Group, unix.AT_SYMLINK_NOFOLLOW)
}

// removeEmpty removes a folder that holds nothing but folders.
func (r *receiver) removeEmpty(name string) error {
	entries, _ := os.ReadDir(r.abs(name)) // removing it fails too
	for _, entry := range entries {
		if entry.IsDir() {
			_ = r.removeEmpty(path.Join(name, entry.Name())) // as above
		}
	}
	dir, err := r.parents.open(path.Dir(name))
	if err != nil {
		return err
	}
	return unix.Unlinkat(dir, path.Base(name), unix.AT_REMOVEDIR)
}

// parents holds the folders on the way to the last one that was opened, which the
// next is usually near.
type parents struct {
	top   string
	owner Owner
	names []string
	// fds has the top's, and then one for each name.
	fds []int
}

// open returns a folder, which is good until the next call. It makes those that
// are missing, and follows no link.
func (p *parents) open(dir string) (int, error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	if len(p.fds) == 0 {
		fd, err := unix.Open(p.top, flags, 0)
		if err != nil {
			return 0, err
		}
		p.fds = append(p.fds, fd)
	}
	depth := 0
	for name := range strings.SplitSeq(dir, "/") {
		if name == "." {
			break
		}
		if depth == len(p.names) || p.names[depth] != name {
			p.keep(depth)
			fd, err := unix.Openat(p.fds[depth], name, flags, 0)
			if errors.Is(err, unix.ENOENT) {
				if err = makeFolder(p.fds[depth], name, p.owner); err == nil {
					fd, err = unix.Openat(p.fds[depth], name, flags, 0)
				}
			}
			if err != nil {
				return 0, err
			}
			p.names, p.fds = append(p.names, name), append(p.fds, fd)
		}
		depth++
	}
	p.keep(depth) // one of its own folders may be about to go
	return p.fds[depth], nil
}

func (p *parents) keep(depth int) {
	for _, fd := range p.fds[depth+1:] {
		_ = unix.Close(fd)
	}
	p.names, p.fds = p.names[:depth], p.fds[:depth+1]
}

func (p *parents) close() {
	for _, fd := range p.fds {
		_ = unix.Close(fd)
	}
}
