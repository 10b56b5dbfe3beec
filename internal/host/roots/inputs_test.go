package roots

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cofferdam/internal/wire"

	"golang.org/x/sys/unix"
)

func (tr tree) collect(set *Set, paths ...string) *Inputs {
	tr.Helper()
	for i, path := range paths {
		paths[i] = tr.expand(path)
	}
	in, err := set.Collect(tr.Context(), paths)
	tr.must(err)
	tr.Cleanup(in.Close)
	return in
}

func (tr tree) wantNotCollected(set *Set, kind Kind, paths ...string) {
	tr.Helper()
	_, err := set.Collect(tr.Context(), paths)
	if refusal := new(Error); !errors.As(err, &refusal) || refusal.Kind != kind {
		tr.Errorf("collecting %q: %v; want an error of kind %d", paths, err, kind)
	}
}

func boxPaths(in *Inputs) string {
	var paths []string
	for _, input := range in.List {
		if input.Dir {
			input.Path += "/"
		}
		paths = append(paths, input.Path)
	}
	return strings.Join(paths, " ")
}

func readSource(s wire.Source) (string, error) {
	data, err := io.ReadAll(io.NewSectionReader(s, 0, s.Size()))
	return string(data), err
}

func TestInputsKeepTheirPathsUnderTheRoot(t *testing.T) {
	tr := newTree(t, "a/sales.csv", "a/data/x", "a/data/empty/", "a/latest -> data/x", "a/out/old", "b/deep/er/y")
	set := tr.set("a", "b")
	in := tr.collect(set, "$TOP/b/deep/er/y", "data/x", "latest", "data", "file://$TOP/a/sales.csv", "sales.csv")
	if got, want := boxPaths(in), "data/ data/empty/ data/x deep/er/y latest sales.csv"; got != want {
		t.Fatalf("brought in %s, want %s", got, want)
	}
	want := map[string]string{"data/x": "a/data/x", "deep/er/y": "b/deep/er/y", "latest": "a/data/x", "sales.csv": "a/sales.csv"}
	for _, input := range slices.DeleteFunc(in.List, func(i wire.Input) bool { return i.Dir }) {
		got, err := readSource(in.Sources[input.Source])
		if err != nil || got != want[input.Path] || input.Size != int64(len(got)) || in.Paths[input.Source] != tr.path(got) {
			t.Errorf("%+v holds %q, %v", input, got, err)
		}
	}
	// Neither the working directory nor out/ is marked read-only as a whole.
	if got, want := boxPaths(tr.collect(set, "$TOP/a")), "data/ data/empty/ data/x latest out/old sales.csv"; got != want {
		t.Errorf("brought in %s, want %s", got, want)
	}
}

func TestInputsFollowTheDenyRules(t *testing.T) {
	tr := newTree(t, "root/app/main.py", "root/app/.env", "root/app/.aws/credentials", "root/app/env -> .env", "outside/file",
		"root/app/far -> ../../outside", "root/app/loop -> .", "root/app/broken -> gone", "root/app/lib -> ../lib", "root/lib/x")
	tr.write("root/app/deploy", "-----BEGIN "+"PRIVATE KEY-----\n")
	tr.must(unix.Mkfifo(tr.path("root/app/pipe"), 0o600))

	in := tr.collect(tr.set("root"), "app")
	if got, want := boxPaths(in), "app/ app/lib/ app/lib/x app/main.py"; got != want {
		t.Errorf("brought in %s, want %s", got, want)
	}
	if want := []string{"app/broken", "app/loop", "app/pipe"}; !slices.Equal(in.Skipped, want) {
		t.Errorf("skipped %q, want %q", in.Skipped, want)
	}
	open := tr.guarded(allowAll(), nil, "root", "outside")
	for _, path := range []string{"app/.env", "app/env", "app/.aws", "app/far", "app/deploy"} {
		tr.wantNotCollected(tr.set("root"), Denied, "app/main.py", path)
		if len(tr.collect(open, path).Sources) != 1 {
			t.Errorf("%s did not come once it was allowed", path)
		}
	}
	tr.wantNotCollected(open, Denied, "app/pipe")
	tr.wantNotCollected(open, Missing, "app/gone")
}

func TestInputsThatClash(t *testing.T) {
	tr := newTree(t, "a/same", "b/same", "a/mixed", "b/mixed/x", "a/both/1", "b/both/2", "a/out")
	set := tr.set("a", "b")
	tr.wantNotCollected(set, Invalid, tr.paths("a/same", "b/same")...)
	tr.wantNotCollected(set, Invalid, tr.paths("b/mixed", "a/mixed")...)
	tr.wantNotCollected(set, Invalid, tr.paths("b/mixed/x", "a/mixed")...)
	tr.wantNotCollected(set, Unreadable, "out")
	if got := boxPaths(tr.collect(set, "$TOP/a/both", "$TOP/b/both")); got != "both/ both/1 both/2" {
		t.Errorf("brought in %s", got)
	}
}

func TestInputLimits(t *testing.T) {
	tr := newTree(t, "root/big", "root/small", "root/many/")
	set := tr.set("root")
	tr.must(os.Truncate(tr.path("root/big"), wire.MaxInputBytes))
	tr.collect(set, "big")
	tr.wantNotCollected(set, TooLarge, "big", "small")

	for i := range wire.MaxInputFiles - 1 {
		tr.must(os.Link(tr.path("root/small"), tr.path("root/many/"+strconv.Itoa(i))))
	}
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		tr.must(err)
		return len(entries)
	}
	before := descriptors()
	for _, source := range tr.collect(set, "many").Sources[:100] {
		_, err := readSource(source)
		tr.must(err)
	}
	if held := descriptors() - before; held > 1 {
		t.Errorf("%d descriptors are held", held)
	}
	tr.wantNotCollected(set, TooLarge, "many", "small")
}

func TestInputSwappedAfterItWasJudged(t *testing.T) {
	tr := newTree(t, "root/linked", "root/replaced", "root/kept", "root/.env")
	in := tr.collect(tr.set("root"), ".")
	tr.must(os.Remove(tr.path("root/linked")))
	tr.make("root/linked -> .env")
	tr.must(os.Rename(tr.path("root/.env"), tr.path("root/replaced")))

	for _, input := range in.List {
		got, err := readSource(in.Sources[input.Source])
		if kept := input.Path == "kept"; kept != (err == nil) || kept && got != "root/kept" {
			t.Errorf("%s holds %q, %v", input.Path, got, err)
		}
	}
	in.Close()
	if _, err := readSource(in.Sources[0]); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}
