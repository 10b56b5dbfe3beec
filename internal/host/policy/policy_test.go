package policy

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/auth"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/roots"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t *testing.T, profiles ...Profile) *Policy {
	t.Helper()
	profiles[0].Name = DefaultName
	p, warnings, err := Compile(profiles, must(roots.NewGuard(roots.Config{}, nil, "")), must(egress.New(egress.Config{})))
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	return p
}

func TestProfileIsChosenBySubjectThenGroup(t *testing.T) {
	p := compile(t, Profile{},
		Profile{Name: "staff", Groups: []string{"staff"}},
		Profile{Name: "ops", Groups: []string{"ops"}},
		Profile{Name: "alice", Subjects: []string{"alice"}},
		Profile{Name: "admin", Subjects: []string{"root"}, Groups: []string{"wheel"}, Issuer: "ours"},
	)
	for _, test := range []struct {
		who  auth.Caller
		want string
	}{
		{auth.Caller{Subject: "alice", Groups: []string{"staff"}}, "alice"},
		{auth.Caller{Subject: "bob", Groups: []string{"ops", "staff"}}, "staff"},
		{auth.Caller{Subject: "bob", Groups: []string{"ops"}}, "ops"},
		{auth.Caller{Subject: "staff", Groups: []string{"alice"}}, DefaultName},
		{auth.Caller{Subject: "Alice"}, DefaultName},
		{auth.Caller{Subject: "root", Issuer: "ours"}, "admin"},
		{auth.Caller{Subject: "root", Groups: []string{"wheel"}, Issuer: "theirs"}, DefaultName},
	} {
		if got := p.For(test.who).Name; got != test.want {
			t.Errorf("%+v got the profile %s, want %s", test.who, got, test.want)
		}
	}
}

func TestToolsFollowTheProfile(t *testing.T) {
	p := compile(t, Profile{Tools: []string{}},
		Profile{Name: "reader", Subjects: []string{"r"}, Tools: []string{auth.ReadFile}},
		Profile{Name: "all", Subjects: []string{"a"}},
		Profile{Name: "writer", Subjects: []string{"w"}, Write: []string{t.TempDir()}},
		Profile{Name: "not listed", Subjects: []string{"n"}, Write: []string{t.TempDir()}, Tools: []string{auth.ReadFile}},
	)
	for subject, want := range map[string][]string{"stranger": nil, "r": {auth.ReadFile}, "a": {auth.RunCode, auth.FetchURL, auth.ReadFile}, "w": Tools(), "n": {auth.ReadFile}} {
		for _, tool := range Tools() {
			d := p.For(auth.Caller{Subject: subject}).Tool(tool)
			if (d.Verdict == Allow) != slices.Contains(want, tool) || d.Rule == "" {
				t.Errorf("%s calling %s: %+v", subject, tool, d)
			}
		}
	}
	if text := p.For(auth.Caller{Subject: "r"}).Tool(auth.RunCode).String(); !strings.Contains(text, "profiles.reader.tools") {
		t.Errorf("the denial names no cure: %s", text)
	}
}

func TestTokenNarrowsAndNeverWidens(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	inner := filepath.Join(root, "inner")
	if err := os.Mkdir(inner, 0o700); err != nil {
		t.Fatal(err)
	}
	p := compile(t, Profile{Roots: []string{root}, AllowHost: []string{"a.example", "b.example"}})
	for _, test := range []struct{ token, want []string }{
		{nil, []string{root}},
		{[]string{inner}, []string{inner}},
		{[]string{"/"}, []string{root}},
		{[]string{outside}, nil},
		{[]string{}, nil},
	} {
		if got := p.For(auth.Caller{Roots: test.token}).Folders().Paths(); !slices.Equal(got, test.want) {
			t.Errorf("a token for %#v may read %v, want %v", test.token, got, test.want)
		}
	}

	nowhere := new(standin.Network)
	network := must(egress.New(egress.Config{Resolver: nowhere, Dialer: nowhere}))
	for _, test := range []struct{ token, want []string }{
		{nil, []string{"a.example", "b.example"}},
		{[]string{"a.example", "c.example"}, []string{"a.example"}},
		{[]string{"*"}, []string{"a.example", "b.example"}},
		{[]string{"a.example", "not a pattern"}, nil},
		{[]string{}, nil},
	} {
		grant := p.For(auth.Caller{Hosts: test.token})
		session := network.Open(t.Context(), grant.Network(), egress.Hooks{})
		for _, host := range []string{"a.example", "b.example", "c.example"} {
			if _, err := session.Fetch(t.Context(), host, 0); errors.As(err, new(*egress.Denial)) == slices.Contains(test.want, host) {
				t.Errorf("a token for %#v wanting %s: %v", test.token, host, err)
			}
		}
		session.Close()
	}
}

func TestMissingRootIsOnlyAWarning(t *testing.T) {
	good := t.TempDir()
	p, warnings, err := Compile([]Profile{{Roots: []string{filepath.Join(good, "absent"), good}}},
		must(roots.NewGuard(roots.Config{}, nil, "")), must(egress.New(egress.Config{})))
	if err != nil || len(warnings) != 1 || !slices.Equal(p.For(auth.Caller{}).Folders().Paths(), []string{good}) {
		t.Errorf("got the warnings %v and %v", warnings, err)
	}
}
