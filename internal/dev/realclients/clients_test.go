//go:build clients

package realclients

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestHeadless(t *testing.T) {
	for _, a := range apps {
		t.Run(a.name, func(t *testing.T) {
			d := newDesk(t, a)
			d.headless(t)
			for _, step := range []struct {
				name string
				run  func(*testing.T)
			}{
				{"a run", d.runs}, {"a plot", d.plots}, {"a file", d.leavesAFile}, {"a session", d.keepsASession},
				{"a long file", d.skipsNoLine}, {"a fix", d.fixesByCommand},
			} {
				t.Run(step.name, step.run)
			}
		})
	}
}

func (d *desk) runs(t *testing.T) {
	d.call(t, "run_code", object{"code": "print(1200 + 34)"}).want(t, "exit code 0", "1234")
	d.call(t, "run_code", object{"code": "print(5600 + 78)", "stdin": nil, "language": nil, "files": nil, "timeout_seconds": nil}).want(t, "5678")
}

func (d *desk) plots(t *testing.T) {
	const plot = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\nplt.show()\n"
	for code, want := range map[string]string{plot: "exit code 0", plot + "1 / 0": "ZeroDivisionError"} {
		if s := d.call(t, "run_code", object{"code": code}).want(t, want); s.pictures != 1 || strings.Contains(s.text, pngStart) {
			t.Errorf("with %s the model got %d pictures, and %d bytes of text", want, s.pictures, len(s.text))
		}
	}
}

func (d *desk) leavesAFile(t *testing.T) {
	s := d.call(t, "run_code", object{"code": "open('out/sum.csv', 'w').write(f'sum,{40 + 2}')"})
	wantFile(t, s.find(t, `(`+d.home+`/cofferdam-out/[\w-]+/sum\.csv)`), "sum,42")
	d.call(t, "read_file", object{"path": s.find(t, `(cofferdam://out/[\w-]+/sum\.csv)`)}).want(t, "sum,42")
}

func (d *desk) keepsASession(t *testing.T) {
	d.call(t, "run_code", object{"session": "s", "code": "kept = 4300"}).want(t, "exit code 0")
	d.call(t, "run_code", object{"session": "s", "code": "kept + 21"}).want(t, "4321")
	d.call(t, "run_code", object{"session": "s", "end_session": true}).want(t, "Ended the session")
}

// skipsNoLine reads on as each result says. Clients cut by bytes, lines or tokens.
func (d *desk) skipsNoLine(t *testing.T) {
	for _, c := range []struct {
		lines   int
		padding string
	}{{1200, strings.Repeat(` "é",`, 12)}, {4500, ""}} {
		var file, got strings.Builder
		for n := range c.lines {
			fmt.Fprintf(&file, "<%d>%s\n", n, c.padding)
		}
		d.write(t, "project/long.txt", file.String())
		for offset := 1; offset > 0; {
			s := d.call(t, "read_file", object{"path": d.project + "/long.txt", "offset": offset, "max_length": 100_000})
			got.WriteString(s.text)
			if offset = 0; strings.Contains(s.text, "offset=") {
				offset, _ = strconv.Atoi(s.find(t, `offset=(\d+)`))
			}
		}
		for n := range c.lines {
			if !strings.Contains(got.String(), fmt.Sprintf("<%d>", n)) {
				t.Fatalf("line %d of %d never reached the model", n, c.lines)
			}
		}
	}
}

// mend fixes the bug in a box, with a diff too long for a screen, and returns the arguments that apply it.
func (d *desk) mend(t *testing.T) object {
	s := d.call(t, "run_code", object{"language": "bash", "files": []string{d.project}, "code": "sed -i 's/a - b/a + b/' calc.py; seq 200 >cases.txt"})
	return object{"call_id": s.find(t, `apply_changes[^\n]*?call_id\W+([\w-]+)`)}
}

const questionID = `cofferdam [^\n]*?approve ([\w-]+)`

func (d *desk) fixesByCommand(t *testing.T) {
	apply := d.mend(t)
	s := d.call(t, "apply_changes", apply)
	if strings.Contains(s.text, "declined") {
		t.Errorf("nobody was there, but the model was told:\n%s", s.text)
	}
	wantFile(t, d.project+"/calc.py", bug)
	d.cofferdam(t, "approve", s.find(t, questionID), "--yes")
	d.call(t, "apply_changes", apply).want(t, "cofferdam undo")
	wantFile(t, d.project+"/calc.py", fix)
}

func TestFormInATerminal(t *testing.T) {
	for _, a := range apps {
		if a.form == nil {
			continue
		}
		t.Run(a.name, func(t *testing.T) {
			d := newDesk(t, a)
			d.inTerminal(t)
			d.begin("apply_changes", d.mend(t))
			screen := seen{text: d.awaitScreen(t, a.form.unticked)}
			t.Logf("the form:\n%s", screen.text)
			screen.want(t, "calc.py", "2 files", "+201")
			if waiting := d.cofferdam(t, "approve", "--json"); !strings.Contains(waiting, `"`+screen.find(t, questionID)+`"`) {
				t.Errorf("the command on the screen does not lead to %s", waiting)
			}
			wantFile(t, d.project+"/calc.py", bug)
			d.press(t, a.form.yes...)
			d.await(t).want(t, "cofferdam undo")
			wantFile(t, d.project+"/calc.py", fix)
		})
	}
}

func (s seen) find(t *testing.T, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(s.text)
	if found == nil {
		t.Fatalf("there is nothing like %s in:\n%.3000s", pattern, s.text)
	}
	return found[1]
}

func wantFile(t *testing.T, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(name); err != nil || string(got) != want {
		t.Fatalf("%s holds %q, %v", name, got, err)
	}
}
