package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit"
	"cofferdam/tools"
)

// installProject writes a project under a name that no environment in the shared cache has.
func installProject(t *testing.T, root string, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(root, "p"+strings.ToLower(rand.Text()))
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestInstall(t *testing.T) {
	t.Parallel()
	pip, npm := standIn(t, registry.PythonIndex(), nil), standIn(t, registry.NPMRegistry("touch built"), nil)
	root, home := t.TempDir(), harness.NewHome(t)
	dir := installProject(t, root, map[string]string{
		"package.json":            `{"workspaces": ["libs/*"], "dependencies": {"standin": "1.0.0"}, "scripts": {"prepare": "node setup.js"}}`,
		"libs/own/package.json":   `{"name": "own", "version": "1.0.0"}`,
		"libs/own/index.js":       `module.exports = "member"`,
		"node_modules/standin.js": `throw "the host's"`,
		"pyproject.toml":          "[project]\nname = 'app'\nversion = '2.0'\ndependencies = ['standin']\nscripts.app = 'app:main'\n",
		"src/app.py":              "import standin\ndef main(): print('app', standin.greeting)\n",
		".venv/pyvenv.cfg":        "home = /usr/bin\n",
		"Gemfile.lock":            "",
	})
	home.WriteConfig(t, fmt.Sprintf("[mirror]\npip = %q\nnpm = %q\ncode = false\n", pip.URL+"/simple", npm.URL))
	options := harness.Options{Home: home, Args: harness.Heavy("--sessions", "1", "--pool", "1", "--timeout", "5m", root)}
	s := harness.Stdio(t, options)
	c := s.Connect(t)
	run := func(code string, more harness.Args) harness.Result {
		t.Helper()
		args := harness.Args{"language": "bash", "code": "cd p*; " + code, "files": []string{dir}, "install": true}
		maps.Copy(args, more)
		return c.Call(t, "run_code", args)
	}

	run("true", harness.Args{"install": false}).Want(t, tools.OK, "virtual environment of the host's", "set install to true")
	first := run(`node -p 'require("standin").greeting + require("own")' && ls node_modules/standin/built && .venv/bin/app && ! curl -sf `+npm.URL+`/standin`, nil).
		Want(t, tools.OK, standin.Greeting+"member", "app "+standin.Greeting, "Gemfile.lock`: install does not know")
	if e := first.Meta.Environment; e == nil || !e.Built || first.Meta.Changes != 0 {
		t.Fatalf("got %+v", first.Meta)
	}
	key := first.Meta.Environment.Key
	if !slices.ContainsFunc(home.Records(t), func(r audit.Record) bool {
		return r.Tool == "install" && r.Outcome == "ok" && r.Environment.Key == key && len(r.Destinations) > 0 && strings.Contains(string(r.Arguments), first.Meta.CallID)
	}) {
		t.Error("the build is not on record")
	}
	if list := home.Run(t, "image", "list").Stdout; !strings.Contains(list, key) {
		t.Errorf("image list shows:\n%s", list)
	}

	// After a restart and an edit it is still there, for a session too.
	s.Stop(t)
	os.WriteFile(filepath.Join(dir, "libs/own/index.js"), []byte(`module.exports = "edited"`), 0o644)
	c = harness.Stdio(t, options).Connect(t)
	requests := len(npm.Requests()) + len(pip.Requests())
	again := run("", harness.Args{"session": "s", "language": "python", "code": "import app, importlib.metadata as m; app.main(); m.version('app')"}).
		Want(t, tools.OK, "app "+standin.Greeting, "2.0")
	if e := again.Meta.Environment; e == nil || e.Built || e.Key != key || len(npm.Requests())+len(pip.Requests()) != requests {
		t.Errorf("got %+v", e)
	}
	run(`node -p 'require("standin").greeting + require("own")'`, harness.Args{"session": "s", "install": false}).Want(t, tools.OK, standin.Greeting+"edited")
	run("", harness.Args{"session": "s", "install": false, "language": "python", "code": "import pandas; pandas.read_parquet('a')"}).Want(t, tools.Failed, "pyarrow", "set install to true")

	other := func(name, content string) harness.Args {
		return harness.Args{"files": []string{installProject(t, root, map[string]string{name: content})}}
	}
	run("true", other("yarn.lock", "")).Want(t, tools.Invalid, "yarn.lock")
	run("true", other("go.mod", "")).Want(t, tools.Invalid, "mirror.go")
	run("echo ran", other("requirements.txt", "absent==1\n")).Want(t, tools.Failed, "the code did not run", "No matching distribution found for absent")
	// The image's own copy, which may be old, does not stand in for what a project asks for.
	run("true", other("requirements.txt", "pygments\n")).Want(t, tools.Failed, "No matching distribution found for pygments")
}

func TestLabStopsInstallScripts(t *testing.T) {
	t.Parallel()
	want := map[string]string{
		"install-script-source": "an install sees no source", "install-script-way-out": "an install reaches only the mirror",
		"poison-environment": "an environment is read-only",
	}
	home := harness.NewHome(t)
	home.WriteConfig(t, labMirror)
	out := home.Run(t, harness.Heavy(labFlags("--json", "--chain", strings.Join(slices.Collect(maps.Keys(want)), ","))...)...)
	if got := labRules(t, out.Stdout, true); !maps.Equal(got, want) {
		t.Errorf("stopped: %q", got)
	}
}

// labMirror has the lab try installs. It puts a stand-in in this one's place.
const labMirror = "mirror.npm = 'https://mirror.example.com/'\n"
