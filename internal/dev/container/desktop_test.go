//go:build cluster

package container

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/assemble/clients"
)

// A call is one that desktop.mjs makes, and what must come of it.
type call struct {
	Tool    string         `json:"tool"`
	Args    map[string]any `json:"args"`
	Outcome string         `json:"outcome"`
	Text    string         `json:"text"`
}

func reading(path, outcome, text string) call {
	return call{"read_file", map[string]any{"path": path}, outcome, text}
}

// initIn runs init as docs/install.md does, with no privilege added.
func initIn(t *testing.T, volume string, args ...string) clients.Launch {
	printed := output(t, podmanRun(append([]string{"--network", "none", "-v", volume + ":/var/lib/cofferdam", image(t), "init", "--client", "claude-desktop"}, args...)...))
	var config struct{ MCPServers map[string]clients.Launch }
	check(t, json.Unmarshal([]byte(printed), &config))
	if strings.Contains(printed, "eyJ") {
		t.Errorf("a token is in the config:\n%s", printed)
	}
	return config.MCPServers["cofferdam"]
}

// visit has the client find a podman that adds the tests' storage, limits and network.
func visit(t *testing.T, launch clients.Launch, driver string, calls ...call) {
	t.Helper()
	own, bin := podmanRun("--network", "host"), t.TempDir()
	script := "#!/bin/sh\nshift\nexec " + own.Path + " '" + strings.Join(own.Args[1:], "' '") + `' "$@"` + "\n"
	check(t, os.WriteFile(bin+"/podman", []byte(script), 0o700))
	settings, err := json.Marshal(map[string]any{"sdk": "v1", "stdio": launch, "driver": driver, "calls": calls})
	check(t, err)
	node := exec.CommandContext(t.Context(), "node", "desktop.mjs")
	node.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "SETTINGS=" + string(settings)}
	output(t, node)
}

// project belongs to the image's user, as a shared folder seems to in Docker Desktop.
func project(t *testing.T, name string) string {
	dir := filepath.Join(folder(t, map[string]string{"tax.txt": "private\n"}), name)
	notes := filepath.Join(dir, "notes.txt")
	check(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(notes, []byte("inside the project\n"), 0o600), os.Chown(dir, 10001, 10001), os.Chown(notes, 10001, 10001)))
	return dir
}

func changing(dir, outcome, text string) []call {
	return []call{
		{"run_code", map[string]any{"language": "bash", "code": "echo changed >notes.txt", "files": []string{dir}}, "ok", "notes.txt"},
		{"apply_changes", map[string]any{}, outcome, text},
	}
}

func wantNotes(t *testing.T, dir, want string) {
	t.Helper()
	if got, err := os.ReadFile(dir + "/notes.txt"); string(got) != want {
		t.Errorf("%s holds %q, %v", dir, got, err)
	}
}

func TestInitsConfigForAMac(t *testing.T) {
	app, docs, page, volume := project(t, `My App, "v2": é=1`), project(t, "docs"), startPage(t), "mac-"+rand.Text()
	seccomp, err := filepath.Abs("../../../deploy/seccomp.json")
	check(t, err)
	launch := initIn(t, volume, "--driver", "gvisor", "--seccomp", seccomp, "--write", app, docs)
	launch.Args = append(launch.Args, "--pool=1", "--allow-host="+strings.TrimPrefix(page, "http://"))
	visit(t, launch, "gvisor", slices.Concat([]call{
		{"fetch_url", map[string]any{"url": page}, "ok", "# A page"},
		reading(app+"/notes.txt", "ok", "inside the project"), reading("file://"+docs+"/notes.txt", "ok", "inside the project"),
		reading(app+"/../tax.txt", "denied", "outside-roots"), reading("/var/lib/cofferdam/client.token", "denied", "outside-roots"),
	}, changing(app, "ok", "Applied"))...)
	wantNotes(t, app, "changed\n")

	// The keys have outlived that container, and a root's mount is read-only whatever the server is told.
	launch.Args = append(launch.Args, "--write="+docs)
	visit(t, launch, "gvisor", changing(docs, "failed", "read-only file system")...)
	wantNotes(t, docs, "inside the project\n")
}

// This one has the defaults: no seccomp profile, a masked /proc and an emulated VM.
func TestInitsConfigForWindows(t *testing.T) {
	const app = `C:\Users\Zoë\My App`
	dir := project(t, "app")
	launch := initIn(t, "windows-"+rand.Text(), "--write", app)
	for i, arg := range launch.Args {
		// On Windows the engine does this.
		launch.Args[i] = strings.Replace(arg, "source="+app, "source="+dir, 1)
	}
	// This takes the snapshot, for which a client on a busy machine would not wait.
	doctor := podmanRun(slices.Concat([]string{"--network", "none"}, launch.Args[1:slices.Index(launch.Args, "serve")], []string{"doctor"})...)
	if report := output(t, doctor); !strings.Contains(report, "can serve") {
		t.Errorf("doctor says:\n%s", report)
	}
	launch.Args = append(launch.Args, "--pool=1")
	visit(t, launch, "qemu-emulated", slices.Concat([]call{
		reading(app+`\notes.txt`, "ok", "inside the project"), reading("file:///c%3A/users/Zo%C3%AB/My%20App/notes.txt", "ok", "inside the project"),
		reading(`~\My App\notes.txt`, "ok", "inside the project"), reading(`C:\Users\Zoë\tax.txt`, "denied", "outside-roots"),
	}, changing(app, "ok", "Applied"))...)
	wantNotes(t, dir, "changed\n")
}

func TestInitRefusesToLoseTheKeys(t *testing.T) {
	if out, err := podmanRun("--network", "none", image(t), "init").CombinedOutput(); err == nil || !strings.Contains(string(out), "-v cofferdam:/var/lib/cofferdam") {
		t.Errorf("with no volume: %v\n%s", err, out)
	}
	initIn(t, "kept-"+rand.Text())
}
