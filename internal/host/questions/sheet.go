package questions

import (
	"fmt"
	"iter"
	"math"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"cofferdam/internal/host/neutralize"
)

const (
	// Width is the columns that each of a form's first three lines may take. Claude Code
	// shows only those, indented, and cuts them at the terminal's edge.
	Width = 94
	// About as much as a person will read in a dialog.
	formTitleBytes, formTextBytes = 4000, 8000
)

// A Sheet is what a person reads.
type Sheet struct {
	// Headline says what is asked, and Size how big that is. Each is one line, made by
	// the function Headline if it has untrusted text in it.
	Headline string `json:"headline"`
	Size     string `json:"size"`
	// Notes are the server's own sentences. Untrusted text goes in Parts.
	Notes []string `json:"notes,omitempty"`
	Parts []Part   `json:"parts,omitempty"`
}

// A Part is one file, URL or program of a Sheet.
type Part struct {
	Title string `json:"title"`
	Text  string `json:"text,omitempty"`
	// Diff says that Text is a unified diff, which opens with its two file names.
	Diff bool `json:"diff,omitempty"`
	// Binary says that Text is unfit for a form.
	Binary bool `json:"binary,omitempty"`
}

// A Style is what a line of a Part is.
type Style string

// The styles.
const (
	Plain   Style = "plain"
	Added   Style = "added"
	Removed Style = "removed"
	Hunk    Style = "hunk"
)

// Lines yields the lines of Text, without their ends.
func (p Part) Lines() iter.Seq2[Style, string] {
	return func(yield func(Style, string) bool) {
		inHunk := false
		for line := range strings.Lines(p.Text) {
			style := Plain
			switch {
			case !p.Diff:
			case strings.HasPrefix(line, "@@"):
				style, inHunk = Hunk, true
			case !inHunk || line[0] != '+' && line[0] != '-' && line[0] != ' ':
				style = Hunk
			case line[0] == '+':
				style = Added
			case line[0] == '-':
				style = Removed
			}
			if !yield(style, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}

// Headline puts an untrusted name in place of format's one %s, within Width. A long one
// loses its start, since a path's end names the file and a host's end its owner.
func Headline(format, name string) string { return fit(format, name, true) }

// Opening is Headline for text whose start says most.
func Opening(format, text string) string { return fit(format, text, false) }

func fit(format, value string, keepEnd bool) string {
	value = strings.ReplaceAll(neutralize.Printable(value), "`", `\x60`)
	runes := []rune(value)
	if len(runes) > Width && keepEnd {
		runes = runes[len(runes)-Width:]
	}
	for runes = runes[:min(len(runes), Width)]; ; {
		shown := string(runes)
		if shown != value && keepEnd {
			shown = "…" + shown
		} else if shown != value {
			shown += "…"
		}
		if line := fmt.Sprintf(format, neutralize.Line(shown, neutralize.Keep, math.MaxInt32)); Columns(line) <= Width || len(runes) == 0 {
			return line
		}
		if keepEnd {
			runes = runes[1:]
		} else {
			runes = runes[:len(runes)-1]
		}
	}
}

// Columns is how wide a line is in a terminal, at most.
func Columns(line string) int {
	n := utf8.RuneCountInString(line)
	for _, r := range line {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}

// Inert returns the sheet scrubbed, and with an escape for all that a terminal would
// act on or a reader not see. It removes nothing.
func (s Sheet) Inert(scrub func(string) string) Sheet {
	line := func(text string) string { return neutralize.Printable(scrub(text)) }
	inert := Sheet{Headline: line(s.Headline), Size: line(s.Size)}
	for _, note := range s.Notes {
		inert.Notes = append(inert.Notes, line(note))
	}
	for _, part := range s.Parts {
		part.Title, part.Text = line(part.Title), neutralize.Visible(scrub(part.Text))
		inert.Parts = append(inert.Parts, part)
	}
	return inert
}

// Form is the message for a client's dialog. Its first three lines stand by themselves,
// and if the rest cannot show everything it says what is missing. Command shows it all.
func (s Sheet) Form(command string) string {
	var body strings.Builder
	var list, diffs string
	var unlisted, partial int
	room := formTextBytes
	for _, part := range s.Parts {
		title, text := part.Title, part.Text
		switch {
		case part.Binary:
			title, text = "[binary, NOT SHOWN] "+title, ""
		case len(text) <= room:
		case room > formTextBytes/4:
			// Half, so that a long part leaves room for those after it.
			start := strings.ToValidUTF8(text[:room/2], "")
			if end := strings.LastIndexByte(start, '\n'); end >= 0 {
				start = start[:end]
			}
			title, text = "[ONLY PARTLY SHOWN] "+title, fmt.Sprintf("%s\n[%d more bytes are not shown]\n", start, len(text)-len(start))
		default:
			title, text = "[NOT SHOWN] "+title, ""
		}
		if room -= len(text); text != part.Text {
			partial++
		}
		switch {
		case len(list)+body.Len()+len(title) > formTitleBytes+formTextBytes || part.Diff && len(list)+len(title) > formTitleBytes:
			unlisted++
		case part.Diff:
			list += title + "\n"
		default:
			body.WriteString(neutralize.Sentence(title, neutralize.Keep, math.MaxInt32) + "\n" + fenced(text))
		}
		if part.Diff {
			diffs += text
		}
	}
	form := s.Headline + "\n" + s.Size + "\n" + seeAll(command) + "\n\n"
	if unlisted+partial > 0 {
		form += fmt.Sprintf("This form does not show everything. Not listed: %d. Missing or cut: %d.\n\n", unlisted, partial)
	}
	for _, note := range s.Notes {
		form += note + "\n\n"
	}
	return strings.TrimSpace(form + body.String() + fenced(list) + fenced(diffs))
}

func fenced(text string) string {
	if text == "" {
		return ""
	}
	return neutralize.Fit(text, neutralize.Keep, neutralize.Cap{Bytes: math.MaxInt32}).Text + "\n\n"
}

// seeAll is a form's third line. A command that is too long for it goes on in a fourth.
func seeAll(command string) string {
	for _, line := range []string{"See all of it: `" + command + "`", command} {
		if Columns(line) <= Width {
			return line
		}
	}
	start, _, _ := strings.Cut(command, " --")
	return "See all of it: `" + start + "`, with the flags in the next line\n`" + command + "`"
}
