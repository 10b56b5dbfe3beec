package workspace

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// An Outcome is what became of a Transfer. Its paths are in the box, and are untrusted text.
type Outcome struct {
	// Reported is false if the box ended, or the call was cut short, before it had
	// said what the code did. The rest is then empty, but for Omitted and Err.
	Reported bool
	// Streamed says that the host got to send all that was due.
	Streamed bool
	Changes  Changes
	Omitted  roots.Omitted
	// Updated counts the files and links that had changed on the host since an
	// earlier run, and now have in the box. Restored are those of them that the code
	// had removed. Kept are left as they were, since the code has changed them too.
	Updated        int
	Restored, Kept []string
	// Err is why the files could not be sent, or the report read.
	Err error
}

// MaxReport is as long as an honest report can be.
func (t *Transfer) MaxReport() int64 { return int64(t.maxReport) }

// Report receives the file named wire.ReportName.
func (t *Transfer) Report() io.WriteCloser { return reportWriter{t} }

type reportWriter struct{ *Transfer }

func (w reportWriter) Write(p []byte) (int, error) {
	if w.report.Len()+len(p) > w.maxReport {
		return 0, fmt.Errorf("%w: a report past its cap", wire.ErrProtocol)
	}
	return w.report.Write(p)
}

func (w reportWriter) Close() error {
	w.reported = true
	return nil
}

// Finish ends the transfer, once the job is over. Without a report nothing counts
// as given, so the next selection is sent whole.
func (t *Transfer) Finish() (o Outcome) {
	if t.stream != nil {
		o.Err = t.stream.Close()
	}
	o.Omitted, o.Streamed = t.selection.Omitted, t.streamed
	if !t.reported || !t.streamed {
		return o
	}
	r, err := readReport(t.report.Bytes())
	if o.Err = err; err != nil {
		return o
	}
	w := t.workspace
	w.mu.Lock()
	defer w.mu.Unlock()
	o.Reported, o.Changes.More = true, r.more
	t.commit(r, &o)
	for _, c := range r.changes {
		var placed bool
		c.workspace = w
		if c.HostPath, c.Before, placed = w.place(c.Path); c.Before.Kind == wire.Folder {
			c.Before = wire.State{}
		}
		switch {
		case !placed: // its folder came in a call that was cut short
			o.Changes.More++
		case c.Withheld || !c.Before.Same(c.After):
			o.Changes.List = append(o.Changes.List, c)
		}
	}
	return o
}

// commit remembers what the box has taken.
func (t *Transfer) commit(r report, o *Outcome) {
	copies := t.workspace.copies
	for _, e := range t.applied {
		if c := copies[e.Path]; c.state == e.State { // or it has been applied again since
			c.untold = false
		}
	}
	// A new file is an update only in a folder that the box has had before.
	again := map[string]bool{}
	taken := func(name string, state wire.State) bool {
		c := copies[name]
		switch {
		case r.notes[name] == wire.OpKept:
			o.Kept = append(o.Kept, name)
			return false
		case state.Kind == wire.Folder || state.Kind == wire.Absent && c.state.Kind == wire.Folder:
			return true
		case r.notes[name] == wire.OpRestored:
			o.Restored = append(o.Restored, name)
		}
		if c == nil && again[path.Dir(name)] || c != nil && !c.state.Same(state) {
			o.Updated++
		}
		return true
	}
	for _, name := range t.gone {
		if taken(name, wire.State{}) {
			delete(copies, name)
		}
	}
	for _, it := range t.sent {
		if it.Kind == wire.Folder {
			again[it.Path] = copies[it.Path] != nil || again[path.Dir(it.Path)]
		}
		if taken(it.Path, it.State) {
			parent := copies[path.Dir(it.Path)]
			copies[it.Path] = &copied{hostPath: it.HostPath, state: it.State, version: it.Version, linked: it.StandsIn || parent != nil && parent.linked}
		}
	}
}

// A report is the agent's, checked for form.
type report struct {
	changes []Change
	more    int
	notes   map[string]wire.Op
}

func readReport(data []byte) (r report, err error) {
	bad := fmt.Errorf("%w: a report that cannot be read", wire.ErrProtocol)
	in, room := wire.NewEntryReader(bytes.NewReader(data)), int64(wire.MaxChangeBytes)
	r.notes = map[string]wire.Op{}
	for {
		e, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			slices.SortFunc(r.changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
			if len(r.changes) != len(slices.CompactFunc(r.changes, func(a, b Change) bool { return a.Path == b.Path })) {
				return r, bad
			}
			return r, nil
		case err != nil:
			return r, bad
		case e.Op == wire.OpMore:
			r.more = int(min(e.Size, 1<<30))
			continue
		case (e.Op == wire.OpKept || e.Op == wire.OpRestored) && len(r.notes) < 2*maxCopies:
			r.notes[e.Path] = e.Op
			continue
		case e.Op != wire.OpChanged || !isSound(e) || len(r.changes) == wire.MaxChanges || e.HasContent && e.Size > room:
			return r, bad
		}
		c := Change{Path: e.Path, After: e.State, Withheld: e.Kind == wire.Regular && !e.HasContent}
		if e.HasContent {
			c.Content, room = make([]byte, e.Size), room-e.Size
			if _, err := io.ReadFull(in, c.Content); err != nil {
				return r, bad
			}
			c.After.Sum = sha256.Sum256(c.Content)
		}
		r.changes = append(r.changes, c)
	}
}

// isSound reports whether a changed entry is one that a working directory could hold.
func isSound(e wire.Entry) bool {
	return filepath.IsLocal(e.Path) && path.Clean(e.Path) == e.Path && e.Path != "." && !strings.ContainsRune(e.Path+e.Target, 0) &&
		e.Kind != wire.Folder && (e.Kind == wire.Link) == (e.Target != "") && (e.Kind == wire.Regular || e.Size == 0)
}
