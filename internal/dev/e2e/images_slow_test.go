//go:build slow

package e2e

import (
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"cofferdam/internal/dev/harness"
)

func TestSlowDebianPackageReachesAnOfflineHost(t *testing.T) {
	online := homeWithOwnCache(t)
	wantExit(t, online, 1, []string{"image", "build", "--name", "maths", "--apt", "no-such-package"}, "check the package's name")
	wantExit(t, online, 0, []string{"image", "build", "--name", "maths", "--apt", "bc"})
	archive := filepath.Join(t.TempDir(), "maths.tar.zst")
	digest := strings.TrimSpace(wantExit(t, online, 0, []string{"image", "export", "--name", "maths", archive}).Stdout)

	// Nothing listens on this mirror, so a build could not stand in for the import.
	gone := httptest.NewServer(nil)
	gone.Close()
	offline := harness.NewHome(t)
	offline.Env = []string{"COFFERDAM_CACHE=" + t.TempDir(), "COFFERDAM_DEBIAN_MIRROR=" + gone.URL}
	wantExit(t, offline, 1, []string{"image", "build"}, "cofferdam image import")
	wantExit(t, offline, 1, []string{"image", "import", archive, "--digest", "sha256:0"}, "not the one given")
	wantExit(t, offline, 0, []string{"image", "import", archive, "--name", "default", "--digest", digest})
	wantExit(t, offline, 0, []string{"call", "run_code", "language=bash", "code=echo 2^100 | bc"}, "1267650600228229401496703205376")
}

// This test needs root or subordinate IDs, for mmdebstrap to make the base.
func TestSlowImageFromARegistry(t *testing.T) {
	base := filepath.Join(t.TempDir(), "base.tar")
	bootstrap := exec.Command("mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io", `--aptopt=Acquire::Check-Valid-Until "false"`,
		`--aptopt=Acquire::Check-Date "false"`, "bookworm", base)
	if out, err := bootstrap.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	from := strings.TrimPrefix(server.URL, "http://") + "/debian:12"
	if err := pushLayer(from, base); err != nil {
		t.Fatal(err)
	}

	home := homeWithOwnCache(t)
	home.Env = append(home.Env, "DOCKER_CONFIG="+t.TempDir())
	home.WriteConfig(t, profileWithImage("older"))
	wantExit(t, home, 0, []string{"image", "build", "--name", "older", "--from", from, "--apt", "python3"})
	wantExit(t, home, 0, []string{"call", "run_code", "code=import os, sys; print(sys.version, os.getuid())"}, `3\.11\..* 1000`)
	wantExit(t, home, 0, []string{"call", "run_code", "language=bash", "code=cat /etc/os-release; whoami"}, "bookworm", "\nuser\n")
	wantExit(t, home, 1, []string{"call", "run_code", "language=javascript", "code=1"}, "node")
}

func pushLayer(reference, tar string) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	layer, err := tarball.LayerFromFile(tar)
	if err != nil {
		return err
	}
	img, err := mutate.AppendLayers(empty.Image, layer)
	if err != nil {
		return err
	}
	return remote.Write(ref, img)
}
