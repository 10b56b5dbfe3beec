package roots

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestWaysToWriteAPath(t *testing.T) {
	tr := newTree(t, "root/sub/a.txt", "root/100% #1?.txt", "other/b.txt", "alias -> root",
		"root/near -> sub/a.txt", "root/absolute -> $TOP/root/sub/a.txt", "root/folder -> $TOP/root/sub/",
		"root/round -> ../root/sub/./a.txt", "root/chain -> folder/../near", "root/across -> ../other/b.txt",
		"root/aliased -> $TOP/alias/sub/a.txt")
	set := tr.set("alias", "other")
	t.Chdir(tr.path("root/sub"))

	for _, path := range []string{
		"$TOP/root/sub/a.txt", "$TOP/alias/sub/a.txt", "$TOP//root/./sub/../sub/a.txt", "sub/a.txt", "./sub/a.txt",
		"file://$TOP/root/sub/a.txt", "FILE://localhost$TOP/root/sub/%61.txt", "file:$TOP/root/sub/a.txt", "~/root/sub/a.txt",
		"near", "absolute", "folder/a.txt", "round", "chain", "aliased",
	} {
		tr.wantContent(set, path, "root/sub/a.txt")
	}
	tr.wantContent(set, "b.txt", "other/b.txt")
	tr.wantContent(set, "across", "other/b.txt")
	tr.wantContent(set, "file://$TOP/root/100% #1?.txt", "root/100% #1?.txt")
	tr.wantContent(set, "file://$TOP/root/100%25%20%231%3F.txt", "root/100% #1?.txt")
	tr.wantError(set, "a.txt", Missing) // it is in the working directory

	for _, path := range []string{"", "a\x00b", "file://host/a.txt", `C:\Users\a.txt`, "https://example.com/a", strings.Repeat("a/", 3000)} {
		tr.wantError(set, path, Invalid)
	}
}

func TestLeavingTheRoot(t *testing.T) {
	tr := newTree(t, "root/sub/", "root-private/secret", "root/out -> ../root-private/secret",
		"root/absolute -> $TOP/root-private/secret", "root/folder -> ../root-private", "root/chain -> out",
		"root/up -> ..", "root/sub/back -> ../../root-private/../root-private/secret")
	for _, path := range []string{
		"$TOP/root-private/secret", "$TOP/root/../root-private/secret", "../root-private/secret", "sub/../../root-private/secret",
		"file://$TOP/root/%2e%2e/root-private/secret", "~/root-private/secret",
		"$TOP/root/out", "$TOP/root/absolute", "$TOP/root/folder/secret", "$TOP/root/chain",
		"$TOP/root/up/root-private/secret", "$TOP/root/sub/back",
	} {
		refusal := tr.wantDenied(tr.set("root"), path, "outside-roots")
		if !strings.Contains(refusal.Reason, "--root") || strings.Contains(refusal.Reason, "private") {
			t.Errorf("%s: %q should name the flag and not the target", path, refusal.Reason)
		}
		tr.wantContent(tr.set("root", "root-private"), path, "root-private/secret")
	}
	tr.wantDenied(tr.set(), "secret", "outside-roots")
}

