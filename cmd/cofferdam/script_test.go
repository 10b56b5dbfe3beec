//go:build linux && (amd64 || arm64)

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/config"
)

// TestScripts runs each script in testdata against the real binary, on a home of
// its own in $WORK/home and the user's cache.
func TestScripts(t *testing.T) {
	places, err := config.Locate("", os.Getenv("COFFERDAM_CACHE"))
	if err != nil {
		t.Fatal(err)
	}
	bin := filepath.Dir(harness.Binary(t))
	testscript.RunT(oneAtATime{t}, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Setenv("COFFERDAM_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("COFFERDAM_CACHE", places.Cache)
			return nil
		},
	})
}

// oneAtATime keeps scripts from starting their VMs all at once.
type oneAtATime struct{ *testing.T }

func (oneAtATime) Parallel()     {}
func (oneAtATime) Verbose() bool { return false }

func (t oneAtATime) Run(name string, script func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { script(oneAtATime{t}) })
}
