package tools

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/writes"
)

func writingRig(t *testing.T) *rig {
	r := newRig(t, policy.Profile{})
	r.enforce(policy.Profile{Write: []string{r.root}, Writes: policy.WritesAllow})
	r.restart("filesystem")
	return r
}

func TestAChangeIsToldOfWhenItsRecordFails(t *testing.T) {
	r := writingRig(t)
	quiet := slog.New(slog.DiscardHandler)
	// The store looks at its clock once the call's start is on record.
	r.config.Writes = writes.Open(r.home, func() time.Time { r.config.Audit.Close(); return r.now }, quiet, r.config.Audit.Finish)
	r.restart("filesystem")
	result := r.want(request("write_file", with{"path": "f", "content": "new"}), Error, "The change was applied", "audit log")
	if got := must(os.ReadFile(filepath.Join(r.root, "f"))); string(got) != "new" || !strings.Contains(result.Text, "cofferdam undo "+result.Meta.CallID) {
		t.Errorf("the file holds %q, and the result says %s", got, result.Text)
	}

	var late []audit.Record
	for range 2 {
		store := writes.Open(r.home, time.Now, quiet, func(record audit.Record) error { late = append(late, record); return nil })
		if _, plan, err := store.Reverse(t.Context(), result.Meta.CallID); err != nil || plan.Len() != 1 {
			t.Fatalf("it cannot be undone: %v", err)
		}
	}
	if len(late) != 1 || len(late[0].Changes) != 1 || !strings.Contains(string(late[0].Arguments), result.Meta.CallID) {
		t.Errorf("later starts put on record %+v", late)
	}
}

func TestAnEditThatWouldGuessChangesNothing(t *testing.T) {
	r := writingRig(t)
	const text = "# coding: latin-1\na = 1\nb = 1\n"
	path := r.write("f.py", text)
	edit := func(old, replacement string) Request {
		return request("edit_file", with{"path": path, "edits": []with{{"oldText": "a =", "newText": "c ="}, {"oldText": old, "newText": replacement}}})
	}
	r.want(edit("= 1", "= 2"), Failed, "Nothing was changed. Edit 2 of 2", "2 places, on lines 2, 3")
	r.want(edit("", "x"), Failed, "oldText is empty")
	r.want(edit("b = 1", "b = 'café'"), Failed, "declares the encoding latin-1")
	r.want(request("write_file", with{"path": path, "content": text + "café"}), Failed, "Nothing was changed", "latin-1")
	if got := must(os.ReadFile(path)); string(got) != text {
		t.Errorf("the file holds %q", got)
	}
	r.want(edit("b = 1", "b = 2"), OK, "+c = 1\n+b = 2\n")
}
