package args

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestArgumentsAreReadAsTheyWereMeant(t *testing.T) {
	params := []Param{
		{Name: "text", Fallback: "x"}, {Name: "n", Kind: Integer}, {Name: "real", Kind: Number},
		{Name: "flag", Kind: Flag}, {Name: "list", Kind: List},
	}
	for raw, want := range map[string]Values{
		``:                                       {"text": "x"},
		`null`:                                   {"text": "x"},
		`{"text":null,"n":null,"list":null}`:     {"text": "x"},
		`{"text":"12","n":"12","real":" 1.5 "}`:  {"text": "12", "n": 12.0, "real": 1.5},
		`{"text":"","n":3.0,"flag":"true"}`:      {"text": "", "n": 3.0, "flag": true},
		`{"list":["a","b"],"flag":false}`:        {"text": "x", "list": []string{"a", "b"}, "flag": false},
		`{"list":"[\"a\",\"b\"]"}`:               {"text": "x", "list": []string{"a", "b"}},
		`{"list":"sales.csv"}`:                   {"text": "x", "list": []string{"sales.csv"}},
		`{"list":"2024"}`:                        {"text": "x", "list": []string{"2024"}},
		`{"list":[],"n":0,"real":1e3,"text":""}`: {"text": "", "list": []string{}, "n": 0.0, "real": 1000.0},
	} {
		if got, err := Parse(params, json.RawMessage(raw)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v, %v", raw, got, err)
		}
	}
}

func TestTheSchemaSaysWhatIsTaken(t *testing.T) {
	params := []Param{{Name: "code", Required: true, Unless: "end"}, {Name: "in", OneOf: []string{"a", "b"}}, {Name: "end", Kind: Flag}}
	for _, c := range []struct {
		schema json.RawMessage
		want   string
	}{
		{Schema(params), `"end":{"type":"boolean","nullable":true}},"required":[]`},
		{Schema(params[:1]), `"code":{"type":"string"}},"required":["code"]`},
		{WithUnions(Schema(params)), `"in":{"anyOf":[{"type":"string","enum":["a","b"]},{"type":"null"}]}`},
	} {
		if !strings.Contains(string(c.schema), c.want) {
			t.Errorf("%s is not in %s", c.want, c.schema)
		}
	}
}
