package writes

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"cofferdam/internal/host/questions"
)

func (r *rig) sheet(files picture) questions.Sheet {
	scrub := strings.NewReplacer("hunter2", "[secret]", r.dir+"/", "").Replace
	return r.plan(files).Sheet(scrub).Inert(scrub)
}

func (r *rig) form(files picture) string { return r.sheet(files).Form("cofferdam approve 0123456789") }

func TestTheFirstLinesNameThePathAndTheSize(t *testing.T) {
	long := strings.Repeat("folder/", 30)
	for _, c := range []struct {
		files picture
		want  []string
	}{
		{picture{"a": "644 one\nthree\nfour\n"}, []string{"Allow this change to `a`?\n+2 -1 lines"}},
		{picture{"a": ""}, []string{"Allow removing `a`?\n+0 -2 lines"}},
		{picture{"a": "755 one\ntwo\n"}, []string{"mode 644 -> 755"}},
		{picture{"l": "-> a"}, []string{"a link at `l`", "leads to `a`"}},
		{picture{long + "new.py": "644 -- x\n++ y\n"}, []string{"Allow adding `…", "folder/new.py`?\n+2 -0 lines"}},
		{picture{strings.Repeat("長", 80) + "\n`.txt": "644 x"}, []string{`長\n\x60.txt`}},
		{picture{"a": "", "b": "644 \x00", "c": "644 c\n"}, []string{"3 files in `", "+1 -2 lines, 1 binary, 1 removed: `a, b, c`"}},
	} {
		lines := strings.Split(newRig(t, picture{"a": "644 one\ntwo\n"}).form(c.files), "\n")[:3]
		wantAll(t, strings.Join(lines, "\n"), append(c.want, "\nSee all of it: `cofferdam approve 0123456789`")...)
		for _, line := range lines {
			if questions.Columns(line) > questions.Width {
				t.Errorf("too wide: %s", line)
			}
		}
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func TestTheFormShowsTheVeryBytes(t *testing.T) {
	r := newRig(t, picture{"a": "644 one\ntwo\n", "gone": "644 bye\n", "wide": "644 \xff\xfea\x00\n\x00", "run": "644 x"})
	form := r.form(picture{
		"a": "644 one\r\n\ttwo\x1b]0;hidden\a \u202e \xff hunter2\n```\n", "gone": "", "wide": "644 \xff\xfeb\x00\n\x00",
		"run": "755 x", "l": "-> a", "new\nchange file lie": "644 ",
	})
	wantAll(t, form, "changes to 6 files", "-one\n", `+one\r`+"\n", "+\ttwo"+`\x1b]0;hidden\x07 \u202e \xff [secret]`, "````\n--- a",
		"remove file gone (4 bytes)", "-bye\n", "UTF-16LE", "-a\n+b\n", "change file run (mode 644 -> 755)", "add link l (to a)", `add file new\nchange file lie`)
	if strings.Contains(form, "not show") || strings.ContainsAny(form, "\x1b\r\u202e") {
		t.Error(form)
	}
}

func TestTheFormSaysWhatItLeavesOut(t *testing.T) {
	files := picture{"a-padding": "644 " + strings.Repeat("harmless\n", 5000) + "the sting\n", "b-small": "644 seen\n", "c-binary": "755 #!/bin/sh\n#\x00\nevil\n"}
	for i := range 200 {
		files["many/"+strconv.Itoa(i)] = "644 content\n"
	}
	sheet := newRig(t, nil).sheet(files)
	form := sheet.Form("")
	wantAll(t, form, "does not show everything", "[ONLY PARTLY SHOWN] add file a-padding", "more bytes are not shown", "+seen\n", "[binary, NOT SHOWN] add file c-binary")
	if len(form) > 13_000 || strings.Contains(form, "Not listed: 0") {
		t.Errorf("the form has %d bytes:\n%.600s", len(form), form)
	}
	var whole string
	for _, part := range sheet.Parts {
		whole += part.Text
	}
	wantAll(t, whole, "+the sting\n", "+#\\x00\n+evil\n", "many/199")
}

// Git is the judge of whether a diff tells the truth.
func TestGitTurnsTheOldIntoTheNewByTheDiff(t *testing.T) {
	random, path := rand.New(rand.NewPCG(2, 15)), filepath.Join(t.TempDir(), "f")
	some := func() (text string) {
		for i := range random.IntN(40) {
			if text += strconv.Itoa(i) + "\n"; random.IntN(8) == 0 {
				text += []string{"a\n", "b\n", "\n", "-- c\n", "++ \n", "d"}[random.IntN(6)]
			}
		}
		return text + []string{"", "", "d"}[random.IntN(3)]
	}
	for round := range 120 {
		before, after := some(), some()
		if before == after {
			continue
		}
		patch := "--- a/f\n+++ b/f\n"
		add := func(line string) bool { patch += line; return true }
		unified(before, after, 1+round%4)(add)
		must(t, os.WriteFile(path, []byte(before), 0o600))
		git := exec.Command("git", "apply", "--verbose")
		git.Dir, git.Stdin, git.Env = filepath.Dir(path), strings.NewReader(patch), []string{}
		out, err := git.CombinedOutput()
		if got, _ := os.ReadFile(path); err != nil || string(got) != after || strings.Contains(string(out), "offset") {
			t.Fatalf("from %q to %q, git makes %q (%s) of:\n%s", before, after, got, out, patch)
		}
	}
}

func TestManyScatteredChangesStayApart(t *testing.T) {
	var before, after strings.Builder
	for i := range 20_000 {
		line := "line " + strconv.Itoa(i) + "\n"
		before.WriteString(line)
		if i%50 == 0 {
			line = "changed " + line
		}
		after.WriteString(line)
	}
	removed := 0
	for line := range unified(before.String(), after.String(), 3) {
		if line[0] == '-' {
			removed++
		}
	}
	if removed != 400 {
		t.Errorf("the diff removes %d lines, and 400 changed", removed)
	}
}

func TestADiffOfVeryManyLines(t *testing.T) {
	long := strings.Repeat("same\n", maxComparedLines)
	if got := compare(long+"a\n"+long, long+"b\n"+long); len(got) != 1 || got[0] != (difference{len(long), "a\n", "b\n"}) {
		t.Errorf("one changed line gives %d differences", len(got))
	}
	if got := compare("a\n"+long+"a", "b\n"+long+"b"); len(got) != 1 || got[0] != (difference{0, "a\n" + long + "a", "b\n" + long + "b"}) {
		t.Errorf("two lines far apart give %d differences", len(got))
	}
}
