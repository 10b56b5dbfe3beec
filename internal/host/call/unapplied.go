package call

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/host/writes"
)

// Unapplied is the work that a box has and the host lacks.
type Unapplied struct {
	Changes workspace.Changes
	// CallID is the one to give apply_changes. It is empty if no change set is kept.
	CallID  string
	Commits []Bundled
	// Links lead to the bundles, once the box is gone.
	Links []reply.Link
}

// Bundled says where a repository's new commits can be had.
type Bundled struct {
	workspace.Commits
	// Path is that of their bundle in the server's home. It is empty if there is none.
	Path string
	// Offered says that apply_changes can make a branch of them.
	Offered bool
}

// work is what one run left unapplied, in the form in which it is kept. A session
// holds on to its last, since a box that is frozen or lost cannot be asked.
type work struct {
	Unapplied
	caller auth.Caller
	origin kept.Origin
	// set has no Kind if the caller could not apply it. Bundles has a record for each of Commits that has a Path.
	set     kept.Record
	bundles []kept.Record
}

// addCommits files the bundles under a name that stays the same for as long as box does.
func (w *work) addCommits(store *kept.Store, box string, all []workspace.Commits) {
	for _, commits := range all {
		bundled := Bundled{Commits: commits}
		if commits.Bundle != nil {
			key := kept.KeyOf(w.caller, kept.Commits, uuid.NewSHA1(uuid.Nil, []byte(box+" "+commits.Repository)).String())
			w.bundles = append(w.bundles, kept.Record{Key: key, Size: int64(len(commits.Bundle)), Body: commits.Bundle})
			bundled.Path = store.Path(key)
		}
		w.Commits = append(w.Commits, bundled)
	}
}

// offerCommits returns the commits for the change set, and marks those whose repositories are writable.
func (w *work) offerCommits(writable *roots.Set) (all []writes.Commits) {
	for i, c := range w.Commits {
		if c.HostPath == "" || c.Bundle == nil {
			continue
		}
		// The others are kept too, so that apply_changes can say why not.
		_, err := writable.Writer().GitFolder(c.HostPath)
		w.Commits[i].Offered = err == nil && c.Count > 0
		all = append(all, writes.Commits{Name: c.Repository, Top: c.HostPath, Bundle: c.Bundle})
	}
	return all
}

func (u Unapplied) offersCommits() bool {
	return slices.ContainsFunc(u.Commits, func(c Bundled) bool { return c.Offered })
}

// link makes the bundles readable as outputs, for a caller who is not on the server's
// machine. It returns the record that must be kept for that, if there are any.
func (w *work) link() (records []kept.Record) {
	if len(w.bundles) == 0 {
		return nil
	}
	id, files := uuid.NewString(), outdir.NewBundle(kept.Output.PerOwner.Bytes)
	for _, record := range w.bundles {
		file := files.Save("commits.bundle")
		_, _ = file.Write(record.Body) // a file that is lost has no link
		_ = file.Close()
	}
	files.Finish()
	w.Links = linksTo(nil, id, files.Files())
	return []kept.Record{{Key: kept.KeyOf(w.caller, kept.Output, id), Size: files.Size(), Value: files}}
}

// leaveCommits has the bundles kept that differ from those of the box's earlier run,
// which may be nil. After its last run all of them are.
func (c *call) leaveCommits(w, earlier *work, last bool) {
	records := slices.Clone(w.bundles)
	if last {
		records = append(records, w.link()...)
	} else if earlier != nil {
		records = slices.DeleteFunc(records, func(r kept.Record) bool {
			return slices.ContainsFunc(earlier.bundles, func(had kept.Record) bool { return had.Key == r.Key && slices.Equal(had.Body, r.Body) })
		})
	}
	for _, record := range records {
		c.leave(leftover{Record: record, settled: func(err error) {
			if err != nil && !errors.As(err, new(*abandonedError)) {
				c.remark("The server could not keep a bundle of the commits after all. The operator will find the cause in its log.")
			}
		}})
	}
}

// outlive keeps an ended session's work for as long again as a change set lasts, and
// leaves word of it under the session's name.
func (p *Pipeline) outlive(name string, w work) {
	if w.origin.Lacking(p.config.Policy().For(w.caller)) != "" {
		return
	}
	records := slices.Concat(w.bundles, w.link())
	if w.Changes = w.Changes.Unapplied(); len(w.Changes.List) == 0 && !w.offersCommits() {
		w.CallID = ""
	} else if w.CallID != "" {
		records = append(records, w.set)
	}
	if len(w.Changes.List)+len(w.Changes.LeftOut)+len(w.Commits) == 0 {
		return
	}
	w.Commits = slices.Clone(w.Commits)
	for i := range w.Commits {
		w.Commits[i].Bundle = nil // the home has it
	}
	for _, r := range append(records, kept.Record{Key: kept.KeyOf(w.caller, kept.Unapplied, name), Value: w.Unapplied}) {
		r.Origin, r.Expires = w.origin, p.config.Now().Add(r.Kind.Life)
		if err := p.kept.Commit(context.Background(), r); err != nil {
			p.config.Log.Error("a session's work could not be kept", "kind", r.Kind.Name, "error", err)
		}
	}
}

// unapplied returns what the ended session of the call's name left, if this token may know.
func (c *call) unapplied(ctx context.Context) Unapplied {
	record, _ := c.have(ctx, kept.Unapplied, c.admission.session.ID)
	left, _ := record.Value.(Unapplied)
	return left
}

// wordOfUnapplied is for the first call of a new session, which must not come to hold
// what the earlier one did. So it names nothing that was in the box.
func (c *call) wordOfUnapplied() (lines []reply.Line) {
	record, err := c.pipeline.kept.Have(c.grant, kept.Unapplied, c.admission.session.ID)
	if err != nil {
		return nil
	}
	c.pipeline.kept.Drop(record.Key)
	left, _ := record.Value.(Unapplied)
	lasts := units.Duration(record.Expires.Sub(c.pipeline.config.Now()).Truncate(time.Minute))
	if n := len(left.Changes.List); n > 0 && left.CallID != "" {
		lines = append(lines, reply.Linef("That one left %s unapplied: call apply_changes with call_id %s within %v.", reply.Count(n, "change"), left.CallID, lasts))
	} else if n > 0 {
		lines = append(lines, reply.Linef("That one had %s that nobody applied.", reply.Count(n, "change")))
	}
	for _, commits := range left.Commits {
		if commits.Path != "" {
			lines = append(lines, reply.Linef("It left commits or stashes that the host lacks. They are in the git bundle %s for %v.", commits.Path, lasts))
		}
	}
	if left.offersCommits() {
		lines = append(lines, reply.Linef("To bring its commits home, call apply_changes with call_id %s and a branch.", left.CallID))
	}
	for _, link := range left.Links {
		lines = append(lines, reply.Linef("That can also be read as the MCP resource %s.", link.URI))
	}
	return lines
}
