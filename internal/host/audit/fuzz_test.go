package audit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/neutralize"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// printAll reads a log as the commands do, and fails on anything unsafe to print.
func printAll(t *testing.T, home string) (entries []audit.Entry) {
	var printed strings.Builder
	list := view.NewList(&printed, false)
	check(t, audit.NewReader(home, audit.Filter{}).Read(func(e audit.Entry) error {
		if !json.Valid(e.JSON) {
			t.Errorf("printed as JSON: %q", e.JSON)
		}
		entries = append(entries, e)
		printed.WriteString(string(e.JSON) + "\n" + view.Story([]audit.Entry{e}))
		if e.Session != nil {
			printed.WriteString(view.Session([]audit.Entry{e}))
		}
		return list.Add(e)
	}))
	check(t, errors.Join(list.Flush(), audit.NewReader(home, audit.Filter{}).SkipToLast(1)))
	for line := range strings.Lines(printed.String()) {
		if !utf8.ValidString(line) || strings.ContainsFunc(strings.TrimSuffix(line, "\n"), neutralize.Invisible) {
			t.Errorf("unsafe to print: %q", line)
		}
	}
	return entries
}

// FuzzReader replaces a log's one file. Whatever it holds is safe to print, and
// fails verification unless the signed lines are still there, unchanged.
func FuzzReader(f *testing.F) {
	home := f.TempDir()
	l, err := audit.Open(home, audit.Config{Now: func() time.Time { return time.Unix(1e9, 0) }})
	check(f, err)
	call := audit.Call{CallID: "c", Tool: "read_file", Arguments: json.RawMessage(`{"path":"a"}`), Session: &audit.Session{Name: "s", ID: "1", Step: 1}}
	check(f, errors.Join(l.Started(f.Context(), call), l.Finish(audit.Record{Call: call, Outcome: "ok", Changes: []audit.Change{{Path: "a"}}}), l.Close()))
	path := filepath.Join(home, "audit", "000000000001-2001-09-09.jsonl")
	signed, err := os.ReadFile(path)
	check(f, err)

	f.Add(signed)
	f.Add([]byte(`{"event":"refused","kind":"k","remote":"r","suppressed":1}` + "\n"))
	f.Add([]byte(`{"event":"call","call_id":"é","isolation":"x","peak":{"memory_bytes":-1},"destinations":[{"port":1}],"dns":[{}]}` + "\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		check(t, os.WriteFile(path, text, 0o600))
		printAll(t, home)
		verdict, err := audit.Verify(home, audit.Trust{})
		check(t, err)
		tail, whole := bytes.CutPrefix(text, signed)
		if intact := whole && !bytes.Contains(tail, []byte("\n")); intact != (len(verdict.Problems) == 0) {
			t.Errorf("intact is %v, and the problems are %q", intact, verdict.Problems)
		}
	})
}

// FuzzArguments records what a caller sent, which must come back as one line.
func FuzzArguments(f *testing.F) {
	f.Add([]byte(`{"path":"a","p\u0061th":["eyJh.eyJz.sig",{"\u202e":1e3}]}`))
	f.Add([]byte("{\"code\":\n\"\xff\x7f\"}"))
	home := f.TempDir()
	f.Fuzz(func(t *testing.T, arguments []byte) {
		check(t, os.RemoveAll(home))
		l, err := audit.Open(home, audit.Config{})
		check(t, err)
		r := audit.Record{Call: audit.Call{CallID: "c", Tool: string(arguments), Arguments: arguments}, Outcome: "invalid"}
		check(t, errors.Join(l.Finish(r), l.Rejected(r), l.Close()))
		if entries := printAll(t, home); len(entries) != 2 || entries[0].Outcome != "invalid" || entries[1].Outcome != "invalid" {
			t.Errorf("read back %+v", entries)
		}
	})
}
