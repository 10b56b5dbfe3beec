package roots

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// An identity is the same for every name that a file has.
type identity struct {
	device, inode uint64
	// born tells a file from a later one with its inode number. It is zero where
	// the file system does not record it.
	born int64
}

// A status is what the kernel says of one file.
type status struct{ unix.Statx_t }

func statusAt(dir int, name string, flags int) (st status, err error) {
	const wanted = unix.STATX_BASIC_STATS | unix.STATX_BTIME | unix.STATX_MNT_ID
	for {
		if err = unix.Statx(dir, name, flags|unix.AT_NO_AUTOMOUNT, wanted, &st.Statx_t); err != unix.EINTR {
			return st, err
		}
	}
}

func (st *status) identity() identity {
	id := identity{device: unix.Mkdev(st.Dev_major, st.Dev_minor), inode: st.Ino}
	if st.Mask&unix.STATX_BTIME != 0 {
		id.born = timeOf(st.Btime).UnixNano()
	}
	return id
}

// sameMount is false when the kernel is too old to say.
func (st *status) sameMount(other *status) bool {
	return st.Mask&other.Mask&unix.STATX_MNT_ID != 0 && st.Mnt_id == other.Mnt_id
}

func (st *status) isDir() bool     { return st.Mode&unix.S_IFMT == unix.S_IFDIR }
func (st *status) isLink() bool    { return st.Mode&unix.S_IFMT == unix.S_IFLNK }
func (st *status) isRegular() bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }

// Info describes a file or folder.
type Info struct {
	Dir bool
	// Special marks a FIFO, socket or device, which is listed but never opened.
	Special bool
	Size    int64
	Perm    fs.FileMode
	// Created is the zero time where the file system does not record it.
	Created, Modified, Accessed time.Time
}

func (st *status) info() Info {
	info := Info{
		Dir:      st.isDir(),
		Special:  !st.isDir() && !st.isRegular(),
		Size:     int64(st.Size),
		Perm:     fs.FileMode(st.Mode).Perm(),
		Modified: timeOf(st.Mtime),
		Accessed: timeOf(st.Atime),
	}
	if st.Mask&unix.STATX_BTIME != 0 {
		info.Created = timeOf(st.Btime)
	}
	return info
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
