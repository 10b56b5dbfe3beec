package review

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

const (
	// recent bounds how much of the log a request can have read.
	recent = 7 * 24 * time.Hour
	// A page lists maxCalls, with at most maxItems of each one's changes, requests and files.
	maxCalls, maxItems = 40, 8
)

// A call is a past one that this person may see.
type call struct {
	audit.Entry
	// grant is nil for the operator.
	grant *policy.Grant

	What    string
	Changed some[audit.Change]
	Sent    some[audit.Destination]
	Files   some[file]
	// Link is the query that names it.
	Link             string
	Undone, Undoable bool
}

// some is the first of several things.
type some[T any] struct {
	Items []T
	More  int
}

func first[T any](all []T, most int) some[T] {
	return some[T]{all[:min(len(all), most)], max(len(all)-most, 0)}
}

// mayHave is the one check of whether a call is this person's business.
func (v *visit) mayHave(e audit.Entry) (_ call, ok bool) {
	if v.who.IsOperator() {
		return call{Entry: e}, true
	}
	grant := v.config.Questions.Standing(v.who, e.Call)
	return call{Entry: e, grant: grant}, grant != nil && touched(e, grant).Lacking(grant) == ""
}

// touched is what a record tells of. Hosts count only against a token that names its
// own, since a record does not say which rules, or whose yes, allowed them.
func touched(e audit.Entry, grant *policy.Grant) (o kept.Origin) {
	paths := slices.DeleteFunc(slices.Clone(e.FilesRead), func(path string) bool { return !filepath.IsAbs(path) })
	for _, change := range e.Changes {
		paths = append(paths, change.Path)
	}
	o.Files = grant.Folders().Used(paths)
	for _, d := range e.Destinations {
		if grant.Caller.Hosts != nil && view.Left(d) {
			o.Network.Hosts = append(o.Network.Hosts, egress.UsedHost{Target: hosts.Target{Host: d.Host, Port: uint16(d.Port)}, ByCode: e.Tool != auth.FetchURL})
		}
	}
	return o
}

func (v *visit) describe(c call, most int) call {
	query := url.Values{"call": {c.CallID}}
	if v.config.Peers != nil {
		query.Set("replica", v.config.Peers.Self())
	}
	c.Link = "?" + query.Encode()
	if c.What, _ = view.MainArgument(c.Arguments); about(c.Entry) != "" {
		c.What = "of call " + shortID(about(c.Entry))
	}
	c.Changed, c.Files = first(c.Changes, most), first(v.files(c), most)
	c.Sent = first(slices.DeleteFunc(slices.Clone(c.Destinations), func(d audit.Destination) bool { return !view.Left(d) }), most)
	c.Undoable = len(c.Changes) > 0 && !c.Undone && c.mayUndo() && v.config.Writes.Holds(c.CallID)
	return c
}

// about is the ID of the earlier call that one names.
func about(e audit.Entry) string {
	var arguments struct {
		CallID string `json:"call_id"`
	}
	if json.Unmarshal(e.Arguments, &arguments) != nil || uuid.Validate(arguments.CallID) != nil {
		return ""
	}
	return arguments.CallID
}

// A listing is one page of calls.
type listing struct {
	Only  string
	Calls []call
	Hosts []view.Host
	// Older is the query for the next page, if there may be one.
	Older string
	// Partial says that other replicas have calls of their own.
	Partial bool
}

func (v *visit) list() (*listing, error) {
	subjects, err := v.config.Questions.Subjects(v.who)
	if err != nil {
		return nil, err
	}
	l := &listing{Only: v.r.Form.Get("only"), Partial: v.config.Peers != nil}
	filter := audit.Filter{Subjects: subjects, Since: v.config.Now().Add(-recent), Changes: l.Only == "changed"}
	filter.Until, _ = time.Parse(time.RFC3339Nano, v.r.Form.Get("before")) // or else from now
	var sent view.Sent
	undone := map[string]bool{}
	err = audit.ReadNewest(v.config.Home, filter, func(e audit.Entry) bool {
		if !l.wants(e) {
			return v.ctx().Err() == nil
		}
		c, ok := v.mayHave(e)
		if !ok {
			return v.ctx().Err() == nil
		}
		if len(l.Calls) == maxCalls {
			l.Older = "?" + url.Values{"only": {l.Only}, "before": {l.Calls[maxCalls-1].Time.Format(time.RFC3339Nano)}}.Encode()
			return false
		}
		if c.Undone = undone[e.CallID]; e.Tool == writes.UndoTool && e.Outcome == "ok" && !c.Undone {
			undone[about(e)] = true
		}
		sent.Add(e)
		l.Calls = append(l.Calls, v.describe(c, maxItems))
		return true
	})
	l.Hosts = sent.Hosts()
	return l, err
}

