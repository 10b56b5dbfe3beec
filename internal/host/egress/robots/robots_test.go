package robots

import (
	"net/url"
	"strings"
	"testing"
)

func TestRules(t *testing.T) {
	const all = "User-agent: *\n"
	for _, c := range []struct{ name, file, allowed, denied string }{
		{"no file", "", "/ /a", ""},
		{"prefix", all + "Disallow: /private", "/ /public /Private", "/private /private/a /privateer"},
		{"empty rule", all + "Disallow:", "/a", ""},
		{"the file itself", all + "Disallow: /", "/robots.txt", "/ /a"},
		{"longest wins", all + "Allow: /a/b\nDisallow: /a\nDisallow: /a/b/c", "/a/b", "/a /a/b/c"},
		{"allow wins a tie", all + "Disallow: /a\nAllow: /a\nAllow: /b\nDisallow: /b", "/a /b", ""},
		{"wildcards", all + "Disallow: /*.gif$\nDisallow: /x*y*z\nDisallow: /only$", "/a.gifs /xzy /only/more", "/a.gif /a.gif/b.gif /x1y2z3 /only"},
		{"query", all + "Disallow: /*?id=", "/a?x=1", "/a?id=1"},
		{"encodings", all + "Disallow: /ツ\nDisallow: /%62az\nDisallow: /a%2fb\nDisallow: /star%2A", "/a/b /stars", "/%e3%83%84 /baz /b%61z /a%2Fb /star*"},
		{"our group replaces the fallback", all + "Disallow: /\nUser-agent: COFFERDAM/2\nDisallow: /a", "/b", "/a"},
		{"our group may be empty", all + "Disallow: /\n\nUser-agent: cofferdam", "/a", ""},
		{"groups merge", "User-agent: cofferdam\nDisallow: /a\nUser-agent: other\nDisallow: /b\nUser-agent: x\nUser-agent: cofferdam\nDisallow: /c", "/b", "/a /c"},
		{"a longer name is another crawler", "User-agent: cofferdam-images\nDisallow: /", "/a", ""},
		{"rules before any group", "Disallow: /a\n" + all + "Disallow: /b", "/a", "/b"},
		{"other lines do not end a group", "User-agent: cofferdam\nSitemap: /s\n\nUser-agent: b\nDisallow: /a", "", "/a"},
		{"as editors save it", "\ufeffuser-AGENT : * # all\r  DISALLOW:\t/a  # why\r\n", "/b", "/a"},
		{"many wildcards", all + "Disallow: /" + strings.Repeat("*a", 500) + "b", "/" + strings.Repeat("a", 5000), ""},
	} {
		rules := Parse(c.file, "Cofferdam/1.0 (test)")
		for want, paths := range map[bool]string{true: c.allowed, false: c.denied} {
			for path := range strings.FieldsSeq(paths) {
				if u, err := url.Parse("https://example.com" + path); err != nil || rules.Allows(u) != want {
					t.Errorf("%s: %.40s: want allowed = %v (%v)", c.name, path, want, err)
				}
			}
		}
	}
}
