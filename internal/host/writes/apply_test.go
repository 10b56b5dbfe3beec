package writes

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/roots"
)

func TestAChangeOnTheHostIsNeverOverwritten(t *testing.T) {
	for name, theirs := range map[string]picture{
		"edited": {"edit": "600 theirs"}, "edited before removal": {"gone": "644 theirs"}, "made first": {"new": "644 theirs"},
		"added to a folder that goes": {"was-folder/g": "644 theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			var refused int
			// Theirs comes before each step in turn, until it would be a change to ours.
			for at := 0; ; at++ {
				r := newRig(t, start())
				plan, left, late := r.plan(proposal()), at, false
				r.store.beforeStep = func() error {
					if left--; left == -1 {
						now := r.look()
						for path := range theirs {
							top, _, _ := strings.Cut(path, "/")
							late = now[top] != start()[top]
						}
						if !late {
							r.put(theirs)
						}
					}
					return nil
				}
				err := r.store.Apply(t.Context(), uuid.NewString(), plan)
				if late {
					break
				}
				wantError(t, err, "changed on the host")
				want := start()
				for path, entry := range theirs {
					want[path] = entry
				}
				r.want(want)
				refused++
			}
			if refused < 8 {
				t.Errorf("only %d moments were tried", refused)
			}
		})
	}
}

func TestAStaleProposalIsRefused(t *testing.T) {
	r := newRig(t, start())
	changes := r.changes(proposal())
	digest := r.plan(proposal()).Digest()
	r.put(picture{"edit": "600 theirs"})
	_, err := NewPlan(r.writer(), changes)
	wantError(t, err, "changed on the host")

	other := proposal()
	other["new/f"] = "644 other"
	if r.plan(proposal()).Digest() == digest {
		t.Error("the digest does not cover what is replaced")
	}
	r.put(picture{"edit": "600 old"})
	if r.plan(other).Digest() == digest || r.plan(proposal()).Digest() != digest {
		t.Error("the digest does not follow what is written")
	}
	r.apply(r.plan(proposal()))
	if again, err := NewPlan(r.writer(), changes); err != nil || again.Len() != 0 {
		t.Errorf("applying it again: %v, %v", again, err)
	}
}

func TestRecoveryKeepsBothVersionsOfAFileEditedSinceTheKill(t *testing.T) {
	r := newRig(t, picture{"a": "644 old", "b": "644 old"})
	plan := r.plan(picture{"a": "644 new", "b": "644 new"})
	r.store.beforeStep = func() error {
		if r.look()["a"] == "644 new" {
			return errors.New("gone")
		}
		return nil
	}
	if err := r.store.Apply(t.Context(), uuid.NewString(), plan); !errors.Is(err, ErrHalfDone) {
		t.Fatal(err)
	}
	r.put(picture{"a": "644 theirs"})
	r.restart()
	kept, _ := filepath.Glob(r.dir + "/.cofferdam-*.kept")
	if len(kept) != 1 {
		t.Fatal(r.look())
	}
	r.want(picture{"a": "644 theirs", "b": "644 old", filepath.Base(kept[0]): "644 old"})
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	r := newRig(t, picture{"out": "-> ../outside"})
	for _, files := range []picture{{"out/f": "644 new"}, {"out/f": ""}, {"l": "-> nowhere", "l/f": "644 new"}} {
		_, err := NewPlan(r.writer(), r.changes(files))
		wantError(t, err, "rule link")
	}
	id := r.apply(r.plan(picture{"out": "", "out/f": "644 new"}))
	r.want(picture{"out": "folder", "out/f": "644 new"})
	must(t, r.undo(id))
	r.want(picture{"out": "-> ../outside"})
}

func TestModes(t *testing.T) {
	r := newRig(t, picture{"private": "600 a", "script": "750 a", "plain": "640 a"})
	changes := r.changes(picture{"private": "666 b", "script": "644 a", "plain": "777 a", "new": "777 a"})
	plan, err := NewPlan(r.writer(), changes)
	must(t, err)
	r.apply(plan)
	r.want(picture{"private": "600 b", "script": "640 a", "plain": "750 a", "new": "755 a"})
	if got := plan.Outcome.Changes[1]; got.Mode != "640 -> 750" || got.Before != "sha256:"+File([]byte("a"), 0).Sum {
		t.Errorf("the record is %+v", got)
	}
}

