//go:build compat

package released

import (
	"encoding/json"
	"fmt"
	"go/types"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// A step is one call of testdata/calls.json, and how it must end in both versions.
type step struct {
	Tool          string
	Arguments     arguments
	Outcome, Says string
}

func (s *site) steps(t *testing.T) (steps []step) {
	check(t, json.Unmarshal([]byte(s.fill.Replace(read(t, "testdata/calls.json"))), &steps))
	return steps
}

// play makes the calls, and notes the keys of each result and its audit record.
func play(t *testing.T, p program, s *site, server *server, token string, steps []step, f facts) {
	t.Helper()
	for i, step := range steps {
		r := server.call(t, token, step.Tool, step.Arguments)
		if r.outcome() != step.Outcome || !strings.Contains(r.Content[0].Text, step.Says) {
			t.Errorf("in %s, %+v ends as %q: %v", p.name, step, r.outcome(), r.Content)
			continue
		}
		name := fmt.Sprintf("call %d (%s)", i+1, step.Tool)
		f.add("%s has isError %v", name, r.IsError)
		for n, item := range r.Content {
			f.add("%s has %s as item %d", name, item.Type, n+1)
		}
		for key, value := range r.Meta.Call {
			f.add("a result has .%s", key)
			f.add("%s has %s, a %T", name, key, value)
		}
		lines := strings.Split(p.run(t, s.home, "audit", "show", "--json", r.Meta.Call["call_id"].(string)), "\n")
		var record map[string]any
		check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &record))
		delete(record, "timing_us") // a phase that took no time is left out
		f.addKeys("the record of "+name+" has ", record)
	}
}

func schemas(tools []tool, f facts) {
	for _, tool := range tools {
		for hint, value := range tool.Annotations {
			if hint != "title" {
				f.add("%s has %s %v", tool.Name, hint, value)
			}
		}
		for name, property := range tool.InputSchema.Properties {
			f.add("%s takes %s as %v, by default %v", tool.Name, name, property.Type, property.Default)
			if !slices.Contains(tool.InputSchema.Required, name) {
				f.add("%s does without %s", tool.Name, name)
			}
			for _, value := range property.Enum {
				f.add("%s takes %s = %s", tool.Name, name, value)
			}
		}
	}
}

// routes tries every path that the released source spells out, and every pair
// of them, and notes those that answer.
func routes(t *testing.T, server *server, token string, f facts) {
	const spelled = `"(?:[A-Z]+ )?(/[\w./-]*)"`
	parts := slices.Concat([]string{""}, inSource(t, "server", spelled), inSource(t, "auth", spelled))
	for _, first := range parts[1:] {
		for _, second := range parts {
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete, http.MethodOptions} {
				for holder, token := range map[string]string{"no": "", "a": token} {
					resp := server.request(t, method, first+second, token, "", hello)
					resp.Body.Close()
					if resp.StatusCode != http.StatusNotFound && resp.StatusCode != http.StatusMethodNotAllowed {
						f.add("%s %s with %s token answers %d", method, first+second, holder, resp.StatusCode)
					}
				}
			}
		}
	}
}

func metrics(t *testing.T, server *server, token string, f facts) {
	resp := server.request(t, http.MethodGet, "/metrics", token, "", "")
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (cofferdam_\w+) (\w+)`).FindAllSubmatch(body, -1) {
		f.add("%s is a metric", match[1])
		f.add("%s is a %s", match[1], match[2])
	}
	values := regexp.MustCompile(`="[^"]*"`)
	for _, match := range regexp.MustCompile(`(?m)^(cofferdam_\w+)(\{.*\})? `).FindAllSubmatch(body, -1) {
		f.add("%s has the labels %s", match[1], values.ReplaceAll(match[2], nil))
	}
}

