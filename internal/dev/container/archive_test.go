package container

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheArchiveHoldsOneImageInBothFormats(t *testing.T) {
	const reference = "localhost/cofferdam:1.0.0_dev"
	dir := t.TempDir()
	archive, config := filepath.Join(dir, "image.tar"), filepath.Join(dir, "config")
	args, ids := []string{archive, reference, config}, []string{}
	compressor, err := zstd.NewWriter(nil)
	check(t, err)
	for _, file := range []string{"debian", "guest", "server"} {
		var layer bytes.Buffer
		files := tar.NewWriter(&layer)
		check(t, errors.Join(files.WriteHeader(&tar.Header{Name: file}), files.Close()))
		check(t, os.WriteFile(filepath.Join(dir, file), compressor.EncodeAll(layer.Bytes(), nil), 0o600))
		args, ids = append(args, filepath.Join(dir, file)), append(ids, fmt.Sprintf("sha256:%x", sha256.Sum256(layer.Bytes())))
	}
	check(t, os.WriteFile(config, []byte(`{"os": "linux", "rootfs": {"type": "layers", "diff_ids": ["`+strings.Join(ids, `", "`)+`"]}}`), 0o600))
	for _, command := range [][]string{append([]string{"./archive.sh"}, args...), {"tar", "--extract", "--file", archive, "--directory", dir}} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, out)
		}
	}

	tag, err := name.NewTag(reference)
	check(t, err)
	classic, err := tarball.ImageFromPath(archive, &tag)
	check(t, err)
	index, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	listed, err := index.IndexManifest()
	check(t, err)
	oci, err := index.Image(listed.Manifests[0].Digest)
	check(t, err)
	for format, image := range map[string]v1.Image{"Docker's": classic, "OCI's": oci} {
		layers, err := image.Layers()
		if err != nil || len(layers) != len(ids) {
			t.Fatalf("%s has %d layers: %v", format, len(layers), err)
		}
		for i, layer := range layers {
			content, err := layer.Uncompressed()
			check(t, err)
			if id, _, err := v1.SHA256(content); id.String() != ids[i] || errors.Join(err, content.Close()) != nil {
				t.Errorf("in %s, layer %d is %s, not %s: %v", format, i, id, ids[i], err)
			}
		}
	}
}
