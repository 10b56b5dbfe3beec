package writes

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	m.Run()
}

// A model is what the folder should hold, worked out with no help from the planner.
type model struct {
	*rand.Rand
	files picture
}

func (m model) path() string {
	names := make([]string, 1+m.IntN(3))
	for i := range names {
		names[i] = string(rune('a' + m.IntN(3)))
	}
	return filepath.Join(names...)
}

func under(path, dir string) bool { return strings.HasPrefix(path, dir+"/") }

// set puts an entry at path, and clears away whatever is in its way.
func (p picture) set(path, entry string) {
	maps.DeleteFunc(p, func(other, _ string) bool { return under(other, path) })
	for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
		p[dir] = "folder"
	}
	p[path] = entry
}

// edit returns the folder as some code leaves it, and the proposal for that.
func (m model) edit() (after, proposal picture) {
	after, proposal = maps.Clone(m.files), picture{}
	for range 1 + m.IntN(4) {
		switch path := m.path(); m.IntN(5) {
		case 0:
			if after[path] != "folder" {
				delete(after, path)
			}
		case 1:
			after.set(path, "-> nowhere"+strconv.Itoa(m.IntN(2)))
		default:
			after.set(path, []string{"644 ", "755 "}[m.IntN(2)]+strconv.Itoa(m.IntN(3)))
		}
	}
	for name, entry := range after {
		if entry != "folder" && entry != m.files[name] {
			proposal[name] = entry
		}
	}
	for name, entry := range m.files {
		if entry != "folder" && (after[name] == "" || after[name] == "folder") {
			proposal[name] = ""
		}
	}
	// A proposal has no folders, so a new one is made only for what it holds, and an
	// old one goes only to make way.
	kept := maps.Clone(m.files)
	maps.DeleteFunc(kept, func(name, _ string) bool { entry, named := proposal[name]; return named && entry == "" })
	for name, entry := range proposal {
		if entry != "" {
			kept.set(name, entry)
		}
	}
	return kept, proposal
}

func (m model) move() (after picture, from, to string) {
	from, to = m.path(), m.path()
	if m.files[from] == "" || m.files[to] != "" || under(to, from) {
		return nil, "", ""
	}
	for dir := filepath.Dir(to); dir != "."; dir = filepath.Dir(dir) {
		if m.files[dir] != "" && m.files[dir] != "folder" {
			return nil, "", ""
		}
	}
	after = maps.Clone(m.files)
	after.set(to, m.files[from])
	for name, entry := range m.files {
		if name == from || under(name, from) {
			delete(after, name)
			after[to+name[len(from):]] = entry
		}
	}
	return after, from, to
}

type killed struct{}

// interrupt has work fail or die at one step, and perhaps again while that is mended.
func (r *rig) interrupt(random *rand.Rand, at int, work func() error) (died bool, err error) {
	again := at + 1 + random.IntN(3*at+3)
	dies, steps := []bool{random.IntN(2) == 0, random.IntN(2) == 0}, 0
	r.store.beforeStep = func() error {
		steps++
		if n := slices.Index([]int{at + 1, again + 1}, steps); n >= 0 && dies[n] {
			panic(killed{})
		} else if n >= 0 {
			return syscall.ENOSPC
		}
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			if _, died = cause.(killed); !died {
				panic(cause)
			}
		}
	}()
	return false, work()
}

func TestAnyHistoryLeavesWholeSets(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(6) {
		r := newRig(t, nil)
		m := model{rand.New(rand.NewPCG(seed, 15)), picture{}}
		type applied struct {
			id     string
			before picture
		}
		var history []applied
		for round := range 50 {
			var plan *Plan
			var err error
			after, from, to := m.move()
			kind := "move"
			if last := len(history) - 1; last >= 0 && m.IntN(5) == 0 {
				kind, after = "undo", history[last].before
				_, plan, err = r.store.Reverse(t.Context(), history[last].id)
			} else if after != nil {
				plan, err = NewMove(r.writer(), r.dir+"/"+from, r.dir+"/"+to)
			} else {
				var proposal picture
				kind = "edit"
				after, proposal = m.edit()
				plan, err = NewPlan(r.writer(), r.changes(proposal))
			}
			if err != nil {
				t.Fatalf("seed %d, round %d, %s from %q to %q: %v", seed, round, kind, m.files, after, err)
			}
			if plan.Len() == 0 {
				continue
			}

			id := uuid.NewString()
			died, err := r.interrupt(m.Rand, m.IntN(5*plan.Len()+6), func() error { return r.store.Apply(t.Context(), id, plan) })
			if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, ErrHalfDone) {
				t.Fatalf("seed %d, round %d: %v", seed, round, err)
			}
			// The process that mends it may be killed too.
			r.interrupt(m.Rand, m.IntN(4), r.store.recover)
			r.restart()

			// The journal, the caller's answer and the files must tell the same story.
			_, missing := r.store.findEntry(id)
			holds := missing == nil
			if !died && holds != (err == nil) {
				t.Fatalf("seed %d, round %d: Apply returned %v, and the journal says %v", seed, round, err, missing)
			}
			seen[fmt.Sprintf("%s died=%v holds=%v", kind, died, holds)]++
			if holds && kind == "undo" {
				history, m.files = history[:len(history)-1], after
			} else if holds {
				history, m.files = append(history, applied{id, m.files}), after
			}
			r.want(m.files)
		}
	}
	if len(seen) != 12 {
		t.Errorf("the seeds do not reach every ending: %v", seen)
	}
}

