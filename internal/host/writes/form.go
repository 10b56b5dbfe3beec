package writes

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/roots"
)

// About as much as a person will read in a dialog.
const (
	formListBytes = 4000
	formDiffBytes = 8000
)

// A saved diff outlasts its question, which is good for ten minutes.
var diffsBound = bound{files: 256, bytes: 512 << 20, age: time.Hour}

// Summary has a line for each step, in the order of their paths. It is untrusted text.
func (p *Plan) Summary() (lines []string) {
	for _, s := range p.byPath() {
		lines = append(lines, s.summary())
	}
	return lines
}

func (s step) summary() string {
	path := neutralize.Printable(s.Path)
	switch {
	case s.From != "":
		return fmt.Sprintf("move %s %s to %s", s.After.Type, neutralize.Printable(s.From), path)
	case s.Before.Type == roots.Nothing:
		return fmt.Sprintf("add %s %s%s", s.After.Type, path, details(s.After))
	case s.After.Type == roots.Nothing:
		return fmt.Sprintf("remove %s %s%s", s.Before.Type, path, details(s.Before))
	case s.Before.Type != roots.Regular || s.After.Type != roots.Regular:
		return fmt.Sprintf("replace %s %s%s with a %s%s", s.Before.Type, path, details(s.Before), s.After.Type, details(s.After))
	case s.modes() != "":
		return fmt.Sprintf("change file %s (mode %s)", path, s.modes())
	}
	return "change file " + path
}

func details(s roots.State) string {
	switch {
	case s.Type == roots.Link:
		return " (to " + neutralize.Printable(s.Target) + ")"
	case s.Type == roots.Regular && s.Mode&0o111 != 0:
		return fmt.Sprintf(" (%d bytes, executable)", s.Size)
	case s.Type == roots.Regular:
		return fmt.Sprintf(" (%d bytes)", s.Size)
	}
	return ""
}

// diff is of the very bytes, with an escape for each one that would not show.
// Binary is set if that is unfit for a form.
func (s step) diff(scrub func(string) string) (text string, binary bool) {
	if bytes.Equal(s.old, s.new) {
		return "", false
	}
	before, after, note := string(s.old), string(s.new), ""
	// Wide text is shown as text only if no byte hides behind that reading.
	old, updated := Decode(s.old), Decode(s.new)
	if old.width > 1 && old.encoding == updated.encoding && old.mark != "" {
		before, after, note = old.text, updated.text, "\t"+old.encoding.String()
	}
	path := neutralize.Printable(s.Path)
	from, to := path+note, path+note
	if s.Before.Type != roots.Regular {
		from = os.DevNull
	} else if s.After.Type != roots.Regular {
		to = os.DevNull
	}
	var out strings.Builder
	for line := range strings.Lines(scrub(udiff.Unified(from, to, before, after))) {
		separator := ""
		for part := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), "\t") {
			out.WriteString(separator + neutralize.Printable(part))
			separator = "\t"
		}
		out.WriteByte('\n')
	}
	return out.String(), strings.Contains(before, "\x00") || strings.Contains(after, "\x00")
}

// Form is the question for a person, scrubbed and neutralized. If it cannot show
// everything it says what is missing, and names a file that has it all.
func (s *Store) Form(plan *Plan, scrub func(string) string) (string, error) {
	var list, shown, whole strings.Builder
	var unlisted, partial int
	for _, step := range plan.byPath() {
		line := scrub(step.summary())
		diff, binary := step.diff(scrub)
		whole.WriteString("# " + line + "\n" + diff)
		switch room := formDiffBytes - shown.Len(); {
		case binary:
			line, partial = "[binary, NOT SHOWN] "+line, partial+1
		case len(diff) <= room:
			shown.WriteString(diff)
		case room > formDiffBytes/4:
			// Half, so that a long file leaves room for those after it.
			start := diff[:strings.LastIndexByte(diff[:room/2], '\n')+1]
			fmt.Fprintf(&shown, "%s[%d more lines of this diff are not shown]\n", start, strings.Count(diff[len(start):], "\n"))
			line, partial = "[ONLY PARTLY SHOWN] "+line, partial+1
		default:
			line, partial = "[NOT SHOWN] "+line, partial+1
		}
		if list.Len()+len(line) > formListBytes {
			unlisted++
		} else {
			list.WriteString(line + "\n")
		}
	}

	form := "Allow this change to your files?\n\n"
	if plan.Len() > 1 {
		form = fmt.Sprintf("Allow these %d changes to your files?\n\n", plan.Len())
	}
	if unlisted+partial > 0 {
		path := filepath.Join(s.diffs, plan.Digest()[:16]+".diff")
		if err := os.MkdirAll(s.diffs, 0o700); err != nil {
			return "", err
		}
		if err := atomicfile.WriteUnsynced(path, []byte(whole.String()), 0o600); err != nil {
			return "", err
		}
		s.prune(s.diffs, "*", diffsBound)
		form += fmt.Sprintf("This form does not show everything. Paths not listed: %d. Files whose diff is missing or cut: %d. "+
			"To see it all (%v), read %s on the server's machine; or say no, and ask for smaller changes.\n\n",
			unlisted, partial, units.Size(whole.Len()), neutralize.Line(path, neutralize.Keep, math.MaxInt32))
	}
	for _, text := range []string{list.String(), shown.String()} {
		if text != "" {
			form += neutralize.Fit(text, neutralize.Keep, neutralize.Cap{Bytes: math.MaxInt32}).Text + "\n\n"
		}
	}
	return form + "`cofferdam undo` can put this back.", nil
}
