package roots

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// settling is how long a file may stay open before it counts as in use. It lets
// a save finish, and a child of this process close what it has inherited.
const settling = time.Second

// A Use is what the host's programs are doing with a file.
type Use int

// The uses.
const (
	// Unknown is for a file that shows no sign of use, where that proves nothing: it
	// is another user's, or in a folder that is shared with another machine.
	Unknown Use = iota
	Unused
	InUse
)

// UseOf asks the kernel whether a program has locked the file at path, or has it
// open for writing; with readers set, open at all. Anything but a file is Unused.
func (w *Writer) UseOf(path string, readers bool) (Use, error) {
	use := Unused
	err := w.withFile(path, func(file *os.File) {
		began := time.Now()
		for pause := time.Millisecond; ; pause *= 2 {
			if use = useOf(file, readers); use != InUse || time.Since(began) > settling {
				return
			}
			time.Sleep(min(pause, settling/10))
		}
	})
	return use, err
}

func useOf(file *os.File, readers bool) Use {
	lease := unix.F_RDLCK
	if readers {
		lease = unix.F_WRLCK
	}
	lock := unix.Flock_t{Type: int16(lease)}
	if unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK {
		return InUse
	}
	if !isLocal(file) {
		return Unknown
	}
	// A lease is granted only on a file that nobody else has open in that way.
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, lease); errors.Is(err, unix.EAGAIN) {
		return InUse
	} else if err != nil {
		return Unknown
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // or else closing ends it
	return Unused
}

// isLocal reports whether every program that can open the file does so through this kernel.
func isLocal(file *os.File) bool {
	const zfs = 0x2fc12fc1
	var st unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &st) == nil && slices.Contains([]int64{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs,
	}, st.Type)
}

// Opening returns the type of what is at path and, for a file, its first n bytes.
// They are for telling its format: the rules on reading have not been applied.
func (w *Writer) Opening(path string, n int) (what Type, opening string, _ error) {
	node, err := w.pin(path)
	if node == nil {
		return Nothing, "", w.aboutAny(path, err)
	}
	node.close()
	if node.isDir() {
		return Folder, "", nil
	} else if !node.isRegular() {
		return Link, "", nil
	}
	err = w.withFile(path, func(file *os.File) {
		start := make([]byte, n)
		got, _ := file.ReadAt(start, 0) // a file may be shorter
		opening = string(start[:got])
	})
	return Regular, opening, err
}

// withFile does nothing unless a file is at path.
func (w *Writer) withFile(path string, look func(*os.File)) error {
	n, err := w.pin(path)
	if n == nil {
		return w.aboutAny(path, err)
	}
	defer n.close()
	if !n.isRegular() {
		return nil
	}
	file, err := w.l.read(n)
	if err != nil {
		return w.about(path, err)
	}
	defer file.Close()
	look(file)
	return nil
}

func (w *Writer) aboutAny(path string, err error) error {
	if err == nil {
		return nil
	}
	return w.about(path, err)
}
