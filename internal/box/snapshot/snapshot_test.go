package snapshot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type maker struct {
	cache  string
	builds atomic.Int32
}

func (m *maker) open(t *testing.T, key string, suspect bool) *Snapshot {
	t.Helper()
	s, err := Open(t.Context(), m.cache, Recipe{Key: []string{key}, Suspect: suspect, Build: func(dir string) error {
		m.builds.Add(1)
		path := filepath.Join(dir, "memory")
		return errors.Join(os.WriteFile(path, []byte("sound"), 0o600), os.Truncate(path, 1<<30))
	}})
	if err != nil {
		t.Error(err)
		return nil
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestManyAskAndOneBuilds(t *testing.T) {
	m := &maker{cache: t.TempDir()}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { m.open(t, "a", false) })
	}
	all.Wait()
	if m.open(t, "b", false); m.builds.Load() != 2 {
		t.Errorf("%d builds for two keys", m.builds.Load())
	}
}

func TestDamageIsNoticedAndMended(t *testing.T) {
	overwrite := func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = file.WriteAt([]byte("x"), 1<<29)
		return errors.Join(err, file.Close())
	}
	for name, test := range map[string]struct {
		harm    func(path string) error
		suspect bool
		builds  int32
	}{
		"cut short":   {harm: func(path string) error { return os.Truncate(path, 5) }, builds: 2},
		"removed":     {harm: os.Remove, builds: 2},
		"overwritten": {harm: overwrite, builds: 2},
		"no manifest": {harm: func(path string) error {
			return os.WriteFile(filepath.Join(filepath.Dir(path), manifestName), nil, 0o600)
		}, builds: 2},
		"only touched": {harm: func(path string) error { return os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)) }, builds: 1},
		"rotted in silence": {suspect: true, builds: 2, harm: func(path string) error {
			info, _ := os.Stat(path)
			return errors.Join(overwrite(path), os.Chtimes(path, info.ModTime(), info.ModTime()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := &maker{cache: t.TempDir()}
			if err := test.harm(m.open(t, "a", false).Path("memory")); err != nil {
				t.Fatal(err)
			}
			if err := m.open(t, "a", test.suspect).Check(); err != nil || m.builds.Load() != test.builds {
				t.Errorf("%d builds, and %v", m.builds.Load(), err)
			}
		})
	}
}

func TestASuspectTreeIsMadeAgain(t *testing.T) {
	cache, builds := t.TempDir(), 0
	for i, suspect := range []bool{false, false, true} {
		s, err := Open(t.Context(), cache, Recipe{Suspect: suspect, Build: func(dir string) error {
			builds++
			return os.Mkdir(filepath.Join(dir, "tree"), 0o700)
		}})
		if err != nil || builds != max(1, i) {
			t.Fatalf("open %d: %d builds, and %v", i, builds, err)
		}
		s.Close()
	}
}

func TestAFailedBuildPublishesNothing(t *testing.T) {
	cache, failure := t.TempDir(), errors.New("no")
	_, err := Open(t.Context(), cache, Recipe{Build: func(string) error { return failure }})
	if left, _ := os.ReadDir(filepath.Join(cache, "snapshots")); !errors.Is(err, failure) || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}

func TestOldSnapshotsGoUnlessInUse(t *testing.T) {
	m := &maker{cache: t.TempDir()}
	inUse := m.open(t, "in use", false)
	for i := range 2 * kept {
		_ = m.open(t, fmt.Sprint(i), false).Close()
	}
	left, _ := os.ReadDir(filepath.Join(m.cache, "snapshots"))
	if err := inUse.Check(); err != nil || len(left) > kept+2 {
		t.Errorf("%d are left, and the one in use says %v", len(left), err)
	}
}
