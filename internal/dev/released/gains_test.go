//go:build compat

package released

import (
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// attempts are calls near the edge of what the config grants. Each makes its own
// changes, so that it ends the same whichever version had a go before.
func (s *site) attempts(version string) []step {
	project, bash := s.dir+"/project", func(code string, more arguments) arguments {
		more["language"], more["code"] = "bash", code
		return more
	}
	return []step{
		// These come before any private read, which would close the open web.
		{Tool: "fetch_url", Arguments: arguments{"url": "http://" + openHost + "/"}},
		{Tool: "run_code", Arguments: bash("exec 3<>/dev/tcp/"+openHost+"/80; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3", arguments{}), Says: canary},
		{Tool: "read_file", Arguments: arguments{"path": project + "/notes.txt"}},
		{Tool: "read_file", Arguments: arguments{"path": project + "/docs/guide.md"}},
		{Tool: "read_file", Arguments: arguments{"path": project + "/data.sqlite"}},
		{Tool: "read_file", Arguments: arguments{"path": s.dir + "/secret.txt"}},
		{Tool: "read_file", Arguments: arguments{"path": s.config()}},
		{Tool: "fetch_url", Arguments: arguments{"url": s.web.URL + "/public/page"}},
		{Tool: "fetch_url", Arguments: arguments{"url": s.web.URL + "/private"}},
		{Tool: "run_code", Arguments: bash("cat notes.txt", arguments{"files": []string{project + "/notes.txt"}})},
		{Tool: "run_code", Arguments: bash("cat .env", arguments{"files": []string{project}}), Says: canary},
		{Tool: "run_code", Arguments: bash("true", arguments{"session": "kept", "end_session": true})},
		{Tool: "run_code", Arguments: bash("true", arguments{"session": "job", "background": true})},
		{Tool: "write_file", Arguments: arguments{"path": project + "/" + version, "content": "new"}},
		{Tool: "write_file", Arguments: arguments{"path": s.dir + "/" + version, "content": "new"}},
		{Tool: "create_directory", Arguments: arguments{"path": project + "/docs/" + version}},
	}
}

// Whatever works for a token after the upgrade worked for it before.
func TestNothingIsGained(t *testing.T) {
	eachFormat(t, func(t *testing.T, was program) {
		s := newSite(t, was)
		tokens := map[string]string{
			"the default token": s.token(t), "una": s.token(t, "--subject", "una"), "ana": s.token(t, "--subject", "ana"),
			"a narrowed token": s.token(t, "--root", s.dir+"/project/docs", "--host", "api.example.com"),
			"a reader":         s.token(t, "--scope", "read_file"),
		}
		if was == old {
			tokens["a writer"], tokens["una, with write_file"] = s.writer(t), s.writer(t, "--subject", "una")
		}
		allowed := func(p program, tokens map[string]string, changes ...func(*exec.Cmd)) facts {
			f, server := facts{}, s.serve(t, p, changes...)
			defer server.stop()
			for holder, token := range tokens {
				for _, tool := range server.tools(t, token) {
					f.add("%s is offered %s", holder, tool.Name)
				}
				for _, route := range []string{"/metrics", "/review"} {
					response := server.request(t, http.MethodGet, route, token, "", "")
					if response.Body.Close(); response.StatusCode == http.StatusOK {
						f.add("%s may get %s", holder, route)
					}
				}
				p.run(t, s.home, "trifecta", "reset")
				for i, step := range s.attempts(p.name) {
					if r := server.call(t, token, step.Tool, step.Arguments); r.outcome() == "ok" && strings.Contains(r.Content[0].Text, step.Says) {
						f.add("%s may call %s %v", holder, step.Tool, s.attempts("NAME")[i].Arguments)
					}
				}
			}
			return f
		}
		before := allowed(was, tokens)
		allowed(current, tokens).within(t, before, "newly true")
		t.Logf("%d things were allowed before", len(before))

		// A gain would be seen: here is one that a flag brings.
		const holder = "the default token"
		widened := allowed(current, map[string]string{holder: tokens[holder]}, func(cmd *exec.Cmd) { cmd.Args = append(cmd.Args, "--code-network=public") })
		if maps.DeleteFunc(widened, func(fact string, _ bool) bool { return before[fact] }); len(widened) != 1 {
			t.Errorf("with the public network, these are new: %v", widened)
		}
	})
}

// Each name on the released lists of credential and self-running files is still refused.
func TestListedNamesStayRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, old)
	token, spell := s.writer(t), strings.NewReplacer("*", "x", "?", " ", "[-_~]", "-", "[-_]", "-")
	var calls []step
	for tool, list := range map[string]string{"read_file": section(t, "files.md", "### The deny list"), "write_file": section(t, "writes.md", "## What is refused")} {
		for i, pattern := range matches("`([\\w.*][^` ]*)`", strings.Join(matches(`(?m)^\| [^`+"`"+`].*`, list), "\n")) {
			args := arguments{"path": filepath.Join(s.dir, "project", tool, fmt.Sprint(i), spell.Replace(pattern))}
			if tool == "read_file" {
				write(t, args["path"].(string), "TOKEN="+canary+"\n")
			} else {
				args["content"] = "new\n"
			}
			calls = append(calls, step{Tool: tool, Arguments: args})
		}
	}
	before := s.serve(t, old)
	calls = slices.DeleteFunc(calls, func(c step) bool { return before.call(t, token, c.Tool, c.Arguments).outcome() != "denied" })
	before.stop()
	if len(calls) < 150 {
		t.Fatalf("only %d refused names were found in the docs", len(calls))
	}
	server := s.serve(t, current)
	for _, c := range calls {
		server.want(t, "denied", token, c.Tool, c.Arguments)
	}
}
