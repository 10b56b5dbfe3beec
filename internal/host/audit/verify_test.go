package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func wantProblem(t *testing.T, home string, trust Trust, want string) {
	t.Helper()
	for _, boot := range []string{thisBoot, nextBoot} {
		v, err := verify(place(home), trust, boot)
		if must(t, err); len(v.Problems) == 0 || !strings.Contains(strings.Join(v.Problems, "\n"), want) {
			t.Errorf("in %s: problems %q, want one with %q", boot, v.Problems, want)
		}
	}
}

// threeFiles writes lines 1 to 9, three to a day.
func threeFiles(t *testing.T) (home string, l *Log, c *clock) {
	home, c = t.TempDir(), new(clock)
	l = openLog(t, home, Config{Now: c.now, Sync: SyncAlways})
	for range 3 {
		c.move(24 * time.Hour)
		finish(t, l, 3)
	}
	wantIntact(t, home, thisBoot)
	return home, l, c
}

type tampering func(t *testing.T, home string)

func editing(file int, change func(lines []string) []string) tampering {
	return func(t *testing.T, home string) {
		path := files(t, home)[file]
		lines := change(slices.Collect(strings.Lines(string(read(t, path)))))
		must(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o600))
	}
}

func replacing(file, line int, from, to string) tampering {
	return editing(file, func(lines []string) []string {
		lines[line] = strings.Replace(lines[line], from, to, 1)
		return lines
	})
}

func removingFile(file int) tampering {
	return func(t *testing.T, home string) { must(t, os.Remove(files(t, home)[file])) }
}

func removing(name string) tampering {
	return func(t *testing.T, home string) { must(t, os.RemoveAll(filepath.Join(home, name))) }
}

func all(steps ...tampering) tampering {
	return func(t *testing.T, home string) {
		for _, step := range steps {
			step(t, home)
		}
	}
}

// forge is the best that can be done without the key: a line with a true hash.
func forge(after string) string {
	previous := parseLink([]byte(after), key{})
	line, _ := sealLine(key{mac: []byte("a guess")}, position{Seq: previous.seq, Hash: previous.hash}, previous.time, EventCall, []byte(`"outcome":"ok"`))
	return string(line)
}

func TestTamperingIsCaughtAndNoServerSignsItAway(t *testing.T) {
	dropLast := editing(2, func(l []string) []string { return l[:2] })
	forgeLast := editing(2, func(l []string) []string { return append(l[:2], forge(l[1])) })
	for name, c := range map[string]struct {
		tamper tampering
		want   string
	}{
		"edited":                 {replacing(1, 1, "alice", "mallo"), ":2: #5 was changed"},
		"last edited":            {replacing(2, 2, "alice", "mallo"), "#9 was changed"},
		"last made longer":       {replacing(2, 2, "alice", "mallory"), "#9 was changed"},
		"last made shorter":      {replacing(2, 2, "alice", "bob"), "#9 was changed"},
		"last cut short":         {replacing(2, 2, "}\n", ""), "#9 is missing from the end"},
		"rehashed":               {forgeLast, "#9 was changed"},
		"appended":               {editing(2, func(l []string) []string { return append(l, forge(l[2])) }), "#10 was changed"},
		"repeated":               {editing(2, func(l []string) []string { return append(l, l[2]) }), "#9 is out of order or repeated"},
		"blank line":             {replacing(0, 0, "\n", "\n\n"), "not written by a server"},
		"reordered":              {editing(1, func(l []string) []string { return []string{l[1], l[0], l[2]} }), "#4 is out of order"},
		"last two reordered":     {editing(2, func(l []string) []string { return []string{l[0], l[2], l[1]} }), "#8 is out of order"},
		"first removed":          {editing(0, func(l []string) []string { return l[1:] }), "#1 is missing before"},
		"one removed":            {editing(1, func(l []string) []string { return slices.Delete(l, 1, 2) }), "#5 is missing before"},
		"last removed":           {dropLast, "#9 is missing from the end"},
		"last file emptied":      {editing(2, func([]string) []string { return nil }), "#7 to #9 are missing from the end"},
		"first file removed":     {removingFile(0), "#1 to #3 are missing"},
		"middle file removed":    {removingFile(1), "#4 to #6 are missing"},
		"last file removed":      {removingFile(2), "#7 to #9 are missing from the end"},
		"folder removed":         {removing("audit"), "#1 to #9 are missing from the end"},
		"checkpoint removed":     {all(dropLast, removing("audit.checkpoint")), "checkpoint is missing"},
		"all but key removed":    {all(removing("audit"), removing("audit.checkpoint")), "checkpoint is missing"},
		"key and signature gone": {all(dropLast, removing("audit.key"), removing("audit.checkpoint")), "audit.key is missing"},
		"checkpoint edited": {all(dropLast, func(t *testing.T, home string) {
			path := place(home).checkpoint()
			must(t, os.WriteFile(path, bytes.ReplaceAll(read(t, path), []byte(`"seq":9`), []byte(`"seq":8`)), 0o600))
		}), "signature"},
		"file added": {func(t *testing.T, home string) {
			must(t, os.WriteFile(place(home).segment("extra.jsonl"), []byte("{}\n"), 0o600))
		}, "extra.jsonl is not one of"},
		"file hidden from --since": {func(t *testing.T, home string) {
			path := files(t, home)[1]
			must(t, os.Rename(path, strings.Replace(path, "-2026-", "-2020-", 1)))
		}, "another day's file"},
	} {
		for _, restarted := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				home, l, clock := threeFiles(t)
				c.tamper(t, home)
				wantProblem(t, home, Trust{}, c.want)
				if restarted {
					abandon(l)
					l = openLog(t, home, Config{Now: clock.now})
				}
				must(t, errors.Join(l.Finish(sample("later")), l.Close()))
				wantProblem(t, home, Trust{}, "")
				if len(entries(t, NewReader(home, Filter{CallID: "later"}))) != 1 {
					t.Error("the next call is not on record")
				}
			})
		}
	}
}

