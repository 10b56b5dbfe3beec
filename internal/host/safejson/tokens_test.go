package safejson

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestTokensKnowTheirPlace(t *testing.T) {
	const text = ` {"a" : ["b:", 1e999, {}], "\u0061":"\"" }`
	var got []string
	for token := range Tokens([]byte(text)) {
		if text[token.Start:token.End()] != string(token.Text) {
			t.Errorf("%s is not at %d", token.Text, token.Start)
		}
		shown := string(token.Text)
		if token.IsName {
			shown = token.Unquoted() + "="
		}
		got = append(got, fmt.Sprint(shown, token.Depth))
	}
	if got, want := strings.Join(got, " "), `{0 a=1 [1 "b:"2 1e9992 {2 }2 ]1 a=1 "\""1 }0`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// A walk that ended early would leave the rest of a record unredacted.
func FuzzTokensReachTheEnd(f *testing.F) {
	for _, seed := range []string{`{"a":1,"a":2}`, "[\"\xff\",\"\\ud800\",-0]", strings.Repeat("[", 10000) + strings.Repeat("]", 10000), `1 `} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		before, end := string(text), 0
		for token := range Tokens(text) {
			end = token.End()
		}
		if string(text) != before || json.Valid(text) && strings.TrimSpace(before[end:]) != "" {
			t.Errorf("%q was walked to byte %d, and is now %q", before, end, text)
		}
	})
}

func TestRepeatedKey(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1,"b":{"a":2},"A":["a","a"]}`: "",
		`{"a":1,"\u0061":2}`:                "a",
		`{"x":[{"a/b":1,"a/b":2}]}`:         "a/b",
		`{"n":1e999,"a":1,"a":2}`:           "a",
		`{"\ud800":1,"\ud801":2}`:           "\ufffd",
		"{\"\xff\":1,\"\xfe\":2}":           "\ufffd",
	} {
		if got, found := RepeatedKey([]byte(text)); got != want || found != (want != "") {
			t.Errorf("%s: got %q, %v", text, got, found)
		}
	}
}
