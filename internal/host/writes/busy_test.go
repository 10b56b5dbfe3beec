package writes

import (
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"

	"cofferdam/internal/base/sqlitefile"
)

const (
	database = "644 " + sqlitefile.Magic + "pages"
	liveLog  = "644 \x37\x7f\x06\x82frames"
	hot      = "644 \xd9\xd5\x05\xf9\x20\xa1\x63\xd7pages"
)

func (r *rig) open(name string, flag int) *os.File {
	r.Helper()
	file, err := os.OpenFile(r.dir+"/"+name, flag, 0o644)
	must(r.T, err)
	return file
}

func (r *rig) appendTo(name, text string) {
	r.Helper()
	file := r.open(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	defer file.Close()
	_, err := file.WriteString(text)
	must(r.T, err)
}

func (r *rig) try(plan *Plan, err error) error {
	if err != nil {
		return err
	}
	return r.store.Apply(r.Context(), uuid.NewString(), plan)
}

func TestWhatIsInUseIsLeftAlone(t *testing.T) {
	// Each gives the way to change something, before the file is opened.
	change := func(files picture) func(*rig) func() error {
		return func(r *rig) func() error { return func() error { return r.try(NewPlan(r.writer(), r.changes(files))) } }
	}
	move := func(from string) func(*rig) func() error {
		return func(r *rig) func() error {
			return func() error { return r.try(NewMove(r.writer(), r.dir+"/"+from, r.dir+"/moved")) }
		}
	}
	planned := func(files picture) func(*rig) func() error {
		return func(r *rig) func() error {
			plan := r.plan(files)
			return func() error { return r.try(plan, nil) }
		}
	}
	for name, c := range map[string]struct {
		opened  string
		prepare func(*rig) func() error
	}{
		"a database is replaced":         {"d/db", change(picture{"d/db": database + "2"})},
		"a database is removed":          {"d/db", change(picture{"d/db": ""})},
		"its index is removed":           {"d/db", change(picture{"d/db-shm": ""})},
		"it is given a log":              {"d/db", change(picture{"d/db-wal": "644 x"})},
		"it is moved":                    {"d/db", move("d/db")},
		"its folder is moved":            {"d/db", move("d")},
		"it is opened after the plan":    {"d/db", planned(picture{"a": "644 new", "d/db": database + "2"})},
		"a log is replaced":              {"log", change(picture{"log": "644 new"})},
		"a log is opened after the plan": {"log", planned(picture{"a": "644 new", "log": ""})},
		"its folder is opened after a plan": {"d/db", func(r *rig) func() error {
			plan, err := NewMove(r.writer(), r.dir+"/d", r.dir+"/moved")
			return func() error { return r.try(plan, err) }
		}},
		"a change to it is undone": {"d/db", func(r *rig) func() error {
			id := r.apply(r.plan(picture{"d/db": database + "2"}))
			return func() error { return r.undo(id) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, picture{"d/db": database, "d/db-shm": "644 index", "log": "644 line"})
			do, before := c.prepare(r), r.look()
			file := r.open(c.opened, map[string]int{"d/db": os.O_RDONLY, "log": os.O_WRONLY}[c.opened])
			err := do()
			wantError(t, err, "in use on the host")
			wantError(t, err, r.dir+"/"+c.opened)
			r.want(before)
			must(t, file.Close())
			must(t, do())
		})
	}
}

func TestAReaderOrAMoveIsNoObstacle(t *testing.T) {
	r := newRig(t, picture{"read": "644 old", "log": "644 line"})
	defer r.open("read", os.O_RDONLY).Close()
	defer r.open("log", os.O_WRONLY).Close()
	r.apply(r.plan(picture{"read": "644 new"}))
	must(t, r.try(NewMove(r.writer(), r.dir+"/log", r.dir+"/log.1")))
	r.want(picture{"read": "644 new", "log.1": "644 line"})
}

func TestADatabaseChangesWholeOrNotAtAll(t *testing.T) {
	for _, part := range [][2]string{{"db-wal", liveLog}, {"db-journal", hot}} {
		before := picture{"db": database, part[0]: part[1]}
		r := newRig(t, before)
		for _, half := range []picture{{"db": database + "2"}, {"db": ""}, {part[0]: ""}, {part[0]: part[1] + "2"}} {
			wantError(t, r.try(NewPlan(r.writer(), r.changes(half))), "one without the other")
		}
		wantError(t, r.try(NewMove(r.writer(), r.dir+"/"+part[0], r.dir+"/x")), "one without the other")
		must(t, r.undo(r.apply(r.plan(picture{"db": database + "2", part[0]: ""}))))
		r.want(before)

		must(t, r.try(NewMove(r.writer(), r.dir+"/db", r.dir+"/new")))
		moved := strings.Replace(part[0], "db", "new", 1)
		r.want(picture{"new": database, moved: part[1]})
		r.apply(r.plan(picture{"new": database, moved: ""}))

		// A program has changed it since, and died.
		id := r.apply(r.plan(picture{"new": database + "2"}))
		r.put(picture{moved: part[1]})
		wantError(t, r.undo(id), "one without the other")
		r.put(picture{"new": "", "other": database})
		wantError(t, r.try(NewMove(r.writer(), r.dir+"/other", r.dir+"/new")), "one without the other")
	}
	r := newRig(t, picture{"db": database, "db-wal": "644 ", "db-shm": "644 index", "my": "644 a", "my-journal": "644 b"})
	r.apply(r.plan(picture{"db": database + "2", "my-journal": ""}))
}
