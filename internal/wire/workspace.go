package wire

import (
	"crypto/sha256"
	"io/fs"
)

// A Workspace is the part of a Run that concerns the files brought in from the
// host. The call's source 0 is then a stream of entries, which the agent puts in
// the working directory before the code starts.
type Workspace struct {
	// Room is how much of InputRoom the files take, with those of earlier calls.
	Room int64 `json:"room,omitempty"`
	// SendContents asks for the bytes of changed files, and not just their sums.
	SendContents bool `json:"send_contents,omitempty"`
}

// BlockBytes is the least room that a file or folder takes on a box's disk. The
// disk has an inode for each block.
const BlockBytes = 4096

// InputRoom is what a box's disk holds for files that are brought in, beyond
// what the code may write: 256 MiB in 10,000 files that each waste a block.
const InputRoom = 296 << 20

// ReportName is the name under which the agent sends, as a file, its entries on
// what became of the files. No file under out/ has an absolute name.
const ReportName = "/report"

const (
	// MaxChanges is as many changed paths as a report names.
	MaxChanges = 1000
	// MaxChangeBytes is as much of their contents as it carries.
	MaxChangeBytes = 16 << 20
)

// OutFolder is where in the working directory code leaves its results.
const OutFolder = "out"

// An EntryKind is what is at a path.
type EntryKind uint8

// The kinds.
const (
	Absent EntryKind = iota
	Regular
	Link
	Folder
)

// A State is what a path holds.
type State struct {
	Kind EntryKind
	// Mode has permission bits only.
	Mode fs.FileMode
	// Size and Sum, which is SHA-256, are a regular file's.
	Size int64
	Sum  [sha256.Size]byte
	// Target is a link's.
	Target string
}

// Same compares as git does: of a file's mode, only whether its owner may run it counts.
func (s State) Same(other State) bool {
	if s.Kind == Regular && (s.Mode^other.Mode)&0o100 != 0 {
		return false
	}
	s.Mode = other.Mode
	return s == other
}

// An Op is what an entry says of its path.
type Op uint8

// From the host.
const (
	// OpPut gives the host's state of the path, which may be Absent.
	OpPut Op = iota + 1
	// OpNamed marks a path that the caller named outright.
	OpNamed
	// OpUnlike marks one that is left out, or stands in for what the host has.
	OpUnlike
	// OpRules carries the ignore rules of a folder above those that are brought in.
	OpRules
	// OpRepository is OpRules for the top of a repository.
	OpRepository
	// OpApplied gives the state that the host has taken over from the box.
	OpApplied
)

// From the agent.
const (
	// OpChanged gives the state of a path that differs from the host's.
	OpChanged Op = iota + 16
	// OpMore counts, in Size, the changed paths past MaxChanges.
	OpMore
	// OpKept says that an OpPut was not carried out, since it would undo an edit.
	OpKept
	// OpRestored says that an OpPut brought back a path that the code had removed.
	OpRestored
)
