package workspace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// A rig joins a Workspace to the agent's side, with a folder in place of a box.
type rig struct {
	*testing.T
	Workspace
	host, box string
	set       *roots.Set
	dir       *workdir.Dir
	exclude   []string
	// written is what the last run found.
	written []workdir.Written
}

const rigDisk = 256 << 20

func newRig(t *testing.T, script string) *rig {
	t.Helper()
	r := &rig{T: t, host: t.TempDir(), box: t.TempDir()}
	r.dir = workdir.New(r.box, workdir.Owner{User: os.Getuid(), Group: os.Getgid()})
	guard, err := roots.NewGuard(roots.Config{}, nil, "")
	r.must(err)
	set, warnings := guard.Roots([]string{r.host})
	r.must(errors.Join(append(warnings, os.Mkdir(filepath.Join(r.box, wire.OutFolder), 0o755))...))
	r.set = set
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
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a")
	out, err := command.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) begin(files ...string) *Transfer {
	r.Helper()
	var selection *roots.Selection
	var err error
	if len(files) > 0 {
		selection, err = r.set.Select(r.Context(), files, r.exclude, Room(rigDisk))
		r.must(err)
	}
	transfer, err := r.Begin(selection, rigDisk, true)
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

// apply does to the host what package writes would.
func (r *rig) apply(changes Changes) {
	r.Helper()
	for _, c := range changes.List {
		if c.Before.Kind != wire.Absent {
			r.must(os.Remove(c.HostPath))
		}
	}
	for _, c := range changes.List {
		if c.After.Kind != wire.Absent {
			r.must(errors.Join(os.RemoveAll(c.HostPath), os.MkdirAll(filepath.Dir(c.HostPath), 0o755)))
		}
		switch c.After.Kind {
		case wire.Regular:
			r.must(os.WriteFile(c.HostPath, c.Content, c.After.Mode))
		case wire.Link:
			r.must(os.Symlink(c.After.Target, c.HostPath))
		case wire.Absent, wire.Folder:
		}
		c.Applied()
	}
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
