//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

func TestAFixIsApprovedAppliedAndUndone(t *testing.T) {
	root := t.TempDir()
	git := func(args ...string) string {
		t.Helper()
		cmd := exec.Command("git", append([]string{"-C", root, "-c", "user.name=Test", "-c", "user.email=test@localhost"}, args...)...)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %s: %v\n%s", args, err, out)
		}
		return string(out)
	}
	for name, content := range map[string]string{
		"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": "from calc import add\nassert add(2, 3) == 5\n", ".gitignore": "__pycache__/\n*.log\n",
	} {
		if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	git("init")
	git("add", ".")
	git("commit", "--message", "Add wrongly")
	s := harness.HTTP(t, harness.Options{Args: harness.Heavy("--write", root)})

	for _, sdk := range sdks() {
		token := s.Home.Token(t, "--subject", sdk, "--scope", "run_code,read_file,write_file")
		script := node(t, map[string]any{"sdk": sdk, "root": root, "url": s.URL, "token": token}, "fix.mjs")
		var complaints strings.Builder
		script.Stderr = &complaints
		out, err := script.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", sdk, err, &complaints)
		}
		_, hunks, _ := strings.Cut(git("diff"), "+++ b/calc.py\n")
		if status := git("status", "--porcelain", "--ignored"); status != " M calc.py\n" || hunks != "@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n" {
			t.Fatalf("%s: git shows\n%s%s", sdk, status, hunks)
		}
		if undo := s.Home.Run(t, "undo", strings.TrimSpace(string(out))); undo.Code != 0 {
			t.Fatalf("%s: undo: %s", sdk, undo.Stderr)
		}
		if status := git("status", "--porcelain", "--ignored"); status != "" {
			t.Fatalf("%s: after undo, git shows\n%s", sdk, status)
		}
	}
}
