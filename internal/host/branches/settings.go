package branches

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// personalKeys are who the person is, and how their files compare with what is committed.
const personalKeys = `^(user\.(name|email)|core\.(autocrlf|eol|filemode))$`

// Settings returns, as a config file, those of the person's own git settings that a box
// gets with the repository at top. It is empty if there are none, or the host has no git.
//
// This git is not in a jail, since a config may include any file, by the repository's
// place or remotes. `git config` runs no program, and is given nothing from a box.
func Settings(ctx context.Context, top string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, "git", "--git-dir="+top+"/.git", "config", "--show-scope", "--null", "--get-regexp", personalKeys) //nolint:gosec // top is inside an option
	command.Dir, command.Env = "/", slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}, name)
	})
	output, _ := command.Output() // it fails if there are none
	// Only the last of each counts, and the others may be another identity's.
	last := map[string]string{}
	for pair := range slices.Chunk(fields(output), 2) {
		if len(pair) == 2 && (pair[0] == "global" || pair[0] == "system") {
			key, _, _ := strings.Cut(pair[1], "\n")
			last[key] = configLine(pair[1])
		}
	}
	return strings.Join(slices.Sorted(maps.Values(last)), "")
}
