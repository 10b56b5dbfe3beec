package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A workshop stands in for Debian's tools, and counts the images that it makes.
type workshop struct {
	cache  string
	builds atomic.Int32
	// during runs in the middle of each build.
	during func(builder) error
}

func newWorkshop(t *testing.T) *workshop {
	return &workshop{cache: t.TempDir(), during: func(builder) error { return nil }}
}

// store is one more server on the workshop's cache.
func (w *workshop) store(t *testing.T) *Store {
	s := NewStore(w.cache)
	t.Cleanup(func() { s.Close() })
	s.assemble = func(_ context.Context, b builder) (Contents, error) {
		root := fmt.Sprintf("root %d %s %s", w.builds.Add(1), b.spec, strings.Repeat("filler ", 100))
		for name, content := range map[string]string{kernelFile: "kernel", rootFile: root, "11-second.ko": "2", "10-first.ko": "1"} {
			if err := os.WriteFile(filepath.Join(b.out, name), []byte(content), 0o600); err != nil {
				return Contents{}, err
			}
		}
		return b.spec.promised(), w.during(b)
	}
	return s
}

func mustEnsure(t *testing.T, s *Store, name string) Image {
	t.Helper()
	img, err := s.Ensure(t.Context(), name, nil)
	must(t, err)
	return img
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// overwrite changes the first byte of a sealed file.
func overwrite(t *testing.T, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	content[0]++
	must(t, errors.Join(os.Chmod(path, 0o600), os.WriteFile(path, content, 0o600)))
	// The test is quicker than the second to which an image's time is rounded.
	must(t, os.Chtimes(path, longAgo(), longAgo()))
}

func longAgo() time.Time { return time.Unix(1e9, 0) }

func TestEnsureBuildsOnce(t *testing.T) {
	w := newWorkshop(t)
	first, second := mustEnsure(t, w.store(t), ""), mustEnsure(t, w.store(t), Default)
	if w.builds.Load() != 1 || first.Digest != second.Digest {
		t.Errorf("%d builds gave %s and %s", w.builds.Load(), first.Digest, second.Digest)
	}
	dir := filepath.Dir(first.Root)
	if want := []string{dir + "/10-first.ko", dir + "/11-second.ko"}; !slices.Equal(first.Modules, want) {
		t.Errorf("modules are %v, want %v", first.Modules, want)
	}
}

func TestServersShareOneBuild(t *testing.T) {
	const waiters = 4
	w := newWorkshop(t)
	waiting := make(chan struct{}, waiters)
	w.during = func(b builder) error {
		b.progress.say("halfway")
		for range waiters {
			<-waiting
		}
		return nil
	}
	digests := make([]string, waiters+1)
	var servers sync.WaitGroup
	for i := range digests {
		s := w.store(t)
		servers.Go(func() {
			img, err := s.Ensure(t.Context(), "", func(step string) {
				if step == "waiting for another process: halfway" {
					waiting <- struct{}{}
				}
			})
			if err != nil {
				t.Error(err)
			}
			digests[i] = img.Digest
		})
	}
	servers.Wait()
	if w.builds.Load() != 1 || len(slices.Compact(digests)) != 1 {
		t.Errorf("%d builds gave %v", w.builds.Load(), digests)
	}
}

func TestWaitingCanBeCancelled(t *testing.T) {
	w := newWorkshop(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.during = func(builder) error {
		if _, err := w.store(t).Ensure(ctx, "", func(string) { cancel() }); !errors.Is(err, context.Canceled) {
			t.Errorf("the waiter got %v", err)
		}
		return nil
	}
	mustEnsure(t, w.store(t), "")
}

func TestDamageIsMended(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, *Store, Image){
		"changed root":   func(t *testing.T, _ *Store, img Image) { overwrite(t, img.Root) },
		"changed module": func(t *testing.T, _ *Store, img Image) { overwrite(t, img.Modules[0]) },
		"lost kernel":    func(t *testing.T, _ *Store, img Image) { must(t, os.Remove(img.Kernel)) },
		"lost folder":    func(t *testing.T, _ *Store, img Image) { must(t, os.RemoveAll(filepath.Dir(img.Root))) },
		"short root": func(t *testing.T, _ *Store, img Image) {
			must(t, errors.Join(os.Chmod(img.Root, 0o600), os.Truncate(img.Root, 3)))
		},
		"changed manifest": func(t *testing.T, _ *Store, img Image) {
			overwrite(t, filepath.Join(filepath.Dir(img.Root), manifestFile))
		},
		"changed name": func(t *testing.T, s *Store, _ Image) { overwrite(t, s.namePath(Default)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkshop(t)
			s := w.store(t)
			before := mustEnsure(t, s, "")
			damage(t, s, before)
			if problem := s.Describe(t.Context(), "").Problem; !errors.Is(problem, errDamaged) {
				t.Errorf("described as %v", problem)
			}
			if after := mustEnsure(t, s, ""); after.Digest == before.Digest || s.Describe(t.Context(), "").Problem != nil {
				t.Error("the image was not built again")
			}
		})
	}
}

func TestOnlyVerifyFindsSilentDamage(t *testing.T) {
	w := newWorkshop(t)
	s := w.store(t)
	img := mustEnsure(t, s, "")
	overwrite(t, img.Root)
	must(t, os.Chtimes(img.Root, time.Time{}, s.Describe(t.Context(), "").Built))
	if mustEnsure(t, s, "").Digest != img.Digest {
		t.Fatal("Ensure read more than it needs to")
	}
	mended, err := s.Verify(t.Context(), "", nil)
	if err != nil || mended.Digest == img.Digest {
		t.Errorf("Verify gave %s, %v", mended.Digest, err)
	}
}

func TestCopiedCacheIsNotRebuilt(t *testing.T) {
	w := newWorkshop(t)
	mustEnsure(t, w.store(t), "")
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(w.cache)))
	w.cache = copied
	if img := mustEnsure(t, w.store(t), ""); w.builds.Load() != 1 || !strings.HasPrefix(img.Root, copied) {
		t.Errorf("%d builds, root at %s", w.builds.Load(), img.Root)
	}
}

