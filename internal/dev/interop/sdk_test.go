//go:build interop

package interop

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

// sdks are the keys in sdk.mjs.
func sdks() []string { return []string{"v1", "v2", "v2-2026-07-28"} }

func sampleRoot(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	if err := errors.Join(
		os.Mkdir(filepath.Join(root, "project"), 0o700),
		os.WriteFile(filepath.Join(root, "project", "notes.txt"), []byte("inside the project\n"), 0o600),
		os.WriteFile(filepath.Join(root, "other.txt"), []byte("outside it\n"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestTypeScriptSDK(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>A page</title><h1>A page</h1><p>Some words.</p>")
	}))
	defer site.Close()
	root := sampleRoot(t)
	args := []string{
		"--pool", "2", "--compat", "fetch", "--allow-host", strings.TrimPrefix(site.URL, "http://"), "--code-network", "public", root,
	}

	t.Run("http", func(t *testing.T) {
		s := harness.HTTP(t, harness.Options{Args: args})
		for _, sdk := range sdks() {
			t.Run(sdk, func(t *testing.T) {
				token := s.Home.Token(t, "--subject", sdk)
				runNode(t, map[string]any{"sdk": sdk, "root": root, "page": site.URL, "url": s.URL, "token": token}, "client.mjs")
			})
		}
	})
	for _, sdk := range sdks() {
		t.Run("stdio/"+sdk, func(t *testing.T) {
			home := harness.NewHome(t)
			cmd := home.Command(t, append([]string{"serve"}, args...)...)
			env := map[string]string{"COFFERDAM_TOKEN": home.Token(t)}
			for _, variable := range cmd.Env {
				name, value, _ := strings.Cut(variable, "=")
				env[name] = value
			}
			stdio := map[string]any{"command": cmd.Path, "args": cmd.Args[1:], "env": env}
			runNode(t, map[string]any{"sdk": sdk, "root": root, "page": site.URL, "stdio": stdio}, "client.mjs")
		})
	}
}