// wants takes a call that stopped to ask only if something had left by then.
func (l *listing) wants(e audit.Entry) bool {
	sent := slices.ContainsFunc(e.Destinations, view.Left)
	if e.Event != audit.EventCall && (e.Event != audit.EventAsked || !sent) || e.Tool == downloadTool && e.Outcome == "ok" {
		return false
	}
	return (l.Only != "sent" || sent) && (l.Only != "files" || e.Outputs > 0)
}

func (v *visit) showAll() (err error) {
	s := screen{Did: v.r.Form.Get("did")}
	if s.Listing, err = v.list(); err != nil {
		return err
	}
	if s.Questions, err = v.waiting(); err == nil {
		v.render(http.StatusOK, s)
	}
	return err
}

var errNoCall = &Problem{http.StatusNotFound, "There is no such call: it is too old, or another subject's."}

// withTheCall does something with the call that the request names.
func (v *visit) withTheCall(action string) error {
	if replica := v.r.Form.Get("replica"); replica != "" && v.config.Peers != nil && replica != v.config.Peers.Self() {
		return v.relay(replica, action)
	}
	id := v.r.Form.Get("call")
	if uuid.Validate(id) != nil {
		return errNoCall
	}
	var c call
	var ok bool
	err := audit.ReadNewest(v.config.Home, audit.Filter{CallID: id, Since: v.config.Now().Add(-recent)}, func(e audit.Entry) bool {
		if e.Event != audit.EventCall && e.Event != audit.EventAsked {
			return true
		}
		// A late or replayed answer can add a record under the same ID, which has done nothing.
		if found, may := v.mayHave(e); may && (!ok || did(e)) {
			c, ok = found, true
		}
		return !did(e)
	})
	switch {
	case err != nil || !ok:
		return cmp.Or(err, error(errNoCall))
	case action == "undo":
		return v.undo(c)
	case action == "download":
		return v.download(c, v.r.Form.Get("file"))
	}
	v.render(http.StatusOK, screen{Call: new(v.describe(c, pageLines))})
	return nil
}

func did(e audit.Entry) bool { return len(e.Changes)+len(e.Destinations)+e.Outputs > 0 }

// mayUndo holds a token to the folders that its profile may change now.
func (c call) mayUndo() bool {
	if c.grant == nil {
		return true
	}
	to := c.grant.Writable().Writer()
	return c.grant.Tool(auth.WriteFile).Verdict == policy.Allow &&
		!slices.ContainsFunc(c.Changes, func(change audit.Change) bool { return to.Judge(change.Path, roots.State{}) != nil })
}

// by is the start of the record of what this person does about a call.
func (v *visit) by(c call) audit.Call {
	by := v.who.Record()
	if c.grant != nil {
		by.Profile = c.grant.Name
	}
	return by
}

func (v *visit) undo(c call) error {
	if !c.mayUndo() {
		return v.refuse("scope", "undo "+c.CallID, "Nothing was put back: this token's profile may not change those files.")
	}
	if len(c.Changes) == 0 || !v.config.Writes.Holds(c.CallID) {
		return &Problem{http.StatusNotFound, "Nothing was put back: that call changed no files, or is no longer in the journal."}
	}
	undo, err := v.config.Writes.Undo(v.ctx(), v.config.Audit, v.by(c), c.CallID)
	why, explained := errors.AsType[*roots.Error](err)
	switch {
	case err == nil && len(undo.Summary) == 0:
		return v.goTo("?did=nothing")
	case err == nil:
		return v.goTo("?did=undo")
	case len(undo.Stuck) > 0:
		v.config.Log.Error("an undo failed", "error", err)
		return &Problem{http.StatusConflict, "The undo failed part of the way. The list of calls shows what it has left changed."}
	case explained:
		return &Problem{http.StatusConflict, "Nothing was put back: " + why.Error()}
	}
	return err
}