func TestOutdatedImageKeepsItsAdditions(t *testing.T) {
	w := newWorkshop(t)
	older := w.store(t)
	older.recipe = "older"
	before, err := older.Build(t.Context(), "science", Spec{Pip: []string{"scikit-learn"}}, false, nil)
	must(t, errors.Join(err, older.Close()))

	root, err := os.ReadFile(mustEnsure(t, w.store(t), "science").Root)
	if err != nil || !strings.HasPrefix(string(root), "root 2 pip scikit-learn") {
		t.Errorf("the new root is %.40q, %v", root, err)
	}
	if exists(before.Root) {
		t.Error("the outdated image still takes space")
	}
}

func TestAdditionsStartFromStock(t *testing.T) {
	w := newWorkshop(t)
	s := w.store(t)
	var started []string
	w.during = func(b builder) error {
		from := "nothing"
		if b.stock != nil {
			from = b.stock.Digest
		}
		started = append(started, from)
		return nil
	}
	build := func(fresh bool) {
		_, err := s.Build(t.Context(), "added", Spec{Apt: []string{"bc"}}, fresh, nil)
		must(t, err)
	}
	build(false)
	stock := mustEnsure(t, s, "")
	build(false)
	build(true)
	if want := []string{"nothing", "nothing", stock.Digest, "nothing"}; !slices.Equal(started, want) {
		t.Errorf("builds started from %v, want %v", started, want)
	}
}

func TestFailedBuildChangesNothing(t *testing.T) {
	w := newWorkshop(t)
	s := w.store(t)
	before := mustEnsure(t, s, "")
	w.during = func(b builder) error {
		locked := filepath.Join(b.work, "read-only")
		must(t, errors.Join(os.MkdirAll(locked+"/inner", 0o700), os.Chmod(locked, 0o500)))
		return errors.New("no mirror")
	}
	_, err := s.Build(t.Context(), "", Spec{}, true, nil)
	wantError(t, err, "no mirror")
	if mustEnsure(t, s, "").Digest != before.Digest || exists(s.workDir()) {
		t.Error("the failed build left a mark")
	}
}

func TestRefusals(t *testing.T) {
	w := newWorkshop(t)
	s := w.store(t)
	for _, name := range []string{"../up", "a/b", "Upper", ".hidden", "-flag", "a b", strings.Repeat("a", maxName+1)} {
		_, err := s.Build(t.Context(), name, Spec{}, false, nil)
		wantError(t, err, "cannot name an image")
	}
	_, err := s.Build(t.Context(), "fine-1.0", Spec{Pip: []string{"--index-url=x"}}, false, nil)
	wantError(t, err, "is not a package")
	_, err = s.Ensure(t.Context(), "fine-1.0", nil)
	wantError(t, err, "cofferdam image build --name fine-1.0")

	_, err = s.Build(t.Context(), "fine-1.0", Spec{Pip: []string{"six>=1"}}, false, nil)
	must(t, err)
	mustEnsure(t, s, "fine-1.0")
}

func TestPruneSparesWhatIsInUse(t *testing.T) {
	w := newWorkshop(t)
	server, command := w.store(t), w.store(t)
	old := mustEnsure(t, server, "")
	current, err := command.Build(t.Context(), "", Spec{}, true, nil)
	must(t, errors.Join(err, command.Close()))

	idle, busy := filepath.Join(w.cache, "snapshots", "idle"), filepath.Join(w.cache, "snapshots", "busy")
	must(t, errors.Join(os.MkdirAll(idle, 0o700), os.MkdirAll(busy, 0o700), os.Mkdir(command.workDir(), 0o700)))
	lock, err := os.Create(filepath.Join(busy, "lock"))
	must(t, err)
	must(t, flock(lock, unix.LOCK_SH))

	pruned, err := command.Prune(t.Context(), nil, nil)
	must(t, err)
	if pruned.Removed != 1 || pruned.InUse != 2 || !exists(old.Root) || !exists(busy) || exists(idle) || exists(command.workDir()) {
		t.Fatalf("while in use: %+v", pruned)
	}

	must(t, errors.Join(server.Close(), lock.Close()))
	pruned, err = command.Prune(t.Context(), nil, nil)
	must(t, err)
	if pruned.Removed != 2 || pruned.Bytes == 0 || exists(old.Root) || exists(busy) || !exists(current.Root) {
		t.Fatalf("once let go: %+v", pruned)
	}

	_, err = command.Prune(t.Context(), []string{"typo"}, nil)
	wantError(t, err, `no image "typo"`)
	_, err = command.Prune(t.Context(), []string{Default}, nil)
	if listed, _ := command.List(t.Context()); err != nil || exists(current.Root) || len(listed) != 0 {
		t.Errorf("by name: %v, still listing %v", err, listed)
	}
}

func TestFullDiskIsNamed(t *testing.T) {
	dir := t.TempDir() + "/not/made/yet"
	wantError(t, checkSpace(dir, 1<<60), "the disk is too full")
	must(t, checkSpace(dir, 1))
}
