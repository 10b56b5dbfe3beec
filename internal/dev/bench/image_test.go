//go:build bench

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/config"
)

const bubblewrap = "bubblewrap"

// A nativeImage is the default image as a folder, in which work runs on the host's kernel.
type nativeImage struct {
	root string
	// inputs holds the files that the work reads.
	inputs string
	// fonts is matplotlib's cache, which it must be able to write.
	fonts string
}

func unpackImage(t *testing.T) nativeImage {
	cache := must(config.Locate("", os.Getenv("COFFERDAM_CACHE"))).Cache
	store := image.NewStore(cache)
	t.Cleanup(func() { store.Close() })
	tree := must(driver.Unpack(t.Context(), driver.Env{Cache: cache}, driver.Spec{
		Image: must(store.Ensure(t.Context(), image.Default, nil)), Progress: func(step string) { t.Log(step) },
	}))
	t.Cleanup(func() { tree.Close() })
	n := nativeImage{root: tree.Path(driver.TreeFolder), inputs: t.TempDir(), fonts: t.TempDir()}
	if err := os.CopyFS(n.fonts, os.DirFS(filepath.Join(n.root, "var/cache/matplotlib"))); err != nil {
		t.Fatal(err)
	}
	must(n.command("python3", "-c", script("make_inputs.py")).Output())
	return n
}

// command is the plainest process sandbox, with the variables that matter in a box.
func (n nativeImage) command(argv ...string) *exec.Cmd {
	cmd := exec.Command("bwrap", slices.Concat([]string{
		"--ro-bind", n.root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", n.inputs, "/work", "--chdir", "/work",
		"--bind", n.fonts, "/var/cache/matplotlib", "--unshare-all", "--die-with-parent",
	}, argv)...)
	cmd.Env = []string{"PATH=/usr/bin", "HOME=/tmp", "LANG=C.UTF-8", "OMP_NUM_THREADS=1", "MPLBACKEND=agg", "MPLCONFIGDIR=/var/cache/matplotlib"}
	return cmd
}

// peer runs the code of a run_code call, started cold.
func (n nativeImage) peer(w work) peer {
	argv := map[any][]string{"python": {"python3", "-c"}, "javascript": {"node", "-e"}, "bash": {"bash", "-c"}}[w.args["language"]]
	argv = append(argv, w.args["code"].(string))
	return peer{bubblewrap, func() string { return output(n.command(argv...)) }}
}