func start() picture {
	return picture{"keep": "644 kept", "edit": "600 old", "gone": "644 gone", "was-folder": "folder", "was-folder/f": "644 f"}
}

func proposal() picture {
	return picture{"edit": "600 new", "gone": "", "was-folder/f": "", "was-folder": "755 file", "new/f": "644 new"}
}

func end() picture {
	return picture{"keep": "644 kept", "edit": "600 new", "was-folder": "755 file", "new": "folder", "new/f": "644 new"}
}

// child runs this test again, in a process of its own.
func child(t *testing.T, settings ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "WRITES_TEST_CHILD="+strings.Join(settings, ":"))
	return cmd
}

func TestSIGKILLAtEveryStep(t *testing.T) {
	if settings := strings.Split(os.Getenv("WRITES_TEST_CHILD"), ":"); len(settings) == 3 {
		r := rigAt(t, settings[0], settings[1])
		left, _ := strconv.Atoi(settings[2])
		r.store.beforeStep = func() error {
			if left--; left < 0 {
				syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			return nil
		}
		r.apply(r.plan(proposal()))
		return
	}
	var halfway, completed int
	for step := 0; ; step++ {
		r := newRig(t, start())
		out, err := child(t, r.top, r.home, strconv.Itoa(step)).CombinedOutput()
		if err != nil && !strings.Contains(err.Error(), "killed") {
			t.Fatalf("%v: %s", err, out)
		}
		left := r.look()
		r.restart()
		if r.look()["edit"] == "600 old" {
			r.want(start())
			if left["gone"] == "" {
				halfway++
				if len(r.late) != 1 || !slices.Contains(r.late[0].Changes, audit.Change{Path: r.dir + "/gone", After: recorded(File([]byte("gone"), 0))}) {
					t.Errorf("taking it back is on record as %+v", r.late)
				}
			}
		} else {
			r.want(end())
			if completed++; err != nil && (len(r.late) != 1 || len(r.late[0].Changes) != 6) {
				t.Errorf("completing it is on record as %+v", r.late)
			}
		}
		if err == nil {
			break
		}
	}
	if halfway == 0 || completed < 2 {
		t.Errorf("%d kills were taken back from halfway, and %d were completed", halfway, completed-1)
	}
}

// The disk is a small tmpfs, in a mount namespace of the child's own.
func TestAFullDisk(t *testing.T) {
	disk := os.Getenv("WRITES_TEST_CHILD")
	if disk == "" {
		disk = t.TempDir()
		run := child(t, disk)
		cmd := exec.Command("bwrap", append([]string{"--dev-bind", "/", "/", "--size", "262144", "--tmpfs", disk}, run.Args...)...)
		cmd.Env = run.Env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	r := rigAt(t, disk+"/top", disk+"/home")
	before := picture{"a": "644 " + strings.Repeat("a", 20_000), "b": "644 " + strings.Repeat("b", 20_000)}
	after := picture{"a": "644 " + strings.Repeat("A", 30_000), "b": "644 " + strings.Repeat("B", 30_000)}
	r.put(before)
	r.put(picture{"../outside/f": "644 outside"})
	failures := map[bool]int{}
	// The journal, and then each draft, finds no room.
	for filled := 256 << 10; ; filled -= 8 << 10 {
		os.WriteFile(disk+"/filler", make([]byte, filled), 0o600)
		err := r.store.Apply(t.Context(), uuid.NewString(), r.plan(after))
		if err == nil {
			break
		}
		wantError(t, err, "no space left")
		failures[strings.Contains(err.Error(), "journal")]++
		r.want(before)
	}
	r.want(after)
	if len(failures) != 2 {
		t.Errorf("failures in the journal and in the folder: %v", failures)
	}
}
