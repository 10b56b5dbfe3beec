package writes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
)

// once has do run before the first step at which a path holds entry.
func (r *rig) once(path, entry string, do func() error) {
	var ran bool
	r.store.beforeStep = func() error {
		if ran || r.look()[path] != entry {
			return nil
		}
		ran = true
		return do()
	}
}

func TestAFailedPlanTellsWhatItHasLeftChanged(t *testing.T) {
	r := newRig(t, picture{"a": "644 old", "b": "644 old", "c": "644 old"})
	plan, id := r.plan(picture{"a": "644 new", "b": "644 new", "c": "644 new"}), uuid.NewString()
	r.once("b", "644 new", func() error {
		r.appendTo("a", " theirs")
		r.appendTo("c", " theirs")
		return nil
	})
	wantError(t, r.store.Apply(t.Context(), id, plan), `/c": it has changed on the host`)
	o := plan.Outcome
	if !slices.Equal(o.Stuck, []string{r.dir + "/a"}) || len(o.SetAside) != 1 || o.SetAside[0].Path != r.dir+"/a" || !o.Undoable {
		t.Fatalf("the outcome is %+v", o)
	}
	kept, sum := o.SetAside[0].Kept, func(text string) string { return recorded(File([]byte(text), 0)) }
	if got, want := fmt.Sprint(o.Changes), fmt.Sprintf("[{%s/a %s %s } {%s  %[2]s }]", r.dir, sum("old"), sum("new theirs"), kept); got != want {
		t.Errorf("the record is %s, want %s", got, want)
	}
	kept = filepath.Base(kept)
	r.want(picture{"a": "644 new theirs", "b": "644 old", "c": "644 old theirs", kept: "644 old"})

	r.restart()
	must(t, r.undo(id))
	r.want(picture{"a": "644 old", "b": "644 old", "c": "644 old theirs", kept: "644 old", strings.Replace(kept, ".kept", ".undone.kept", 1): "644 new theirs"})
}

func TestAnEntryGoesOnlyWhenEveryPathIsAsItWas(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig)
		stuck     int
	}{
		"nobody interferes": {func(*rig) {}, 0},
		"the old file is lost": {func(r *rig) {
			drafts, _ := filepath.Glob(r.dir + "/.cofferdam-*")
			for _, draft := range drafts {
				must(r.T, os.Remove(draft))
			}
		}, 2},
		"the removed file is made again": {func(r *rig) { r.put(picture{"gone": "644 theirs"}) }, 1},
		"the new file is added to":       {func(r *rig) { r.appendTo("new/f", " theirs") }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			before := picture{"edit": "644 old", "gone": "644 old"}
			r := newRig(t, before)
			plan, id := r.plan(picture{"edit": "644 new", "gone": "", "new/f": "644 new"}), uuid.NewString()
			r.once("new/f", "644 new", func() error { c.meanwhile(r); return syscall.EIO })
			if err := r.store.Apply(t.Context(), id, plan); !errors.Is(err, syscall.EIO) || len(plan.Outcome.Stuck) != c.stuck {
				t.Fatalf("%v, with the outcome %+v", err, plan.Outcome)
			}
			if err := r.undo(id); plan.Outcome.Undoable != (c.stuck > 0) || plan.Outcome.Undoable != (err == nil) {
				t.Fatalf("undo: %v, after the outcome %+v", err, plan.Outcome)
			}
			theirs, _ := filepath.Glob(r.dir + "/*.undone.kept")
			if kept, _ := filepath.Glob(r.dir + "/*.kept"); len(theirs) == 1 && strings.HasSuffix(r.look()[filepath.Base(theirs[0])], "theirs") {
				for _, path := range kept {
					must(t, os.Remove(path))
				}
			}
			r.want(before)
		})
	}
}

func TestAPlanThatCannotBeTakenBackSaysHowFarItGot(t *testing.T) {
	r := newRig(t, picture{"a": "644 old", "b": "644 old"})
	plan := r.plan(picture{"a": "644 new", "b": "644 new"})
	r.store.beforeStep = func() error { return map[string]error{"644 new": syscall.EIO}[r.look()["a"]] }
	if err := r.store.Apply(t.Context(), uuid.NewString(), plan); !errors.Is(err, ErrHalfDone) || !slices.Equal(plan.Outcome.Stuck, []string{r.dir + "/a"}) {
		t.Fatalf("%v, with the outcome %+v", err, plan.Outcome)
	}
}

func TestAPlanThatHoldsTellsWhatItHasSetAside(t *testing.T) {
	r := newRig(t, picture{"a": "644 old", "b": "644 old"})
	plan := r.plan(picture{"a": "644 new", "b": "644 new"})
	r.once("b", "644 new", func() error {
		drafts, _ := filepath.Glob(r.dir + "/.cofferdam-*-0")
		r.appendTo(filepath.Base(drafts[0]), " theirs")
		return nil
	})
	r.apply(plan)
	if o := plan.Outcome; len(o.SetAside) != 1 || len(o.Changes) != 3 || len(o.Stuck) != 0 {
		t.Fatalf("the outcome is %+v", o)
	}
	r.want(picture{"a": "644 new", "b": "644 new", filepath.Base(plan.Outcome.SetAside[0].Kept): "644 old theirs"})
}

func TestTheLargestHolderOfTheJournalGivesWay(t *testing.T) {
	for name, c := range map[string]struct {
		most bound
		// Each of the calls is an owner and the kilobytes that it replaces. Kept are indexes.
		calls []string
		kept  []int
	}{
		"of bytes":             {bound{100, 30 << 10, time.Hour}, []string{"a1", "a1", "a1", "a1", "b9", "b9", "b9", "b9"}, []int{0, 1, 2, 3, 6, 7}},
		"of entries":           {bound{4, 1 << 20, time.Hour}, []string{"a9", "b1", "b1", "b1", "b1", "c1"}, []int{0, 3, 4, 5}},
		"but never the newest": {bound{100, 12 << 10, time.Hour}, []string{"a1", "a1", "b9"}, []int{1, 2}},
	} {
		r := newRig(t, nil)
		var ids []string
		for i, call := range c.calls {
			r.put(picture{"f": "644 " + strings.Repeat("x", int(call[1]-'0')<<10)})
			plan := r.plan(picture{"f": ""})
			plan.Owner = call[:1]
			ids = append(ids, r.apply(plan))
			when := time.Now().Add(time.Duration(i-60) * time.Second)
			must(t, os.Chtimes(filepath.Join(r.home, "journal", ids[i]+".done"), when, when))
			r.store.evict(ids[i], c.most)
		}
		var kept []int
		for i, id := range ids {
			if _, err := r.store.findEntry(id); err == nil {
				kept = append(kept, i)
			}
		}
		if !slices.Equal(kept, c.kept) {
			t.Errorf("%s: the entries %v are kept, want %v", name, kept, c.kept)
		}
	}
}
