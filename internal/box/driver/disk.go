package driver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

// DiskBytes is the size of the device that gives code that much room, beside
// the files that are brought in.
func DiskBytes(room int64) int64 {
	const inodeTables, rounding = 16, 1 << 20 // 256 bytes of inode for each block
	room += wire.InputRoom(room)
	return (room + room/inodeTables + rounding) / rounding * rounding
}

// FormatDisk makes the empty file system that holds all that code writes. Its
// size is a limit that no guest can pass.
func FormatDisk(ctx context.Context, path string, room int64) error {
	mke2fs, err := exec.LookPath("mke2fs")
	if err != nil {
		// An ordinary user's PATH may lack sbin.
		if mke2fs, err = exec.LookPath("/sbin/mke2fs"); err != nil {
			return errors.New("mke2fs is not installed; install it with `sudo apt-get install e2fsprogs`")
		}
	}
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, DiskBytes(room))); err != nil {
		return err
	}
	// The disk is thrown away, so it has no journal, no backups and no checksums.
	out, err := exec.CommandContext(ctx, mke2fs, "-qF", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "4096", "-m", "0",
		"-O", "none,extent,filetype,dir_index,large_file,flex_bg,sparse_super,sparse_super2,uninit_bg",
		"-E", "lazy_itable_init=1,num_backup_sb=0,nodiscard", path).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format the scratch disk: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

// A DiskTemplate is a nearly empty disk, held in memory to be copied for each box.
type DiskTemplate struct {
	Size   int64
	blocks map[int64][]byte
}

// ReadDiskTemplate reads a disk that FormatDisk made.
func ReadDiskTemplate(path string) (DiskTemplate, error) {
	t := DiskTemplate{blocks: map[int64][]byte{}}
	file, err := os.Open(path)
	if err != nil {
		return t, err
	}
	defer file.Close()
	t.Size, err = snapshot.EachBlock(file, func(offset int64, block []byte) { t.blocks[offset] = bytes.Clone(block) })
	return t, err
}

// CopyTo fills an empty file.
func (t DiskTemplate) CopyTo(file *os.File) error {
	for offset, block := range t.blocks {
		if _, err := file.WriteAt(block, offset); err != nil {
			return err
		}
	}
	return file.Truncate(t.Size)
}

// NeedRoom fails if the folder's disk is too full. A VMM that runs out of room
// for a mapped file dies of SIGBUS, which would tell nobody why.
func NeedRoom(dir string, size units.Size) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if free := units.Size(fs.Bavail) * units.Size(fs.Bsize); free < size {
		return fmt.Errorf("%w: %s is needed and %s is free", unix.ENOSPC, size, free)
	}
	return nil
}