func TestDenialsDoNotTellWhatExists(t *testing.T) {
	tr := newTree(t, "root/out -> ../outside/file", "root/folder -> ../outside", "root/innocent -> .env",
		"root/peek -> .ssh/sub/../../ok", "root/ok", "root/keys -> state")
	set := tr.guarded(Config{Deny: []string{"private"}}, []string{"root/state", "root/token"}, "root")
	paths := []string{
		"$TOP/outside/file", "$TOP/outside/file/below", "out", "folder/file", ".env", ".ENV", ".env/below", "innocent",
		".ssh/sub/x", "peek", "private/a/b", "state", "state/key", "keys/key", "token",
	}
	answers := func() (texts []string) {
		for _, path := range paths {
			texts = append(texts, tr.wantError(set, path, Denied).Error())
		}
		texts = append(texts, tr.wantError(set, ".emv", Missing).Error(), tr.wantError(set, "tokem", Missing).Error())
		return append(texts, tr.listing(set, "."))
	}
	before := answers()
	tr.make("outside/file", "root/.env", "root/.ssh/sub/x", "root/private/a/b", "root/state/key", "root/token")
	if after := answers(); !slices.Equal(before, after) {
		t.Errorf("with nothing there:\n%s\nwith the files there:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
	}
}

func TestSwapsDuringTheCall(t *testing.T) {
	// In each case two names trade places without pause. One leads to what may be read.
	for name, c := range map[string]struct{ a, b, path string }{
		"a file for a link out":             {"root/dir/file", "root/link-out", "dir/file"},
		"a link for a link out":             {"root/link-in", "root/link-out", "link-in"},
		"a file for a link to .env":         {"root/dir/file", "root/link-env", "dir/file"},
		"a folder for a link out":           {"root/dir", "root/dir-out", "dir/file"},
		"a folder for a link to .ssh":       {"root/dir", "root/dir-ssh", "dir/file"},
		"a folder for a link to the home":   {"root/dir", "root/dir-home", "dir/file"},
		"the root itself for a link to out": {"root", "root-out", "dir/file"},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t, "root/dir/file", "outside/file", "outside/dir/file", "root/.env", "root/.ssh/file",
				"root/link-in -> dir/file", "root/link-out -> $TOP/outside/file", "root/link-env -> ../.env",
				"root/dir-out -> ../outside", "root/dir-ssh -> .ssh", "root/dir-home -> home", "root-out -> outside")
			set := tr.guarded(Config{}, []string{"root/home"}, "root")
			tr.make("root/home/file")
			swap := func() error {
				return unix.Renameat2(unix.AT_FDCWD, tr.path(c.a), unix.AT_FDCWD, tr.path(c.b), unix.RENAME_EXCHANGE)
			}

			var swapper sync.WaitGroup
			done := make(chan struct{})
			swapper.Go(func() {
				for {
					select {
					case <-done:
						return
					default:
						if err := errors.Join(swap(), swap()); err != nil {
							t.Error(err)
							return
						}
					}
				}
			})
			for range 1000 {
				if got, err := readAll(set, c.path); err == nil && got != "root/dir/file" {
					t.Errorf("read %s", got)
				}
			}
			close(done)
			swapper.Wait()

			tr.wantContent(set, c.path, "root/dir/file")
			tr.must(swap())
			tr.wantError(set, c.path, Denied)
		})
	}
}

