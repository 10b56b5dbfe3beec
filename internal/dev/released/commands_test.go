//go:build compat

package released

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

var (
	flagLine     = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[a-z-]+)(=?)`)
	flagVariable = regexp.MustCompile(`\(\$([A-Z_]+)\)`)
	positional   = regexp.MustCompile(`<[^>]+>`)
)

// commandLine walks a version's help and completions, from one command down, and
// notes what the released docs show of them.
func commandLine(t *testing.T, p program, f facts, path ...string) {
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
		if !docs.shows(flag) {
			continue
		}
		f.add("`%s` takes %s", name, help[at[4]:at[7]])
		if at[2] >= 0 && docs.shows(help[at[2]:at[3]]) {
			f.add("`%s` takes %s for %s", name, help[at[2]:at[3]], flag)
		}
		if variable := flagVariable.FindStringSubmatch(help[at[0]:end]); variable != nil {
			f.add("`%s` reads %s for %s", name, variable[1], flag)
		} else if at[7] > at[6] {
			for _, value := range offers(flag) {
				if docs.shows(value) {
					f.add("`%s` takes %s=%s", name, flag, value)
				}
			}
		}
	}
	for _, word := range offers() {
		switch {
		case !docs.shows(word):
		case strings.Contains(usage, "<command>"):
			commandLine(t, p, f, slices.Concat(path, []string{word})...)
		default:
			f.add("`%s` takes %s", name, word)
		}
	}
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	before, after := facts{}, facts{}
	commandLine(t, old, before)
	commandLine(t, current, after)
	before.within(t, after, lost)
	t.Logf("%d facts about commands and flags", len(before))

	// The first version had no --write, so this shows that a loss would be seen.
	lacking := facts{}
	commandLine(t, first, lacking, "serve")
	if fact := "`cofferdam serve` takes --write="; !before[fact] || lacking[fact] {
		t.Error("the walk cannot tell a version that has a flag from one that lacks it")
	}
}

// A variable with no flag is in no help. This shows only that the binary still
// knows its name; each has a test of its effect beside the code that reads it.
func TestOtherVariables(t *testing.T) {
	t.Parallel()
	names := matches(`\b(?:COFFERDAM|OTEL|XDG|PIP|NPM|SSL|NO)_[A-Z_]*[A-Z]\b`, docs.text)
	known := func(p program) facts {
		f, binary := facts{}, read(t, p.binary)
		for _, name := range names {
			// The exporter puts its names together from parts.
			if strings.Contains(binary, name) && !strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") {
				f.add("the binary knows %s", name)
			}
		}
		return f
	}
	known(old).within(t, known(current), lost)
}

func TestTracesGoToTheEndpoint(t *testing.T) {
	t.Parallel()
	var path atomic.Value
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { path.Store(r.URL.Path) }))
	defer collector.Close()
	s := newSite(t, old)
	token := s.token(t)
	server := s.serve(t, current, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL) })
	server.want(t, "denied", token, "read_file", arguments{"path": ".env"})
	if server.stop(); path.Load() != "/v1/traces" {
		t.Errorf("the collector was sent %v", path.Load())
	}
}
