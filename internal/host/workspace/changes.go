package workspace

import "cofferdam/internal/wire"

// Changes are the files and links in which a box's copy differs from the host as
// it was last seen. As in git, a folder is never one.
type Changes struct {
	// List is in order of Path.
	List []Change
	// More counts those that the List has no room for.
	More int
}

// Len counts all of them.
func (c Changes) Len() int { return len(c.List) + c.More }

// A Change is one path that the code changed, added or removed.
type Change struct {
	// Path is in the box. HostPath is absolute, had no links in its folders when it
	// was brought in, and has not been judged for writing. Both are untrusted text.
	Path, HostPath string
	// Before is what the host sent or last applied. After is the agent's word.
	Before, After wire.State
	// Content is a regular file's, and has After's Size and Sum.
	Content []byte
	// Withheld marks a regular file whose Content did not come, because it was not
	// asked for or is past wire.MaxChangeBytes. After.Sum then means nothing.
	Withheld bool

	workspace *Workspace
}

// Applied notes that the host now has After, so that the box's later changes
// start from there.
func (c Change) Applied() {
	if w := c.workspace; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.copies[c.Path] = &copied{hostPath: c.HostPath, state: c.After, untold: true}
	}
}
