package environment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// find plans for files written as "path" or "path=content".
func find(t *testing.T, named string, files ...string) (Plan, []Skip) {
	t.Helper()
	contents := map[string]string{}
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		contents[name] = content
	}
	plan, skipped, err := Find(Files{
		Paths: slices.Collect(maps.Keys(contents)), Named: strings.Fields(named),
		Read: func(name string, _ int64) ([]byte, error) { return []byte(contents[name]), nil },
	}, func(m Manager) string { return map[Manager]string{Cargo: "no Rust"}[m] })
	if err != nil {
		t.Fatal(err)
	}
	return plan, skipped
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ name, named, files, projects, given, skipped string }{
		{
			"npm workspace", "p", "p/package.json p/package-lock.json p/index.js p/.npmrc p/libs/a/package.json p/node_modules/x/package.json p/node_modules/x/yarn.lock",
			"npm:p", "p/libs/a/package.json p/package-lock.json p/package.json", "",
		},
		{
			"pnpm with patches", ".", "package.json pnpm-lock.yaml package-lock.json pnpm-workspace.yaml patches/a.patch patches/b.js",
			"pnpm:.", "package-lock.json package.json patches/a.patch pnpm-lock.yaml pnpm-workspace.yaml", "package-lock.json",
		},
		{"yarn's pins are not passed over", "p", "p/package.json p/yarn.lock p/a/package.json", "", "", "p/yarn.lock"},
		{"nor Poetry's", "p", "p/pyproject.toml p/poetry.lock", "", "", "p/poetry.lock"},
		{"other languages", "p", "p/go.mod p/go.sum p/main.go p/Gemfile.lock p/x/packages.lock.json", "go:p", "p/go.mod p/go.sum", "p/Gemfile.lock p/x/packages.lock.json"},
		{"only setup.py", "p", "p/setup.py", "", "", "p/setup.py"},
		{"no toolchain", "p", "p/Cargo.toml p/Cargo.lock p/pyproject.toml", "pip:p", "p/pyproject.toml", "p/Cargo.lock"},
		{
			"two halves", "p", "p/web/package.json p/api/requirements.txt p/api/docs/requirements.txt p/examples/e/package-lock.json",
			"npm:p/web pip:p/api", "p/api/requirements.txt p/web/package.json", "p/examples/e/package-lock.json p/api/docs/requirements.txt",
		},
		{"a named example", "examples/e", "examples/e/package.json", "npm:examples/e", "examples/e/package.json", ""},
		{
			"requirements name lists, and never source", "p", "p/requirements.txt=-rr/base.txt\n-rmain.py\n-r../../x.txt p/r/base.txt=--constraint=../pins.in p/pins.in p/main.py p/notes.txt",
			"pip:p", "p/pins.in p/r/base.txt p/requirements.txt", "",
		},
		{"as PowerShell saves them", ".", "requirements.txt=\xff\xfe-\x00r\x00a\x00.\x00i\x00n\x00\r\x00\n\x00 a.in", "pip:.", "a.in requirements.txt", ""},
	} {
		plan, skipped := find(t, c.named, strings.Split(c.files, " ")...)
		var projects, paths []string
		for _, p := range plan.Projects {
			projects = append(projects, string(p.Manager)+":"+p.Dir)
		}
		for _, s := range skipped {
			paths = append(paths, s.Path)
		}
		got := []string{strings.Join(projects, " "), strings.Join(slices.Sorted(maps.Keys(plan.Files)), " "), strings.Join(paths, " ")}
		if want := []string{c.projects, c.given, c.skipped}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", c.name, got, want)
		}
	}
}

func TestTheKeyFollowsTheInputsAlone(t *testing.T) {
	key := func(setting string, files ...string) string {
		plan, _ := find(t, ". p", files...)
		return plan.Key(setting)
	}
	first := key("image", "package.json=a", "package-lock.json=b", "index.js=1")
	if key("image", "package.json=a", "package-lock.json=b", "index.js=2", "new.js") != first {
		t.Error("source changed the key")
	}
	for _, other := range []string{
		key("other", "package.json=a", "package-lock.json=b"), key("image", "package.json=ab", "package-lock.json="),
		key("image", "p/package.json=a", "p/package-lock.json=b"), Package(NPM, "a@1").Key("image"),
	} {
		if other == first {
			t.Error("other inputs have the same key")
		}
	}
}

func newBuilds(t *testing.T, cache string) *Builds {
	b := NewBuilds(NewStore(cache, time.Now))
	t.Cleanup(b.Close)
	return b
}

// A maker builds once it is let go.
type maker struct {
	begun, letGo chan struct{}
	runs         atomic.Int32
	err          error
}

