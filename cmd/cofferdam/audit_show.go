//go:build linux && (amd64 || arm64)

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/config"
)

type auditShow struct {
	CallID  string `arg:"" name:"call-id" help:"The ID of a call or a session, or its first digits."`
	Session bool   `help:"Tell every call of the session that this call was in."`
}

func (c *auditShow) Run(parent *auditCommand, places config.Places) error {
	if c.CallID == "" {
		return errors.New("the call ID is empty; `cofferdam audit` lists them")
	}
	homes, err := parent.homes(places)
	if err != nil {
		return err
	}
	entries, tell, err := c.find(parent, homes)
	switch {
	case err != nil:
		return err
	case len(entries) == 0:
		return fmt.Errorf("the audit log of %s has no call %q; `cofferdam audit` lists them", strings.Join(homes, ", "), c.CallID)
	case !parent.JSON:
		fmt.Print(tell(entries))
		return nil
	}
	for _, e := range entries {
		fmt.Printf("%s\n", e.JSON)
	}
	return nil
}

func (c *auditShow) find(parent *auditCommand, homes []string) (_ []audit.Entry, tell func([]audit.Entry) string, _ error) {
	call, err := c.readOne(parent, audit.NewMerged(homes, audit.Filter{CallID: strings.ToLower(c.CallID)}), func(e audit.Entry) string { return e.CallID })
	if err != nil || len(call) > 0 && !c.Session {
		return call, view.Story, err
	}
	id := c.CallID
	if len(call) > 0 {
		n := slices.IndexFunc(call, func(e audit.Entry) bool { return e.Session != nil && e.Session.ID != "" })
		if n < 0 {
			return nil, nil, fmt.Errorf("the call %q was in no session; leave out --session", c.CallID)
		}
		id = call[n].Session.ID
	}
	session, err := c.readOne(parent, audit.NewMerged(homes, audit.Filter{SessionID: id}), func(e audit.Entry) string { return e.Session.ID })
	return session, view.Session, err
}

// readOne returns the entries of logs, which must all have the same ID.
func (c *auditShow) readOne(parent *auditCommand, logs *audit.Merged, id func(audit.Entry) string) (entries []audit.Entry, err error) {
	err = parent.read(logs, func(e audit.Entry) error {
		if len(entries) > 0 && id(entries[0]) != id(e) {
			return fmt.Errorf("more than one ID begins with %q; give more of it", c.CallID)
		}
		entries = append(entries, e)
		return nil
	})
	return entries, err
}
