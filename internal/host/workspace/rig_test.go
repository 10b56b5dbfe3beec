package workspace

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
	"cofferdam/internal/wire"
)

// A rig joins a Workspace to the agent's side, with a folder in place of a box.
type rig struct {
	*testing.T
	Workspace
	host, box, scratch string
	set, writable      *roots.Set
	store              *writes.Store
	dir                *workdir.Dir
	exclude            []string
	// written is what the last run found.
	written []workdir.Written
}

const rigDisk = 256 << 20

func newRig(t *testing.T, script string) *rig {
	t.Helper()
	r := &rig{T: t, host: t.TempDir(), box: t.TempDir(), scratch: t.TempDir()}
	r.dir = workdir.New(r.box, workdir.Owner{User: os.Getuid(), Group: os.Getgid()}, r.git, r.scratch)
	guard, err := roots.NewGuard(roots.Config{}, nil, "")
	r.must(err)
	set, warnings := guard.Roots([]string{r.host})
	r.must(errors.Join(append(warnings, os.Mkdir(filepath.Join(r.box, wire.OutFolder), 0o755))...))
	r.set, r.writable = set, set
	r.store = writes.Open(t.TempDir(), time.Now, slog.New(slog.DiscardHandler), func(audit.Record) error { return nil })
	r.sh(r.host, script)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) sh(dir, script string) string {
	r.Helper()
	command := exec.CommandContext(r.Context(), "sh", "-ec", script)
	command.Dir = dir
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "SCRATCH="+r.scratch, "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a")
	out, err := command.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) git(stdin string, _ int64, args ...string) ([]byte, error) {
	command := exec.CommandContext(r.Context(), "git", args...)
	command.Stdin = strings.NewReader(stdin)
	return command.Output()
}

func (r *rig) begin(files ...string) *Transfer {
	r.Helper()
	selection, err := r.Select(r.Context(), r.set, files, r.exclude, rigDisk)
	r.must(err)
	transfer, err := r.Begin(selection, rigDisk, r.writable)
	r.must(err)
	r.must(r.dir.Receive(wire.NewEntryReader(transfer.Start(r.Context())), make([]byte, 1024), true, nil))
	return transfer
}

// do brings in files, and then has code run in the box.
func (r *rig) do(code func(), files ...string) Outcome {
	r.Helper()
	transfer := r.begin(files...)
	code()
	survey, report := r.dir.Survey(), transfer.Report()
	r.must(errors.Join(survey.Report(report, true), report.Close()))
	o := transfer.Finish()
	r.must(o.Err)
	r.written = survey.Written
	return o
}

func (r *rig) run(script string, files ...string) Outcome {
	r.Helper()
	return r.do(func() { r.sh(r.box, script) }, files...)
}

func (r *rig) apply(changes Changes) {
	r.Helper()
	r.must(r.tryApply(changes))
}

// tryApply does what apply_changes would.
func (r *rig) tryApply(changes Changes) error {
	proposal, err := writes.WithJournals(r.writable.Writer(), changes.Set().Changes)
	if err != nil {
		return err
	}
	plan, err := writes.NewPlan(r.writable.Writer(), proposal)
	if err != nil {
		return err
	}
	if err := r.store.Apply(r.Context(), uuid.NewString(), plan); err != nil {
		return err
	}
	for _, c := range changes.List {
		c.Applied()
	}
	return nil
}

func (r *rig) wantLeftOut(o Outcome, want string) {
	r.Helper()
	words := map[wire.Reason]string{
		wire.OtherHalf: "half", wire.Unsure: "unsure", wire.TooLarge: "large", wire.Linked: "linked", wire.Denied: "denied", wire.Unseen: "unseen",
		wire.Pointer: "pointer", wire.GitFolder: "git", wire.ToolsOwn: "tools", wire.Ignored: "ignored", wire.Unplaced: "unplaced",
	}
	var got []string
	for _, left := range o.Changes.LeftOut {
		got = append(got, words[left.Reason]+":"+left.Path)
	}
	r.want("left out", strings.Join(got, " "), want)
}

func (r *rig) wantChanges(o Outcome, want string) {
	r.Helper()
	var got []string
	for _, c := range o.Changes.List {
		sign := "~"
		if c.Before.Kind == wire.Absent {
			sign = "+"
		} else if c.After.Kind == wire.Absent {
			sign = "-"
		}
		got = append(got, sign+c.Path)
	}
	r.want("changes", strings.Join(got, " "), want)
}

func (r *rig) want(what string, got any, want string) {
	r.Helper()
	if fmt.Sprint(got) != want {
		r.Errorf("%s: got\n%v\nwant\n%s", what, got, want)
	}
}