func newMaker(err error) *maker {
	return &maker{begun: make(chan struct{}, 10), letGo: make(chan struct{}), err: err}
}

func (m *maker) order(key string) Order {
	return Order{Key: key, Make: func(ctx context.Context, out io.Writer, _ func(string)) error {
		m.runs.Add(1)
		m.begun <- struct{}{}
		io.WriteString(out, "packed")
		select {
		case <-m.letGo:
			return m.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
}

func gaveUp() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestABuildOutlivesItsCallAndIsShared(t *testing.T) {
	cache, m := t.TempDir(), newMaker(nil)
	here, elsewhere := newBuilds(t, cache), newBuilds(t, cache)
	if _, err := here.Get(gaveUp(), m.order("k")); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-m.begun
	var calls sync.WaitGroup
	for _, b := range []*Builds{here, here, elsewhere} {
		order, waiting := m.order("k"), make(chan struct{})
		order.Progress = func(once func()) func(string) { return func(string) { once() } }(sync.OnceFunc(func() { close(waiting) }))
		calls.Go(func() {
			e, err := b.Get(t.Context(), order)
			if err != nil {
				t.Error(err)
				return
			}
			defer e.Close()
			if content, _ := os.ReadFile(e.Path); string(content) != "packed" || !e.Built {
				t.Errorf("got %q, built %v", content, e.Built)
			}
		})
		<-waiting
	}
	close(m.letGo)
	calls.Wait()
	e, err := newBuilds(t, cache).Get(t.Context(), m.order("k"))
	if err != nil || e.Built || m.runs.Load() != 1 {
		t.Fatalf("after a restart: %+v, %v, with %d builds", e, err, m.runs.Load())
	}
	e.Close()
}

func TestAFailureKeepsNothingAndIsHeardOnce(t *testing.T) {
	failure := errors.New("no such package")
	b, m := newBuilds(t, t.TempDir()), newMaker(failure)
	b.Get(gaveUp(), m.order("k"))
	close(m.letGo)
	for runs := range int32(2) {
		if _, err := b.Get(t.Context(), m.order("k")); !errors.Is(err, failure) || m.runs.Load() != runs+1 {
			t.Errorf("got %v after %d builds", err, m.runs.Load())
		}
	}
	if left, _ := os.ReadDir(b.store.dir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestOthersBuildWhatOneHadToGiveUp(t *testing.T) {
	b, revoked, other := newBuilds(t, t.TempDir()), newMaker(ErrAbandoned), newMaker(nil)
	b.Get(gaveUp(), revoked.order("k"))
	close(revoked.letGo)
	close(other.letGo)
	e, err := b.Get(t.Context(), other.order("k"))
	if err != nil {
		t.Fatal(err)
	}
	e.Close()
}

func TestASubjectHasFewBuilds(t *testing.T) {
	b, m := newBuilds(t, t.TempDir()), newMaker(nil)
	for n := range maxBuilds + 1 {
		if _, err := b.Get(gaveUp(), m.order(fmt.Sprint(n))); errors.Is(err, ErrBusy) != (n == maxBuilds) {
			t.Errorf("build %d: %v", n, err)
		}
	}
	order := m.order("theirs")
	order.Subject = "another"
	if _, err := b.Get(gaveUp(), order); errors.Is(err, ErrBusy) {
		t.Error("another subject must wait too")
	}
}

func TestTheStoreIsBounded(t *testing.T) {
	now := time.Now()
	s := NewStore(t.TempDir(), func() time.Time { return now })
	s.most = 2 * int64(len("packed"))
	b, m := &Builds{store: s, ctx: t.Context(), builds: map[string]*build{}}, newMaker(nil)
	close(m.letGo)
	use := func(key string) *Environment {
		now = now.Add(time.Hour)
		e, err := b.Get(t.Context(), m.order(key))
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	want := func(keys ...string) {
		t.Helper()
		if got := s.keys(packedExt); !slices.Equal(got, keys) || !slices.Equal(s.keys(aboutExt), keys) {
			t.Errorf("the store has %v, want %v", got, keys)
		}
	}
	for _, key := range []string{"a", "b", "a", "c"} {
		use(key).Close()
	}
	want("a", "c")

	now = now.Add(MaxIdle)
	held := use("d")
	want("d")
	if pruned, err := s.Prune(); err != nil || pruned != (Pruned{InUse: 1}) {
		t.Errorf("while in use: %+v, %v", pruned, err)
	}
	held.Close()
	if pruned, err := s.Prune(); err != nil || pruned != (Pruned{Removed: 1, Bytes: 6}) {
		t.Errorf("afterwards: %+v, %v", pruned, err)
	}
	want()
}