func TestRemovingTheLastLineIsCaughtBeforeAnySync(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	finish(t, l, 3)
	abandon(l)
	editing(0, func(l []string) []string { return l[:2] })(t, home)
	if v, err := verify(place(home), Trust{}, thisBoot); err != nil || !slices.Contains(v.Problems, "#3 is missing from the end") {
		t.Errorf("%v %q", err, v.Problems)
	}
}

func TestEveryByteIsCovered(t *testing.T) {
	home := t.TempDir()
	l := openLog(t, home, Config{})
	must(t, errors.Join(l.Started(t.Context(), sample("c").Call), l.Finish(sample("c")), l.Close()))
	path := files(t, home)[0]
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	for i, b := range read(t, path) {
		_, writeErr := f.WriteAt([]byte{b ^ 1}, int64(i))
		v, verifyErr := verify(place(home), Trust{}, thisBoot)
		_, restoreErr := f.WriteAt([]byte{b}, int64(i))
		if must(t, errors.Join(writeErr, verifyErr, restoreErr)); len(v.Problems) == 0 {
			t.Fatalf("byte %d can be changed", i)
		}
	}
	wantIntact(t, home, thisBoot)
}

func TestACopyIsCheckedByThePublicKeyAlone(t *testing.T) {
	home, l, _ := threeFiles(t)
	must(t, l.Close())
	trust := Trust{PublicKey: wantIntact(t, home, thisBoot).PublicKey}
	removing("audit.key")(t, home)
	if v, err := verify(place(home), trust, nextBoot); err != nil || len(v.Problems) > 0 {
		t.Fatalf("%v %q", err, v.Problems)
	}
	wantProblem(t, home, Trust{PublicKey: strings.Repeat("ab", 32)}, "signature")
	editing(2, func(l []string) []string { return append(l, forge(l[2])) })(t, home)
	wantProblem(t, home, trust, "does not cover")
	editing(2, func(l []string) []string { return append(l[:2], forge(l[1])) })(t, home)
	wantProblem(t, home, trust, "#9 is not the line that the checkpoint signs for")
}

func TestOnlyAnAnchorOrARunningServerCatchesARollback(t *testing.T) {
	home, l, _ := threeFiles(t)
	old, early := read(t, place(home).checkpoint()), wantIntact(t, home, thisBoot).Head
	finish(t, l, 1)
	late := wantIntact(t, home, thisBoot).Head
	editing(2, func(l []string) []string { return l[:3] })(t, home)
	must(t, os.WriteFile(place(home).checkpoint(), old, 0o600))

	if v, err := verify(place(home), Trust{Anchor: early}, thisBoot); err != nil || len(v.Problems) > 0 {
		t.Fatalf("%v %q", err, v.Problems)
	}
	wantProblem(t, home, Trust{Anchor: late}, "anchor")
	finish(t, l, 1)
	wantProblem(t, home, Trust{}, "may have been removed")
}

func TestAHomeWithoutALogDoesNotPass(t *testing.T) {
	home := t.TempDir()
	if _, err := Verify(home, Trust{}); err == nil || !strings.Contains(err.Error(), "--home") {
		t.Errorf("got %v", err)
	}
	openLog(t, home, Config{})
	wantIntact(t, home, thisBoot)
}
