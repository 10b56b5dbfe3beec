package workdir

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"cofferdam/internal/wire"
)

// A change is the differences that are applied together or not at all.
type change []*difference

// A rank is a change's turn for the room in a report.
type rank int

const (
	edit rank = iota
	move
	addition
	removal
)

func (c change) rank() rank {
	switch {
	case len(c) > 1:
		return move
	case c[0].isRemoval():
		return removal
	case c[0].isNew():
		return addition
	}
	return edit
}

// changes returns the differences by what they belong to, in the order of their turns.
func (s *Survey) changes() (all []change) {
	s.bindMoves()
	index := map[*difference]int{}
	for _, f := range s.differences {
		i, known := index[f.first()]
		if !known {
			i, all = len(all), append(all, nil)
			index[f.first()] = i
		}
		all[i] = append(all[i], f)
	}
	for _, c := range all {
		for _, f := range c {
			if f.placed && (len(c) > 1 || f.unit != nil && f.unit.rebuilt) {
				f.reason = 0
			}
		}
	}
	slices.SortStableFunc(all, func(a, b change) int { return cmp.Compare(a.rank(), b.rank()) })
	return all
}

// A report is being written.
type report struct {
	dir *Dir
	w   *wire.EntryWriter
	err error
	// contents says that the files' bytes are wanted.
	contents bool
	// paths and bytes are the room that is left.
	paths int
	bytes int64
	// full says that a written file has found no room.
	full    bool
	leftOut []wire.Entry
}

// Report writes the entries that tell the host what became of its files: the
// changes that fit, with their contents if those are wanted, and why the other
// differences are left out.
func (s *Survey) Report(out io.Writer, contents bool) error {
	r := report{dir: s.dir, w: wire.NewEntryWriter(out), contents: contents, paths: wire.MaxChanges, bytes: wire.MaxChangeBytes}
	for _, e := range s.dir.notes {
		r.write(e, nil)
	}
	for _, c := range s.changes() {
		r.add(c)
	}
	r.writeLeftOut(append(r.leftOut, s.passed...))
	for _, c := range s.dir.newCommits(s.gitFolders) {
		r.write(c.entry, c.bundle)
	}
	return cmp.Or(r.err, r.w.Close())
}

func (r *report) write(e wire.Entry, data []byte) {
	var content io.Reader
	if data != nil {
		content, e.Size = bytes.NewReader(data), int64(len(data))
	}
	if r.err == nil {
		_, r.err = r.w.Write(e, content)
	}
}

// add writes all of a change, or leaves all of it out.
func (r *report) add(c change) {
	data := r.fit(c)
	if i := slices.IndexFunc(c, func(f *difference) bool { return f.reason != 0 }); i >= 0 {
		for _, f := range c {
			e := wire.Entry{Op: wire.OpLeftOut, Path: f.path, Tag: uint16(f.reason)}
			if f.reason == 0 {
				e.Tag, e.Target = uint16(wire.OtherHalf), c[i].path
			}
			if !f.hidden && (!f.result || f.reason != wire.Unplaced) {
				r.leftOut = append(r.leftOut, e)
			}
		}
		return
	}
	var group uint16
	if len(c) > 1 {
		group = uint16(r.paths) // which no other has
	}
	for i, f := range c {
		r.write(wire.Entry{Op: wire.OpChanged, Path: f.path, State: f.seen.State, Tag: group}, data[i])
		r.paths, r.bytes = r.paths-1, r.bytes-f.seen.Size
	}
}

// fit returns the contents of a change, or gives a part of it a reason.
func (r *report) fit(c change) (data [][]byte) {
	switch {
	case slices.ContainsFunc(c, func(f *difference) bool { return f.reason != 0 }):
		return nil
	case c.rank() == removal && r.full:
		c[0].reason = wire.Unsure
		return nil
	case len(c) > r.paths:
		for _, f := range c {
			if f.reason = wire.TooManyEdits; c.rank() == addition {
				f.reason = wire.TooManyNew
			}
		}
		r.full = r.full || c.rank() != removal
		return nil
	}
	room := r.bytes
	data = make([][]byte, len(c))
	for i, f := range c {
		ok := f.seen.Size <= room
		if f.reason = wire.TooLarge; ok && r.contents && f.seen.Kind == wire.Regular {
			// It is read first, since a background process may still be writing it.
			data[i], ok = r.dir.readSeen(f.path, f.seen, room)
			f.reason, f.seen.Size = wire.Unreadable, int64(len(data[i]))
		}
		if !ok {
			r.full = true
			return nil
		}
		f.reason, room = 0, room-f.seen.Size
	}
	return data
}

// writeLeftOut names as many as it may, and counts the rest. Each reason has a share,
// so that a heap of build products hides nothing else.
func (r *report) writeLeftOut(entries []wire.Entry) {
	var counts [wire.LastReason + 1]int64
	const share = wire.MaxLeftOut / 4
	slices.SortStableFunc(entries, func(a, b wire.Entry) int { return cmp.Compare(a.Tag, b.Tag) })
	named := 0
	var more [wire.LastReason + 1]int64
	for _, e := range entries {
		if counts[e.Tag]++; counts[e.Tag] > share || named == wire.MaxLeftOut {
			more[e.Tag]++
			continue
		}
		r.write(e, nil)
		named++
	}
	for reason, n := range more {
		if n > 0 {
			r.write(wire.Entry{Op: wire.OpMore, Tag: uint16(reason), State: wire.State{Size: n}}, nil)
		}
	}
}
