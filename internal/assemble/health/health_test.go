package health

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCauseIsLoggedOnceAndNotTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		home := filepath.Join(t.TempDir(), "private-name")
		m := New(slog.New(slog.NewTextHandler(&logged, nil)), Home(home))
		for range 3 {
			if err := m.Ready(); err == nil || !strings.Contains(err.Error(), "home folder") || strings.Contains(err.Error(), "private-name") {
				t.Fatalf("with no home: %v", err)
			}
			time.Sleep(fresh)
		}
		err := errors.Join(os.Mkdir(home, 0o700), m.Ready())
		if left, _ := os.ReadDir(home); err != nil || len(left) > 0 {
			t.Errorf("with a home: %v, and it holds %v", err, left)
		}
		if strings.Count(logged.String(), "private-name") != 1 || !strings.Contains(logged.String(), "ready again") {
			t.Errorf("logged %s", logged.String())
		}
	})
}

func TestSlowIsReadyUntilItHasHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs, proceed := 0, make(chan struct{}, 1)
		m := New(slog.New(slog.DiscardHandler), Check{Run: func(context.Context) error {
			runs++
			<-proceed
			return nil
		}})
		proceed <- struct{}{}
		for range 100 {
			if err := m.Ready(); err != nil || runs != 1 {
				t.Fatalf("%v after %d runs", err, runs)
			}
		}
		time.Sleep(fresh)
		if err := m.Ready(); err != nil {
			t.Errorf("while slow: %v", err)
		}
		time.Sleep(hungAfter)
		if m.Ready() == nil {
			t.Error("ready while hung")
		}
		close(proceed)
		if err := m.Ready(); err != nil {
			t.Errorf("afterwards: %v", err)
		}
	})
}
