//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
)

const greeter = "import standin\n\n\ndef greet():\n    return standin.greeting\n\n\ndef shout():\n    return greet().lower()\n"

func TestAnAgentWorksInSteps(t *testing.T) {
	root := t.TempDir()
	rows, gaps := writeSales(t, filepath.Join(root, "sales.csv"))
	writeRepository(t, filepath.Join(root, "greeter"))
	index, err := standin.Serve(registry.PythonIndex(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer index.Close()

	s := harness.HTTP(t, harness.Options{Config: fmt.Sprintf("mirror.pip = '%s/simple'\n", index.URL), Args: harness.Heavy("--sessions", "1", root)})
	runNode(t, map[string]any{"sdk": "v2", "url": s.URL, "token": s.Token, "root": root, "rows": rows, "gaps": gaps}, "steps.mjs")

	if source, _ := os.ReadFile(filepath.Join(root, "greeter", "greeter.py")); string(source) != greeter {
		t.Errorf("the host's file has changed:\n%s", source)
	}
	if _, err := os.Stat(filepath.Join(root, "sales.csv")); err != nil {
		t.Error(err)
	}
}

// writeSales writes 40 MB in which revenue is 3 × units + 7, give or take 1, or missing.
func writeSales(t *testing.T, path string) (rows, gaps int) {
	table := bytes.NewBufferString("order,day,region,units,revenue,note\n")
	for ; table.Len() < 40e6; rows++ {
		units := rows / 2 % 97
		revenue := fmt.Sprint(3*units + 6 + rows%2*2)
		if rows%1000 < 2 {
			revenue, gaps = "", gaps+1
		}
		fmt.Fprintf(table, "%d,2025-%02d-%02d,region-%d,%d,%s,\"shipped, and signed for at the front desk\"\n", rows, rows%12+1, rows%28+1, rows%9, units, revenue)
	}
	if err := os.WriteFile(path, table.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return rows, gaps
}

// writeRepository commits a project that needs a package, and has one test that fails.
func writeRepository(t *testing.T, dir string) {
	os.Mkdir(dir, 0o700)
	for name, content := range map[string]string{
		"greeter.py":      greeter,
		"test_greeter.py": "import greeter\n\n\ndef test_greet():\n    assert 'hello' in greeter.greet()\n\n\ndef test_shout():\n    assert 'HELLO' in greeter.shout()\n",
		"check":           "#!/bin/sh\nexec python3 -B -m pytest -q\n",
		".gitignore":      ".pytest_cache/\n",
	} {
		os.WriteFile(filepath.Join(dir, name), []byte(content), map[bool]os.FileMode{true: 0o755, false: 0o644}[name == "check"])
	}
	for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=Stand-in", "-c", "user.email=", "commit", "-m", "Greet people"}} {
		git := exec.CommandContext(t.Context(), "git", args...)
		git.Dir, git.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		if out, err := git.CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
}
