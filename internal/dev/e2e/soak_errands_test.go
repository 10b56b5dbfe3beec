//go:build soak

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// errands are the soak's work that takes several calls. One more subject runs them in
// turn, and the kills fall on its boxes as on any.
type errands struct {
	*soak
	client  *harness.Client
	project string
	done    int
	callIDs []string
}

// errandsConfig grants what the errands need.
func errandsConfig(t *testing.T) string {
	return fmt.Sprintf(`max_job = "10m"
write = ["ROOT"]
mirror = { pip = %q, code = false }
%s
env = { NOTES = "/tmp/notes" }
allow = ["add"]
`, standIn(t, registry.PythonIndex(), nil).URL+"/simple", notesSection(t, "python3"))
}

func newErrands(t *testing.T, k *soak) *errands {
	trust(t, k.server.Home, "notes")
	k.waiting++ // For a while after a build, a box waits for the next.
	token := k.server.Home.Token(t, "--subject", "errands", "--scope", "run_code,read_file,write_file,server:notes")
	return &errands{soak: k, client: k.server.Connect(t, harness.Token(token)), project: installProject(t, k.root, map[string]string{"notes.txt": ""})}
}

// during runs errands, at least one of each kind, until calls returns. It ends with a
// build, and leaves no session.
func (e *errands) during(t *testing.T, calls func()) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for !t.Failed() {
			for _, errand := range []func(*testing.T, string){e.job, e.install, e.question, e.hosted} {
				e.done++
				errand(t, fmt.Sprintf("errand%dend", e.done))
			}
			select {
			case <-stop:
				e.done += errandsPerLockfile
				e.install(t, "last")
				e.client.Call(t, "run_code", harness.Args{"session": soakSession, "end_session": true, "code": "pass"})
				e.client.Call(t, "notes_odd", harness.Args{"how": "die"})
				return
			default:
			}
		}
	}()
	defer func() {
		close(stop)
		<-stopped
	}()
	calls()
}

// step makes one call. It is not ok if its box was killed, which is counted.
func (e *errands) step(t *testing.T, tool string, args harness.Args, want tools.Outcome, text string) (r harness.Result, ok bool) {
	r, err := e.client.Try(t.Context(), tool, args)
	switch {
	case err != nil:
		t.Errorf("%s %v got no answer: %v", tool, args, err)
		return r, false
	case strings.Contains(r.Text, "mark"):
		t.Errorf("%s %v got another subject's answer: %s", tool, args, r.Text)
	case r.Meta.Outcome == want && (strings.Contains(r.Text, text) || r.Meta.Running):
		ok = true
	case r.Meta.Outcome == tools.Error && strings.Contains(r.Text, "box stopped"):
		e.count("lost with its VM")
	default:
		t.Errorf("%s %v got %s: %s", tool, args, r.Meta.Outcome, r.Text)
	}
	e.callIDs = append(e.callIDs, r.Meta.CallID)
	return r, ok
}

func (e *errands) job(t *testing.T, mark string) {
	code := fmt.Sprintf("import time; time.sleep(1); print(%q)", mark)
	r, ok := e.step(t, "run_code", harness.Args{"session": soakSession, "background": true, "code": code}, tools.OK, "Started")
	for ok && r.Meta.Running {
		r, ok = e.step(t, "job", harness.Args{"call_id": r.Meta.CallID}, tools.OK, mark)
	}
	if ok {
		e.count("jobs")
	}
}

const errandsPerLockfile = 20

func (e *errands) install(t *testing.T, mark string) {
	if err := os.WriteFile(filepath.Join(e.project, "requirements.txt"), fmt.Appendf(nil, "standin==1.0 # %d\n", e.done/errandsPerLockfile), 0o644); err != nil {
		t.Error(err)
	}
	code := fmt.Sprintf("import standin; print(standin.greeting, %q)", mark)
	r, ok := e.step(t, "run_code", harness.Args{"files": []string{e.project}, "install": true, "code": code}, tools.OK, standin.Greeting+" "+mark)
	if ok && r.Meta.Environment.Built {
		e.count("environments built")
	} else if ok {
		e.count("environments used again")
	}
}

func (e *errands) question(t *testing.T, mark string) {
	code := fmt.Sprintf("cd p*; echo %s >notes.txt", mark)
	r, ok := e.step(t, "run_code", harness.Args{"language": "bash", "files": []string{e.project}, "code": code}, tools.OK, "apply_changes")
	if !ok {
		return
	}
	apply := harness.Args{"call_id": r.Meta.CallID}
	if r, ok = e.step(t, "apply_changes", apply, tools.Denied, "cofferdam approve"); !ok {
		return
	}
	if out := e.server.Home.Run(t, "approve", r.Meta.Question, "--yes"); out.Code != 0 {
		t.Errorf("approve: %+v", out)
	}
	if _, ok = e.step(t, "apply_changes", apply, tools.OK, "Applied 1 change"); !ok {
		return
	}
	if got, err := os.ReadFile(filepath.Join(e.project, "notes.txt")); string(got) != mark+"\n" {
		t.Errorf("after %s the host has %q: %v", mark, got, err)
	}
	e.count("questions")
}

func (e *errands) hosted(t *testing.T, mark string) {
	r, ok := e.step(t, "notes_add", harness.Args{"note": mark}, tools.OK, mark)
	if ok && strings.Count(r.Content(), mark) != 1 {
		t.Errorf("a call was repeated: %s", r.Text)
	} else if ok {
		e.count("hosted calls")
	}
}

// check finds that each kind has succeeded, and that each call is on record.
func (e *errands) check(t *testing.T) {
	for _, kind := range []string{"jobs", "environments built", "environments used again", "questions", "hosted calls"} {
		if e.tally[kind] == 0 {
			t.Errorf("there were no %s", kind)
		}
	}
	log := e.server.Home.AuditText(t)
	for _, id := range e.callIDs {
		if !strings.Contains(log, id) {
			t.Errorf("%s is not on record", id)
		}
	}
}