func TestServing(t *testing.T) {
	var offered []tool
	observe := func(p program) facts {
		s, f := newSite(t), facts{}
		token, monitor := s.token(t), s.token(t, "--scope", "metrics")
		server := s.serve(t, p)
		defer server.stop()
		play(t, p, s, server, token, s.steps(t), f)
		tools := server.tools(t, token)
		if p == old {
			offered = tools
		}
		schemas(tools, f)
		var prompts struct{ Prompts []struct{ Name string } }
		server.rpc(t, token, "prompts/list", map[string]any{}, &prompts)
		for _, prompt := range prompts.Prompts {
			f.add("%s is a prompt", prompt.Name)
		}
		routes(t, server, monitor, f)
		metrics(t, server, monitor, f)
		return f
	}
	before := observe(old)
	before.within(t, observe(current), lost)
	t.Logf("%d facts about tools, results, records, routes and metrics", len(before))

	// The comparison is worth as much as the calls cover.
	wanted := facts{}
	tags(wanted, "json", "a result has ", releasedType(t, "./tools", "Meta"))
	for _, name := range regexp.MustCompile("`(cofferdam_\\w+)`").FindAllStringSubmatch(read(t, filepath.Join(old.source, "docs/monitoring.md")), -1) {
		wanted.add("%s is a metric", name[1])
	}
	const argument = "a call gives %s"
	for _, tool := range offered {
		wanted.add("a call uses %s", tool.Name)
		for name := range tool.InputSchema.Properties {
			wanted.add(argument, tool.Name+" "+name)
		}
	}
	for _, step := range newSite(t).steps(t) {
		before.add("a call uses %s", step.Tool)
		for name := range step.Arguments {
			before.add(argument, step.Tool+" "+name)
		}
	}
	wanted.within(t, before, "testdata/calls.json does not show that")
}

// TestFlagsAndVariables moves every key that has a flag out of the file, and
// expects the calls that depend on them to end as before.
func TestFlagsAndVariables(t *testing.T) {
	fields := releasedType(t, "./internal/config", "Flags").Underlying().(*types.Struct)
	for _, way := range []string{"flags", "variables"} {
		t.Run(way, func(t *testing.T) {
			s := newSite(t)
			token := s.token(t)
			var config map[string]any
			check(t, toml.Unmarshal([]byte(read(t, s.config())), &config))
			config["driver"] = current.driver
			var flags, variables []string
			for i := range fields.NumFields() {
				tag := reflect.StructTag(fields.Tag(i))
				key, variable := tag.Get("toml"), tag.Get("env")
				if key == "" {
					continue
				}
				value := fmt.Sprint(config[key])
				if list, ok := config[key].([]any); ok {
					value = strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ",")
				}
				name := strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(variable, "COFFERDAM_")), "_", "-")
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
			steps := s.steps(t)
			play(t, current, s, server, token, slices.DeleteFunc(steps, func(s step) bool {
				return !slices.Contains([]string{"fetch", "list_allowed_directories"}, s.Tool) && s.Says != "example[.]org" && s.Says != "kept.txt"
			}), facts{})
		})
	}
}

func TestNothingIsGained(t *testing.T) {
	s := newSite(t)
	tokens := map[string]string{}
	for _, subject := range []string{"local", "una", "ana"} {
		tokens[subject] = s.token(t, "--subject", subject)
	}
	listed := func(server *server) facts {
		f := facts{}
		for subject, token := range tokens {
			for _, tool := range server.tools(t, token) {
				f.add("%s is offered %s", subject, tool.Name)
				for name := range tool.InputSchema.Properties {
					if strings.Contains(name, "session") {
						f.add("%s is offered %s of %s", subject, name, tool.Name)
					}
				}
			}
		}
		return f
	}
	server := s.serve(t, old)
	before := listed(server)
	server.stop()
	server = s.serve(t, current)
	listed(server).within(t, before, "newly true")

	project := filepath.Join(s.dir, "project")
	contents := func() []string {
		names, err := filepath.Glob(project + "/*")
		check(t, err)
		return append(names, read(t, project+"/notes.txt"))
	}
	untouched := contents()
	for _, subject := range slices.Sorted(maps.Keys(tokens))[1:] { // ana may not run code
		run := server.call(t, tokens[subject], "run_code", arguments{"language": "bash", "code": "echo changed > notes.txt; true", "files": []string{"notes.txt"}})
		if run.outcome() != "ok" {
			t.Fatalf("%s cannot run code: %v", subject, run.Content)
		}
		for tool, args := range map[string]arguments{
			"run_code":         {"code": "1", "session": "kept"},
			"apply_changes":    {"call_id": run.Meta.Call["call_id"]},
			"write_file":       {"path": project + "/new.txt", "content": "new"},
			"edit_file":        {"path": project + "/notes.txt", "edits": []arguments{{"oldText": "first", "newText": "changed"}}},
			"create_directory": {"path": project + "/new"},
			"move_file":        {"source": project + "/notes.txt", "destination": project + "/moved.txt"},
		} {
			if server.call(t, tokens[subject], tool, args).outcome() == "ok" {
				t.Errorf("%s may now call %s %v", subject, tool, args)
			}
		}
	}
	if got := contents(); !slices.Equal(got, untouched) {
		t.Errorf("the root was changed: %q", got)
	}
}
