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
	// Commits are those that the code has made and the host lacks.
	Commits []Commits
	Omitted roots.Omitted
	// Updated counts the files and links that had changed on the host since an
	// earlier run, and now have in the box. Restored are those of them that the code
	// had removed. Kept are left as they were, since the code has changed them too.
	Updated        int
	Restored, Kept []string
	// Masked are the files that were given with stand-ins for credentials, and Withheld
	// the agent's wire.OpWithheld for each history that it took something out of.
	Masked   []roots.Masked
	Withheld []wire.Entry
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
	t.remember()
	o.Masked = t.selection.Masked
	o.Omitted, o.Streamed = t.selection.Omitted, t.streamed
	if !t.reported || !t.streamed {
		return o
	}
	r, err := readReport(t.report.Bytes())
	if o.Err = err; err != nil {
		return o
	}
	o.Reported, o.Commits, o.Withheld = true, r.commits, r.withheld
	w := t.workspace
	w.mu.Lock()
	t.commit(r, &o)
	for i := range r.changes.List {
		r.changes.List[i].workspace = w
		w.place(&r.changes.List[i])
	}
	for i, c := range o.Commits {
		if top := w.copies[c.Repository]; top != nil && w.copies[path.Join(c.Repository, ".git")] != nil {
			o.Commits[i].HostPath = top.hostPath
		}
	}
	w.mu.Unlock()
	o.Changes = t.vetAll(r.changes, r.notes)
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
			copies[it.Path] = &copied{hostPath: it.HostPath, state: it.State, version: it.Version, hostTarget: it.HostTarget, linked: it.StandsIn || parent != nil && parent.linked}
		}
	}
}

// A report is the agent's, checked for form.
type report struct {
	changes Changes
	commits []Commits
	notes   map[string]wire.Op
	// withheld has the entries about histories.
	withheld []wire.Entry
}

func readReport(data []byte) (r report, err error) {
	bad := fmt.Errorf("%w: a report that cannot be read", wire.ErrProtocol)
	in, room, bundleRoom := wire.NewEntryReader(bytes.NewReader(data)), int64(wire.MaxChangeBytes), int64(wire.MaxBundleBytes)
	content := func(e wire.Entry, room *int64) ([]byte, bool) {
		if !e.HasContent || e.Size > *room {
			return nil, !e.HasContent
		}
		content := make([]byte, e.Size)
		_, err := io.ReadFull(in, content)
		*room -= e.Size
		return content, err == nil
	}
	r.notes = map[string]wire.Op{}
	changes := &r.changes
	for {
		e, err := in.Next()
		reason, ok := wire.Reason(e.Tag), true
		hasReason := reason > 0 && reason <= wire.LastReason
		switch {
		case errors.Is(err, io.EOF):
			slices.SortFunc(changes.List, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
			if len(changes.List) != len(slices.CompactFunc(changes.List, func(a, b Change) bool { return a.Path == b.Path })) {
				return r, bad
			}
			return r, nil
		case err != nil:
			return r, bad
		case e.Op == wire.OpWithheld && len(r.withheld) < maxCopies:
			r.withheld = append(r.withheld, e)
		case e.Op == wire.OpMore && hasReason:
			changes.Unnamed[reason] = int(min(e.Size, 1<<24))
		case e.Op == wire.OpLeftOut && hasReason && len(changes.LeftOut) < wire.MaxLeftOut:
			changes.LeftOut = append(changes.LeftOut, LeftOut{e.Path, reason, e.Target})
		case (e.Op == wire.OpKept || e.Op == wire.OpRestored) && len(r.notes) < 2*maxCopies:
			r.notes[e.Path] = e.Op
		case e.Op == wire.OpCommits && len(r.commits) < wire.MaxRepositories:
			c := Commits{Repository: e.Path, Count: int(e.Tag), Refs: strings.Fields(e.Target)}
			c.Bundle, ok = content(e, &bundleRoom)
			r.commits = append(r.commits, c)
		case e.Op == wire.OpChanged && isSound(e) && len(changes.List) < wire.MaxChanges:
			c := Change{Path: e.Path, After: e.State, Group: int(e.Tag)}
			if e.Kind == wire.Absent {
				c.emptied, c.After.Target = e.Target, ""
			}
			if c.Content, ok = content(e, &room); e.HasContent {
				c.After.Sum = sha256.Sum256(c.Content)
			}
			changes.List = append(changes.List, c)
		default:
			ok = false
		}
		if !ok {
			return r, bad
		}
	}
}

// isSound reports whether a changed entry is one that a working directory could hold.
func isSound(e wire.Entry) bool {
	return filepath.IsLocal(e.Path) && path.Clean(e.Path) == e.Path && e.Path != "." && !strings.ContainsRune(e.Path+e.Target, 0) &&
		e.Kind != wire.Folder && ((e.Kind == wire.Link) == (e.Target != "") || e.Kind == wire.Absent && strings.HasPrefix(e.Path, e.Target+"/")) &&
		(e.Kind == wire.Regular || e.Size == 0)
}