func TestUndo(t *testing.T) {
	r := newRig(t, start())
	id := r.apply(r.plan(proposal()))
	r.put(picture{"edit": "600 theirs"})
	wantError(t, r.undo(id), "changed again")
	r.put(picture{"edit": "600 new", "new/cache": "644 theirs"})
	must(t, r.undo(id[:8]))
	want := start()
	want["new"], want["new/cache"] = "folder", "644 theirs"
	r.want(want)
	must(t, r.undo(id))
	r.want(want)
	wantError(t, r.undo("f00d"), "has no call")
	wantError(t, r.undo(""), "has no call")

	entry := filepath.Join(r.home, "journal", id+".done")
	stored, err := os.ReadFile(entry)
	must(t, err)
	for damage, says := range map[string]string{
		strings.Replace(string(stored), `"v":1`, `"v":2`, 1): "has format 2", string(stored[:len(stored)-1]) + "!": "damaged", "": "damaged",
	} {
		must(t, os.WriteFile(entry, []byte(damage), 0o600))
		wantError(t, r.undo(id), says)
	}
}

func TestUndoIsNotBoundByTheRules(t *testing.T) {
	r := newRig(t, picture{"out": "-> /etc"})
	must(t, r.undo(r.apply(r.plan(picture{"out": "", "key": "644 -----BEGIN PRIVATE KEY-----\n"}))))
	r.want(picture{"out": "-> /etc"})
}

// This entry is as format 1 was first written, and must stay readable.
func TestTheJournalsFormat(t *testing.T) {
	r := newRig(t, picture{"f": "644 new"})
	entry := `{"v":1,"call_id":"abc","time":"2026-01-01T00:00:00Z","folders":["DIR"],"steps":[{"path":"DIR/f",` +
		`"before":{"type":"file","mode":384,"size":3,"sha256":"` + File([]byte("old"), 0).Sum + `"},` +
		`"after":{"type":"file","mode":420,"size":3,"sha256":"` + File([]byte("new"), 0).Sum + `"},"draft":"DIR/.cofferdam-x-0"}]}` + "\nold"
	must(t, errors.Join(os.Mkdir(r.home+"/journal", 0o700), os.WriteFile(r.home+"/journal/abc.done", []byte(strings.ReplaceAll(entry, "DIR", r.dir)), 0o600)))
	must(t, r.undo("abc"))
	r.want(picture{"f": "600 old"})
}

func TestBounds(t *testing.T) {
	r := newRig(t, picture{"f": "644 0"})
	first := r.apply(r.plan(picture{"f": "644 1"}))
	past := time.Now().Add(-journalBound.age - time.Minute)
	must(t, os.Chtimes(filepath.Join(r.home, "journal", first+".done"), past, past))
	must(t, r.undo(r.apply(r.plan(picture{"f": "644 2"}))))
	wantError(t, r.undo(first), "too old")

	_, err := NewPlan(r.writer(), r.changes(picture{"big": "644 " + strings.Repeat("x", MaxFile+1)}))
	wantError(t, err, "more than one call can change")
	_, err = NewPlan(r.writer(), []Change{{Path: r.dir + "/big", After: roots.State{Type: roots.Regular}, Missing: true}})
	wantError(t, err, "more than one call can change")
}

func TestASetComesBackAsItWasStored(t *testing.T) {
	changes := newRig(t, nil).changes(picture{"a": "644 first", "b\xff": "-> \xfe", "c": "755 second"})
	stored := Set{Changes: changes}.Encode()
	set, err := DecodeSet(stored)
	must(t, err)
	if string(set.Changes[2].Data) != "second" || set.Changes[1].Path != changes[1].Path || set.Changes[1].After.Target != "\xfe" {
		t.Errorf("got %+v", set)
	}
	_, err = DecodeSet(stored[:len(stored)-1])
	wantError(t, err, "damaged")
}
