//go:build compat

package released

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// inSource returns the first group of each match in the released Go files under
// dir, tests aside.
func inSource(t *testing.T, dir, pattern string) []string {
	t.Helper()
	var found []string
	expression := regexp.MustCompile(pattern)
	check(t, filepath.WalkDir(filepath.Join(old.source, dir), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, match := range expression.FindAllStringSubmatch(read(t, path), -1) {
				found = append(found, match[1])
			}
		}
		return err
	}))
	slices.Sort(found)
	return slices.Compact(found)
}

var (
	flagLine     = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[a-z-]+)(=?)`)
	flagVariable = regexp.MustCompile(`\(\$([A-Z_]+)\)`)
	positional   = regexp.MustCompile(`<[^>]+>`)
)

// commandLine walks a version's help and completions, from one command down.
func commandLine(t *testing.T, p program, aliases []string, f facts, path ...string) {
	home, name := t.TempDir(), strings.Join(append([]string{"cofferdam"}, path...), " ")
	offers := func(words ...string) []string {
		out, _ := p.command(home, slices.Concat([]string{"complete", "--"}, path, words, []string{""})...).Output()
		return strings.Fields(string(out))
	}
	help := p.run(t, home, slices.Concat(path, []string{"--help"})...)
	usage, _, _ := strings.Cut(help, "\n")
	f.add("`%s` is a command", name)
	for i := range positional.FindAllString(usage, -1) {
		f.add("`%s` takes argument %d", name, i+1)
	}
	flags := flagLine.FindAllStringSubmatchIndex(help, -1)
	for i, at := range flags {
		flag, end := help[at[4]:at[5]], len(help)
		if i+1 < len(flags) {
			end = flags[i+1][0]
		}
		f.add("`%s` takes %s", name, help[at[4]:at[7]])
		if at[2] >= 0 {
			f.add("`%s` takes %s for %s", name, help[at[2]:at[3]], flag)
		}
		if variable := flagVariable.FindStringSubmatch(help[at[0]:end]); variable != nil {
			f.add("`%s` reads %s for %s", name, variable[1], flag)
		} else if at[7] > at[6] {
			for _, value := range offers(flag) {
				f.add("`%s` takes %s=%s", name, flag, value)
			}
		}
	}
	for _, alias := range aliases {
		if p.command(home, slices.Concat(path, []string{"--" + alias + "=x", "--help"})...).Run() == nil {
			f.add("`%s` takes --%s=", name, alias)
		}
	}
	for _, word := range offers() {
		if strings.Contains(usage, "<command>") {
			commandLine(t, p, aliases, f, slices.Concat(path, []string{word})...)
		} else {
			f.add("`%s` takes %s", name, word)
		}
	}
}

func TestCommandLine(t *testing.T) {
	aliases := inSource(t, "cmd", `aliases:"([a-z-]+)"`)
	before, after := facts{}, facts{}
	commandLine(t, old, aliases, before)
	commandLine(t, current, aliases, after)
	before.within(t, after, lost)
	t.Logf("%d facts about commands and flags", len(before))
}

// A variable with no flag is in no help. This shows only that the binary still
// knows its name; each has a test of its effect beside the code that reads it.
func TestOtherVariables(t *testing.T) {
	names := inSource(t, ".", `"((?:COFFERDAM|OTEL)_[A-Z_]+|NO_COLOR|XDG_[A-Z_]+)"`)
	known := func(p program) facts {
		f, binary := facts{}, read(t, p.binary)
		for _, name := range names {
			if strings.Contains(binary, name) {
				f.add("the binary knows %s", name)
			}
		}
		return f
	}
	known(old).within(t, known(current), lost)
}
