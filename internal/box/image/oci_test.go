package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

type entry struct {
	tar.Header
	content string
}

func regular(name, content string) entry { return entry{tar.Header{Name: name}, content} }

func link(kind byte, name, target string) entry {
	return entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

func tarOf(t *testing.T, entries ...entry) []byte {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, e := range entries {
		e.Size, e.Mode = int64(len(e.content)), cmp.Or(e.Mode, 0o644)
		must(t, w.WriteHeader(&e.Header))
		io.WriteString(w, e.content)
	}
	must(t, w.Close())
	return buffer.Bytes()
}

func ociImage(t *testing.T, arch string, layers ...[]byte) v1.Image {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch})
	must(t, err)
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		must(t, err)
		img, err = mutate.AppendLayers(img, layer)
		must(t, err)
	}
	return img
}

func writeLayout(t *testing.T, index v1.ImageIndex) string {
	dir := t.TempDir()
	_, err := layout.Write(dir, index)
	must(t, err)
	return dir
}

func indexOf(images ...v1.Image) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		config, _ := img.ConfigFile()
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	}
	return index
}

func unpack(t *testing.T, from string) (tree string, err error) {
	tree = t.TempDir()
	return tree, unpackOCI(t.Context(), from, tree, filepath.Join(t.TempDir(), "scratch"), nil)
}

// contents maps each file in a tree to its text, and each link to "-> target".
func contents(t *testing.T, tree string) map[string]string {
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(tree), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if target, err := os.Readlink(filepath.Join(tree, name)); err == nil {
			found[name] = "-> " + target
			return nil
		}
		text, err := os.ReadFile(filepath.Join(tree, name))
		found[name] = string(text)
		return err
	}))
	return found
}

func TestEveryFormOfOCIImage(t *testing.T) {
	img := ociImage(t, runtime.GOARCH,
		tarOf(t, regular("./usr/bin/tool", "one"), link(tar.TypeSymlink, "bin", "usr/bin"), regular("etc/gone", "x"),
			regular("opt/app/old", "x"), regular("opt/app/lib/old", "x"), regular("was-file", "x"), regular("was-folder/x", "x"),
			link(tar.TypeSymlink, "etc/absolute", "/usr/bin/tool"), link(tar.TypeChar, "dev/null", ""), link(tar.TypeFifo, "fifo", "")),
		tarOf(t, regular("bin/tool", "two"), link(tar.TypeLink, "usr/bin/twin", "/usr/bin/tool"), regular("etc/.wh.gone", ""),
			regular("opt/app/lib/new", "new"), regular("opt/app/.wh..wh..opq", ""),
			link(tar.TypeDir, "was-file/", ""), regular("was-file/inner", "inner"), regular("was-folder", "flat")),
	)
	want := map[string]string{
		"usr/bin/tool": "two", "usr/bin/twin": "two", "bin": "-> usr/bin", "etc/absolute": "-> /usr/bin/tool",
		"opt/app/lib/new": "new", "was-file/inner": "inner", "was-folder": "flat",
	}
	index := indexOf(ociImage(t, "riscv64", tarOf(t, regular("other", "x"))), img)

	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/team/base:1")
	must(t, err)
	must(t, remote.WriteIndex(ref, index))

	dir := t.TempDir()
	must(t, tarball.WriteToFile(dir+"/docker.tar", ref, img))
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	must(t, errors.Join(archive.AddFS(os.DirFS(writeLayout(t, index))), archive.Close(), zipped.Close()))
	must(t, os.WriteFile(dir+"/oci.tar.gz", packed.Bytes(), 0o600))

	for form, from := range map[string]string{
		"registry":       ref.String(),
		"docker archive": dir + "/docker.tar",
		"OCI archive":    dir + "/oci.tar.gz",
		"nested layout":  writeLayout(t, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})),
	} {
		t.Run(form, func(t *testing.T) {
			tree, err := unpack(t, from)
			must(t, err)
			if got := contents(t, tree); !maps.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
	_, err = unpack(t, ref.String()+"0")
	wantError(t, err, "MANIFEST_UNKNOWN")
}

func TestLayersStayInTheTree(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/canary", []byte("safe"), 0o600))
	up := "../" + filepath.Base(outside) // Temporary folders of one test are siblings.
	for what, entries := range map[string][]entry{
		"dots":          {regular(up+"/canary", "hit")},
		"absolute link": {link(tar.TypeSymlink, "door", outside), regular("door/canary", "hit")},
		"relative link": {link(tar.TypeSymlink, "door", up), regular("door/canary", "hit")},
		"hard link":     {link(tar.TypeLink, "twin", up+"/canary")},
		"whiteout":      {link(tar.TypeSymlink, "door", up), regular("door/.wh.canary", "")},
		"opaque folder": {link(tar.TypeSymlink, "door", up), regular("door/.wh..wh..opq", "")},
	} {
		_, err := unpack(t, writeLayout(t, indexOf(ociImage(t, runtime.GOARCH, tarOf(t, entries...)))))
		if err == nil || contents(t, outside)["canary"] != "safe" {
			t.Errorf("%s: error %v, outside is %v", what, err, contents(t, outside))
		}
	}
	inside := tarOf(t, regular("room/x", ""), link(tar.TypeSymlink, "door", "room"), regular("door/canary", "hit"))
	tree, err := unpack(t, writeLayout(t, indexOf(ociImage(t, runtime.GOARCH, inside))))
	if err != nil || contents(t, tree)["room/canary"] != "hit" {
		t.Errorf("a link within the tree was not followed: %v", err)
	}
}

func TestUnusableOCIImages(t *testing.T) {
	one, two := ociImage(t, runtime.GOARCH, tarOf(t, regular("a", "1"))), ociImage(t, runtime.GOARCH, tarOf(t, regular("a", "2")))

	swapped := writeLayout(t, indexOf(one))
	layers, _ := one.Layers()
	digest, _ := layers[0].Digest()
	must(t, os.WriteFile(filepath.Join(swapped, "blobs/sha256", digest.Hex), tarOf(t, regular("a", "3")), 0o600))

	dir := t.TempDir()
	must(t, tarball.WriteToFile(dir+"/other.tar", name.MustParseReference("other"), ociImage(t, "riscv64")))
	must(t, os.WriteFile(dir+"/text", []byte(strings.Repeat("words ", 200)), 0o600))

	for from, want := range map[string]string{
		swapped:                           "does not match its digest",
		writeLayout(t, indexOf(one, two)): "holds 2 images",
		dir + "/other.tar":                "it is for linux/riscv64",
		dir + "/text":                     "not an archive",
		dir + "/missing":                  "no such file",
		dir:                               "neither an index.json",
		"Not A Reference":                 "neither a file nor a reference",
	} {
		_, err := unpack(t, from)
		wantError(t, err, want)
	}
}
