// Package workspace keeps the host's side of a box's copy of files: what went in,
// and what the code has made of it. It trusts package roots for what may be read.
// It does not trust the agent's report, which cannot name a place on the host or
// say what the host had there.
package workspace

import (
	"sync"

	"cofferdam/internal/wire"
)

// A Workspace is what one box has been given. Its zero value is that of a new box.
// It serves one Transfer at a time, and holds nothing that must be closed.
type Workspace struct {
	// mu guards the copies, which Change.Applied may update at any time.
	mu     sync.Mutex
	copies map[string]*copied // by path in the box
}

// A copied is the host's state of one path, as last seen.
type copied struct {
	hostPath string
	state    wire.State
	// untold marks a state that came from the box, whose agent has yet to hear so.
	untold bool
}
