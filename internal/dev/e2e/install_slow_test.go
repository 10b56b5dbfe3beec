//go:build slow

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// Each kind of lockfile, with a workspace where it has such a thing.
func TestSlowInstall(t *testing.T) {
	root, home := t.TempDir(), harness.NewHome(t)
	if !strings.Contains(home.Run(t, "image", "list").Stdout, "toolchains") {
		if out, err := home.Command(t, "image", "build", "--name", "toolchains", "--with", "go", "--with", "rust").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	modules, goSum := registry.GoProxy()
	crates, checksum := registry.CargoIndex()
	listing := httptest.NewRecorder()
	registry.PythonIndex().ServeHTTP(listing, httptest.NewRequest(http.MethodGet, "/simple/standin/", nil))
	page, _ := io.ReadAll(listing.Body)
	wheel := "sha256:" + string(regexp.MustCompile(`[0-9a-f]{64}`).Find(page))
	home.WriteConfig(t, fmt.Sprintf("limits.processes = 512\n[mirror]\npip = %q\ngo = %q\ncargo = %q\ncode = false\n",
		standIn(t, registry.PythonIndex(), nil).URL+"/simple", standIn(t, modules, nil).URL, standIn(t, crates, nil).URL+"/index/"))
	c := harness.Stdio(t, harness.Options{Home: home, Args: harness.Heavy("--image", "toolchains", "--memory", "2GiB", "--pool", "0", "--timeout", "5m", root)}).Connect(t)

	uvLock := func(hash string) string {
		return `version = 1
manifest.members = ["app", "lib"]
[[package]]
name = "app"
version = "3.0"
source.editable = "."
dependencies = [{ name = "lib" }, { name = "colorama", marker = "sys_platform == 'win32'" }]
dev-dependencies.dev = [{ name = "standin" }]
dev-dependencies.docs = [{ name = "colorama" }]
[[package]]
name = "lib"
version = "1.0"
source.editable = "libs/lib"
[[package]]
name = "colorama"
version = "1.0"
source.registry = "https://index.example.com/simple"
[[package]]
name = "standin"
version = "1.0"
source.registry = "https://index.example.com/simple"
wheels = [{ url = "https://files.example.com/standin.whl", hash = "` + hash + `" }]
`
	}
	for name, each := range map[string]struct {
		files   map[string]string
		code    string
		outcome tools.Outcome
		want    string
	}{
		"uv": {map[string]string{
			"uv.lock": uvLock(wheel), "pyproject.toml": "[project]\nname = 'app'\ndynamic = ['version']\n", "app.py": "",
			"libs/lib/pyproject.toml": "[project]\nname = 'lib'\nversion = '1.0'\n", "libs/lib/src/lib.py": "from standin import greeting",
		}, `. .venv/bin/activate; cd /; python -c 'import app, lib, importlib.metadata as m; print(lib.greeting, m.version("app"))'`, tools.OK, standin.Greeting + " 3.0"},
		"uv with another hash": {map[string]string{"uv.lock": uvLock("sha256:" + strings.Repeat("0", 64))}, "true", tools.Failed, "DO NOT MATCH THE HASHES"},
		"requirements": {map[string]string{
			"requirements.txt": "--index-url https://index.example.com/simple\r\n-e .[test]\r\n-r more/base.txt\r\n", "more/base.txt": "\ufeffstandin==1.0\n",
			"setup.py": "", "app.py": "from standin import greeting", "tests/test_app.py": "import app\ndef test(): print(app.greeting)",
		}, "pytest -qs", tools.OK, standin.Greeting},
		"go": {map[string]string{
			"go.work": "go 1.21\nuse ./app\nuse ./lib\n", "app/go.mod": "module app\ngo 1.21\n",
			"lib/go.mod": "module lib\ngo 1.21\nrequire " + registry.Module + " v1.0.0\n", "lib/go.sum": goSum,
			"lib/lib.go":  "package lib\nimport \"" + registry.Module + "\"\nconst Greeting = standin.Greeting\n",
			"app/main.go": "package main\nimport \"lib\"\nfunc main() { println(lib.Greeting) }\n",
		}, "go run ./app", tools.OK, standin.Greeting},
		"cargo": {map[string]string{
			"Cargo.toml":     "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nown.path = 'own'\n[workspace]\n",
			"own/Cargo.toml": "[package]\nname = 'own'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nstandin = '1'\n",
			"own/src/lib.rs": "pub use standin::GREETING;", "src/main.rs": `fn main() { println!("{}", own::GREETING) }`,
			"Cargo.lock": `version = 3
package = [
{ name = "app", version = "0.1.0", dependencies = ["own"] },
{ name = "own", version = "0.1.0", dependencies = ["standin"] },
{ name = "standin", version = "1.0.0", source = "registry+https://github.com/rust-lang/crates.io-index", checksum = "` + checksum + `" },
]
`,
		}, "cargo run --locked --verbose 2>&1 | grep -v Running | tr -s ' \n' ' ' | grep 'Fresh standin.*Compiling own'", tools.OK, standin.Greeting},
	} {
		t.Run(name, func(t *testing.T) {
			files := []string{installProject(t, root, each.files)}
			r := c.Call(t, "run_code", harness.Args{"language": "bash", "code": "cd p*; " + each.code, "files": files, "install": true}).Want(t, each.outcome, each.want)
			if r.Meta.Changes != 0 {
				t.Errorf("the install shows as a change: %+v", r)
			}
		})
	}
}
