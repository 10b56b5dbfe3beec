package writes

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

func isBlank(text string) bool { return strings.Trim(text, " \t\n") == "" }

func indent(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

// opensBlock reports whether the next line is likely to be deeper. It decides
// only whether an edit is refused, never where a line goes.
func opensBlock(line string) bool {
	line = strings.TrimRight(line, " \t")
	return line != "" && strings.ContainsAny(line[len(line)-1:], ":{([")
}

// hasTheFilesDepths is for an old that starts at the first word of a line, whose
// indentation is depth. It reports whether replacement's later lines are indented
// for the file, and not as if that line were at the margin.
func hasTheFilesDepths(replacement, old, depth string) bool {
	was := slices.DeleteFunc(strings.Split(old, "\n"), isBlank)
	opening, rest, _ := strings.Cut(replacement, "\n")
	later := slices.DeleteFunc(strings.Split(rest, "\n"), isBlank)
	next := indent(later[0])
	switch {
	case slices.Contains(later, was[0]) && !slices.Contains(was[1:], was[0]), next == depth && opensBlock(opening) && opening != was[0]:
		return false
	case len(was) > 1 && next == indent(was[1]):
		return true
	}
	return strings.HasPrefix(next, depth) && (next != depth || !opensBlock(opening))
}

// depths says what the file has for each indentation of an oldText.
type depths struct {
	found map[string]string
	// If every line has moved by the same amount, least is the shallowest of oldText's.
	even  bool
	least string
}

// depthsOf fails unless the lines are nested in the same way on both sides.
func depthsOf(old, found []string) (d depths, ok bool) {
	d.found = map[string]string{}
	for i, line := range old {
		if isBlank(line) {
			continue
		}
		if other, seen := d.found[indent(line)]; seen && other != indent(found[i]) {
			return d, false
		}
		d.found[indent(line)] = indent(found[i])
	}
	levels := slices.SortedFunc(maps.Keys(d.found), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	if len(levels) == 0 {
		return d, false
	}
	d.even, d.least = true, levels[0]
	for i, level := range levels[1:] {
		if outer := d.found[levels[i]]; d.found[level] == outer || !strings.HasPrefix(d.found[level], outer) {
			return d, false
		}
		d.even = d.even && d.found[level] == d.found[d.least]+strings.TrimPrefix(level, d.least)
	}
	return d, true
}

// of returns the file's indentation for a line of a newText, after the line above.
func (d depths) of(line, above string) (_ string, ok bool) {
	level, base := indent(line), d.found[d.least]
	if found, known := d.found[level]; known {
		return found, true
	} else if d.even && base == d.least {
		return level, true
	}
	deeper, inside := strings.CutPrefix(level, d.least)
	moved := base + deeper
	mixed := strings.Contains(moved, " ") && strings.Contains(moved, "\t")
	// A line that steps in, for no reason, to just the file's own depth may be meant as it stands.
	asItStands := level == base && level != indent(above) && !opensBlock(above)
	return moved, d.even && inside && !mixed && !asItStands
}

// reindent indents replacement as old would have to be, to be what was found.
func reindent(replacement, old, found string) (string, error) {
	if !strings.HasSuffix(found, "\n") && strings.HasSuffix(old, "\n") { // the file's last line has no end
		old, replacement = strings.TrimSuffix(old, "\n"), strings.TrimSuffix(replacement, "\n")
	}
	oldLines, foundLines, lines := strings.Split(old, "\n"), strings.Split(found, "\n"), strings.Split(replacement, "\n")
	d, ok := depthsOf(oldLines, foundLines)
	// A passage is often quoted from its first word on.
	bare := !ok && len(oldLines) > 1 && oldLines[0] != "" && indent(oldLines[0]) == ""
	if bare {
		d, ok = depthsOf(oldLines[1:], foundLines[1:])
	}
	if !ok {
		return "", errIndent
	}
	// A line that stays keeps the white space at its end, which Markdown gives a meaning.
	tails := map[string]string{}
	for i, line := range oldLines {
		tails[line] = foundLines[i][len(strings.TrimRight(foundLines[i], " \t")):]
	}
	var above string
	for i, line := range lines {
		if isBlank(line) {
			continue
		}
		level, ok := d.of(line, above)
		if bare && i == 0 && indent(line) == "" {
			level, ok = indent(foundLines[0]), true
		}
		if !ok {
			return "", errIndent
		}
		words := line[len(indent(line)):]
		if tail, stays := tails[line]; stays {
			words = strings.TrimRight(words, " \t") + tail
		}
		lines[i], above = level+words, line
	}
	return strings.Join(lines, "\n"), nil
}
