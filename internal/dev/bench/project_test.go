//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

// project times a Vitest project's tests from the server's launch, with the environment
// built, beside the host's run of them with the packages installed.
func (b *bench) project(t *testing.T) {
	if b.driver == emulated {
		return // The install alone takes minutes.
	}
	const name, passed = "from launch to a project's test result", "2 passed"
	dir := filepath.Join(t.TempDir(), "orders")
	if err := os.CopyFS(dir, os.DirFS("internal/dev/bench/testdata/project")); err != nil {
		t.Fatal(err)
	}
	must(exec.Command("npm", "install", "--ignore-scripts", "--prefix", dir).Output())
	registry := strings.TrimSpace(string(must(exec.Command("npm", "config", "get", "registry").Output())))
	host := command("the host's `npm test`", "npm", "test", "--prefix", dir)

	home := harness.NewHome(t)
	home.WriteConfig(t, fmt.Sprintf("memory = '2GiB'\nlimits.processes = 512\nmirror.npm = %q\n", registry))
	options := harness.Options{Home: home, Token: home.Token(t), Args: []string{"--driver", b.driver, dir}}
	test := work{"run_code", harness.Args{"language": "bash", "code": "npm test", "files": []string{dir}, "install": true}, passed}
	var ours series
	by := b.yardstick(name, host.name)
	for range 1 + (*rounds+1)/2 {
		by.times.time(func() { check(t, host, passed) })
		var server *harness.Server
		ours.time(func() {
			server = harness.Stdio(t, options)
			subject{server, server.Connect(t)}.do(t, test)
		})
		server.Stop(t)
	}
	// The first round builds the environment.
	by.times = by.times[1:]
	b.time(&b.work, name, ours[1:].median(), by, limits{gvisor: 2})
}
