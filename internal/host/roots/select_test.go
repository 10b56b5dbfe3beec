package roots

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/wire"

	"golang.org/x/sys/unix"
)

func (tr tree) choose(set *Set, exclude []string, paths ...string) *Selection {
	tr.Helper()
	for i, path := range paths {
		paths[i] = tr.expand(path)
	}
	s, err := set.Select(tr.Context(), paths, exclude, 1<<30)
	tr.must(err)
	return s
}

func (tr tree) wantNotSelected(set *Set, kind Kind, paths ...string) {
	tr.Helper()
	_, err := set.Select(tr.Context(), paths, nil, 1<<30)
	if refusal := new(Error); !errors.As(err, &refusal) || refusal.Kind != kind {
		tr.Errorf("selecting %q: %v; want an error of kind %d", paths, err, kind)
	}
}

// received describes what a box would get, in order, and gives each file's content.
func (tr tree) received(source wire.Source) (listing string, contents map[string]string) {
	tr.Helper()
	var names []string
	contents = map[string]string{}
	for in := wire.NewEntryReader(source); ; {
		e, err := in.Next()
		if errors.Is(err, io.EOF) {
			slices.Sort(names)
			return strings.Join(names, " "), contents
		}
		tr.must(err)
		content, err := io.ReadAll(in)
		tr.must(err)
		contents[e.Path] = string(content)
		names = append(names, e.Path+map[wire.EntryKind]string{wire.Folder: "/", wire.Link: "->" + e.Target}[e.Kind])
	}
}

func (tr tree) send(s *Selection) (listing string, contents map[string]string) {
	tr.Helper()
	stream := wire.NewEntryStream(func(w *wire.EntryWriter) error { return s.Send(tr.Context(), w, s.Items, func(*Item) {}) })
	defer stream.Close()
	return tr.received(stream)
}

func (tr tree) wantSent(s *Selection, want string) {
	tr.Helper()
	if got, _ := tr.send(s); got != want {
		tr.Errorf("brought in\n%s, want\n%s", got, want)
	}
}

func (tr tree) wantPaths(what string, got []string, want string) {
	tr.Helper()
	if got := strings.Join(slices.Sorted(slices.Values(got)), " "); got != want {
		tr.Errorf("%s: %q, want %q", what, got, want)
	}
}

// many makes that many names for one file, which is quicker than making files.
func (tr tree) many(dir string, n int) {
	tr.Helper()
	tr.make(dir + "/0")
	for i := 1; i < n; i++ {
		tr.must(os.Link(tr.path(dir+"/0"), tr.path(fmt.Sprint(dir, "/", i))))
	}
}

func TestInputsKeepTheirPathsUnderTheRoot(t *testing.T) {
	tr := newTree(t, "a/sales.csv", "a/data/x", "a/data/empty/", "a/latest -> data/x", "a/out/old", "b/deep/er/y")
	set := tr.set("a", "b")
	listing, contents := tr.send(tr.choose(set, nil, "$TOP/b/deep/er/y", "data/x", "latest", "data", "file://$TOP/a/sales.csv", "sales.csv"))
	if want := "data/ data/empty/ data/x deep/er/y latest sales.csv"; listing != want {
		t.Fatalf("brought in %s, want %s", listing, want)
	}
	for path, want := range map[string]string{"data/x": "a/data/x", "deep/er/y": "b/deep/er/y", "latest": "a/data/x", "sales.csv": "a/sales.csv"} {
		if contents[path] != want {
			t.Errorf("%s holds %q", path, contents[path])
		}
	}
	tr.wantSent(tr.choose(set, nil, "$TOP/a"), "./ data/ data/empty/ data/x latest->data/x out/ out/old sales.csv")
}

func TestInputsFollowTheDenyRules(t *testing.T) {
	tr := newTree(t, "root/app/main.py", "root/app/.env", "root/app/.aws/credentials", "root/app/env -> .env", "outside/file",
		"root/app/far -> ../../outside", "root/app/gone -> ../nowhere")
	tr.write("root/app/deploy", "-----BEGIN "+"PRIVATE KEY-----\n")
	tr.must(unix.Mkfifo(tr.path("root/app/pipe"), 0o600))

	s := tr.choose(tr.set("root"), nil, "app")
	tr.wantSent(s, "app/ app/main.py")
	tr.wantPaths("unreadable", s.Omitted.Unreadable, "app/gone app/pipe")
	tr.wantPaths("denied", s.Omitted.Denied, "app/.aws app/.env app/deploy app/env app/far")
	open := tr.guarded(allowAll(), nil, "root", "outside")
	for _, path := range []string{"app/.env", "app/env", "app/.aws", "app/far", "app/deploy"} {
		tr.wantNotSelected(tr.set("root"), Denied, "app/main.py", path)
		if len(HostPaths(tr.choose(open, nil, path).Items)) != 1 {
			t.Errorf("%s did not come once it was allowed", path)
		}
	}
	tr.wantNotSelected(open, Denied, "app/pipe")
	tr.wantNotSelected(open, Missing, "app/nothing")
}

