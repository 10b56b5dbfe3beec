package audit

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"
)

func seqs(t *testing.T, r *Reader) string {
	t.Helper()
	var numbers []int64
	for _, e := range entries(t, r) {
		numbers = append(numbers, e.Seq)
	}
	return fmt.Sprint(numbers)
}

func TestFilters(t *testing.T) {
	home, clock := t.TempDir(), new(clock)
	l := openLog(t, home, Config{Now: clock.now})
	noon, denied := clock.now(), sample("bbb")
	denied.Subject, denied.Tool, denied.Outcome, denied.Alerts = "bob", "fetch_url", "denied", []Alert{{Kind: AlertEgress}}
	denied.Reason = "mentions aaa"
	must(t, errors.Join(l.Started(t.Context(), sample("aaa").Call), l.Finish(sample("aaa"))))
	clock.move(day)
	must(t, l.Finish(denied))
	clock.move(time.Hour)
	l.Refused(Refusal{Kind: "token"})

	for _, c := range []struct {
		filter Filter
		want   string
	}{
		{Filter{}, "[1 2 3 4]"},
		{Filter{Subjects: []string{"alice"}}, "[1 2]"},
		{Filter{Tools: []string{"fetch_url"}}, "[3]"},
		{Filter{Statuses: []string{"ok", "refused"}}, "[2 4]"},
		{Filter{Subjects: []string{"bob"}, Statuses: []string{"ok"}}, "[]"},
		{Filter{CallID: "aa"}, "[1 2]"},
		{Filter{Alerts: true}, "[3]"},
		{Filter{Since: noon.Add(day)}, "[3 4]"},
		{Filter{Until: noon.Add(day + time.Minute)}, "[1 2 3]"},
	} {
		if got := seqs(t, NewReader(home, c.filter)); got != c.want {
			t.Errorf("%+v picks %s, want %s", c.filter, got, c.want)
		}
	}
	for n, want := range []string{"[]", "[4]", "[3 4]", "[1 2 3 4]", "[1 2 3 4]"} {
		r := NewReader(home, Filter{})
		must(t, r.SkipToLast(n))
		if got := seqs(t, r); got != want {
			t.Errorf("the last %d are %s, want %s", n, got, want)
		}
	}
}

func TestAReaderFollowsThroughRotationAndRepair(t *testing.T) {
	home, clock := t.TempDir(), new(clock)
	r := NewReader(home, Filter{})
	want := func(want string) {
		t.Helper()
		if got := seqs(t, r); got != want || r.Unreadable > 0 {
			t.Fatalf("read %s and %d unreadable, want %s", got, r.Unreadable, want)
		}
	}
	want("[]")
	l := openLog(t, home, Config{Now: clock.now, Sync: SyncAlways})
	finish(t, l, 1)
	path := files(t, home)[0]
	must(t, os.WriteFile(path, append(read(t, path), `{"v":1,"se`...), 0o600))
	want("[1]")
	finish(t, l, 1)
	clock.move(day)
	finish(t, l, 1)
	want("[2 3 4]")
	want("[]")
}
