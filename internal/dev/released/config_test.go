//go:build compat

package released

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// The other tests serve with this config, which shows that each key is still taken.
func TestConfigUsesEveryKey(t *testing.T) {
	t.Parallel()
	keys, written := facts{}, facts{}
	for _, key := range shownOf(t, `toml:"(\w+)`) {
		keys[key] = true
	}
	delete(keys, "args") // a key of Codex's config, which init writes
	for _, key := range matches(`(\w+)(?: =|[].])`, sharing+read(t, "testdata/cofferdam.toml")) {
		written[key] = true
	}
	keys.within(t, written, "testdata/cofferdam.toml lacks")
}

// TestFlagsAndVariables moves every key that has a flag out of the file, and
// expects the calls that depend on them to end as before.
func TestFlagsAndVariables(t *testing.T) {
	t.Parallel()
	names := matches("`--([a-z-]+)", strings.Join(matches(`(?m)^\|[^|]*`, section(t, "configuration.md", "## Flags")), ""))
	for _, way := range []string{"flags", "variables"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			s, _ := newSharedSite(t)
			token := s.writer(t)
			var config map[string]any
			check(t, toml.Unmarshal([]byte(read(t, s.config())), &config))
			config["driver"] = current.driver
			var flags, variables []string
			for _, name := range names {
				key := strings.ReplaceAll(name, "-", "_")
				variable := "COFFERDAM_" + strings.ToUpper(key)
				if key == "root" {
					key = "roots"
				}
				value := fmt.Sprint(config[key])
				if list, ok := config[key].([]any); ok {
					value = strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ",")
				}
				flags, variables = append(flags, "--"+name+"="+value), append(variables, variable+"="+value)
				delete(config, key)
			}
			rest, err := toml.Marshal(config)
			check(t, err)
			write(t, s.config(), string(rest))
			server := s.serve(t, current, func(cmd *exec.Cmd) {
				if way == "flags" {
					cmd.Args = append(cmd.Args, flags...)
				} else {
					cmd.Env = append(cmd.Env, variables...)
				}
			})
			play(t, current, s, server, token, slices.DeleteFunc(s.steps(t), func(s step) bool {
				return !slices.Contains([]string{"fetch", "list_allowed_directories", "write_file"}, s.Tool) &&
					!slices.Contains([]string{"example[.]org", "kept.txt", "new session"}, s.Says)
			}), facts{})
		})
	}
}