func TestInnerLinksStayAndOthersAreCopied(t *testing.T) {
	tr := newTree(t, "r/app/pkg/cli.js", "r/app/.bin/cli -> ../pkg/cli.js", "r/app/self -> .", "r/app/broken -> gone", "r/app/abs -> $TOP/r/app/pkg",
		"r/app/round -> ../app/pkg", "r/app/lib -> ../lib", "r/lib/x", "r/lib/y -> x", "r/lib/back -> ../app/pkg", "r/lib/loop -> .")
	set := tr.set("r")
	tr.wantSent(tr.choose(set, nil, "app"), "app/ app/.bin/ app/.bin/cli->../pkg/cli.js app/abs->pkg app/broken->gone "+
		"app/lib/ app/lib/back->../pkg app/lib/x app/lib/y app/pkg/ app/pkg/cli.js app/round->../app/pkg app/self->.")
	if listing, _ := tr.send(tr.choose(set, nil, "app", "lib")); !strings.Contains(listing, "app/lib->../lib") {
		t.Errorf("with its target named too: %s", listing)
	}
	// Nothing can be put below a link.
	if _, contents := tr.send(tr.choose(set, nil, "app", "app/abs/cli.js")); contents["app/abs/cli.js"] != "r/app/pkg/cli.js" {
		t.Errorf("a path through a link: %q", contents)
	}
}

func TestInputsThatClash(t *testing.T) {
	tr := newTree(t, "a/same", "b/same", "a/mixed", "b/mixed/x", "a/both/1", "b/both/2", "a/out")
	set := tr.set("a", "b")
	tr.wantNotSelected(set, Invalid, tr.paths("a/same", "b/same")...)
	tr.wantNotSelected(set, Invalid, tr.paths("b/mixed", "a/mixed")...)
	tr.wantNotSelected(set, Invalid, tr.paths("b/mixed/x", "a/mixed")...)
	tr.wantNotSelected(set, Unreadable, "out")
	tr.wantSent(tr.choose(set, nil, "$TOP/a/both", "$TOP/b/both"), "both/ both/1 both/2")
}

func TestExclude(t *testing.T) {
	tr := newTree(t, "r/p/a.py", "r/p/a.log", "r/p/data/raw/1", "r/p/data/small/2", "r/p/docs/3")
	set := tr.set("r")
	for patterns, want := range map[string]string{
		"*.log data/":         "p/ p/a.py p/docs/ p/docs/3",
		"data/raw p/docs a.*": "p/ p/data/ p/data/small/ p/data/small/2",
		"./data docs/** *.*":  "p/ p/docs/",
		"d* a.* !a.py":        "p/ p/a.py",
	} {
		tr.wantSent(tr.choose(set, strings.Fields(patterns), "p"), want)
	}
	tr.wantSent(tr.choose(set, []string{"d*", "a.*"}, "p", "p/a.log", "p/data/small"), "p/ p/a.log p/data/small/ p/data/small/2")
	if _, err := set.Select(t.Context(), []string{"p"}, []string{"[[:nothing:]]"}, 1<<30); kindOf(err) != Invalid {
		t.Errorf("a bad pattern: %v", err)
	}
}

func TestWhatGitIgnoresComesOnlyWhileItIsCheap(t *testing.T) {
	tr := newTree(t, "r/.git/HEAD", "r/p/a.py", "r/p/data/sales.csv", "r/p/node_modules/few/0", "r/p/sub/node_modules/0", "r/p/huge.csv")
	tr.write("r/.gitignore", "node_modules/\n*.csv\n")
	tr.write("r/p/sub/.gitignore", "!node_modules/\n")
	set := tr.set("r")
	const always = "p/sub/ p/sub/.gitignore p/sub/node_modules/ p/sub/node_modules/0"
	tr.wantSent(tr.choose(set, nil, "p"), "p/ p/a.py p/data/ p/data/sales.csv p/huge.csv p/node_modules/ p/node_modules/few/ p/node_modules/few/0 "+always)

	tr.many("r/p/node_modules/many", smallEntries)
	tr.must(os.Truncate(tr.path("r/p/huge.csv"), sparedBytes+1))
	s := tr.choose(set, nil, "p")
	tr.wantSent(s, "p/ p/a.py p/data/ p/data/sales.csv "+always)
	tr.wantPaths("ignored", s.Omitted.Ignored, "p/huge.csv p/node_modules")

	s = tr.choose(set, nil, "p", "p/huge.csv", "p/node_modules")
	if len(s.Items) < smallEntries || len(s.Omitted.All()) > 0 {
		t.Errorf("named outright, %d came and %q did not", len(s.Items), s.Omitted.All())
	}

	folder, err := set.Open("p")
	tr.must(err)
	defer folder.Close()
	stream, err := folder.Contents(t.Context())
	tr.must(err)
	if listing, _ := tr.received(stream); listing != "a.py sub/.gitignore sub/node_modules/0" {
		t.Errorf("a search gets %s", listing)
	}
	tr.wantPaths("not searched", stream.Omitted().Ignored, "data/sales.csv huge.csv node_modules")
}

