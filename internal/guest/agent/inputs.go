package agent

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/wire"
)

// A workspace is what the agent remembers of the working directory.
type workspace struct {
	dir *workdir.Dir
	// room is what the host's files may take of the disk, beside the code's share.
	room int64
	// whole says that all of this run's files were taken in. A report would tell the host so.
	whole bool
}

func (b *box) workdir(w *workspace) *workdir.Dir {
	if w.dir == nil {
		w.dir = workdir.New(workDir, workdir.Owner{User: userID, Group: userID}, b.git, "/tmp", "/var/tmp", homeDir)
		w.dir.Unbound = scratchDir + workDir
	}
	return w.dir
}

// bringIn puts the host's files in the working directory.
func (b *box) bringIn(work *workspace, run *wire.Run) error {
	if work.whole = false; run.Workspace == nil {
		return nil
	}
	if run.Workspace.Room > work.room {
		work.room = run.Workspace.Room
		if err := limitDisk(b.boot.Disk + work.room); err != nil {
			return fmt.Errorf("make room for the files: %w", err)
		}
	}
	agent := b.agent.Load()
	err := b.workdir(work).Receive(wire.NewEntryReader(agent.Source(0, math.MaxInt64)), b.buffer[:], run.Session, agent.Interrupt())
	if work.whole = err == nil; errors.Is(err, unix.ENOSPC) {
		return errors.New("the box's disk has no room for the files; delete some in it, or bring in fewer")
	}
	_ = work.dir.Configure(homeDir, run.Workspace.Git) // the code may have put something in the way
	if verdicts := work.dir.Verdicts(); err == nil && verdicts != nil {
		return agent.SendFile(wire.VerdictsName, bytes.NewReader(verdicts))
	}
	return err
}

// diskSlack is for what the agent itself keeps on the disk, such as the font cache.
const diskSlack = 512 << 10

// limitDisk lets that much of the disk be used, which has wire.InputRoom more than
// the code may write. gVisor cannot resize a tmpfs, so there diskUse is the limit.
func limitDisk(bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(scratchDir, &disk); err != nil {
		return err
	}
	if disk.Type != unix.EXT4_SUPER_MAGIC {
		_ = mount{target: scratchDir, flags: unix.MS_REMOUNT | harmless, options: fmt.Sprintf("size=%d,nr_inodes=%d", bytes, bytes/wire.BlockBytes)}.do()
		return nil
	}
	settings, _ := filepath.Glob("/sys/fs/ext4/*/reserved_clusters")
	reserved := max(0, int64(disk.Blocks)-(bytes+diskSlack)/disk.Bsize)
	return each(settings, func(setting string) error { return writeSetting(setting, fmt.Sprint(reserved)) })
}

// diskUse returns how much the code has written, and whether it can write no more.
func (b *box) diskUse(work *workspace) (used int64, full bool) {
	var disk unix.Statfs_t
	if unix.Statfs(workDir, &disk) != nil {
		return 0, false
	}
	const least = 64 << 10 // what is left when a file can grow no more
	used = max(0, int64(disk.Blocks-disk.Bfree)*disk.Bsize-work.room)
	outOfInodes := disk.Files > 0 && disk.Ffree == 0
	return used, int64(disk.Bavail)*disk.Bsize < least || outOfInodes || used > b.boot.Disk+diskSlack
}
