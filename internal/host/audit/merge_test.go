package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestSeveralLogsAreReadAsOne(t *testing.T) {
	parent, clock := t.TempDir(), new(clock)
	a, b := filepath.Join(parent, "a"), filepath.Join(parent, "b")
	logs := []*Log{openLog(t, a, Config{Now: clock.now}), openLog(t, b, Config{Now: clock.now})}
	write := func(which ...int) {
		for _, n := range which {
			clock.move(time.Second)
			must(t, logs[n].Finish(sample(fmt.Sprint(clock.now().Second()))))
		}
	}
	write(1, 0, 0, 1, 0)
	must(t, os.Mkdir(filepath.Join(parent, "other"), 0o700))
	homes, err := Homes([]string{parent, b + "/."})
	if _, none := Homes([]string{parent, filepath.Join(parent, "other")}); err != nil || none == nil || !slices.Equal(homes, []string{a, b}) {
		t.Fatalf("found %v, %v; and for a folder with no log, %v", homes, err, none)
	}
	want := func(m *Merged, want string) {
		t.Helper()
		var got string
		must(t, m.Read(func(e Entry) error {
			got += e.CallID + filepath.Base(e.Log) + " "
			return nil
		}))
		if got != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
	want(NewMerged(homes, Filter{}), "1b 2a 3a 4b 5a ")
	last := NewMerged(homes, Filter{})
	must(t, last.SkipToLast(2))
	want(last, "4b 5a ")
	write(1, 0)
	want(last, "6b 7a ")
}
