package roots

import (
	"fmt"
	"os"
	"testing"
)

// allowAll shows that no setting opens the server's own files.
func allowAll() Config { return Config{Allow: []string{"*"}} }

func TestServerFiles(t *testing.T) {
	tr := newTree(t, "root/home/signing", "root/home/audit/log", "root/cache/a/b/c/d/e/memory", "root/token", "elsewhere/secret",
		"root/dotfiles/settings", "root/home/config -> ../dotfiles/settings", "root/ok", "root/ok-again => root/ok")
	own := []string{"root/home", "root/cache", "root/token", "elsewhere/secret", "root/later"}
	set, unguarded := tr.guarded(allowAll(), own, "root"), tr.set("root")
	// All of these are made after the server has started.
	tr.make("root/home/new", "root/home/audit/new", "root/later/key",
		"root/link -> home/signing", "root/folder -> home", "root/hard-signing => root/home/signing",
		"root/hard-new => root/home/audit/new", "root/hard-deep => root/cache/a/b/c/d/e/memory",
		"root/hard-token => root/token", "root/hard-secret => elsewhere/secret", "root/hard-later => root/later/key")

	for path, content := range map[string]string{
		"home/signing": "root/home/signing", "home/new": "root/home/new", "home/audit/log": "root/home/audit/log",
		"token": "root/token", "later/key": "root/later/key", "dotfiles/settings": "root/dotfiles/settings",
		"link": "root/home/signing", "folder/new": "root/home/new",
		"hard-signing": "root/home/signing", "hard-new": "root/home/audit/new", "hard-deep": "root/cache/a/b/c/d/e/memory",
		"hard-token": "root/token", "hard-secret": "elsewhere/secret", "hard-later": "root/later/key",
	} {
		tr.wantDenied(set, path, "server-files")
		tr.wantContent(unguarded, path, content)
	}
	tr.wantContent(set, "ok-again", "root/ok")
	tr.wantListing(set, ".", "dotfiles ok ok-again")
	if got, _ := tr.send(tr.choose(set, nil, ".")); got != "./ dotfiles/ ok ok-again" {
		t.Errorf("brought in %s", got)
	}
}

func TestServerFileReplacedOrMoved(t *testing.T) {
	tr := newTree(t, "token", "home/key", "root/old-token => token")
	set := tr.guarded(allowAll(), []string{"token", "home"}, "root")
	tr.make("renewed", "root/new-token => renewed")
	tr.must(os.Rename(tr.path("renewed"), tr.path("token")))
	tr.must(os.Rename(tr.path("home/key"), tr.path("root/moved")))

	tr.wantDenied(set, "new-token", "server-files")
	if len(set.guard.own.atStart) == 0 {
		return // without birth times a file that has left cannot be told from a new one
	}
	tr.wantDenied(set, "old-token", "server-files")
	tr.wantDenied(set, "moved", "server-files")
	tr.wantContent(tr.set("root"), "moved", "home/key")
}

func TestRootInsideTheHome(t *testing.T) {
	tr := newTree(t, "home/audit/log", "alias -> home/audit")
	guard, err := NewGuard(allowAll(), tr.paths("home"), "")
	tr.must(err)
	set, warnings := guard.Roots(tr.paths("home", "home/audit", "alias"))
	if len(warnings) != 3 || len(set.Paths()) != 0 {
		t.Errorf("roots %q, warnings %v", set.Paths(), warnings)
	}
	tr.wantContent(tr.set("alias"), "log", "home/audit/log")
}

func TestLargeCacheIsNotLookedThrough(t *testing.T) {
	tr := newTree(t, "cache/z/z/z/memory", "root/hard => cache/z/z/z/memory")
	for i := range 3 * spareEntries {
		tr.make(fmt.Sprintf("cache/snapshots/key/root/usr/%d/%d", i/50, i))
	}
	set := tr.guarded(allowAll(), []string{"cache"}, ".")
	tr.wantDenied(set, "root/hard", "server-files")
	tr.wantDenied(set, "cache/snapshots/key/root/usr/9/499", "server-files")
	seen := 0
	visitTree(tr.path("cache"), ownDepth, spareEntries, func(string, *status) { seen++ })
	if seen > 2*spareEntries {
		t.Errorf("looked at %d entries", seen)
	}
}
