package outdir

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

// bundle saves files that are given as a name and then its content.
func bundle(t *testing.T, room int64, files ...string) *Bundle {
	b := NewBundle(room)
	t.Cleanup(func() { b.Close() })
	for ; len(files) > 0; files = files[2:] {
		w := b.Save(files[0])
		io.WriteString(w, files[1])
		w.Close()
	}
	return b
}

func contents(b *Bundle) string {
	var all []string
	for _, file := range b.Files() {
		_, content, _ := b.Open(file.Path)
		data, _ := io.ReadAll(content)
		all = append(all, fmt.Sprintf("%s %q %v", file.Path, data, file.Text))
	}
	return strings.Join(all, ", ")
}

func TestABundleHasSafeNamesAndNoneOnTheHost(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	b := bundle(t, 100, "a$", "one", "a;", "two", "a&/b", "\x00", "../.rc", "")
	b.Finish()
	if got, want := contents(b), `a_ "one" true, a_-2 "two" true, a_-3/b "\x00" false, _rc "" true`; got != want {
		t.Errorf("kept %s, want %s", got, want)
	}
	if names, _ := os.ReadDir(temp); len(names) > 0 {
		t.Errorf("a restart would leave %v", names)
	}
}

func TestOnlyWholeFilesAreKept(t *testing.T) {
	b := bundle(t, 100)
	io.WriteString(b.Save("cut"), "half of it")
	whole := b.Save("whole")
	io.WriteString(whole, "all")
	whole.Close()
	io.WriteString(b.Save("last"), "half")
	if lost, reason := b.Finish(); lost != 2 || !strings.Contains(reason, "whole") || contents(b) != `whole "all" true` {
		t.Errorf("kept %s, lost %d: %s", contents(b), lost, reason)
	}
}

func TestAFilePastTheRoomCostsOnlyItself(t *testing.T) {
	b := bundle(t, 10, "big", "12345678901", "f", "d")
	if lost, reason := b.Finish(); lost != 1 || !strings.Contains(reason, "room") || contents(b) != `f "d" true` {
		t.Errorf("kept %s, lost %d: %s", contents(b), lost, reason)
	}
}
