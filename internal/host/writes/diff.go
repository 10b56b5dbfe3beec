package writes

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/roots"
)

// maxComparedLines bounds the memory of a comparison, which goes by lines.
const maxComparedLines = 200_000

// A difference is whole lines that give way to others, at a byte of the old text.
type difference struct {
	at             int
	removed, added string
}

// compare finds the differences, in order. If more than maxComparedLines lie
// between the first and the last, they are all one.
func compare(before, after string) (found []difference) {
	var start int
	for line := range strings.Lines(before) {
		if !strings.HasSuffix(line, "\n") || !strings.HasPrefix(after[start:], line) {
			break
		}
		start += len(line)
	}
	before, after = before[start:], after[start:]
	for line := lastLines(before, 1); line != "" && line == lastLines(after, 1); line = lastLines(before, 1) {
		before, after = before[:len(before)-len(line)], after[:len(after)-len(line)]
	}
	if countLines(before)+countLines(after) > maxComparedLines {
		return []difference{{start, before, after}}
	}
	// The library gives only text, whose context is fixed. Its signs say which lines differ.
	_, hunks, _ := strings.Cut(string(diff.Diff("", []byte(before), "", []byte(after))), "+++ \n")
	// The difference that is being read is before[from:i] and after[to:j].
	from, i, to, j, line := 0, 0, 0, 0, 1
	skip := func(lines int) {
		if from < i || to < j {
			found = append(found, difference{start + from, before[from:i], after[to:j]})
		}
		same := len(firstLines(before[i:], lines))
		i, j, line = i+same, j+same, line+lines
		from, to = i, j
	}
	for text := range strings.Lines(hunks) {
		switch text[0] {
		case '@':
			number, _, _ := strings.Cut(text[len("@@ -"):], ",")
			next, _ := strconv.Atoi(number) // the library wrote it
			skip(max(next-line, 0))
		case ' ':
			skip(1)
		case '-':
			i, line = i+len(firstLines(before[i:], 1)), line+1
		case '+':
			j += len(firstLines(after[j:], 1))
		}
	}
	skip(0)
	return found
}

func countLines(text string) int {
	if text == "" {
		return 0
	}
	return strings.Count(text[:len(text)-1], "\n") + 1
}

func firstLines(text string, n int) string {
	var end int
	for line := range strings.Lines(text) {
		if n--; n < 0 {
			break
		}
		end += len(line)
	}
	return text[:end]
}

func lastLines(text string, n int) string {
	start := len(text)
	for ; n > 0 && start > 0; n-- {
		start = strings.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}

// lines are those of a diff, each with its line end. They are not yet visible.
type lines iter.Seq[string]

// unified is the hunks of a unified diff.
func unified(before, after string, context int) lines {
	return func(yield func(string) bool) {
		open := true
		show := func(sign, text string) {
			for line := range strings.Lines(text) {
				line, ended := strings.CutSuffix(line, "\n")
				if open = open && yield(sign+line+"\n") && (ended || yield("\\ No newline at end of file\n")); !open {
					return
				}
			}
		}
		span := func(skipped, count int) string { return fmt.Sprint(skipped+min(count, 1), ",", count) }
		var at, passed, grown int
		for rest := compare(before, after); len(rest) > 0 && open; {
			var n, end, growth int
			for ; n == 0 || n < len(rest) && countLines(before[end:rest[n].at]) <= 2*context; n++ {
				end, growth = rest[n].at+len(rest[n].removed), growth+countLines(rest[n].added)-countLines(rest[n].removed)
			}
			start := rest[0].at - len(lastLines(before[:rest[0].at], context))
			end += len(firstLines(before[end:], context))
			at, passed = start, passed+countLines(before[at:start])
			count := countLines(before[start:end])
			show("", "@@ -"+span(passed, count)+" +"+span(passed+grown, count+growth)+" @@\n")
			for _, d := range rest[:n] {
				show(" ", before[start:d.at])
				show("-", d.removed)
				show("+", d.added)
				start = d.at + len(d.removed)
			}
			show(" ", before[start:end])
			rest, grown = rest[n:], grown+growth
		}
	}
}

// Patch is the diff in the layout of the reference filesystem server.
func Patch(path string, before, after Text) string {
	const contextLines = 4
	var out strings.Builder
	out.WriteString("Index: " + path + "\n" + strings.Repeat("=", 67) + "\n--- " + path + "\toriginal\n+++ " + path + "\tmodified\n")
	for line := range unified(before.lines(), after.lines(), contextLines) {
		out.WriteString(line)
	}
	return out.String()
}

// texts are the very bytes, but for wide text with a mark on both sides, behind
// whose reading no byte can hide.
func (s step) texts() (before, after, note string) {
	if s.shown != nil {
		s.old, s.new = s.shown[0], s.shown[1]
	}
	if old := Decode(s.old); old.wide != nil && old.marked {
		if updated := Decode(s.new); old.name == updated.name && updated.marked {
			return old.text, updated.text, "\t" + old.name
		}
	}
	return string(s.old), string(s.new), ""
}

// binary reports whether the diff is unfit for a form.
func (s step) binary() bool {
	before, after, _ := s.texts()
	return before != after && (strings.Contains(before, "\x00") || strings.Contains(after, "\x00"))
}

func (s step) diff(scrub func(string) string) lines {
	const contextLines = 3
	return func(yield func(string) bool) {
		if bytes.Equal(s.old, s.new) {
			return
		}
		before, after, note := s.texts()
		from := neutralize.Printable(s.Path) + note
		to := from
		if s.Before.Type != roots.Regular {
			from = os.DevNull
		} else if s.After.Type != roots.Regular {
			to = os.DevNull
		}
		if yield(scrub("--- "+from+"\n")) && yield(scrub("+++ "+to+"\n")) {
			unified(before, after, contextLines)(func(line string) bool { return yield(scrub(line)) })
		}
	}
}
