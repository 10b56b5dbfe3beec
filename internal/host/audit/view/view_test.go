package view

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

func listed(t *testing.T, entries ...audit.Entry) string {
	t.Helper()
	var out strings.Builder
	list := NewList(&out, false)
	for _, e := range entries {
		if err := list.Add(e); err != nil {
			t.Fatal(err)
		}
	}
	if err := list.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func entry(event audit.Event, id string) (e audit.Entry) {
	e.Event, e.Call = event, audit.Call{CallID: id, Subject: "alice", Tool: "run_code", Arguments: json.RawMessage(`{"code":"a = 1\nprint(a)"}`)}
	if event == audit.EventCall {
		e.Outcome = "ok"
	}
	return e
}

func TestAListShowsAStartOnlyWithoutItsEnd(t *testing.T) {
	lines := strings.Split(listed(t, entry(audit.EventStart, "aaa"), entry(audit.EventStart, "bbb"), entry(audit.EventCall, "aaa")), "\n")
	for i, want := range []string{"CALL SUBJECT TOOL OUTCOME TOOK WHAT", `aaa alice run_code ok 0.0 ms a = 1\nprint(a)`, "bbb alice run_code start -"} {
		if len(lines) != 4 || !strings.Contains(strings.Join(strings.Fields(lines[i]), " "), want) {
			t.Errorf("line %d of %q lacks %q", i, lines, want)
		}
	}
}

func TestAStoryTellsEverything(t *testing.T) {
	end, exit := entry(audit.EventCall, "aaa"), 3
	end.Outcome, end.ExitCode, end.Isolation, end.Peak.MemoryBytes = "failed", &exit, "qemu", 12<<20
	end.Commands, end.FilesRead, end.FilesWritten, end.SecretsUsed = []string{"curl x"}, []string{"/in.csv"}, []string{"out.png"}, []string{"API_KEY"}
	end.Destinations = []audit.Destination{{Host: "a.example", Port: 443, Decision: audit.Denied, Rule: "no-rule"}}
	end.DNS, end.Alerts = []audit.Lookup{{Name: "b.example", Decision: audit.Allowed}}, []audit.Alert{{Kind: "dns", Detail: "many names"}}
	told := Story([]audit.Entry{entry(audit.EventStart, "aaa"), end})
	for _, want := range []string{
		"Started", "failed, exit code 3", "qemu", "memory 12 MiB", "    | a = 1\n    | print(a)\n", "curl x", "/in.csv", "out.png", "API_KEY",
		"denied   a.example:443, rule no-rule", "allowed  b.example", "dns: many names",
	} {
		if !strings.Contains(told, want) {
			t.Errorf("no %q in\n%s", want, told)
		}
	}
	if told := Story([]audit.Entry{entry(audit.EventStart, "aaa")}); !strings.Contains(told, "its server was killed") {
		t.Errorf("a start alone is told as\n%s", told)
	}
}

// fill puts text into every string of v, so that a new field is tested too.
func fill(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), text)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), text)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i), text)
			}
		}
	default:
	}
}

func TestNoTextCanForgeALineOrDriveTheTerminal(t *testing.T) {
	const hostile = "x\nFORGED\r\x1b[2J\x1b]0;title\a\u009b1m\u202e\u2028\b"
	for _, event := range []audit.Event{audit.EventStart, audit.EventAsked, audit.EventCall, audit.EventRefused} {
		var e audit.Entry
		fill(reflect.ValueOf(&e).Elem(), hostile)
		e.Event = event
		e.Arguments, _ = json.Marshal(map[string]string{"code": hostile, hostile: "\x1b[2J"})
		list := listed(t, e)
		if n := strings.Count(list, "\n"); n != 2 {
			t.Errorf("%s: the list has %d lines", event, n)
		}
		for line := range strings.SplitSeq(list+Session([]audit.Entry{e}), "\n") {
			if strings.ContainsFunc(line, neutralize.Invisible) || strings.HasPrefix(strings.TrimSpace(line), "FORGED") {
				t.Errorf("%s: printed %q", event, line)
			}
		}
	}
	if got := column("bob  read_file  ok"); got != `"bob  read_file  ok"` {
		t.Errorf("a subject passes for three columns: %s", got)
	}
}

func TestTheArgumentShownIsTheOneUsed(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"path":"readme.txt","path":"payroll.txt"}`:                            "[repeated argument] payroll.txt\n",
		`{"path":"readme.txt","p\u0061th":"payroll.txt"}`:                       "[repeated argument] payroll.txt\n",
		`{"path":"readme.txt/` + strings.Repeat("./", 200) + `../payroll.txt"}`: "/../payroll.txt\n",
	} {
		e := entry(audit.EventCall, "aaa")
		e.Arguments = json.RawMessage(arguments)
		if got := listed(t, e); !strings.HasSuffix(got, want) {
			t.Errorf("%s is listed as %s", arguments, got)
		}
		if told := Story([]audit.Entry{e}); strings.Contains(told, "path: readme.txt\n") {
			t.Errorf("%s is told as %s", arguments, told)
		}
	}
}

func TestASessionIsToldWhole(t *testing.T) {
	entries := []audit.Entry{entry(audit.EventStart, "aaa"), entry(audit.EventCall, "aaa"), entry(audit.EventCall, "bbb"), entry(audit.EventSessionEnd, "")}
	for i := range entries {
		entries[i].Session = &audit.Session{Name: "work", ID: "s1", Step: max(1, i)}
	}
	entries[2].Changes = []audit.Change{{Path: "/r/new.txt", After: "sha256:ab"}, {Path: "/r/old.txt", Before: "sha256:cd"}}
	entries[2].Approvals = []audit.Approval{{Kind: audit.ApprovalChange, Digest: "ef", Approved: true}}
	entries[3].Reason = "idle"
	rest := Session(entries)
	for _, want := range []string{
		"work, ID s1", "Calls     2", ", idle", "aaa", "work, call 1", "bbb", "work, call 2",
		"approved the change ef", `added    "/r/new.txt", now sha256:ab`, `removed  "/r/old.txt", was sha256:cd`,
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("no %q in its place in\n%s", want, Session(entries))
		}
	}
	if told := Session(entries[2:3]); !strings.Contains(told, "first call is not on record") || !strings.Contains(told, "it is open") {
		t.Errorf("a part is told as\n%s", told)
	}
	if got := listed(t, entries[2]); !strings.Contains(got, `[2 changed, session "work" call 2]`) {
		t.Errorf("listed as %s", got)
	}
}
