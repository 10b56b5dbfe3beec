package view

import (
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/host/audit"
)

// Session tells a lasting box's life: each call in the order that it was first
// recorded, since each could use what the earlier ones left. There must be at
// least one entry, and all must have the same Session.ID.
func Session(entries []audit.Entry) string {
	var order []string
	calls := map[string][]audit.Entry{}
	var s story
	first := entries[0]
	s.fact("Session", first.Session.Name, "ID "+first.Session.ID)
	s.fact("Owner", first.Subject, labelled("issuer", first.Issuer))
	for _, e := range entries {
		if e.CallID == "" {
			continue
		}
		if calls[e.CallID] == nil {
			order = append(order, e.CallID)
		}
		calls[e.CallID] = append(calls[e.CallID], e)
	}
	s.fact("Calls", strconv.Itoa(len(order)))
	if !slices.ContainsFunc(entries, func(e audit.Entry) bool { return e.Session.Step == 1 }) {
		s.fact("Note", "its first call is not on record; retention may have deleted it")
	}
	if n := slices.IndexFunc(entries, func(e audit.Entry) bool { return e.Event == audit.EventSessionEnd }); n >= 0 {
		s.fact("Ended", when(entries[n]), entries[n].Reason)
	} else {
		s.fact("Ended", "not on record: it is open, or its server was killed")
	}
	for _, id := range order {
		s.WriteString("\n" + strings.Repeat("-", 72) + "\n" + Story(calls[id]))
	}
	return s.String()
}
