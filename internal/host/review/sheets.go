package review

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"cofferdam/internal/host/questions"
)

// A room is how much of a question is shown.
type room struct{ lines, bytes int }

const (
	// A question that is longer than this has a page to itself, and is answered there.
	glanceLines, glanceBytes = 120, 16 << 10
	// This is about the most that a browser lays out in a second or two.
	pageLines, pageBytes = 20_000, 2 << 20
	// maxGlances bounds the questions that one request reads whole.
	maxGlances = 32
)

// A sheet is a question as it is shown.
type sheet struct {
	questions.Question
	Shown []part
	// Folded says that it must be opened to be read, and Cut that even then some is left out.
	Folded, Cut bool
}

type part struct {
	Title   string
	Diff    bool
	Binary  bool
	Lines   []line
	Omitted int
}

type line struct {
	Style questions.Style
	// Number is in the new file, or for a removed line in the old one. It may be zero.
	Number int
	Text   string
}

// layOut names every part, even those for whose text there is no room.
func layOut(q questions.Question, left room) sheet {
	s := sheet{Question: q}
	for _, p := range q.Parts {
		shown := part{Title: p.Title, Diff: p.Diff, Binary: p.Binary}
		var before, after int
		for style, text := range p.Lines() {
			l := line{Style: style, Text: text}
			switch {
			case !p.Diff:
			case style == questions.Hunk && len(shown.Lines)+shown.Omitted == 0 && repeats(text, p.Title):
				continue
			case style == questions.Hunk:
				before, after = hunkStart(text, before, after)
			case style == questions.Removed:
				l.Number, before = before, before+1
			case style == questions.Added:
				l.Number, after = after, after+1
			default:
				l.Number, before, after = after, before+1, after+1
			}
			if shown.Omitted > 0 || left.lines == 0 || len(text) > left.bytes {
				shown.Omitted, s.Cut = shown.Omitted+1, true
				continue
			}
			left = room{left.lines - 1, left.bytes - len(text)}
			shown.Lines = append(shown.Lines, l)
		}
		s.Shown = append(s.Shown, shown)
	}
	return s
}

// repeats is true of a diff's opening line that says no more than its title.
func repeats(text, title string) bool {
	sign, name, _ := strings.Cut(text, " ")
	return (sign == "---" || sign == "+++") && (name == "/dev/null" || strings.Contains(title, name))
}

// hunkStart reads "@@ -1,2 +3,4 @@". After any other line the numbers stay.
func hunkStart(text string, before, after int) (int, int) {
	if fields := strings.Fields(text); len(fields) > 2 && fields[0] == "@@" {
		_, _ = fmt.Sscanf(fields[1], "-%d", &before) // the numbers are only a help
		_, _ = fmt.Sscanf(fields[2], "+%d", &after)
	}
	return before, after
}

// waiting puts the oldest first, so that a new question moves no button.
func (v *visit) waiting() (sheets []sheet, _ error) {
	list, err := v.config.Questions.List(v.ctx(), v.who)
	for n, q := range list {
		s := sheet{Question: q, Folded: true}
		if n < maxGlances {
			whole, err := v.config.Questions.Get(v.ctx(), v.who, q.ID)
			if errors.Is(err, questions.ErrMissing) || errors.Is(err, questions.ErrAnswered) {
				continue
			}
			if glance := layOut(whole, room{glanceLines, glanceBytes}); err == nil && !glance.Cut && len(whole.Parts) <= glanceLines {
				s = glance
			}
		}
		sheets = append(sheets, s)
	}
	return sheets, err
}

func (v *visit) showQuestion(id string, asText bool) error {
	q, err := v.config.Questions.Get(v.ctx(), v.who, id)
	if err != nil {
		return err
	}
	if !asText {
		v.render(http.StatusOK, screen{Questions: []sheet{layOut(q, room{pageLines, pageBytes})}})
		return nil
	}
	v.attach("question-" + q.ID + ".txt")
	fmt.Fprintln(v.w, strings.Join(slices.Concat([]string{q.Headline, q.Size}, q.Notes), "\n"))
	for _, p := range q.Parts {
		fmt.Fprintf(v.w, "\n%s\n", p.Title)
		// Indented, so that no text can pass for the next part's title.
		for _, text := range p.Lines() {
			fmt.Fprintf(v.w, "    %s\n", text)
		}
	}
	return nil
}
