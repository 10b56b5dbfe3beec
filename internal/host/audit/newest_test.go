package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheNewestComeFirst(t *testing.T) {
	home, now := t.TempDir(), time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	l := openLog(t, home, Config{Now: func() time.Time { return now }})
	const odd = "<b\u00f6b\u202e\">"
	for n, subject := range []string{"alice", odd, "alice", odd} {
		r := sample(fmt.Sprint(n))
		r.Subject = subject
		if err := l.Finish(r); err != nil {
			t.Fatal(err)
		}
		now = now.Add(10 * time.Hour)
	}
	for want, filter := range map[string]Filter{"321": {}, "31": {Subjects: []string{odd}}, "2": {CallID: "2"}, "": {Changes: true}} {
		var got string
		err := ReadNewest(home, filter, func(e Entry) bool {
			got += e.CallID
			return len(got) < 3
		})
		if got != want || err != nil {
			t.Errorf("%+v: got %q, want %q: %v", filter, got, want, err)
		}
	}
}

func TestLinesOfAnyLengthAreReadBackwards(t *testing.T) {
	lines, path := []string{"first", strings.Repeat("a", 900<<10), "", strings.Repeat("b", 256<<10-6), "torn"}, filepath.Join(t.TempDir(), "log")
	os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600)
	var got []string
	err := eachLineBackwards(path, func(line []byte) bool {
		got = append(got, string(line))
		return true
	})
	if slices.Reverse(got); err != nil || !slices.Equal(got, lines) {
		t.Errorf("got %d lines: %v", len(got), err)
	}
}
