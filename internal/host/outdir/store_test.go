package outdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"
)

func newStore(t *testing.T) (*Store, *time.Time) {
	t.Helper()
	now := time.Now()
	s := NewStore(func() time.Time { return now })
	t.Cleanup(s.Close)
	return s, &now
}

// keep saves files that are given as a name and then its content.
func keep(s *Store, subject, callID string, files ...string) ([]Kept, int, string) {
	b := s.Begin(subject, callID)
	for ; len(files) > 0; files = files[2:] {
		w := b.Save(files[0])
		io.WriteString(w, files[1])
		w.Close()
	}
	return b.Finish(nil)
}

func content(s *Store, subject, callID, path string) string {
	_, file, err := s.Open(subject, callID, path)
	if errors.Is(err, fs.ErrNotExist) {
		return "missing"
	}
	data, _ := io.ReadAll(file)
	return string(data)
}

func TestAStoreKeepsFilesForTheirSubjectForAWhile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	s, now := newStore(t)
	kept, _, _ := keep(s, "ann", "1", "a$", "one", "a;", "two", "a&/b", "\x00", "../.rc", "")
	var got []string
	for _, file := range kept {
		got = append(got, fmt.Sprintf("%s %q %v", file.Path, content(s, "ann", "1", file.Path), file.Text))
	}
	if got, want := strings.Join(got, ", "), `a_ "one" true, a_-2 "two" true, a_-3/b "\x00" false, _rc "" true`; got != want {
		t.Errorf("kept %s, want %s", got, want)
	}
	if names, _ := os.ReadDir(temp); len(names) > 0 {
		t.Errorf("a restart would leave %v", names)
	}
	if content(s, "bob", "1", "a_") != "missing" || len(s.List("bob")) > 0 || len(s.List("ann")) != 4 {
		t.Error("the files are not just their subject's")
	}
	if *now = now.Add(Lifetime); content(s, "ann", "1", "a_") != "missing" || len(s.List("ann")) > 0 {
		t.Error("the files did not lapse")
	}
}

func TestOnlyWholeFilesAreKept(t *testing.T) {
	s, _ := newStore(t)
	b := s.Begin("ann", "1")
	io.WriteString(b.Save("cut"), "half of it")
	whole := b.Save("whole")
	io.WriteString(whole, "all")
	whole.Close()
	io.WriteString(b.Save("last"), "half")
	if content(s, "ann", "1", "whole") != "missing" {
		t.Error("a file could be read while its call was running")
	}
	if kept, lost, reason := b.Finish(nil); len(kept) != 1 || lost != 2 || !strings.Contains(reason, "whole") || content(s, "ann", "1", "whole") != "all" {
		t.Errorf("kept %+v, lost %d: %s", kept, lost, reason)
	}
}

func TestRoomIsMadeAtTheCostOfWhoeverHoldsMost(t *testing.T) {
	s, _ := newStore(t)
	s.subjectBytes, s.storeBytes = 10, 16
	keep(s, "bob", "b1", "f", "bob")
	keep(s, "ann", "a1", "f", "11111")
	keep(s, "ann", "a2", "f", "22222")
	keep(s, "ann", "a3", "f", "33333") // past her own room
	keep(s, "cy", "c1", "f", "ccccc")  // past the store's
	if kept, lost, reason := keep(s, "dee", "d1", "big", "12345678901", "f", "d"); len(kept) != 1 || lost != 1 || !strings.Contains(reason, "room") {
		t.Errorf("kept %+v, lost %d: %s", kept, lost, reason)
	}
	got := []string{
		content(s, "bob", "b1", "f"), content(s, "ann", "a1", "f"), content(s, "ann", "a2", "f"), content(s, "ann", "a3", "f"),
		content(s, "cy", "c1", "f"), content(s, "dee", "d1", "f"),
	}
	if got, want := strings.Join(got, " "), "bob missing missing 33333 ccccc d"; got != want {
		t.Errorf("the store holds %s, want %s", got, want)
	}

	for i := range 2 * maxSubjectCalls {
		keep(s, "eve", fmt.Sprint(i), "f", "")
	}
	if n := len(s.List("eve")); n != maxSubjectCalls || content(s, "bob", "b1", "f") != "bob" {
		t.Errorf("after a flood its subject holds %d calls' files", n)
	}
}
