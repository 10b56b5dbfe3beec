package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

func TestAProgramInAnotherModuleRunsTheServer(t *testing.T) {
	t.Parallel()
	checkout, err := filepath.Abs("../../..")
	must(t, err)
	module := folderWith(t, map[string]string{
		"main.go": script(t, "embed/main.go"),
		"go.sum":  script(t, "../../../../go.sum"),
		"go.mod": strings.Replace(script(t, "../../../../go.mod"), "module cofferdam", "module outside", 1) +
			fmt.Sprintf("\nrequire cofferdam v0.0.0\nreplace cofferdam => %q\n", checkout),
	})
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-o", "program", ".")
	build.Dir = module
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	home := harness.NewHome(t)
	home.WriteConfig(t, fmt.Sprintf("pool = 1\ndriver = %q\n", os.Getenv("COFFERDAM_TEST_DRIVER")))
	tokens := []string{home.Token(t), home.Token(t, "--scope", "read_file")}
	run := func(path string, want ...string) {
		t.Helper()
		program := exec.CommandContext(t.Context(), filepath.Join(module, "program"), home.Dir, tokens[0], tokens[1])
		program.Env = append(os.Environ(), "PATH="+path)
		out, err := program.CombinedOutput()
		for _, text := range want {
			if err != nil || !strings.Contains(string(out), text) {
				t.Errorf("%v: %q is not in:\n%s", err, text, out)
			}
		}
	}
	run(t.TempDir(), "cofferdam-guest is neither beside this program")
	run(filepath.Dir(harness.Binary(t))+":"+os.Getenv("PATH"),
		"good: ok, refused false, answered true", "forged: , refused true, answered false", "reader: denied, refused false, answered false",
		"good over HTTP: 200", "forged over HTTP: 401", "close: <nil>", "after: the server is closed")
	if log := home.AuditText(t); !strings.Contains(log, `"remote":"embedded"`) || len(home.Records(t)) != 2 {
		t.Errorf("the log is:\n%s", log)
	}
}
