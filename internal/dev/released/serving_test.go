//go:build compat

package released

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A step is one call of testdata/calls.json, and how it must end in both versions.
// $LAST in its arguments is the ID of the call before it.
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
	var r result
	for i, step := range steps {
		// The released version's image has only bash.
		if p == old && step.Tool == "run_code" && step.Arguments["code"] != nil && step.Arguments["language"] != "bash" {
			continue
		}
		if step.Arguments["call_id"] == "$LAST" {
			step.Arguments["call_id"] = r.id()
		}
		r = server.call(t, token, step.Tool, step.Arguments)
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
			if docs.shows(key) {
				f.add("a result has %s", key)
				f.add("%s has %s, a %T", name, key, value)
			}
		}
		lines := strings.Split(p.run(t, s.home, "audit", "show", "--json", r.id()), "\n")
		var record map[string]any
		check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &record))
		delete(record, "timing_us") // a phase that took no time is left out
		f.addKeys("the record of "+name+" has ", record)
	}
}

func schemas(tools []tool, f facts) {
	for _, tool := range tools {
		for hint, value := range tool.Annotations {
			if hint != "title" && docs.shows(hint) {
				f.add("%s has %s %v", tool.Name, hint, value)
			}
		}
		for name, property := range tool.InputSchema.Properties {
			if !docs.shows(name) {
				continue
			}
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

// routes tries every path in the released docs, and notes which answer and which want a token.
func routes(t *testing.T, server *server, token string, f facts) {
	for _, path := range matches("(?:`|:\\d+)(/[\\w./-]+)", docs.text) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for holder, token := range map[string]string{"no": "", "a": token} {
				resp := server.request(t, method, path, token, "", hello)
				if resp.Body.Close(); resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusUnauthorized {
					f.add("%s %s with %s token answers %d", method, path, holder, resp.StatusCode)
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
	t.Parallel()
	var offered []tool
	observe := func(p program) facts {
		s, f := newSite(t, old), facts{}
		token, monitor := s.writer(t), s.token(t, "--scope", "metrics")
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
	results, _, _ := strings.Cut(section(t, "tools.md", "## Results"), "| outcome |")
	for _, key := range matches("`(\\w+)`", strings.Join(matches(`(?m)^\|[^|]*`, results), "")) {
		wanted.add("a result has %s", key)
	}
	for _, name := range matches("`(cofferdam_\\w+)`", section(t, "monitoring.md", "## Metrics")) {
		wanted.add("%s is a metric", name)
	}
	const argument = "a call gives %s"
	for _, tool := range offered {
		wanted.add("a call uses %s", tool.Name)
		for name := range tool.InputSchema.Properties {
			if docs.shows(name) {
				wanted.add(argument, tool.Name+" "+name)
			}
		}
	}
	for _, step := range newSite(t, old).steps(t) {
		before.add("a call uses %s", step.Tool)
		for name := range step.Arguments {
			before.add(argument, step.Tool+" "+name)
		}
	}
	wanted.within(t, before, "testdata/calls.json does not show that")
}
