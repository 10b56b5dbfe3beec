package config

import (
	"strings"
	"testing"
)

func TestPastedCharactersAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"driver =\u00a0\"gvisor\"":            "c.toml:1: column 9 has a no-break space (U+00A0); type a plain space",
		"pool = 1\n\u00a0\u00a0sessions = 2":  "c.toml:2: column 1 has a no-break space",
		"pool\u202f= 1":                       "no-break space (U+202F)",
		"pool = 1\u200b":                      "zero-width space",
		"pool =\u30001":                       "typographic space",
		"driver = “gvisor”":                   "quote “ (U+201C)",
		"driver = \"gvisor”\n":                "quote ” (U+201D)",
		"roots = [‘a’]":                       "quote ‘",
		"pool = −1":                           "dash −",
		"pool ＝ 1":                            "type a plain = instead",
		"pool = 1\n\ufeffsessions = 2":        "byte order mark",
		"größe = 1":                           "ö (U+00F6)",
		"\xff\xfep\x00":                       "UTF-16",
		"roots = [\"K\xe4se\"]":               "not in UTF-8",
		"[files]\ndeny = [\"*.pem\u200b\"]":   "c.toml:2: files.deny has an invisible zero-width space",
		"pool = \"one\" # a “typed” remark\n": "wrong type",
	} {
		if err := decode("c.toml", []byte(text), &Config{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "U+00C2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if err := decode("c.toml", []byte("# “a”\u00a0\nroots = [\"a\u00a0– “b”\", \"c\\u200B\"]"), &Config{}); err != nil {
		t.Errorf("in a comment or in quotes they are text: %v", err)
	}
}
