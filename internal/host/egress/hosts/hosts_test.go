package hosts

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
)

func TestOneSpellingForEachHost(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM":           "example.com:443",
		"example.com.:8443":     "example.com:8443",
		"bücher.example":        "xn--bcher-kva.example:443",
		"ＥＸＡＭＰＬＥ。com":           "example.com:443",
		"_acme.example.com":     "_acme.example.com:443",
		"1password.com":         "1password.com:443",
		"8.8.8.8":               "8.8.8.8:443",
		"[2606:4700:0::1111]:1": "[2606:4700::1111]:1",
	} {
		if got, err := ParseTarget(text, HTTPS); err != nil || got.String() != want {
			t.Errorf("ParseTarget(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestOddSpellingsAreRefused(t *testing.T) {
	for _, text := range []string{
		"2130706433", "0x7f000001", "0X7F.1", "0177.0.0.1", "127.1", "127.0.1", "127.0.0.01", "0", "0x",
		"127.0.0.1.", "1.2.3.4.5", "example.123", "１２７.０.０.１", "127。0。0。1", "①②⑦.0.0.1", "[fe80::1%eth0]",
	} {
		if got, err := ParseTarget(text, HTTP); !errors.Is(err, ErrOddSpelling) {
			t.Errorf("ParseTarget(%q) = %v, %v; want an odd spelling", text, got, err)
		}
	}
	for _, text := range []string{
		"", ".", "a..b", "a b", "a/b", "a@b", "a\\b", "a%2eb", "a\x00b", "::1", "[::1", "[::1]80", "[8.8.8.8]",
		"a:0", "a:65536", "a:+80", "a:80:80", strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 130) + "com",
	} {
		if got, err := ParseTarget(text, HTTP); err == nil {
			t.Errorf("ParseTarget(%q) = %v; want an error", text, got)
		}
	}
}

func TestClassOf(t *testing.T) {
	for class, addresses := range map[Class]string{
		Public: "8.8.8.8 172.32.0.1 100.128.0.1 169.253.255.255 2606:4700::1111",
		Private: "127.0.0.1 127.255.0.1 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 192.0.2.1 240.0.0.1 " +
			"::1 fc00::1 fd12::1 fec0::1 2001:db8::1",
		Forbidden: "0.0.0.0 0.1.2.3 169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 " +
			"255.255.255.255 :: fe80::1 ff02::1 fd00:ec2::254 fd20:ce::254 ::ffff:127.0.0.1 ::ffff:8.8.8.8 ::127.0.0.1 " +
			"64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001:0:4136:e378:8000:63bf:3fff:fdd2 2606:4700::1%eth0",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := ClassOf(netip.MustParseAddr(address)); got != class {
				t.Errorf("ClassOf(%s) = %d, want %d", address, got, class)
			}
		}
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"example.com", "example.com:80 EXAMPLE.com.:443", "example.com:8080 www.example.com:443 badexample.com:443 example.com.evil.test:443"},
		{"*.example.com", "a.example.com:443 a.b.example.com:80", "example.com:443 badexample.com:443 a.example.com:22"},
		{"*.example.com:8443", "a.example.com:8443", "a.example.com:443"},
		{"bücher.example", "xn--bcher-kva.example:443", "bucher.example:443"},
		{"localhost:8080", "localhost:8080", "localhost:80 127.0.0.1:8080 a.localhost:8080"},
		{"[::1]:8080", "[0::1]:8080", "[::1]:80"},
		{"8.8.8.8", "8.8.8.8:443", "8.8.8.8:53"},
		{"wiki.corp=10.0.0.0/8", "wiki.corp:443", "10.0.0.1:443"},
		{"*", "example.com:443 8.8.8.8:80", "example.com:22 localhost:80 10.0.0.1:443 169.254.169.254:80"},
		{"10.0.0.1", "", "10.0.0.1:80"},
		{"localhost", "", "localhost:80"},
		{"169.254.169.254:80", "", "169.254.169.254:80"},
	} {
		p, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if void := p.Void() != ""; void != (c.matches == "") {
			t.Errorf("%s: Void() = %q", c.pattern, p.Void())
		}
		for want, targets := range map[bool]string{true: c.matches, false: c.misses} {
			for text := range strings.FieldsSeq(targets) {
				if target, err := ParseTarget(text, 0); err != nil || p.Matches(target) != want {
					t.Errorf("%s matches %s: want %v (%v)", c.pattern, text, want, err)
				}
			}
		}
	}
	for _, text := range []string{"", "https://example.com", "example.com/path", "10.0.0.0/8", "a*.com", "*.", "*.*.com", "*=10.0.0.0/8", "a=b", "localhost=10.0.0.0/8", "*.1.1.1.1"} {
		if _, err := ParsePattern(text); err == nil || !strings.Contains(err.Error(), "write it like") {
			t.Errorf("ParsePattern(%q): %v; want an error with an example", text, err)
		}
	}
}
