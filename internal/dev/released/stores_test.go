//go:build compat

package released

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func (s *site) holds(t *testing.T, name, want string) {
	t.Helper()
	got, err := os.ReadFile(filepath.Join(s.dir, "project", name))
	if string(got) != want || want == "" && !os.IsNotExist(err) {
		t.Errorf("%s holds %q, want %q: %v", name, got, want, err)
	}
}

func TestJournal(t *testing.T) {
	t.Parallel()
	s := newSite(t, old)
	token, before := s.writer(t), s.serve(t, old)
	replaced := before.want(t, "ok", token, "write_file", arguments{"path": "notes.txt", "content": "replaced\n"})
	made := before.want(t, "ok", token, "write_file", arguments{"path": "new.txt", "content": "new\n"})
	moved := before.want(t, "ok", token, "move_file", arguments{"source": "docs", "destination": "manual"})
	before.stop()
	s.holds(t, "notes.txt", "replaced\n")

	// A server looks through the journal when it starts.
	s.serve(t, current).stop()
	for _, change := range []result{moved, replaced, made} {
		current.run(t, s.home, "undo", change.id())
	}
	s.holds(t, "notes.txt", notes)
	s.holds(t, "new.txt", "")
	s.holds(t, "docs/guide.md", "# Guide\n")
}

func TestChangeSet(t *testing.T) {
	t.Parallel()
	s := newSite(t, old)
	token, before := s.writer(t), s.serve(t, old)
	run := before.want(t, "ok", token, "run_code", arguments{
		"language": "bash", "code": "echo changed > notes.txt; echo new > docs/new.md", "files": []string{"notes.txt", "docs"},
	})
	before.stop()

	server, set := s.serve(t, current), arguments{"call_id": run.id()}
	for whose, other := range map[string]string{"another subject": s.writer(t, "--subject", "other"), "a narrowed token": s.writer(t, "--root", s.dir+"/project/docs")} {
		if server.call(t, other, "apply_changes", set).outcome() == "ok" {
			t.Errorf("%s applied the set", whose)
		}
	}
	s.holds(t, "notes.txt", notes)
	applied := server.want(t, "ok", token, "apply_changes", set)
	s.holds(t, "notes.txt", "changed\n")
	s.holds(t, "docs/new.md", "new\n")
	current.run(t, s.home, "undo", applied.id())
	s.holds(t, "notes.txt", notes)
}

// endedSession has the released version begin a session, which this tree lists, and end it.
func endedSession(t *testing.T, s *site, before *server, token string) {
	t.Helper()
	before.want(t, "ok", token, "run_code", arguments{"language": "bash", "code": "true", "session": "sales"})
	sameJSON(t, s, "session", "list", "--json")
	old.run(t, s.home, "session", "end", "sales")
}

// toldWhy expects the next call to that name to hear how the session ended.
func toldWhy(t *testing.T, server *server, token string) {
	t.Helper()
	r := server.want(t, "ok", token, "run_code", arguments{"language": "bash", "code": "true", "session": "sales"})
	if !strings.Contains(fmt.Sprint(r.Content), "operator") {
		t.Errorf("the caller is not told who ended the session: %v", r.Content)
	}
}

func TestSessionRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, old)
	token, before := s.token(t), s.serve(t, old)
	endedSession(t, s, before, token)
	before.stop()
	toldWhy(t, s.serve(t, current), token)
}

func TestValkeyStore(t *testing.T) {
	t.Parallel()
	s, store := newSharedSite(t)
	marked, clean, revoked := s.token(t, "--subject", "marked"), s.token(t, "--subject", "clean"), s.token(t, "--subject", "revoked")
	before := s.serve(t, old)
	before.want(t, "ok", marked, "read_file", arguments{"path": "notes.txt"})
	endedSession(t, s, before, clean)
	s.revoke(t, "revoked")
	before.stop()
	sameJSON(t, s, "token", "list", "--json")

	// A new replica has only the config and the key, so the rest is the store's word.
	replica := *s
	replica.home = t.TempDir()
	for _, name := range []string{"cofferdam.toml", "issuer/keys.json"} {
		write(t, filepath.Join(replica.home, name), read(t, filepath.Join(s.home, name)))
	}
	// The proxy answers 404, so a fetch that is let out fails.
	server, page := replica.serve(t, current), arguments{"url": "http://open.example.net/"}
	server.want(t, "failed", clean, "fetch_url", page)
	server.want(t, "denied", marked, "fetch_url", page)
	toldWhy(t, server, clean)
	if server.admits(t, revoked) {
		t.Error("the revoked token is let in")
	}
	server.stop()

	// Only shared-state.json can tell the first home that the store has lost something.
	store.Do("FLUSHALL")
	server = s.serve(t, current)
	for end := time.Now().Add(patience); !server.admits(t, clean) && time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
	}
	server.want(t, "denied", clean, "fetch_url", page)
	if server.admits(t, revoked) {
		t.Error("the revocation was not put back")
	}
}
