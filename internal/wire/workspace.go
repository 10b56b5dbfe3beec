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
	// Git has the person's settings for the repositories among the files.
	Git []GitSettings `json:"git,omitempty"`
}

// GitSettings are those for the repository whose files are at Top, as a config file.
type GitSettings struct {
	Top    string `json:"top"`
	Config string `json:"config"`
}

// BlockBytes is the least room that a file or folder takes on a box's disk. The
// disk has an inode for each block.
const BlockBytes = 4096

// InputRoom is what a box's disk holds for files that are brought in, beyond
// what the code may write. It grows with that, so that one setting raises both.
func InputRoom(disk int64) int64 { return 1<<30 + disk }

// ReportName is the name under which the agent sends, as a file, its entries on
// what became of the files. No file under out/ has an absolute name.
const ReportName = "/report"

const (
	// MaxChanges is as many changed paths as a report names.
	MaxChanges = 1000
	// MaxChangeBytes is as much of their contents as it carries.
	MaxChangeBytes = 16 << 20
	// MaxLeftOut is as many paths as it names that differ and are no change.
	MaxLeftOut = 1000
	// MaxRepositories is as many repositories as it tells the new commits of.
	MaxRepositories = 16
	// MaxBundleBytes is the room for all their bundles.
	MaxBundleBytes = 32 << 20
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
	// OpPlace marks a folder above a named path. What is moved into it has a place on the host.
	OpPlace
	// OpBeside is OpPlace for the folder of a named file, where all new files have one.
	OpBeside
)

// From the agent.
const (
	// OpChanged gives the state of a path that differs from the host's. Those that
	// have the same Tag, unless it is zero, are one change. A removal's Target is the
	// highest of its folders that has been removed too.
	OpChanged Op = iota + 16
	// OpMore counts, in Size, the paths past MaxLeftOut that have the Reason in Tag.
	OpMore
	// OpKept says that an OpPut was not carried out, since it would undo an edit.
	OpKept
	// OpRestored says that an OpPut brought back a path that the code had removed.
	OpRestored
	// OpLeftOut names a path that differs and is no change, for the Reason in Tag.
	// With OtherHalf, Target is the path that it is one change with.
	OpLeftOut
	// OpCommits gives a repository that has commits which the host lacks. Tag counts
	// them, apart from stashes. Target has the refs that lead to them, with spaces
	// between, and the content is a git bundle of those, if one could be made and fits.
	OpCommits
)

// A Reason says why a path that differs from the host's is not among the changes.
type Reason uint16

// The reasons, those first that a caller is least likely to expect.
const (
	// OtherHalf is for a part of a move whose other part is left out.
	OtherHalf Reason = iota + 1
	// Unsure is for a removal, when files that it may have gone into did not fit.
	Unsure
	// TooLarge is past MaxChangeBytes.
	TooLarge
	// TooManyEdits is past MaxChanges, for a change to what the host has.
	TooManyEdits
	// Unreadable is for what the agent could not look at.
	Unreadable
	// Linked is for the removal of the copy that stood in for a link.
	Linked
	// Denied, Unseen and Pointer are found by the host: a path on its deny list, a
	// file of its own that the box was not given, and Git LFS's stand-in for content.
	Denied
	Unseen
	Pointer
	// TooManyNew is past MaxChanges, for a new file.
	TooManyNew
	// GitFolder is for a .git.
	GitFolder
	// ToolsOwn is for installed packages and caches.
	ToolsOwn
	// Ignored is for a new file that git ignores.
	Ignored
	// Unplaced is for a new file that is in no folder of the host's.
	Unplaced

	// LastReason is the highest.
	LastReason = Unplaced
)

// Expected reports whether a reason is for what code makes as a matter of course.
func (r Reason) Expected() bool { return r >= GitFolder }

// StashRefs starts the name that stash@{N} has in a bundle, where N follows.
const StashRefs = "refs/stashes/"