func TestInputLimits(t *testing.T) {
	tr := newTree(t, "root/big", "root/small")
	set := tr.set("root")
	tr.must(os.Truncate(tr.path("root/big"), 1<<30))
	tr.choose(set, nil, "big")
	tr.wantNotSelected(set, TooLarge, "big", "small")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := set.Select(ended, []string{"."}, nil, 1<<40); !errors.Is(err, context.Canceled) {
		t.Errorf("after the deadline: %v", err)
	}
}

func TestDepthHasALimitAndCostsNoDescriptors(t *testing.T) {
	deepest := strings.Repeat("d/", MaxDepth-1)
	tr := newTree(t, "root/"+deepest+"last", "root/"+strings.Repeat("d/", 1500)+"beyond")
	set := tr.set("root")
	tr.wantContent(set, deepest+"last", "root/"+deepest+"last")
	if refusal := tr.wantError(set, strings.Repeat("d/", 1500)+"beyond", Unreadable); !strings.Contains(refusal.Reason, fmt.Sprint(MaxDepth)) {
		t.Errorf("the limit is not stated: %v", refusal)
	}
	tr.wantContent(tr.set("root", "root/"+strings.Repeat("d/", 1400)), "$TOP/root/"+strings.Repeat("d/", 1500)+"beyond", "root/"+strings.Repeat("d/", 1500)+"beyond")

	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		tr.must(err)
		return len(entries)
	}
	folder, err := set.Open(".")
	tr.must(err)
	defer folder.Close()
	before, most, seen := descriptors(), 0, 0
	complete, err := folder.Walk(t.Context(), func(Entry) bool {
		most, seen = max(most, descriptors()), seen+1
		return true
	})
	if err != nil || complete || seen != MaxDepth+1 {
		t.Errorf("the walk saw %d, complete %v, %v", seen, complete, err)
	}
	s := tr.choose(set, nil, ".")
	tr.wantPaths("too deep", s.Omitted.TooDeep, deepest+"d")
	tr.must(s.Send(t.Context(), wire.NewEntryWriter(io.Discard), s.Items, func(*Item) { most = max(most, descriptors()) }))
	if most > before+1 || descriptors() != before {
		t.Errorf("%d descriptors before, %d at most, %d after", before, most, descriptors())
	}
}

func TestInputSwappedAfterItWasJudged(t *testing.T) {
	tr := newTree(t, "root/linked", "root/replaced", "root/kept", "root/.env", "root/dir/file", "root/.aws/file")
	s := tr.choose(tr.set("root"), nil, ".")
	tr.must(errors.Join(os.Remove(tr.path("root/linked")), os.RemoveAll(tr.path("root/dir"))))
	tr.make("root/linked -> .env", "root/dir -> .aws")
	tr.must(os.Rename(tr.path("root/.env"), tr.path("root/replaced")))
	tr.wantSent(s, "./ dir/ kept")
	tr.wantPaths("unreadable", s.Omitted.Unreadable, "dir/file linked replaced")
}

func TestAFolderMovedOutDuringAWalkIsNotFollowed(t *testing.T) {
	tr := newTree(t, "root/dir/1", "root/dir/2", "root/z", "outside/z")
	s := tr.choose(tr.set("root"), nil, ".")
	var sent []string
	tr.must(s.Send(t.Context(), wire.NewEntryWriter(io.Discard), s.Items, func(it *Item) {
		if sent = append(sent, it.Path); it.Path == "dir/1" {
			tr.must(os.Rename(tr.path("root/dir"), tr.path("outside/dir")))
		}
	}))
	tr.wantPaths("sent", sent, ". dir dir/1 z")
}
