package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func export(t *testing.T, s *Store, name string) (archive []byte, digest string) {
	t.Helper()
	var buffer bytes.Buffer
	digest, err := s.Export(t.Context(), name, &buffer, nil)
	must(t, err)
	return buffer.Bytes(), digest
}

func TestExportThenImport(t *testing.T) {
	online := newWorkshop(t).store(t)
	online.recipe = "another release"
	built, err := online.Build(t.Context(), "science", Spec{Apt: []string{"bc"}}, false, nil)
	must(t, err)
	archive, digest := export(t, online, "science")

	w := newWorkshop(t)
	offline := w.store(t)
	for given, want := range map[string]string{"": "science", Default: Default} {
		name, _, err := offline.Import(t.Context(), bytes.NewReader(archive), given, digest, nil)
		must(t, err)
		if img := mustEnsure(t, offline, want); name != want || img.Digest != built.Digest || w.builds.Load() != 0 {
			t.Errorf("imported as %q with digest %s, after %d builds", name, img.Digest, w.builds.Load())
		}
	}

	overwrite(t, mustEnsure(t, offline, "").Root)
	_, err = offline.Ensure(t.Context(), "", nil)
	wantError(t, err, "import it again")
	_, _, err = offline.Import(t.Context(), bytes.NewReader(archive), Default, "", nil)
	must(t, err)
	mustEnsure(t, offline, "")
}

func TestImportRefusesWhatWasChanged(t *testing.T) {
	source := newWorkshop(t).store(t)
	mustEnsure(t, source, "")
	archive, digest := export(t, source, "")
	stream, err := decompress(bytes.NewReader(archive))
	must(t, err)
	plain, err := io.ReadAll(stream)
	must(t, err)
	edit := func(from, to string) []byte { return bytes.Replace(plain, []byte(from), []byte(to), 1) }

	s := newWorkshop(t).store(t)
	for name, c := range map[string]struct {
		archive      []byte
		digest, want string
	}{
		"another digest":  {archive, "sha256:" + strings.Repeat("0", 64), "not the one given"},
		"edited file":     {edit("root 1", "root 2"), "", "root.erofs does not match"},
		"edited manifest": {edit(`"built": "2`, `"built": "3`), digest, "not the one given"},
		"newer format":    {edit(`"version": 3`, `"version": 9`), "", "format 9"},
		"another CPU":     {edit(runtime.GOARCH, "s390x"), "", "it is for s390x, and this host is " + runtime.GOARCH},
		"path as a name":  {edit(`"10-first.ko"`, `"../first.ko"`), "", "unexpected file"},
		"cut short":       {plain[:len(plain)/2], "", "copy the archive again"},
		"not an archive":  {[]byte("hello"), "", "not written by"},
		"an OCI archive":  {tarOf(t, entry{Header: tar.Header{Name: "manifest.json"}, content: "[]"}), "", "--from"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := s.Import(t.Context(), bytes.NewReader(c.archive), "", c.digest, nil)
			wantError(t, err, c.want)
		})
	}
	const frameHeader = 8 // A few of its bits change nothing.
	for i := frameHeader; i < len(archive); i += 37 {
		flipped := bytes.Clone(archive)
		flipped[i] ^= 0x55
		if _, _, err := s.Import(t.Context(), bytes.NewReader(flipped), "", "", nil); err == nil {
			t.Fatalf("an archive with byte %d changed was imported", i)
		}
	}
	if stored, _ := os.ReadDir(s.imageDir("")); len(stored) != 0 {
		t.Errorf("refused archives left %v", stored)
	}
	_, _, err = s.Import(t.Context(), bytes.NewReader(plain), "", digest, nil)
	must(t, err)
}

func TestExportRefusesSilentDamage(t *testing.T) {
	s := newWorkshop(t).store(t)
	img := mustEnsure(t, s, "")
	built := s.Describe(t.Context(), "").Built
	overwrite(t, img.Root)
	must(t, os.Chtimes(img.Root, built, built))
	_, err := s.Export(t.Context(), "", io.Discard, nil)
	wantError(t, err, "does not match its digest")
}

// A cache may come from another host, by a copy or a shared home.
func TestACachedImageForAnotherCPUIsRefused(t *testing.T) {
	w := newWorkshop(t)
	s := w.store(t)
	dir := filepath.Dir(mustEnsure(t, s, "").Root)
	encoded, err := os.ReadFile(filepath.Join(dir, manifestFile))
	must(t, err)
	encoded = bytes.Replace(encoded, []byte(runtime.GOARCH), []byte("s390x"), 1)
	m, err := parseManifest(encoded)
	must(t, err)
	must(t, errors.Join(os.Remove(filepath.Join(dir, manifestFile)), m.seal(dir, encoded), os.Rename(dir, s.imageDir(m.digest)),
		s.writeBinding(Default, binding{Version: bindingVersion, Digest: m.digest})))

	_, err = s.Ensure(t.Context(), "", nil)
	wantError(t, err, "it is for s390x, and this host is "+runtime.GOARCH)
	if w.builds.Load() != 1 {
		t.Error("the other host's image was replaced")
	}
	_, err = s.Build(t.Context(), "", Spec{}, false, nil)
	must(t, err)
	mustEnsure(t, s, "")
}
