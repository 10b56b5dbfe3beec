package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// maxCopies bounds what the host remembers for a box that is given files again and again.
const maxCopies = 2 * roots.MaxSelected

// Room is the most that may be brought into a box with that disk, of which it takes nothing.
func Room(disk int64) int64 { return wire.InputRoom(disk) }

// A Transfer is one run's traffic: the host's changes going in, and the report on
// the code's coming out.
type Transfer struct {
	// Job goes in wire.Run.Workspace.
	Job wire.Workspace

	workspace *Workspace
	selection *roots.Selection
	writable  *roots.Set
	stream    *wire.EntryStream
	// applied, gone and due are what the box has to be told.
	applied []wire.Entry
	gone    []string
	due     []*roots.Item

	// The stream's goroutine has these until it is closed.
	sent     []*roots.Item
	streamed bool

	verdicts  verdictFile
	report    bytes.Buffer
	maxReport int
	reported  bool
}

// Begin works out what the box lacks of a selection, which w.Select has made.
// Writable is what the caller may change. If it is nil, changes come without their
// contents. Finish must follow.
func (w *Workspace) Begin(selection *roots.Selection, disk int64, writable *roots.Set) (*Transfer, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.copies == nil {
		w.copies, w.sources = make(map[string]*copied, len(selection.Items)), map[string]bool{}
	}
	t := &Transfer{workspace: w, selection: selection, writable: writable}
	room, count := t.plan()
	if room > Room(disk) || count > maxCopies {
		return nil, &roots.Error{Kind: roots.TooLarge, Path: "files", Reason: fmt.Sprintf(
			"with those of the session's earlier calls they are more than %v; use a new session, or the operator can raise limits.disk", units.Size(Room(disk)))}
	}
	t.Job = wire.Workspace{Room: room, SendContents: writable != nil}
	w.asked, w.places = selection.Asked, selection.Places

	for _, it := range selection.Named {
		w.sources[it.HostPath] = true
	}
	t.maxReport = wire.MaxChangeBytes + wire.MaxBundleBytes +
		(wire.MaxChanges+wire.MaxLeftOut+wire.MaxRepositories+int(wire.LastReason)+1)*(wire.EntryOverhead+2*wire.MaxPathBytes)
	for _, it := range t.due {
		t.maxReport += wire.EntryOverhead + len(it.Path)
	}
	for _, name := range t.gone {
		t.maxReport += wire.EntryOverhead + len(name)
	}
	return t, nil
}

// plan fills in what is to be sent, and returns how much the box will then have been given.
func (t *Transfer) plan() (room int64, count int) {
	copies := t.workspace.copies
	for _, it := range t.selection.Items {
		room, count = room+it.Room(), count+1
		if c := copies[it.Path]; c == nil || c.hostPath != it.HostPath || !c.version.Still(it.Version) {
			t.due = append(t.due, it)
		}
	}
	if len(copies) == 0 {
		return room, count
	}
	listed := make(map[string]*roots.Item, count)
	for _, it := range t.selection.Items {
		listed[it.Path] = it
	}
	for _, name := range append(t.selection.Omitted.All(), t.selection.Unfollowed...) {
		if listed[name] == nil || listed[name].Kind == wire.Folder {
			listed[name] = &roots.Item{} // what is below it was not looked at
		}
	}
	for _, name := range t.selection.Vanished {
		if listed[name] == nil {
			listed[name] = &roots.Item{HostPath: vanished}
		}
	}
	for name, c := range copies {
		if c.untold {
			t.applied = append(t.applied, wire.Entry{Op: wire.OpApplied, Path: name, State: c.state})
		}
		switch it := listed[name]; {
		case it != nil && it.Path != "" || c.state.Kind == wire.Absent:
		case isGone(name, c, listed):
			t.gone = append(t.gone, name)
		default:
			room, count = room+roots.RoomFor(c.state), count+1
		}
	}
	// What is in a folder goes before the folder.
	slices.SortFunc(t.gone, func(a, b string) int { return strings.Compare(b, a) })
	return room, count
}

// vanished stands for the place of a named path that the host no longer has.
const vanished = "\x00"

// isGone reports whether the host's folders were looked through for a path, and lack it.
func isGone(name string, c *copied, listed map[string]*roots.Item) bool {
	for dir := name; ; dir = path.Dir(dir) {
		if it := listed[dir]; it != nil {
			// Two roots may share a folder in the box.
			return it.HostPath == vanished || it.Path != "" && (c.linked || filepath.Join(it.HostPath, below(name, dir)) == c.hostPath)
		}
		if dir == "." {
			return false
		}
	}
}

// Reads returns where on the host this call's named paths are, and then the other files
// that will be read.
func (t *Transfer) Reads() (paths []string) {
	named := map[string]bool{}
	for _, it := range t.selection.Named[:t.selection.Fresh] {
		if !named[it.HostPath] {
			paths, named[it.HostPath] = append(paths, it.HostPath), true
		}
	}
	return append(paths, slices.DeleteFunc(roots.HostPaths(t.due), func(path string) bool { return named[path] })...)
}

// Start begins to read the files, and returns the call's source 0.
func (t *Transfer) Start(ctx context.Context) wire.Source {
	t.stream = wire.NewEntryStream(func(w *wire.EntryWriter) error { return t.send(ctx, w) })
	return t.stream
}

func (t *Transfer) send(ctx context.Context, w *wire.EntryWriter) (err error) {
	write := func(e wire.Entry, content io.Reader) {
		if err == nil {
			_, err = w.Write(e, content)
		}
	}
	s := t.selection
	for _, e := range t.applied {
		write(e, nil)
	}
	for _, name := range t.gone {
		write(wire.Entry{Op: wire.OpPut, Path: name}, nil)
	}
	if err == nil && len(t.due) > 0 {
		err = s.Send(ctx, w, t.due, func(it *roots.Item) { t.sent = append(t.sent, it) })
	}
	for _, it := range s.Named {
		write(wire.Entry{Op: wire.OpNamed, Path: it.Path}, nil)
	}
	for name, place := range s.Places {
		e := wire.Entry{Op: wire.OpPlace, Path: name}
		if place.Beside {
			e.Op = wire.OpBeside
		}
		if place.HostPath != "" {
			write(e, nil)
		}
	}
	for _, folder := range s.Above {
		e := wire.Entry{Op: wire.OpRules, Path: folder.Path, State: wire.State{Kind: wire.Regular, Size: int64(len(folder.Rules))}}
		if folder.Repository {
			e.Op = wire.OpRepository
		}
		write(e, bytes.NewReader(folder.Rules))
	}
	for _, name := range s.Omitted.All() {
		if len(name) <= wire.MaxPathBytes {
			write(wire.Entry{Op: wire.OpUnlike, Path: name}, nil)
		}
	}
	for _, it := range t.sent {
		if it.StandsIn {
			write(wire.Entry{Op: wire.OpUnlike, Path: it.Path, State: wire.State{Kind: wire.Link}}, nil)
		}
	}
	t.streamed = err == nil
	return err
}
