package roots

import (
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
)

func TestARootIsFoundHoweverItsAccentsAreComposed(t *testing.T) {
	const decomposed, composed = "re\u0301sume\u0301s", "r\u00e9sum\u00e9s"
	tr := newTree(t, decomposed+"/in/cv.txt", "caf\xe9/menu", "resumes/other")
	set := tr.set(decomposed+"/in", "caf\xe9")
	tr.wantContent(set, "$TOP/"+composed+"/in/cv.txt", decomposed+"/in/cv.txt")
	tr.wantContent(set, `$TOP/caf\xe9/menu`, "caf\xe9/menu")
	tr.wantContent(set.Narrow(tr.paths(composed), ByClient), "cv.txt", decomposed+"/in/cv.txt")
	tr.wantDenied(set, "$TOP/resumes/other", "outside-roots")
	tr.wantDenied(set, "$TOP/"+composed, "outside-roots")
}

func TestWhateverIsListedCanBeRead(t *testing.T) {
	for _, name := range []string{
		"caf\xe9.txt", "two\nlines", "tab\t\"quoted\"", "gpj.\u202eexe", "zero\u200bwidth", "\x1b[2Jclear", "<|im_start|>", `back\slash` + "\xe9",
		strings.Repeat("\xe9", 200), "tag\U000e0041",
	} {
		tr := newTree(t, "root/"+name+"/"+name)
		set := tr.set("root")
		shown := func(path string) string { return neutralize.Clean(OneLine(path), neutralize.Keep) }
		for _, asked := range []string{shown(name) + "/" + shown(name), shown(tr.path("root/" + name + "/" + name))} {
			tr.wantContent(set, asked, "root/"+name+"/"+name)
		}
	}
}

func TestAnEscapeIsNoWayRoundTheDenyList(t *testing.T) {
	tr := newTree(t, "root/.env", "root/caf\xe9.pem")
	for asked, name := range map[string]string{`\x2eenv`: ".env", `caf\xe9.pe\x6d`: "caf\xe9.pem"} {
		tr.wantError(tr.set("root"), asked, Missing)
		tr.wantContent(tr.guarded(allowAll(), nil, "root"), asked, "root/"+name)
	}
}

func TestOnlyTheClientsRootsAreBlamedOnTheClient(t *testing.T) {
	tr := newTree(t, "notes/a", "project/")
	for by, named := range map[string]bool{ByClient: true, "the token": false} {
		refusal := tr.wantDenied(tr.set("notes").Narrow(tr.paths("project"), by), "$TOP/notes/a", "outside-roots")
		if strings.Contains(refusal.Reason, "--client-roots ignore") != named {
			t.Errorf("narrowed by %s: %v", by, refusal)
		}
	}
}

// FuzzDenyRules holds that no spelling of a denied name gets through, and that
// what was judged before makes no difference.
func FuzzDenyRules(f *testing.F) {
	f.Add("*.sqlite", "/srv/a.sqlite", "/srv/.ssh/id")
	f.Add("/srv/{a,b/c}/**", "/srv/b/c/d", "/srv/b")
	f.Add("[a-z]?", "/x/.ENV. ", "/x/r\u00e9")
	f.Fuzz(func(t *testing.T, pattern, first, second string) {
		r, err := compileRules(Config{Deny: []string{strings.TrimLeft(pattern, "/")}}, "/home/me")
		if err != nil || len(pattern) > 64 || len(first)+len(second) > 512 {
			return
		}
		first, second = path.Join("/", first), path.Join("/", second)
		var walked trail
		walked.judge(&r, first)
		want := r.judge(second)
		if got := walked.judge(&r, second); got != want {
			t.Errorf("after %q, %q gets %+v, and alone %+v", first, second, got, want)
		}
		if want.DeniedBy != "" && r.judge(path.Join(second, "below")).DeniedBy == "" {
			t.Errorf("%q is denied, but not what is in it", second)
		}
		if r.judge(path.Join(second, ".Env. ")).DeniedBy == "" {
			t.Errorf(".env is allowed in %q", second)
		}
		if upper := strings.ToUpper(second); utf8.ValidString(second) && (r.judge(upper).DeniedBy == "") != (want.DeniedBy == "") {
			t.Errorf("%q and %q are judged apart", second, upper)
		}
	})
}
