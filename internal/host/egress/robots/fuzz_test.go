package robots

import (
	"net/url"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("User-agent: *\nDisallow: /a*b$\nAllow: /a/%7e\n", "/a/~b?c")
	f.Add("\ufeffuser-agent: cofferdam\r\ndisallow: /*/*/*%\r", "/%")
	f.Fuzz(func(t *testing.T, file, path string) {
		u, err := url.Parse("https://a.test/" + path)
		if err != nil {
			return
		}
		allowed := Parse(file, "Cofferdam/1.0").Allows(u)
		// Neither a comment nor another crawler's rules may change the answer.
		if Parse(file+"\n# Disallow: /\nDisallow:\nUser-agent: other\nDisallow: /\n", "Cofferdam/1.0").Allows(u) != allowed {
			t.Errorf("%q on %q changed with another crawler's group", file, u)
		}
	})
}
