package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

func TestThePresetWorksAndSparesAnEditedConfig(t *testing.T) {
	home, project := harness.NewHome(t), t.TempDir()
	home.Env = []string{"npm_config_registry=http://me:hunter2@127.0.0.1:1/npm/"}
	file := filepath.Join(home.Dir, "cofferdam.toml")
	// Boxes of another size need a snapshot of their own, which is quick only here.
	preset := []string{"init", "--preset", "project", "--write", project, "--driver", "gvisor"}

	wantExit(t, home, 1, preset[:3], "--write DIR")
	wantExit(t, home, 1, append(preset[:3:3], "--write", project+"/typo"), "no folder")
	if _, err := os.Stat(file); err == nil {
		t.Fatal("a refused init left a config")
	}
	wantExit(t, home, 0, []string{"init", "--driver", "gvisor"})
	out := wantExit(t, home, 0, preset, "has replaced", `change +`+project, `packages +http://127.0.0.1:1/npm/`, "code cannot reach", "up to 1h")
	if written, _ := os.ReadFile(file); strings.Contains(string(written)+out.Stdout+out.Stderr, "hunter2") {
		t.Error("the registry's password was copied")
	}
	c := connectAsPasted(t, out.Stdout)
	defer c.Close()
	wantCall(t, c, "run_code", harness.Args{"session": "s", "code": "open('out/a.txt', 'w').write('a')"}, home.Dir+"/out/")

	const edited = "timeout = \"2m\"\nmax_timeout = \"3m\"\n"
	home.WriteConfig(t, edited)
	wantExit(t, home, 0, append(preset, "--client", "claude-desktop"), "NOT applied", `sessions +0`, `"--max-timeout=50s",\s+"--timeout=50s",\s+"--output-dir=`)
	if kept, _ := os.ReadFile(file); string(kept) != edited {
		t.Errorf("the config is now %s", kept)
	}
}
