package state_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/state/statetest"
)

func TestEmbeddedKeepsTheContract(t *testing.T) {
	statetest.Run(t, func(t *testing.T, now func() time.Time) (a, b state.Store) {
		home := t.TempDir()
		a, b = state.Embedded(home, now), state.Embedded(home, now)
		b.Nonces, b.Rates = a.Nonces, a.Rates // these two are not shared between processes
		return a, b
	})
}

// The first halves of the SHA-256 of "alice" and of "cofferdam".
const aliceFile = "trifecta/2bd806c97f0e00af1a1fc3328fa763a9-6197d1ae5baf6e277684a0d6699e687c.json"

func alice() state.Identity { return state.Identity{Issuer: "cofferdam", Subject: "alice"} }

func storeWith(t *testing.T, files map[string]string) (state.Store, string) {
	t.Helper()
	home := t.TempDir()
	for name, content := range files {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return state.Embedded(home, func() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }), home
}

func TestVersion1FilesOpen(t *testing.T) {
	s, _ := storeWith(t, map[string]string{
		aliceFile: `{"v":1,"issuer":"cofferdam","subject":"alice","private_until":"2026-01-01T00:30:00Z",` +
			`"despite":["a.test"],"unlisted":{"b.test":"2026-01-02T00:00:00Z","old.test":"2025-01-01T00:00:00Z"}}`,
		"issuer/revoked/2bd806c97f0e00af1a1fc3328fa763a9.json": `{"v":1,"jti":"alice","time":"2025-12-01T00:00:00Z"}`,
	})
	want := state.Standing{Private: true, Despite: []string{"a.test"}, Unlisted: []string{"b.test"}}
	if got, err := s.Marks.Check(t.Context(), alice()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if revoked, err := s.Revocations.Revoked(t.Context(), "alice"); err != nil || !revoked {
		t.Errorf("revoked is %v, %v", revoked, err)
	}
}

func TestDamagedRecord(t *testing.T) {
	for _, content := range []string{"", "{", `{"v":2}`} {
		for _, subject := range []string{"alice", ""} {
			s, home := storeWith(t, map[string]string{aliceFile: content, "trifecta/.draft.123": "{"})
			if got, err := s.Marks.Check(t.Context(), alice()); err == nil {
				t.Errorf("%q read as %+v", content, got)
			}
			want := []state.Forgotten{{Subject: subject, Damaged: filepath.Join(home, aliceFile)}}
			if got, err := s.Marks.Reset(t.Context(), subject); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("reset of %q gave %+v, %v", content, got, err)
			}
			if _, err := s.Marks.Check(t.Context(), alice()); err != nil {
				t.Errorf("after the reset: %v", err)
			}
		}
		s, _ := storeWith(t, map[string]string{aliceFile: content})
		err := s.Marks.Approve(t.Context(), alice(), state.Approval{Host: "a.test", Unlisted: true})
		if got, _ := s.Marks.Check(t.Context(), alice()); err != nil || !got.Private {
			t.Errorf("an approval over %q left %+v, %v", content, got, err)
		}
	}
}

func TestAHeldLockStopsOnlyWriters(t *testing.T) {
	s, home := storeWith(t, nil)
	unlock, err := dirlock.Exclusive(t.Context(), filepath.Join(home, "trifecta"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Marks.MarkPrivate(ctx, alice()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("marking gave %v", err)
	}
	if _, err := s.Marks.Check(t.Context(), alice()); err != nil {
		t.Error(err)
	}
	unlock()
	if err := s.Marks.MarkPrivate(t.Context(), alice()); err != nil {
		t.Error(err)
	}
}
