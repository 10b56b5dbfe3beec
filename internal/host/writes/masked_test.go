package writes

import (
	"crypto/rand"
	"strings"
	"testing"

	"cofferdam/internal/host/roots"
)

func TestAStandInIsNeverWritten(t *testing.T) {
	token := "ghp_" + (rand.Text() + rand.Text())[:36]
	real := `{"token": "` + token + `"}` + "\n"
	for name, c := range map[string]struct {
		// FILE stands for the content of a.json.
		proposal picture
		refusal  string
	}{
		"an edit":           {proposal: picture{"a.json": "644 FILE\n"}},
		"a rename":          {proposal: picture{"a.json": "", "b.json": "644 FILE"}},
		"a copy":            {proposal: picture{"b.json": "644 FILE"}, refusal: "does not hold"},
		"a rename to data":  {proposal: picture{"a.json": "", "a.csv": "644 FILE"}, refusal: "does not hold"},
		"passed off as one": {proposal: picture{"a.json": "644 [FILE]"}, refusal: "no longer be taken for settings"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, picture{"a.json": "644 " + real})
			shown := r.writer().Former(r.dir+"/a.json", []byte(real)).Shown
			proposal, want := picture{}, r.look()
			for path, entry := range c.proposal {
				if proposal[path], want[path] = strings.ReplaceAll(entry, "FILE", string(shown)), strings.ReplaceAll(entry, "FILE", real); entry == "" {
					delete(want, path)
				}
			}
			changes := r.changes(proposal)
			for i := range changes {
				if changes[i].Before.Type == roots.Regular { // as a box was given it
					changes[i].Before = File(shown, 0o644)
				}
			}
			plan, err := NewPlan(r.writer(), changes)
			if c.refusal != "" {
				wantError(t, err, c.refusal)
				return
			}
			must(t, err)
			if form := plan.Sheet(strings.Clone).Form(""); strings.Contains(form, token) || !strings.Contains(form, "MASKED_") {
				t.Errorf("the form is %s", form)
			}
			r.apply(plan)
			for path, entry := range want {
				if got := r.look()[path]; got != entry {
					t.Errorf("%s holds %q, not %q", path, got, entry)
				}
			}
		})
	}
}

func TestAMoveUncoversNoCredential(t *testing.T) {
	files := picture{"conf": "folder", "conf/a.toml": "644 api_key = '" + rand.Text() + "a1b2c3'", "plain.toml": "644 port = 1"}
	for move, refused := range map[[2]string]bool{
		{"conf/a.toml", "conf/b.toml"}: false, {"conf", "other"}: false, {"plain.toml", "plain.csv"}: false,
		{"conf/a.toml", "conf/a.py"}: true, {"conf", "node_modules"}: true,
	} {
		r := newRig(t, files)
		if _, err := NewMove(r.writer(), r.dir+"/"+move[0], r.dir+"/"+move[1]); refused != (err != nil) {
			t.Errorf("%v: %v", move, err)
		}
	}
}
