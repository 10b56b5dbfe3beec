package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// cacheInUse returns the shared cache, and the snapshot in it that servers use.
func cacheInUse(t *testing.T) (cache, snapshot string) {
	t.Helper()
	s := harness.HTTP(t, harness.Options{})
	defer s.Stop(t)
	s.WaitReady(t)
	for _, file := range poolOpenFiles(s) {
		if cache, _, found := strings.Cut(file, "/snapshots/"); found {
			return cache, filepath.Dir(file)
		}
	}
	t.Fatal("the server holds no snapshot")
	return "", ""
}

func TestASnapshotDamagedUnderARunningServerIsRebuilt(t *testing.T) {
	t.Parallel()
	shared, snapshot := cacheInUse(t)
	cache := t.TempDir()
	copied := filepath.Join(cache, "snapshots", filepath.Base(snapshot))
	if err := errors.Join(
		os.Symlink(filepath.Join(shared, "images"), filepath.Join(cache, "images")),
		os.Symlink(filepath.Join(shared, "gvisor"), filepath.Join(cache, "gvisor")),
		os.Mkdir(filepath.Dir(copied), 0o700), exec.Command("cp", "-a", snapshot, copied).Run(),
	); err != nil {
		t.Fatal(err)
	}
	s := harness.HTTP(t, harness.Options{Args: []string{"--cache", cache, "--pool", "0"}})
	s.WaitReady(t)
	c, args := s.Connect(t), harness.Args{"code": "print(6 * 7)"}
	c.Call(t, "run_code", args).Want(t, tools.OK, "42")

	disk, garbage := filepath.Join(copied, "disk"), bytes.Repeat([]byte("damage"), 1000)
	if _, err := os.Stat(disk); err != nil {
		disk = filepath.Join(copied, "pages.img") // A checkpoint holds the disk too.
	}
	if err := os.WriteFile(disk, garbage, 0); err != nil {
		t.Fatal(err)
	}
	c.Call(t, "run_code", args).Want(t, tools.OK, "42")
	if info, err := os.Stat(disk); err != nil || info.Size() == int64(len(garbage)) {
		t.Errorf("the damaged file is still there: %v", err)
	}
}

func TestAFullDiskGivesAClearError(t *testing.T) {
	shared, _ := cacheInUse(t)
	cache := t.TempDir()
	call := harness.NewHome(t).Command(t, "call", "run_code", "code=1", "--cache", cache)
	small := exec.CommandContext(t.Context(), "bwrap", "--dev-bind", "/", "/", "--size", "1048576", "--tmpfs", cache,
		"--bind", filepath.Join(shared, "images"), filepath.Join(cache, "images"), "--die-with-parent")
	small.Args, small.Env = append(small.Args, call.Args...), call.Env
	out, err := small.CombinedOutput()
	if err == nil || !bytes.Contains(out, []byte("disk is full")) || !bytes.Contains(out, []byte("--cache")) {
		t.Errorf("got %v and %s", err, out)
	}
}
