package dirlock

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestALockKeepsOthersOutUntilItIsGivenUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new")
	unlock, err := Lock(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := LockWithin(path, unix.LOCK_SH, time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a locked folder gave %v", err)
	}
	unlock()
	if unlock, err = LockWithin(path, unix.LOCK_EX, time.Minute); err != nil {
		t.Fatal(err)
	}
	unlock()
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
