//go:build compat

package released

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"cofferdam/internal/box/image"
)

var building sync.Mutex

// exported returns the archive of an earlier version's image, which it has built and
// exported itself. A stock one would take minutes. This one takes seconds, since
// its root holds little but bash, and its kernel is that of this tree's image.
func (p program) exported(t *testing.T) string {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	archive, home := p.cache+".tar.zst", t.TempDir()
	if _, err := os.Stat(archive); err != nil {
		check(t, os.RemoveAll(p.cache))
		write(t, home+"/cofferdam.toml", "driver = '"+p.driver+"'\n")
		p.run(t, home, "image", "import", p.kernelAsStockImage(t))
		p.run(t, home, "image", "build", "--from", smallRoot(t))
		p.run(t, home, "image", "export", archive)
	}
	return archive
}

// kernelAsStockImage returns an archive that p takes for its own stock image. A
// build from another root copies the kernel from that, and fetches nothing.
func (p program) kernelAsStockImage(t *testing.T) string {
	store := image.NewStore(current.cache)
	defer store.Close()
	ours, err := store.Ensure(t.Context(), image.Default, nil)
	check(t, err)
	files := []entry{{"root.erofs", "never read"}, {"kernel", read(t, ours.Kernel)}}
	if p.imageFormat > 1 {
		files = append(files, entry{"runsc", read(t, filepath.Join(filepath.Dir(current.binary), "cofferdam-runsc"))})
	}
	for _, module := range ours.Modules {
		files = append(files, entry{filepath.Base(module), read(t, module)})
	}
	var listed []arguments
	for _, f := range files {
		listed = append(listed, arguments{"name": f.name, "size": len(f.content), "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(f.content)))})
	}
	manifest, err := json.Marshal(arguments{"version": p.imageFormat, "arch": runtime.GOARCH, "recipe": p.recipe, "built": time.Now().Truncate(time.Second), "files": listed})
	check(t, err)
	path := filepath.Join(t.TempDir(), "stock.tar")
	check(t, os.WriteFile(path, pack(t, "stock/", append([]entry{{"manifest.json", string(manifest)}}, files...)), 0o600))
	return path
}

// smallRoot returns an OCI archive of a few of the host's programs, with their libraries.
func smallRoot(t *testing.T) string {
	files := []entry{{"var/tmp/.keep", ""}}
	var needs string
	for _, name := range []string{"bash", "cat", "mkdir", "sleep"} {
		path, err := exec.LookPath(name)
		check(t, err)
		libraries, err := exec.Command("ldd", path).Output()
		check(t, err)
		files, needs = append(files, entry{"usr/bin/" + name, read(t, path)}), needs+string(libraries)
	}
	for _, library := range matches(`\s/(\S+)`, needs) {
		files = append(files, entry{library, read(t, "/"+library)})
	}
	packed := pack(t, "", files)
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil })
	check(t, err)
	root, err := mutate.AppendLayers(empty.Image, layer)
	check(t, err)
	path := filepath.Join(t.TempDir(), "root.tar")
	check(t, tarball.WriteToFile(path, nil, root))
	return path
}

type entry struct{ name, content string }

func pack(t *testing.T, folder string, files []entry) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, f := range files {
		check(t, archive.WriteHeader(&tar.Header{Name: folder + f.name, Size: int64(len(f.content)), Mode: 0o755}))
		io.WriteString(archive, f.content)
	}
	check(t, archive.Close())
	return packed.Bytes()
}

func TestImages(t *testing.T) {
	eachFormat(t, func(t *testing.T, was program) {
		archive, home := was.exported(t), t.TempDir()
		digest := matches(`default.*(sha256:[0-9a-f]+)`, was.run(t, home, "image", "list"))
		now := current
		serves := func(p program) {
			t.Helper()
			if out := p.run(t, home, "call", "run_code", "language=bash", "code=echo $((6 * 7))", "--pool", "0"); !strings.Contains(out, "42") {
				t.Errorf("in %s: %s", p.name, out)
			}
			if list := p.run(t, home, "image", "list"); len(digest) != 1 || !strings.Contains(list, digest[0]) {
				t.Errorf("the image %q is not in:\n%s", digest, list)
			}
		}

		// Its cache, in place. An imported image is the kind that is never built again.
		was.cache = t.TempDir()
		was.run(t, home, "image", "import", archive)
		serves(was)
		snapshots, err := filepath.Glob(was.cache + "/snapshots/*/manifest.json")
		if err != nil || len(snapshots) == 0 {
			t.Fatalf("%s left no snapshot: %v", was.name, err)
		}
		now.cache, now.driver = was.cache, was.driver
		serves(now)

		// Its export, booted on the default driver.
		now.cache, now.driver = t.TempDir(), "auto"
		now.run(t, home, "image", "import", archive)
		serves(now)
	})
}
