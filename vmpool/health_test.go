package vmpool

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

func TestADeadWaitingBoxIsNeverLeased(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
		settle()
		boxes := f.alive()
		boxes[0].kill()
		f.with(func() { boxes[1].stopped = true })
		if r := mustRun(t, p, job("a", wire.Python, "")); r.Warm {
			t.Error("the call's box counts as warm")
		}
		settle()
		if s := p.Status(); !s.Ready || s.Warm != 2 || s.BootFailures != 2 || f.checks != 0 {
			t.Errorf("got %+v after %d checks", s, f.checks)
		}
	})
}

func lastError(p *Pool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.home.lastError
}

func TestFailuresBackOffShowAndPass(t *testing.T) {
	for name, f := range map[string]*fakeSupplier{"start": {startErr: errBroken}, "prepare": {prepareErr: errBroken}} {
		t.Run(name, func(t *testing.T) {
			onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
				if r, err := p.Run(t.Context(), job("a", wire.Python, "")); !errors.Is(err, errBroken) || r.Isolation != "" {
					t.Errorf("a waiting call got %+v, %v", r, err)
				}
				time.Sleep(10 * time.Minute)
				if s := p.Status(); s.Ready || s.Step == "" || !errors.Is(lastError(p), errBroken) {
					t.Errorf("got %+v", s)
				}
				if r, err := p.Run(t.Context(), job("a", wire.Python, "")); !errors.Is(err, errBroken) || r.LeaseTime > 2*fakePrepareTime {
					t.Errorf("a later call got %v after %v", err, r.LeaseTime)
				}
				f.with(func() {
					if attempts := f.starts + f.prepares; attempts < 15 || attempts > 35 {
						t.Errorf("%d attempts in ten minutes", attempts)
					}
					f.startErr, f.prepareErr = nil, nil
				})
				time.Sleep(longestBackoff)
				settle()
				if s := p.Status(); !s.Ready || lastError(p) != nil || !mustRun(t, p, job("a", wire.Python, "")).Warm {
					t.Errorf("once mended: %+v", s)
				}
			})
		})
	}
}

func TestADamagedSnapshotIsRebuiltWhileTheCallWaits(t *testing.T) {
	f := &fakeSupplier{startErr: errBroken, mendedByCheck: true}
	onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
		mustRun(t, p, job("a", wire.Python, ""))
		settle()
		if f.checks != 1 {
			t.Errorf("the cache was checked %d times", f.checks)
		}
	})
}

func TestAFullDiskIsNamed(t *testing.T) {
	full := errors.New("disk full")
	onFakePool(t, Config{}, &fakeSupplier{startErr: errBroken, spaceErr: full}, func(t *testing.T, p *Pool) {
		if _, err := p.Run(t.Context(), job("a", wire.Python, "")); !errors.Is(err, full) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAKindThatKeepsFailingIsLeftOut(t *testing.T) {
	f := &fakeSupplier{failingKind: rehearse.ForVMs().Usual[1]}
	onFakePool(t, Config{Size: 1}, f, func(t *testing.T, p *Pool) {
		settle()
		if s := p.Status(); !s.Ready || f.starts != 1+suspectAfter || f.checks != 1 {
			t.Errorf("got %+v after %d starts and %d checks", s, f.starts, f.checks)
		}
		if got := f.alive()[0].rehearsed; slices.Contains(got, f.failingKind) || len(got) != len(rehearse.ForVMs().Usual)-1 {
			t.Errorf("the box rehearsed %v", got)
		}
	})
}

func TestAStartSweepsOnlyWhatDeadServersLeft(t *testing.T) {
	cache := t.TempDir()
	server := func() (*os.File, string) {
		claim, err := claimScratch(cache)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = claim.Close() })
		disk := filepath.Join(claim.Name(), "disk")
		if err := os.WriteFile(disk, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		return claim, disk
	}
	_, liveDisk := server()
	dead, deadDisk := server()
	_ = dead.Close()
	server()
	if _, err := os.Stat(liveDisk); err != nil {
		t.Errorf("a running server lost a file: %v", err)
	}
	if _, err := os.Stat(filepath.Dir(deadDisk)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a dead server's folder stayed: %v", err)
	}
}

func TestOnlyAPoolThatCannotServeHasAProblem(t *testing.T) {
	for _, size := range []int{1, NoWarmBoxes} {
		f := &fakeSupplier{}
		onFakePool(t, Config{Size: size}, f, func(t *testing.T, p *Pool) {
			want := func(when, problem string) {
				if synctest.Wait(); p.Status().Problem != problem {
					t.Errorf("size %d, %s: got %+v", size, when, p.Status())
				}
			}
			want("starting", "building")
			var calls sync.WaitGroup
			for range 100 {
				calls.Go(func() { mustRun(t, p, job("a", wire.Python, "")) })
			}
			time.Sleep(fakePrepareTime + 5*fakeStartTime)
			want("outrun by calls", "")
			calls.Wait()

			f.with(func() { f.startErr = errBroken })
			for range 3 {
				_, _ = p.Run(t.Context(), job("a", wire.Python, ""))
			}
			settle()
			want("broken", failing)
			// A balancer sends no call to a server that is not ready.
			f.with(func() { f.startErr = nil })
			time.Sleep(longestBackoff)
			settle()
			want("mended", "")
			_ = p.Close(t.Context())
			want("closed", "shutting down")
		})
	}
}

func TestAVMMsWordsGoToTheLogAlone(t *testing.T) {
	const words = "cannot map /secret/path"
	var log strings.Builder
	f := &fakeSupplier{startErr: fmt.Errorf("restore: %w", logonly.Attach(errBroken, words))}
	onFakePool(t, Config{Log: slog.New(slog.NewTextHandler(&log, nil))}, f, func(t *testing.T, p *Pool) {
		if _, err := p.Run(t.Context(), job("a", wire.Python, "")); !errors.Is(err, errBroken) || strings.Contains(err.Error(), words) {
			t.Errorf("the caller got %v", err)
		}
	})
	if !strings.Contains(log.String(), words) {
		t.Errorf("the log has %s", &log)
	}
}
