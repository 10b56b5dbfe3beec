package writes

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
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

// Form is the question for a person, scrubbed and neutralized. If it cannot show
// everything it says what is missing, and names a file that has it all.
func (s *Store) Form(plan *Plan, scrub func(string) string) (string, error) {
	var list, shown strings.Builder
	var unlisted, partial int
	for _, step := range plan.byPath() {
		line, room := scrub(step.summary()), formDiffBytes-shown.Len()
		start, left := step.diff(scrub).head(room)
		switch {
		case step.binary():
			line, partial = "[binary, NOT SHOWN] "+line, partial+1
		case left == 0:
			shown.WriteString(start)
		case room > formDiffBytes/4:
			// Half, so that a long file leaves room for those after it.
			half := start[:strings.LastIndexByte(start[:min(len(start), room/2)], '\n')+1]
			fmt.Fprintf(&shown, "%s[%d more lines of this diff are not shown]\n", half, left+strings.Count(start[len(half):], "\n"))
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
		path, err := s.saveDiff(plan, scrub)
		if err != nil {
			return "", err
		}
		form += fmt.Sprintf("This form does not show everything. Paths not listed: %d. Files whose diff is missing or cut: %d. "+
			"To see it all, read %s on the server's machine; or say no, and ask for smaller changes.\n\n",
			unlisted, partial, neutralize.Line(path, neutralize.Keep, math.MaxInt32))
	}
	for _, text := range []string{list.String(), shown.String()} {
		if text != "" {
			form += neutralize.Fit(text, neutralize.Keep, neutralize.Cap{Bytes: math.MaxInt32}).Text + "\n\n"
		}
	}
	return form + "`cofferdam undo` can put this back.", nil
}

func (s *Store) saveDiff(plan *Plan, scrub func(string) string) (path string, err error) {
	if err := os.MkdirAll(s.diffs, 0o700); err != nil {
		return "", err
	}
	defer s.prune(s.diffs, "*", diffsBound)
	path = filepath.Join(s.diffs, plan.Digest()[:16]+".diff")
	return path, atomicfile.Stream(path, 0o600, func(file io.Writer) error {
		out := bufio.NewWriter(file)
		for _, step := range plan.byPath() {
			fmt.Fprintln(out, "#", scrub(step.summary()))
			for line := range step.diff(scrub) {
				_, _ = out.WriteString(visible(line)) // Flush reports it
			}
		}
		return out.Flush()
	})
}
