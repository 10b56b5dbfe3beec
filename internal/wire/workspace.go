package wire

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
