package workspace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// maxReplaced is how much of the host's files one apply can keep for its undo,
// beside the new ones.
const maxReplaced = 3 * wire.MaxChangeBytes

// A vetter leaves out the changes that the host can tell would fail or do harm.
type vetter struct {
	*Transfer
	notes map[string]wire.Op
	// room is what is left of maxReplaced.
	room int64
	// replaced has the sums of the host's files that the changes would do away with.
	replaced map[[sha256.Size]byte]string
}

// vetAll moves to LeftOut what cannot be applied, with all that it is one change with.
func (t *Transfer) vetAll(changes Changes, notes map[string]wire.Op) Changes {
	v := vetter{Transfer: t, notes: notes, room: maxReplaced, replaced: map[[sha256.Size]byte]string{}}
	for _, c := range changes.List {
		if c.Before.Kind == wire.Regular && c.After.Kind == wire.Absent {
			v.replaced[c.Before.Sum] = c.Path
		}
	}
	// These have, for a group and for a path, the left-out path that it needs.
	groups, needs := map[int]string{}, map[string]string{}
	changes.List = slices.DeleteFunc(changes.List, func(c Change) bool {
		reason, same := v.vet(c)
		if reason != 0 {
			changes.LeftOut, groups[c.Group] = append(changes.LeftOut, LeftOut{Path: c.Path, Reason: reason}), c.Path
		}
		if sum, _ := pointsAt(c.Content); reason == wire.Pointer {
			needs[v.replaced[sum]] = c.Path
		}
		return reason != 0 || same
	})
	for _, c := range changes.List {
		if with := needs[c.Path]; with != "" {
			groups[c.Group] = with
		}
	}
	delete(groups, 0)
	changes.List = slices.DeleteFunc(changes.List, func(c Change) bool {
		with := cmp.Or(needs[c.Path], groups[c.Group])
		if with != "" {
			changes.LeftOut = append(changes.LeftOut, LeftOut{c.Path, wire.OtherHalf, with})
		}
		return with != ""
	})
	slices.SortFunc(changes.LeftOut, func(a, b LeftOut) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), strings.Compare(a.Path, b.Path))
	})
	return changes
}

// vet returns why a change is left out, or zero. Same says that the host has it so already.
func (v *vetter) vet(c Change) (reason wire.Reason, same bool) {
	known := c.After.Kind != wire.Regular || c.Content != nil
	switch {
	case c.HostPath == "":
		return wire.Unplaced, false
	case known && c.Before.Same(c.After):
		return 0, true
	case !known && v.writable != nil:
		return wire.Unreadable, false
	case c.beside && (v.workspace.Confined || !v.mayAdd(c)):
		return wire.Unplaced, false
	case c.Before.Size > min(v.room, wire.MaxChangeBytes):
		return wire.TooLarge, false
	}
	v.room -= c.Before.Size
	if c.Before.Kind == wire.Absent && v.notes[c.Path] != wire.OpKept {
		// The code cannot have known of it. `git reset --hard` brings such files back.
		switch there, _, err := v.selection.Peek(c.HostPath, c.After.Size); {
		case err != nil:
			return wire.Denied, false
		case known && there.Same(c.After):
			return 0, true
		case there.Kind != wire.Absent:
			return wire.Unseen, false
		}
	}
	if v.losesContent(c) {
		return wire.Pointer, false
	}
	return 0, false
}

// mayAdd reports whether a file beside the named ones is worth offering. It may be
// only the code's scratch, and must not keep the other changes from being applied.
func (v *vetter) mayAdd(c Change) bool {
	if v.writable == nil {
		return c.Group != 0
	}
	return v.writable.Writer().Judge(c.HostPath, roots.State{Type: roots.Regular}) == nil
}

// losesContent reports whether a change puts a pointer of Git LFS's in the place of a
// file. Git writes one when it lacks the content, which may then be on the host alone.
func (v *vetter) losesContent(c Change) bool {
	sum, isPointer := pointsAt(c.Content)
	if !isPointer || c.Before.Kind != wire.Regular {
		return isPointer && v.replaced[sum] != ""
	}
	_, old, _ := v.selection.Peek(c.HostPath, maxPointer) // it was readable when it was sent
	_, wasPointer := pointsAt(old)
	return !wasPointer
}

// maxPointer is from the specification of Git LFS.
const maxPointer = 1024

// pointsAt returns the sum of the content that a pointer stands for.
func pointsAt(content []byte) (sum [sha256.Size]byte, ok bool) {
	if len(content) > maxPointer || !bytes.HasPrefix(content, []byte("version https://git-lfs.github.com/spec/")) {
		return sum, false
	}
	_, id, _ := bytes.Cut(content, []byte("\noid sha256:"))
	n, _ := hex.Decode(sum[:], id[:min(len(id), 2*len(sum))])
	return sum, n == len(sum)
}
