package tools

import (
	"encoding/json"
	"strings"
	"testing"

	"cofferdam/internal/host/policy"
)

func TestBadArgumentsAreExplainedAndUseNoBox(t *testing.T) {
	r := newRig(t, policy.Profile{})
	for _, test := range []struct{ tool, raw, want string }{
		{"run_code", `{}`, "code is required"},
		{"run_code", `{"code":null}`, "code is required"},
		{"run_code", `[1]`, "must be a JSON object"},
		{"run_code", `{"code":`, "must be a JSON object"},
		{"run_code", `{"code":"1","lang":"bash"}`, "`lang`. The known arguments are: code, language, stdin, timeout_seconds, files, exclude, max_length."},
		{"run_code", `{"code":5}`, "code must be a string, not `5`"},
		{"run_code", `{"code":"1","language":"ruby"}`, "one of python, javascript, typescript, bash"},
		{"run_code", `{"code":"1","files":[1]}`, "an array of strings"},
		{"run_code", `{"code":"1","timeout_seconds":"NaN"}`, "a number of at least"},
		{"run_code", `{"code":"1","timeout_seconds":-1}`, "a number of at least"},
		{"run_code", `{"code":"1","timeout_seconds":301}`, "at most 300. The operator can raise that with --max-timeout"},
		{"run_code", `{"code":"1","max_length":0}`, "a whole number of at least 1"},
		{"fetch_url", `{"url":"a.example","raw":1}`, "true or false"},
		{"fetch_url", `{"url":"a.example","start_index":1.5}`, "a whole number"},
		{"fetch_url", `{"url":"a.example","start_index":1e30}`, "a whole number"},
		{"fetch_url", `{"url":"http://"}`, "not a valid URL"},
		{"read_file", `{"path":"a","head":1,"tail":1}`, "one way only"},
		{"read_file", `{"path":"a","tail":1,"offset":1}`, "one way only"},
		{"write_file", `{}`, "The tools are: run_code, fetch_url, read_file"},
	} {
		req := request(test.tool, nil)
		req.Arguments = json.RawMessage(test.raw)
		r.record(r.want(req, Invalid, test.want))
	}
	if r.boxes > 0 {
		t.Errorf("%d boxes were used", r.boxes)
	}
}

func TestSchemasAreFlat(t *testing.T) {
	r := newRig(t, policy.Profile{})
	definitions := r.Definitions(request("", nil).Caller)
	if len(definitions) != 3 {
		t.Fatalf("there are %d tools", len(definitions))
	}
	for _, d := range definitions {
		var schema struct {
			Type                 string
			Required             []string
			AdditionalProperties *bool
			Properties           map[string]struct {
				Type, Description string
				Items             *struct{ Type string }
			}
		}
		if err := json.Unmarshal(d.Schema, &schema); err != nil || schema.Type != "object" || len(schema.Required) != 1 || *schema.AdditionalProperties {
			t.Errorf("%s: %v in %s", d.Name, err, d.Schema)
		}
		for name, p := range schema.Properties {
			if p.Type == "" || p.Description == "" || (p.Type == "array") != (p.Items != nil) {
				t.Errorf("%s.%s is %+v", d.Name, name, p)
			}
		}
		for _, word := range []string{"anyOf", "oneOf", "allOf", "exclusiveM", "$ref"} {
			if strings.Contains(string(d.Schema), word) {
				t.Errorf("%s has %s", d.Name, word)
			}
		}
	}
}
