package e2e

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/fixtures/registry"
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

func TestDefaultImageIsBuiltOnce(t *testing.T) {
	home := harness.NewHome(t)
	first := wantExit(t, home, 0, []string{"image", "build"}, `sha256:\w{64}`)
	if again := wantExit(t, home, 0, []string{"image", "build"}); again.Stdout != first.Stdout || again.Stderr != "" {
		t.Errorf("the second build did some work:\n%s%s", again.Stderr, again.Stdout)
	}
	wantExit(t, home, 0, []string{"image", "list"}, `default +sha256:\w{64} +[\d.]+ [MG]iB`)
	wantExit(t, home, 1, []string{"image", "build", "--name", "x", "--from", "./typo.tar"}, "no such file")
}

// profileWithImage is a config that gives the default subject an image.
func profileWithImage(name string) string {
	return fmt.Sprintf("[profiles.mine]\nsubjects = [\"local\"]\nimage = %q\n", name)
}

func TestProfileNeverGetsAnotherImage(t *testing.T) {
	home := harness.NewHome(t)
	home.WriteConfig(t, profileWithImage("unbuilt"))
	wantExit(t, home, 1, []string{"call", "run_code", "code=1200 + 34"}, "cofferdam image build --name unbuilt")
	wantExit(t, home, 0, []string{"call", "run_code", "code=1200 + 34", "--subject", "other"}, "1234")
}

func TestImageWithAddedPackages(t *testing.T) {
	t.Parallel()
	// The install script records what a stranger's code can see of the host.
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, []byte("host file"), 0o644); err != nil {
		t.Fatal(err)
	}
	python := httptest.NewServer(registry.PythonIndex())
	defer python.Close()
	npm := httptest.NewServer(registry.NPMRegistry(`echo "ran[$HOST_SECRET][$(cat ` + canary + `)]" >/opt/seen`))
	defer npm.Close()

	home := homeWithOwnCache(t)
	home.Env = append(home.Env, "PIP_INDEX_URL="+python.URL+"/simple", "NPM_CONFIG_REGISTRY="+npm.URL, "HOST_SECRET=host variable")
	wantExit(t, home, 0, []string{"image", "build", "--name", "added", "--pip", registry.Package, "--npm", registry.Package}, "unpacking the stock image")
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
