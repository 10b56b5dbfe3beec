//go:build linux && (amd64 || arm64)

package main

import (
	"go/build"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// One file without the constraint would bury the advice under compile errors.
func TestOtherPlatformsBuildOnlyTheAdvice(t *testing.T) {
	for platform, supported := range map[string]bool{
		"linux/amd64": true, "linux/arm64": true,
		"darwin/arm64": false, "darwin/amd64": false, "windows/amd64": false, "linux/riscv64": false, "linux/386": false, "freebsd/amd64": false,
	} {
		target := build.Default
		target.GOOS, target.GOARCH, _ = strings.Cut(platform, "/")
		pkg, err := target.ImportDir(".", 0)
		if err != nil {
			t.Fatal(err)
		}
		if slices.Contains(pkg.GoFiles, "unsupported.go") == supported || !supported && len(pkg.GoFiles) > 1 {
			t.Errorf("%s builds %v; each file but unsupported.go needs the constraint that main.go has", platform, pkg.GoFiles)
		}
	}
}

func TestTheAdviceAnswersDoctor(t *testing.T) {
	// A file that is named is built whatever its constraint says.
	binary := filepath.Join(t.TempDir(), "cofferdam")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-o", binary, "unsupported.go").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, err := exec.CommandContext(t.Context(), binary, "doctor").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "runs only on Linux, on x86-64 or arm64.\nRun it ") {
		t.Errorf("got %v and\n%s", err, out)
	}
}
