//go:build clients

package realclients

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/config"
)

// A desk is one person's home, with a project in it and a client set up by init.
type desk struct {
	*model
	app           app
	home, project string
	env           []string
}

const bug, fix = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"

func newDesk(t *testing.T, a app) *desk {
	if links, err := net.Interfaces(); err != nil || len(links) != 1 {
		t.Fatal("the clients must have no network but loopback; run this with `make test-clients`")
	}
	places, err := config.Locate("", os.Getenv("COFFERDAM_CACHE"))
	check(t, err)
	// The name is short, since it is part of sockets' paths and of what must fit the screen.
	home, err := os.MkdirTemp("", "") //nolint:usetesting // see above
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	d := &desk{model: newModel(t, a.dialect), app: a, home: home, project: filepath.Join(home, "project")}
	d.env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}
	d.write(t, "project/calc.py", bug)
	printed := d.cofferdam(t, "init", "--cache", places.Cache, "--client", a.name, "--preset", "project", "--write", d.project,
		"--driver", cmp.Or(os.Getenv("COFFERDAM_TEST_DRIVER"), "gvisor"))
	d.env = append(d.env, a.connect(t, d, printed)...)
	return d
}

func (d *desk) write(t *testing.T, name, text string) {
	t.Helper()
	name = filepath.Join(d.home, name)
	check(t, os.MkdirAll(filepath.Dir(name), 0o700))
	check(t, os.WriteFile(name, []byte(text), 0o700))
}

func (d *desk) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = d.project, d.env, 5*time.Second
	return cmd
}

func (d *desk) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := d.command(context.Background(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return string(out)
}

func (d *desk) cofferdam(t *testing.T, args ...string) string {
	t.Helper()
	return d.run(t, harness.Binary(t), args...)
}

func (d *desk) program(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join("node_modules", d.app.program))
	check(t, err)
	return path
}

// headless starts the client with no terminal, and waits for its first turn.
func (d *desk) headless(t *testing.T) {
	var said strings.Builder
	cmd := d.command(t.Context(), d.program(t), d.app.headless...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &said, &said, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // it is stopped when the test ends
		close(d.ended)
	}()
	t.Cleanup(func() {
		if <-d.ended; t.Failed() {
			t.Logf("the client said:\n%s", said.String()[max(0, said.Len()-3000):])
		}
	})
	d.firstTurn(t)
}

// inTerminal starts the client on a screen of 100 by 40, and waits for its first turn.
func (d *desk) inTerminal(t *testing.T) {
	d.tmux(t, slices.Concat([]string{"new-session", "-d", "-x", "100", "-y", "40", d.program(t)}, d.app.form.args)...)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the screen:\n%s", d.screen(t))
		}
		d.tmux(t, "kill-server")
	})
	d.firstTurn(t)
}

func (d *desk) firstTurn(t *testing.T) {
	d.await(t)
	offers := func(name string) bool { return strings.Contains(encode(d.now.request["tools"]), name+`"`) }
	// Claude Code does not wait for a server, and loads its tools only when they are asked for.
	for end := time.Now().Add(patience); !offers("run_code") && offers(`"name":"ToolSearch`) && time.Now().Before(end); time.Sleep(time.Second) {
		d.call(t, "ToolSearch", object{"query": "cofferdam", "max_results": 20})
	}
	if !offers("run_code") {
		t.Fatalf("the model is not offered run_code, but %s", regexp.MustCompile(`"name":"\w+"`).FindAllString(encode(d.now.request["tools"]), -1))
	}
}

func (d *desk) tmux(t *testing.T, args ...string) string {
	t.Helper()
	return d.run(t, "tmux", append([]string{"-u", "-S", filepath.Join(d.home, "tmux")}, args...)...)
}

func (d *desk) screen(t *testing.T) string { return d.tmux(t, "capture-pane", "-p") }

func (d *desk) awaitScreen(t *testing.T, text string) string {
	t.Helper()
	for end := time.Now().Add(patience); !strings.Contains(d.screen(t), text); time.Sleep(time.Second) {
		if time.Now().After(end) {
			t.Fatalf("the screen does not show %q", text)
		}
	}
	time.Sleep(time.Second) // the rest may still be being drawn
	return d.screen(t)
}

func (d *desk) press(t *testing.T, keys ...string) {
	for _, key := range keys {
		// Keys that come together are taken for a paste.
		time.Sleep(time.Second)
		d.tmux(t, "send-keys", key)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
