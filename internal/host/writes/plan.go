// Package writes turns proposed changes to files into a plan that a person can
// read, applies a plan whole or not at all, and keeps the journal from which it
// can be undone. It trusts the server's home, and package roots to judge each
// path. It trusts nothing in a proposal, and expects the files to change under it.
package writes

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/roots"
)

const (
	// MaxFile is the largest file that can be replaced or removed, and maxBytes the
	// most that a plan holds, old and new together. All of it is in memory.
	MaxFile  = 16 << 20
	maxBytes = 64 << 20
	// maxSteps allows for a thousand files and their folders, which all go into
	// one audit record.
	maxSteps = 2000
)

// A Change is one path of a proposal.
type Change struct {
	// Path is as for a roots.Writer, and Name is the proposer's own word for it.
	Path, Name string
	// Before must still be there. Only the executable bit of the two modes counts.
	Before, After roots.State
	// Data is the content of a file. Missing says that it was too large to bring.
	Data    []byte
	Missing bool
	// Group is the same for those that are chosen together or not at all, unless it is zero.
	Group int
	// Emptied is how many of a removal's folders go too, if nothing is left in them.
	Emptied int
}

// File is the State of a file with this content.
func File(data []byte, mode fs.FileMode) roots.State {
	sum := sha256.Sum256(data)
	return roots.State{Type: roots.Regular, Mode: mode, Size: int64(len(data)), Sum: hex.EncodeToString(sum[:])}
}

// A step is one rename. The journal stores it.
type step struct {
	Path   string      `json:"path"`
	Before roots.State `json:"before"`
	After  roots.State `json:"after"`
	// From is set for a move. It is where After is now.
	From string `json:"from,omitempty"`
	// Draft is set for all but a move, once the plan is being applied.
	Draft string `json:"draft,omitempty"`
	// Mixed says that After has somebody else's work in it, done while the plan failed.
	Mixed bool `json:"mixed,omitempty"`

	old, new []byte
	// shown is set if a diff has stand-ins where those have credentials.
	shown *[2][]byte
}

// A Plan is exactly what would be done to the files as they were a moment ago.
type Plan struct {
	// Owner names whose share of the journal the plan will take.
	Owner string
	// Outcome is set by Apply, also when that fails.
	Outcome Outcome

	writer *roots.Writer
	steps  []step
}

// Len counts the steps. At zero, the files are already as proposed.
func (p *Plan) Len() int { return len(p.steps) }

// Digest stands for every path, with its bytes and mode before and after. An
// approval is bound to it.
func (p *Plan) Digest() string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(p.steps) // strings and numbers, into a hash
	return hex.EncodeToString(sum.Sum(nil))
}

// Replaced returns the files whose present content a diff would show.
func (p *Plan) Replaced() (paths []string) {
	for _, s := range p.byPath() {
		if s.Before.Type == roots.Regular {
			paths = append(paths, s.Path)
		}
	}
	return paths
}

func (p *Plan) byPath() []step { return byPath(p.steps) }

func byPath(steps []step) []step {
	return slices.SortedFunc(slices.Values(steps), func(a, b step) int { return cmp.Compare(a.Path, b.Path) })
}

// record is steps as the audit log keeps them.
func record(steps []step) (changes []audit.Change) {
	for _, s := range byPath(steps) {
		if s.From != "" {
			changes = append(changes, audit.Change{Path: s.From, Before: recorded(s.After)})
		}
		changes = append(changes, audit.Change{Path: s.Path, Before: recorded(s.Before), After: recorded(s.After), Mode: s.modes()})
	}
	return changes
}

func recorded(s roots.State) string {
	switch s.Type {
	case roots.Regular:
		return "sha256:" + s.Sum
	case roots.Link:
		return "link:sha256:" + File([]byte(s.Target), 0).Sum
	}
	return string(s.Type)
}

// modes is empty unless the step changes a file's mode.
func (s step) modes() string {
	if s.Before.Type != roots.Regular || s.After.Type != roots.Regular || s.Before.Mode == s.After.Mode {
		return ""
	}
	return fmt.Sprintf("%o -> %o", s.Before.Mode, s.After.Mode)
}
