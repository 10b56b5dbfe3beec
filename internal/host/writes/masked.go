package writes

import (
	"bytes"
	"slices"
	"sync"

	"cofferdam/internal/host/roots"
)

// unmask puts the real credentials into a change that was made to a masked file.
// Old is what the file holds. It returns the step's two sides as a diff shows them.
func (p *planner) unmask(c *Change, now roots.State, old []byte) (shown *[2][]byte, _ error) {
	former := p.Former(c.Path, old)
	if len(former.Found) > 0 && c.Before.SameContent(File(former.Shown, 0)) {
		c.Before.Sum = now.Sum
	}
	proposed := c.Data
	var err error
	if c.Data, err = p.Unmask(c.Path, former, proposed, p.formers); err != nil && !now.SameContent(c.Before) {
		return nil, roots.Changed(c.Path)
	} else if err != nil {
		return nil, err
	}
	if len(former.Found) == 0 && bytes.Equal(c.Data, proposed) {
		return nil, nil
	}
	return &[2][]byte{former.Shown, former.Hide(proposed)}, nil
}

// formersOf returns the files that changes replace or remove, which it reads once,
// and only if a stand-in has moved.
func formersOf(w *roots.Writer, changes []Change) func() []roots.Former {
	return sync.OnceValue(func() (formers []roots.Former) {
		room := int64(maxBytes)
		for _, c := range changes {
			if c.Before.Type != roots.Regular || w.Judge(c.Path, c.After) != nil {
				continue
			}
			// The change's own turn reports an error.
			if _, old, err := w.Inspect(c.Path, min(MaxFile, room)); err == nil {
				formers, room = append(formers, w.Former(c.Path, old)), room-int64(len(old))
			}
		}
		return formers
	})
}

// Masked returns the files that have stand-ins in the plan's diff, and not on the disk.
func (p *Plan) Masked() (paths []string) {
	for _, s := range slices.DeleteFunc(p.byPath(), func(s step) bool { return s.shown == nil || bytes.Equal(s.shown[1], s.new) }) {
		paths = append(paths, s.Path)
	}
	return paths
}
