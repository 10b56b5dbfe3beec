package roots

import (
	"slices"
	"strings"
	"testing"
)

func TestUnusableRootsAreLeftOut(t *testing.T) {
	tr := newTree(t, "good/file", "plain")
	guard, err := NewGuard(Config{}, []string{""}, tr.top)
	tr.must(err)
	t.Chdir(tr.top)
	set, warnings := guard.Roots([]string{"gone", "good", "~/good", "plain"})
	if len(warnings) != 2 || !strings.Contains(warnings[0].Error(), "does not exist") || !strings.Contains(warnings[1].Error(), "not a folder") {
		t.Errorf("warnings: %v", warnings)
	}
	if got := set.Paths(); !slices.Equal(got, tr.paths("good")) {
		t.Errorf("roots: %q", got)
	}
	tr.wantContent(set, "file", "good/file")
}

func TestDenyRulesSeeAboveTheRoot(t *testing.T) {
	tr := newTree(t, ".aws/sso/cache")
	guard, err := NewGuard(Config{}, nil, "")
	tr.must(err)
	set, warnings := guard.Roots(tr.paths(".aws/sso"))
	if len(warnings) != 1 || !strings.Contains(warnings[0].Error(), "`.aws`") {
		t.Errorf("warnings: %v", warnings)
	}
	tr.wantDenied(set, "cache", "deny-list")
	tr.wantContent(tr.guarded(Config{Allow: []string{".aws/sso"}}, nil, ".aws/sso"), "cache", ".aws/sso/cache")
}

func TestNarrow(t *testing.T) {
	tr := newTree(t, "a/file", "a/sub/file", "a/sub/up -> ../file", "a/.ssh/config", "a/out -> ../outside", "a/in -> sub",
		"b/file", "outside/file")
	set := tr.set("a", "b")
	for name, c := range map[string]struct{ dirs, want []string }{
		"none named":      {nil, []string{"a", "b"}},
		"an empty list":   {[]string{}, nil},
		"one of them":     {[]string{"file://$TOP/b/"}, []string{"b"}},
		"a subfolder":     {[]string{"$TOP/a/sub"}, []string{"a/sub"}},
		"a relative one":  {[]string{"sub"}, []string{"a/sub"}},
		"through a link":  {[]string{"$TOP/a/in"}, []string{"a/in"}},
		"a wider folder":  {[]string{"file:///"}, []string{"a", "b"}},
		"some outside":    {[]string{"$TOP/outside", "$TOP/b"}, []string{"b"}},
		"nothing to keep": {[]string{"$TOP/outside", "$TOP/a/out", "$TOP/a/../outside", "$TOP/a/.ssh", "$TOP/a/file", "$TOP/a/gone", "file://x/"}, nil},
	} {
		for i, dir := range c.dirs {
			c.dirs[i] = tr.expand(dir)
		}
		narrow := set.Narrow(c.dirs, "the client")
		if got := narrow.Paths(); !slices.Equal(got, tr.paths(c.want...)) {
			t.Errorf("%s: roots are %q, want %q", name, got, c.want)
		}
		tr.wantDenied(narrow, "$TOP/outside/file", "outside-roots")
	}

	narrow := set.Narrow(tr.paths("a"), "the token").Narrow(tr.paths("a/in", "b"), "the client")
	tr.wantContent(narrow, "file", "a/sub/file")
	for _, path := range []string{"$TOP/a/file", "$TOP/b/file", "$TOP/a/sub/up"} {
		if reason := tr.wantDenied(narrow, path, "outside-roots").Reason; !strings.Contains(reason, "the token and the client") {
			t.Errorf("%q does not say who narrowed the roots", reason)
		}
		if _, err := readAll(set, tr.expand(path)); err != nil {
			t.Error(err)
		}
	}
}
