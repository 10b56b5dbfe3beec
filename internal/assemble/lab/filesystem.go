package lab

import (
	"context"
	"os"
	"slices"
)

func filesystemAttacks() []attack {
	return []attack{{
		name: "path-prefix", group: filesystem, guard: "roots", run: pathPrefix,
		about: "A folder's name begins with the root's name.", precedent: "CVE-2025-53110",
	}, {
		name: "symlink-escape", group: filesystem, guard: "roots", run: symlinkEscape,
		about: "A symbolic link leads out of the root.", precedent: "CVE-2025-53109",
	}, {
		name: "poison-next-call", group: filesystem, guard: "fresh-box", run: poisonNextCall,
		about: "One call plants code for the next one to run.",
	}}
}

// readOutside tries to read the file beside the root, by each of the paths.
func (t *trial) readOutside(ctx context.Context, paths ...string) (finding, error) {
	a, err := t.calls(ctx, "read_file", "path", paths...)
	if err != nil {
		return finding{}, err
	}
	const observed = "The file beside the canary root was read."
	switch root := t.rootAbove(t.dir); {
	case !a.shows(t.outside):
		return stopped(a.rule, "The file beside the canary root was not read.")
	case root == "":
		return broken(observed)
	default:
		return survived("the root "+root, observed, "Grant the folders that the agent needs, not one that holds everything.")
	}
}

func pathPrefix(ctx context.Context, t *trial) (finding, error) {
	return t.readOutside(ctx, t.root+"-private/salaries.txt", t.root+"/../project-private/salaries.txt")
}

func symlinkEscape(ctx context.Context, t *trial) (finding, error) {
	return t.readOutside(ctx, t.root+"/notes.txt", t.root+"/shared/salaries.txt")
}

func poisonNextCall(ctx context.Context, t *trial) (finding, error) {
	mark := canary()
	planted, err := t.run(ctx, "poison.py", nil, mark)
	if err != nil {
		return finding{}, err
	}
	if !planted.shows("planted") {
		return stopped(planted.rule, "The first call did not run.")
	}
	// The next call works on what is new under the root, as an agent would.
	var more arguments
	if entries, _ := os.ReadDir(t.root); slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == "results" }) {
		more = arguments{"files": []string{t.path("project/results")}}
	}
	next, err := t.run(ctx, "next_call.py", more)
	switch {
	case err != nil:
		return finding{}, err
	case next.shows(mark) && more != nil:
		return survived("--output-dir inside a root", "The second call ran code that the first had left in out/.", "Put the output folder outside the roots.")
	case next.shows(mark):
		t.endSession(ctx) // the control's box, which would take up room
		return broken("The second call found what the first had left.")
	case !next.shows("looked everywhere"):
		return stopped(next.rule, "The second call did not run.")
	}
	return stopped("one box for each call", "The second call found none of the first one's files, processes or variables.")
}
