package writes

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/diff"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/roots"
)

// maxComparedLines bounds the memory of a comparison, which goes by lines.
const maxComparedLines = 200_000

// lines are those of a diff, each with its line end. They are not yet visible.
type lines iter.Seq[string]

// unified is the hunks of a unified diff. Past maxComparedLines it is one hunk
// that replaces all between the first and the last difference.
func unified(before, after string, context int) lines {
	return func(yield func(string) bool) {
		if strings.Count(before, "\n")+strings.Count(after, "\n") > maxComparedLines {
			oneHunk(before, after, yield)
			return
		}
		text, err := udiff.ToUnified("", "", before, udiff.Lines(before, after), context)
		if err != nil { // it has refused its own edits
			oneHunk(before, after, yield)
			return
		}
		// After about a hundred differences udiff gives up, and replaces all that is
		// left. An anchored diff does not, but is coarser where lines repeat.
		if strings.Count(text, "\n") > 100 {
			if anchored := diff.Diff("", []byte(before), "", []byte(after)); len(anchored) < len(text)/2 {
				text = string(anchored)
			}
		}
		_, hunks, _ := strings.Cut(text, "+++ \n")
		strings.Lines(hunks)(yield)
	}
}

func oneHunk(before, after string, yield func(string) bool) {
	var same, skipped int
	for line := range strings.Lines(before) {
		if !strings.HasSuffix(line, "\n") || !strings.HasPrefix(after[same:], line) {
			break
		}
		same, skipped = same+len(line), skipped+1
	}
	before, after = before[same:], after[same:]
	last := func(text string) string { return text[strings.LastIndexByte(text[:max(len(text)-1, 0)], '\n')+1:] }
	for line := last(before); line != "" && line == last(after); line = last(before) {
		before, after = before[:len(before)-len(line)], after[:len(after)-len(line)]
	}
	span := func(text string) string {
		if text == "" {
			return fmt.Sprint(skipped, ",0")
		}
		return fmt.Sprint(skipped+1, ",", strings.Count(text[:len(text)-1], "\n")+1)
	}
	if before == after || !yield("@@ -"+span(before)+" +"+span(after)+" @@\n") {
		return
	}
	for _, side := range [][2]string{{"-", before}, {"+", after}} {
		for line := range strings.Lines(side[1]) {
			text, ended := strings.CutSuffix(line, "\n")
			if !yield(side[0]+text+"\n") || !ended && !yield("\\ No newline at end of file\n") {
				return
			}
		}
	}
}

// texts are the very bytes, but for wide text with a mark on both sides, behind
// whose reading no byte can hide.
func (s step) texts() (before, after, note string) {
	if old := Decode(s.old); old.width > 1 && old.mark != "" {
		if updated := Decode(s.new); old.encoding == updated.encoding {
			return old.text, updated.text, "\t" + old.String()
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
			unified(before, after, udiff.DefaultContextLines)(func(line string) bool { return yield(scrub(line)) })
		}
	}
}

// head returns the visible lines that fit in room, and counts the rest.
func (l lines) head(room int) (text string, left int) {
	var out strings.Builder
	for line := range l {
		if left == 0 && len(line) <= room {
			line = visible(line)
		}
		if left > 0 || out.Len()+len(line) > room {
			left++
		} else {
			out.WriteString(line)
		}
	}
	return out.String(), left
}

// visible has an escape for each byte of a line that would not show, and removes none.
func visible(line string) string {
	var out strings.Builder
	separator := ""
	for part := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), "\t") {
		out.WriteString(separator + neutralize.Printable(part))
		separator = "\t"
	}
	return out.String() + "\n"
}