// This is the moment that the race above hopes to hit: a folder that has been
// passed turns into a link before the file in it is opened.
func TestFolderRelinkedBetweenSteps(t *testing.T) {
	tr := newTree(t, "root/.ssh/file", "outside/file", "root/real/file", "root/in -> .ssh", "root/out -> ../outside")
	l := tr.set("root").lookup()
	for path, want := range map[string]bool{"root/real/file": true, "root/in/file": false, "root/out/file": false} {
		n, err := l.open(tr.path(path))
		if err == nil {
			n.close()
		}
		if (err == nil) != want || !want && about("", err).Rule != ruleChanged {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// The kernel is the oracle: with any tangle of links, what opens is what the
// kernel would open, and it lies in the root.
func TestLinksResolveAsTheKernelDoes(t *testing.T) {
	names := []string{"..", ".", "root", "outside", "dir", "file", "l0", "l1", "l2"}
	tr := newTree(t, "root/file", "root/dir/file", "outside/file")
	set := tr.set("root")
	links := []string{"root/l0", "root/l1", "root/dir/l2"}
	property := rapid.Custom(func(t *rapid.T) []string {
		var paths []string
		for range len(links) + 1 {
			parts := rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "names")
			paths = append(paths, rapid.SampledFrom([]string{"", "", tr.top + "/"}).Draw(t, "start")+strings.Join(parts, "/"))
		}
		return paths
	})
	opened := 0
	for seed := range 1500 {
		paths := property.Example(seed)
		for i, link := range links {
			_ = os.Remove(tr.path(link))
			tr.must(os.Symlink(paths[i], tr.path(link)))
		}
		for _, asked := range []string{"l0", "l1/file", "dir/l2", paths[len(links)]} {
			if asked = filepath.Clean(asked); !filepath.IsAbs(asked) {
				asked = tr.path("root/" + asked)
			}
			want, kernelErr := os.ReadFile(asked)
			got, err := readAll(set, asked)
			if err == nil && got != "" {
				opened++
			}
			allowed := kernelErr == nil && strings.HasPrefix(string(want), "root/")
			if allowed && got != string(want) || strings.HasPrefix(got, "outside/") {
				t.Fatalf("links %q: %s holds %q, %v; the kernel says %q, %v", paths[:len(links)], asked, got, err, want, kernelErr)
			}
		}
	}
	if opened < 50 {
		t.Errorf("only %d paths opened, which shows too little", opened)
	}
}

func TestLinkLoop(t *testing.T) {
	tr := newTree(t, "root/a -> b", "root/b -> a")
	if refusal := tr.wantError(tr.set("root"), "a", Unreadable); !strings.Contains(refusal.Reason, "symbolic links") {
		t.Error(refusal)
	}
}

func TestRelativePathInSeveralRoots(t *testing.T) {
	tr := newTree(t, "a/notes.txt", "b/notes.txt", "a/same", "b/same -> ../a/same", "a/half", "b/half -> ../outside")
	set := tr.set("a", "b")
	refusal := tr.wantError(set, "notes.txt", Invalid)
	if want := tr.paths("a/notes.txt", "b/notes.txt"); !slices.Equal(refusal.Candidates, want) {
		t.Errorf("offered %q, want %q", refusal.Candidates, want)
	}
	tr.wantContent(set, "$TOP/b/notes.txt", "b/notes.txt")
	tr.wantContent(set, "same", "a/same")
	tr.wantContent(set, "half", "a/half")
}

func TestNamesThatLookTheSame(t *testing.T) {
	const screenshot, decomposed = "root/Screenshot at 9.41.07\u202fAM.png", "root/Re\u0301sume\u0301s/Bob’s\u00a0cv.txt"
	tr := newTree(t, screenshot, decomposed, "root/a\u00a0b", "root/a\u202fb", "root/my\u00a0secret")
	set := tr.guarded(Config{Deny: []string{"my\u00a0secret"}}, nil, "root")
	tr.wantContent(set, "Screenshot at 9.41.07 AM.png", screenshot)
	tr.wantContent(set, "Résumés/Bob's cv.txt", decomposed)
	if offered := tr.wantError(set, "a b", Missing).Candidates; len(offered) != 2 {
		t.Errorf("offered %q, want both", offered)
	}
	if offered := tr.wantError(set, "my secret", Missing).Candidates; len(offered) != 0 {
		t.Errorf("offered %q", offered)
	}
	tr.wantContent(tr.set("root"), "my secret", "root/my\u00a0secret")
}

func TestCloseNamesAreOffered(t *testing.T) {
	tr := newTree(t, "empty/", "root/Reports/sales.csv", "root/README.md")
	set := tr.set("empty", "root")
	for path, want := range map[string][]string{
		"readme.md":          {"root/README.md"},
		"README":             {"root/README.md"},
		"reports/sales.csv":  {"root/Reports/sales.csv"},
		"Reports/slaes.csv":  {"root/Reports/sales.csv"},
		"Reports/sale.csv":   {"root/Reports/sales.csv"},
		"Reports/sales.xlsx": {"root/Reports/sales.csv"},
		"Reports/costs.csv":  {},
		"README.md/below":    {},
	} {
		if got := tr.wantError(set, path, Missing).Candidates; !slices.Equal(got, tr.paths(want...)) {
			t.Errorf("%s: offered %q, want %q", path, got, want)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	top := b.TempDir()
	path := filepath.Join(top, "root/src/main.go")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
		b.Fatal(err)
	}
	guard, _ := NewGuard(Config{}, []string{b.TempDir(), b.TempDir()}, "")
	set, _ := guard.Roots([]string{filepath.Join(top, "root")})
	for b.Loop() {
		f, err := set.Open(path)
		if err != nil {
			b.Fatal(err)
		}
		f.Close()
	}
}
