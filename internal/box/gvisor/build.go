package gvisor

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var (
	//go:embed runsc/main.go
	mainSource string
	//go:embed runsc/runsc.mod
	moduleSource string
	//go:embed runsc/runsc.sum
	sumsSource string
)

const (
	upstream = "gvisor.dev/gvisor"
	// thawFile is the one file of gVisor's that is edited.
	thawFile = "pkg/sentry/platform/systrap/syscall_thread_unsafe.go"
)

// thawEdits are pairs of old and new text. Each process in a box has a helper on the
// host, which waits for orders in a seccomp notification. A freeze cancels that, and
// gVisor would take the helper for dead. Here it waits for the helper to ask again.
func thawEdits() []string {
	return []string{
		"&t.seccompNotifyResp)))\n",
		"&t.seccompNotifyResp)))\n" +
			"if errno == unix.ENOENT && t.subproc.alive() && t.waitForSeccompNotify() == nil { return t.kickSeccompNotify() }\n",

		"if errno == unix.EINTR && t.subproc.alive() {",
		"if (errno == unix.EINTR || errno == unix.ENOENT) && t.subproc.alive() {",
	}
}

// Build compiles our own runsc. Go checks what it downloads against the pinned sums.
func Build(ctx context.Context, to, architecture string) error {
	compiler, err := findGo()
	if err != nil {
		return err
	}
	if to, err = filepath.Abs(to); err != nil {
		return err
	}
	module, err := os.MkdirTemp("", Program)
	if err != nil {
		return err
	}
	defer os.RemoveAll(module)
	for name, source := range map[string]string{"main.go": mainSource, "go.mod": moduleSource, "go.sum": sumsSource} {
		if err := os.WriteFile(filepath.Join(module, name), []byte(source), 0o600); err != nil {
			return err
		}
	}
	run := func(args ...string) (string, error) {
		var said bytes.Buffer
		cmd := exec.CommandContext(ctx, compiler, args...)
		cmd.Dir, cmd.Stderr = module, &said
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture, "GOWORK=off")
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("build %s: %w: %s", Program, err, bytes.TrimSpace(said.Bytes()))
		}
		return string(bytes.TrimSpace(out)), nil
	}
	source, err := run("list", "-mod=readonly", "-f", "{{.Module.Dir}}", upstream+"/runsc/version")
	if err == nil {
		err = copyEdited(filepath.Join(module, "gvisor"), source)
	}
	if err == nil {
		_, err = run("mod", "edit", "-replace", upstream+"=./gvisor")
	}
	if err == nil {
		_, err = run("build", "-mod=readonly", "-trimpath", "-buildvcs=false", "-o", to,
			"-ldflags", "-s -w -X "+upstream+"/runsc/version.version=release-"+pinned()+".0", "main.go")
	}
	if err != nil {
		return err
	}
	// The jail's user may not be ours.
	return os.Chmod(to, 0o755)
}

func copyEdited(to, from string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	file := filepath.Join(to, thawFile)
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	for edit := range slices.Chunk(thawEdits(), 2) {
		if strings.Count(string(text), edit[0]) != 1 {
			return fmt.Errorf("gVisor's %s does not have %q exactly once; bring thawEdits up to date", thawFile, edit[0])
		}
	}
	return os.WriteFile(file, []byte(strings.NewReplacer(thawEdits()...).Replace(string(text))), 0o600)
}

func findGo() (string, error) {
	for _, name := range []string{"go", "/usr/local/go/bin/go"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New(Program + " is not beside cofferdam-guest, and there is no Go to build it with; install a package, or run `make runsc` before `make install`")
}
