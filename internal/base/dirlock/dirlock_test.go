package dirlock

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestALockKeepsOthersOutUntilItIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "new")
		unlock, err := Exclusive(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Exclusive(t.Context(), path); !errors.Is(err, ErrHeld) {
			t.Errorf("a wait with no deadline gave %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := Shared(ctx, path); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a wait with a deadline gave %v", err)
		}
		unlock()
		for range 2 {
			if unlock, err = Shared(t.Context(), path); err != nil {
				t.Fatal(err)
			}
			defer unlock()
		}
	})
}

func TestAFolderIsAbandonedOnceItsClaimEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "server")
	abandoned := func() (yes bool) {
		IfAbandoned(path, func() { yes = true })
		return yes
	}
	if !abandoned() {
		t.Error("a missing folder counts as claimed")
	}
	claim, err := Claim(path)
	if err != nil {
		t.Fatal(err)
	}
	if abandoned() {
		t.Error("a claimed folder counts as abandoned")
	}
	if _, err := Claim(path); err == nil {
		t.Error("a folder was claimed twice")
	}
	if err := claim.Close(); err != nil || !abandoned() {
		t.Errorf("a folder counts as claimed after Close, which gave %v", err)
	}
}
