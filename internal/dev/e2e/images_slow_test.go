//go:build slow

package e2e

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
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

	packages "cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/box/image"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/config"
	"cofferdam/tools"
)

// homeWithOwnCache returns a home whose cache starts with the default image, and
// can be changed without disturbing other tests.
func homeWithOwnCache(t *testing.T) *harness.Home {
	t.Helper()
	places, err := config.Locate("", os.Getenv("COFFERDAM_CACHE"))
	if err != nil {
		t.Fatal(err)
	}
	shared := image.NewStore(places.Cache)
	defer shared.Close()
	stock, err := shared.Ensure(t.Context(), image.Default, nil)
	if err != nil {
		t.Fatal(err)
	}
	// /tmp may be too small for images, and links need one file system.
	cache, err := os.MkdirTemp(places.Cache, "test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(cache) })
	link := exec.Command("cp", "--archive", "--link", "--parents", "images/names/default.json", "images/sha256/"+filepath.Base(filepath.Dir(stock.Root)), cache)
	link.Dir = places.Cache
	if out, err := link.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	home := harness.NewHome(t)
	home.Env = []string{"COFFERDAM_CACHE=" + cache}
	return home
}

func TestSlowImageWithAddedPackages(t *testing.T) {
	// The install script records what a stranger's code can see of the host.
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, []byte("host file"), 0o644); err != nil {
		t.Fatal(err)
	}
	python := httptest.NewServer(packages.PythonIndex())
	defer python.Close()
	npm := httptest.NewServer(packages.NPMRegistry(`echo "ran[$HOST_SECRET][$(cat ` + canary + `; curl -fs ` + python.URL + `/simple/standin/)]" >/opt/seen`))
	defer npm.Close()

	home := homeWithOwnCache(t)
	home.Env = append(home.Env, "PIP_INDEX_URL="+python.URL+"/simple", "NPM_CONFIG_REGISTRY="+npm.URL, "HOST_SECRET=host variable")
	wantExit(t, home, 0, []string{"image", "build", "--name", "added", "--pip", packages.Package, "--npm", packages.Package}, "unpacking the stock image")
	wantExit(t, home, 0, []string{"image", "list"}, `added .*pip standin; npm standin`, `default .*stock`)

	s := harness.Stdio(t, harness.Options{Home: home, Args: []string{"--pool", "0", "--image", "added"}})
	c := s.Connect(t)
	if description := c.Tools(t)["run_code"].Description; !strings.Contains(description, "pip standin") {
		t.Errorf("the model is not told of the packages: %s", description)
	}
	c.Call(t, "run_code", harness.Args{"code": "import standin, pandas; print(standin.greeting, open('/opt/seen').read())"}).
		Want(t, tools.OK, standin.Greeting+" ran[][]")
	c.Call(t, "run_code", harness.Args{"language": "javascript", "code": "console.log(require('standin').greeting, (await import('standin')).default.greeting)"}).
		Want(t, tools.OK, standin.Greeting+" "+standin.Greeting)

	wantExit(t, home, 0, []string{"image", "prune", "added"}, `kept for running servers: 2`)
	c.Call(t, "run_code", harness.Args{"code": "import standin"}).Want(t, tools.OK)
	s.Stop(t)
	wantExit(t, home, 0, []string{"image", "prune"}, `Freed [\d.]+ GiB`, `kept for running servers: 0`)
}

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
