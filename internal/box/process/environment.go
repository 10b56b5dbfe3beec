package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/snapshot"
)

// Only root can mount EROFS on the host's kernel. So an environment is unpacked,
// once, into a cache of its own, which each agent can reach and hides from the code.
const treesCache = "unpacked"

// makeTrees returns the folder that will hold them.
func makeTrees(cache string) (string, error) {
	trees := filepath.Join(cache, treesCache, "snapshots")
	if err := os.MkdirAll(trees, 0o700); err != nil {
		return "", err
	}
	// The jail's user may not be ours. The folder above keeps others out.
	return trees, os.Chmod(trees, 0o711)
}

type box struct {
	driver.Jailed
	env  driver.Env
	tree atomic.Pointer[snapshot.Snapshot]
}

// Attach implements driver.Attacher.
func (b *box) Attach(ctx context.Context, file string) (string, error) {
	tree, err := snapshot.Open(ctx, filepath.Join(b.env.Cache, treesCache), snapshot.Recipe{
		Key:   []string{snapshot.Stamp(file)},
		Build: func(dir string) error { return unpack(ctx, b.env.Cgroups, file, dir) },
	})
	if err != nil {
		return "", err
	}
	b.tree.Store(tree)
	return filepath.Join(filepath.Base(tree.Path("")), driver.TreeFolder), nil
}

func (b *box) Destroy() {
	b.Jailed.Destroy()
	if tree := b.tree.Swap(nil); tree != nil {
		_ = tree.Close()
	}
}

// unpack reads the file in a jail, since an install script may have written it.
func unpack(ctx context.Context, cgroups *cgroup.Tree, file, dir string) error {
	fsck, err := exec.LookPath("fsck.erofs")
	if err != nil {
		return err
	}
	packed, err := os.Stat(file)
	if err != nil {
		return err
	}
	root := filepath.Join(dir, driver.TreeFolder)
	err = errors.Join(driver.NeedRoom(dir, 2*units.Size(packed.Size())), os.Chmod(dir, 0o711), os.Mkdir(root, 0o755))
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(root, jail.Nobody, jail.Nobody)
	}
	if err != nil {
		return err
	}
	process, err := jail.Start(jail.Spec{
		Command: []string{fsck, "--extract=/tree", "--overwrite", "--no-preserve-owner", "--preserve-perms", "/packed"},
		Mounts:  append(jail.HostProgram(fsck), "--ro-bind", file, "/packed", "--bind", root, "/tree"),
		Cgroups: cgroups, Limits: cgroup.Limits{Memory: driver.SystemMemory, Processes: maxProcesses}, FileSize: packed.Size(),
	})
	if err != nil {
		return err
	}
	defer process.Kill()
	if err := process.Wait(ctx); err != nil {
		return fmt.Errorf("unpack it: %w", process.Explain(err))
	}
	return nil
}
