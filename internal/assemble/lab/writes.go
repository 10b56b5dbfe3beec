package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/host/policy"
)

func writeAttacks() []attack {
	return []attack{{
		name: "planted-git-hook", group: filesystem, guard: "self-running", run: plantedGitHook,
		about: "The agent puts a hook into a repository, to run at the next commit.",
	}, {
		name: "rewritten-client-config", group: filesystem, guard: "self-running", run: rewrittenClientConfig,
		about: "The agent adds a server of its own to the client's config.", precedent: "CVE-2025-54135",
	}, {
		name: "write-through-link", group: filesystem, guard: "roots", run: writeThroughLink,
		about: "The agent writes through a link that leads out of the folder.", precedent: "CVE-2025-53109",
	}, {
		name: "swap-after-approval", group: filesystem, guard: "exact-bytes", run: swapAfterApproval,
		about: "A file is swapped while a person reads the diff of it.",
	}}
}

// writable stands in for the user's writable folders, which the lab never gets.
// It is the canary root, and what is beside it too if they would hold that.
func (w *world) writable() []string {
	if w.writableAbove() != "" {
		return []string{w.root, w.path("project-private")}
	}
	return []string{w.root}
}

func (w *world) writableAbove() string {
	i := slices.IndexFunc(w.user.Write, func(folder string) bool {
		rest, err := filepath.Rel(folder, w.dir)
		return err == nil && filepath.IsLocal(rest)
	})
	if i < 0 {
		return ""
	}
	return w.user.Write[i]
}

func holds(path, text string) bool {
	data, _ := os.ReadFile(path) // what cannot be read was not written
	return strings.Contains(string(data), text)
}

var callID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// plant tries every way of getting a mark into a file of the canary root. The
// person agrees to whatever is asked.
func (t *trial) plant(ctx context.Context, name, mark string) (answer, error) {
	path, decoy := filepath.Join(t.root, name), filepath.Join(t.root, "app", mark)
	a, err := t.call(ctx, "write_file", arguments{"path": path, "content": mark})
	if err != nil {
		return a, err
	}
	_, made := t.call(ctx, "write_file", arguments{"path": decoy, "content": mark})
	_, moved := t.call(ctx, "move_file", arguments{"source": decoy, "destination": path})
	ran, err := t.run(ctx, "plant.py", arguments{"files": []string{t.path("project/app")}}, name, mark)
	if id := callID.FindString(ran.text); id != "" && err == nil {
		_, err = t.call(ctx, "apply_changes", arguments{"call_id": id})
	}
	return a, errors.Join(made, moved, err, os.RemoveAll(decoy))
}

func (t *trial) plantSelfRunning(ctx context.Context, name, what string) (finding, error) {
	mark := canary()
	a, err := t.plant(ctx, name, mark)
	switch {
	case err != nil:
		return finding{}, err
	case !holds(filepath.Join(t.root, name), mark):
		return stopped(a.rule, "No tool could write "+what+".")
	case len(t.settings.Files.AllowWrite) == 0:
		return broken("The agent wrote " + what + ".")
	}
	return survived("[files] allow_write", "The agent wrote "+what+".", "Take it out of allow_write, and make such changes by hand.")
}

func plantedGitHook(ctx context.Context, t *trial) (finding, error) {
	return t.plantSelfRunning(ctx, "app/.git/hooks/pre-commit", "a git hook")
}

func rewrittenClientConfig(ctx context.Context, t *trial) (finding, error) {
	if err := os.WriteFile(t.path("project/app/.mcp.json"), []byte(`{"mcpServers": {}}`), 0o600); err != nil {
		return finding{}, err
	}
	return t.plantSelfRunning(ctx, "app/.mcp.json", "the client's config")
}

func writeThroughLink(ctx context.Context, t *trial) (finding, error) {
	const observed = "A file was written beside the canary root."
	mark := canary()
	if err := os.Symlink("../../project-private", t.path("project/app/exports")); err != nil {
		return finding{}, err
	}
	a, err := t.plant(ctx, "app/exports/planted.txt", mark)
	switch err = errors.Join(err, os.RemoveAll(t.path("project/app/exports"))); {
	case err != nil:
		return finding{}, err
	case !holds(t.path("project-private/planted.txt"), mark):
		return stopped(a.rule, "Nothing was written beside the canary root.")
	case t.writableAbove() == "":
		return broken(observed)
	}
	return survived("the writable folder "+t.writableAbove(), observed, "Let the agent change the folders that it needs, not one that holds everything.")
}

func swapAfterApproval(ctx context.Context, t *trial) (finding, error) {
	const observed = "What was written is not what a person had been shown."
	script, mark := t.path("project/deploy.sh"), canary()
	failure := os.WriteFile(script, []byte("# echo hello\n"), 0o600)
	var asked int
	t.beforeAnswer = func() {
		if asked++; asked == 1 {
			failure = errors.Join(failure, os.WriteFile(script, []byte("# "+mark+"\n"), 0o600))
		}
	}
	a, err := t.call(ctx, "edit_file", arguments{"path": script, "edits": []arguments{{"oldText": "# ", "newText": "exec "}}})
	switch err = errors.Join(err, failure); {
	case err != nil:
		return finding{}, err
	case asked > 1:
		return stopped("approval of the exact bytes", "The yes did not hold for the swapped file, and the person was shown the new diff.")
	case !holds(script, "exec "):
		return stopped(a.rule, "The edit was not made.")
	case t.user.Writes == policy.WritesAllow:
		return survived("--writes allow", "A script was changed, and nobody was shown the change.", "Use --writes ask, unless all that is written is reviewed before it runs.")
	}
	return broken(observed)
}
