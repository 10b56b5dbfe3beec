package writes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const (
	loop    = "def f():\n    for x in xs:\n        a(x)\n    return 1\n"
	tabLoop = "def f():\n\tfor x in xs:\n\t\ta(x)\n\treturn 1\n"
)

func TestEditsThatLand(t *testing.T) {
	with := func(text, lines string) string { return strings.Replace(text, "a(x)\n", lines, 1) }
	for _, c := range []struct{ name, text, old, replacement, want string }{
		{"mixed line ends", "a\r\nb\nc\r\nd\r\n", "b", "b\nB", "a\r\nb\nB\nc\r\nd\r\n"},
		{"mixed line ends among the lines that stay", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", "A\r\nb\nc\r\nD\n"},
		{"CRLF in the arguments", "a\nb\n", "a\r\nb", "c\r\nd", "c\nd\n"},
		{"no pattern in newText", "x", "x", "$&y", "$&y"},
		{"no final line end", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"a final line end that the file lacks", "a\nb", "b\n", "c\n", "a\nc"},
		{"a mark in the arguments", "\ufeffa\n", "\ufeffa", "\ufeffb", "\ufeffb\n"},
		{"an empty file has one place", "", "", "a\n", "a\n"},
		{"4 against 8", loop, "    a(x)", "    a(x)\n    b(x)", with(loop, "a(x)\n        b(x)\n")},
		{"4 against 8, whole lines", loop, "    a(x)\n", "    if x:\n        a(x)\n", with(loop, "if x:\n            a(x)\n")},
		{"4 against 8, the start of a line", loop, "    a(", "    b()\n    a(", with(loop, "b()\n        a(x)\n")},
		{"12 against 8", loop, "            a(x)", "            a(x)\n            b(x)", with(loop, "a(x)\n        b(x)\n")},
		{"a line goes with all its indentation", loop, "a(x)\n", "", "def f():\n    for x in xs:\n    return 1\n"},
		{"from the first word, then the file's own depth", loop, "a(x)", "a(x)\n\n        b(x)\n    c()", with(loop, "a(x)\n\n        b(x)\n    c()\n")},
		{"spaces against tabs", tabLoop, "        a(x)", "        a(x)\n        b(x)", with(tabLoop, "a(x)\n\t\tb(x)\n")},
		{"tabs against spaces", loop, "\tfor x in xs:\n\t\ta(x)", "\tfor x in xs:\n\t\ta(x)\n\t\tb(x)\n\tc()", with(loop, "a(x)\n        b(x)\n    c()\n")},
		{"only the first line is bare", tabLoop, "a(x)\n    return 1", "b(x)\n    return 2", "def f():\n\tfor x in xs:\n\t\tb(x)\n\treturn 2\n"},
		{"deeper than before", "    a  \n    b\n", "a\nb", "if a:\n    b", "    if a:\n        b\n"},
		{"a line that stays keeps its hard break", "a  \nb\n", "a\nb", "a\nc", "a  \nc\n"},
		{"after a legacy character and a space", "\x95\\ a\\", "a\\", "a/", "\x95\\ a/"},
	} {
		if got, err := Decode([]byte(c.text)).Edit(c.old, c.replacement); err != nil || string(got.Bytes()) != c.want {
			t.Errorf("%s: %q, %v; want %q", c.name, got.Bytes(), err, c.want)
		}
	}
}

func TestEditsThatAreRefused(t *testing.T) {
	const indented = "not indented as the file is"
	for _, c := range []struct{ name, text, old, replacement, says string }{
		{"absent", "a\n", "b", "c", "not in the file"},
		{"empty", "a\n", "", "c", "is empty"},
		{"only white space", "a\n\nb\n", "  ", "c", "not in the file"},
		{"several", "x\r\ny\r\nx\r\n", "x", "z", "2 places, on lines 1, 3;"},
		{"several on a line", "x x x", "x", "z", "3 places, on line 1;"},
		{"several that overlap", "}\n}\n}\n", "}\n}\n", "", "2 places, on lines 1, 2;"},
		{"very many", strings.Repeat("x\n", 99), "x", "z", "more than 10 places, on lines 1, 2, 3, 4, 5, 6, 7, 8, 9, 10;"},
		{"several without their white space", "  a\n  b\nc\n\ta\n\tb\n", "a\nb", "z", "ignored, its oldText is in 2 places, on lines 1, 4;"},
		{"one is deeper and one has tabs", "        a\n\ta\n", "    a", "    a\n    b", "2 places"},
		{"in the loop, or after the function", loop, "a(x)", "a(x)\nb(x)", indented},
		{"from the first word, and on to the next line", loop, "a(x)\n    return 1", "b(x)\na(x)\n    return 1", indented},
		{"a block that would be empty", loop, "return 1", "if ok:\n    return 1", indented},
		{"nested, or at the file's own depth", loop, "    a(x)", "    a(x)\n        b(x)", indented},
		{"out by an unknown amount", loop, "    a(x)", "    a(x)\nb()", indented},
		{"spaces after the first word, in a file of tabs", tabLoop, "a(x)", "a(x)\n        b(x)", indented},
		{"spaces on top of tabs", tabLoop, "        a(x)", "        if x:\n            a(x)", indented},
		{"nested in another way", "a:\n  b: 1\n  c: 2\n", "a:\n  b: 1\n    c: 2", "a:\n  b: 1\n    c: 3", indented},
		{"not ASCII, in a legacy file", "caf\xe9 x", "x", "é", "only ASCII"},
		{"half a Shift JIS character", "\x95\\ a", "\\", "/", "middle of a character"},
		{"half a character, or a whole one", "\xe9s s", "s", "t", "2 places"},
		{"half an ISO-2022 character", "\x1b$BI=<(\x1b(B", "=", ":", "middle of a character"},
	} {
		if got, err := Decode([]byte(c.text)).Edit(c.old, c.replacement); err == nil || !strings.Contains(err.Error(), c.says) || string(got.Bytes()) != c.text {
			t.Errorf("%s: %q, %v; want a refusal with %q", c.name, got.Bytes(), err, c.says)
		}
	}
}

// A caller has the nesting right, but has its own idea of the indentation.
func TestALineLandsAtTheDepthThatWasMeant(t *testing.T) {
	type line struct {
		depth int
		words string
	}
	write := func(lines []line, unit string, shift int) (text string) {
		for _, l := range lines {
			text += strings.Repeat(unit, l.depth+shift) + l.words + "\n"
		}
		return text
	}
	random, units, landed := rand.New(rand.NewPCG(3, 15)), []string{"  ", "    ", "\t"}, 0
	const rounds = 5000
	for range rounds {
		var file []line
		for depth := 0; len(file) < 12; {
			if words := fmt.Sprintf("s%02d", len(file)); random.IntN(3) == 0 {
				file, depth = append(file, line{depth, words + ":"}), depth+1
			} else {
				file, depth = append(file, line{depth, words}), max(depth-random.IntN(2), 0)
			}
		}
		from := random.IntN(10)
		to := from + 1 + random.IntN(3)
		at := from + random.IntN(to-from)
		old, edited := file[from:to], slices.Insert(slices.Clone(file), at, line{file[at].depth, "new"})
		unit, theirs := units[random.IntN(3)], units[random.IntN(3)]
		shift := 1 - random.IntN(2+slices.MinFunc(old, func(a, b line) int { return a.depth - b.depth }).depth)
		oldText, newText := write(old, theirs, shift), write(edited[from:to+1], theirs, shift)
		got, err := Decode([]byte(write(file, unit, 0))).Edit(oldText, newText)
		if err != nil {
			continue
		}
		if landed++; got.text != write(edited, unit, 0) {
			t.Fatalf("%q to %q in\n%sgives\n%s", oldText, newText, write(file, unit, 0), got.text)
		}
	}
	if landed < rounds*3/4 {
		t.Errorf("only %d of %d edits were made", landed, rounds)
	}
}
