package writes

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/roots"
)

// shownBinary is how much of the diff of a binary file is shown. It is more than a
// script that hides behind a zero byte is likely to have.
const shownBinary = 256 << 10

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

// Sheet is the question for a person, with the whole diff. It is yet to be made inert.
func (p *Plan) Sheet(scrub func(string) string) questions.Sheet {
	sheet := questions.Sheet{Notes: []string{"`cofferdam undo` can put this back."}}
	lines, binaries := map[questions.Style]int{}, 0
	for _, s := range p.byPath() {
		part := questions.Part{Title: s.summary(), Diff: true, Binary: s.binary()}
		var text strings.Builder
		for line := range s.diff(scrub) {
			if part.Binary && text.Len()+len(line) > shownBinary {
				text.WriteString(line[:max(shownBinary-text.Len(), 0)] + "\n\\ The rest of this binary file is NOT SHOWN\n")
				break
			}
			text.WriteString(line)
		}
		part.Text = text.String()
		if sheet.Parts = append(sheet.Parts, part); part.Binary {
			binaries++
			continue
		}
		for style := range part.Lines() {
			lines[style]++
		}
	}

	// The folders that come and go with a file are not what a person wants named.
	files := slices.DeleteFunc(p.byPath(), func(s step) bool { return s.From == "" && cmp.Or(s.After.Type, s.Before.Type) == roots.Folder })
	if len(files) == 0 {
		files = p.byPath()
	}
	size := fmt.Sprintf("+%d -%d lines", lines[questions.Added], lines[questions.Removed])
	if binaries > 0 {
		size += fmt.Sprintf(", %d binary", binaries)
	}
	if len(files) == 1 {
		sheet.Headline, sheet.Size = files[0].headlines(size, scrub)
		return sheet
	}
	dir, gone := filepath.Dir(files[0].Path), 0
	for _, s := range files {
		for dir != "/" && !strings.HasPrefix(s.Path, dir+"/") {
			dir = filepath.Dir(dir)
		}
		if s.After.Type == roots.Nothing {
			gone++
		}
	}
	if gone > 0 {
		size += fmt.Sprintf(", %d removed", gone)
	}
	var names []string
	for _, s := range files[:min(len(files), questions.Width)] {
		names = append(names, strings.TrimPrefix(s.Path[len(dir):], "/"))
	}
	sheet.Headline = questions.Headline(fmt.Sprintf("Allow changes to %d files in %%s?", len(files)), scrub(dir))
	sheet.Size = questions.Opening(size+": %s", scrub(strings.Join(names, ", ")))
	return sheet
}

// headlines are those of a plan that is about this one path.
func (s step) headlines(size string, scrub func(string) string) (first, second string) {
	verb := "this change to"
	switch {
	case s.From != "":
		return questions.Headline("Allow moving %s?", scrub(s.From)), questions.Headline("No line changes. It goes to %s.", scrub(s.Path))
	case s.After.Type == roots.Link:
		return questions.Headline("Allow a link at %s?", scrub(s.Path)), questions.Headline(size+". It leads to %s.", scrub(s.After.Target))
	case s.Before.Type == roots.Nothing:
		verb = "adding"
	case s.After.Type == roots.Nothing:
		verb = "removing"
	}
	size += fmt.Sprintf("; from %d to %d bytes", s.Before.Size, s.After.Size)
	if s.modes() != "" {
		size += "; mode " + s.modes()
	}
	return questions.Headline("Allow "+verb+" %s?", scrub(s.Path)), size + "."
}
