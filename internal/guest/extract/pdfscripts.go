package extract

import (
	"cmp"
	"html"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"cofferdam/internal/guest/extract/markdown"
)

// What counts as raised or lowered, in parts of the height of the text beside it.
const (
	minScriptSize, maxScriptSize = 0.4, 0.9
	minRaised, maxRaised         = 0.15, 0.75
	minLowered, maxLowered       = 0.04, 0.45
	// maxScriptGap is less than a space. After a script, Poppler prints one from minSpace on.
	maxScriptGap, minSpace = 0.13, 0.03
	// descent is the usual part of a word's box that is below its baseline.
	descent = 0.21
)

// A box is a word as pdftotext -bbox gives it. A change of size starts a new one.
type box struct {
	text                     string
	left, top, right, bottom float64
}

func (b box) height() float64   { return b.bottom - b.top }
func (b box) baseline() float64 { return b.bottom - descent*b.height() }

func boxesOf(page string) (boxes []box) {
	for line := range strings.Lines(page) {
		// <word xMin="1" yMin="2" xMax="3" yMax="4">text</word>
		parts := strings.SplitN(strings.TrimSpace(line), `"`, 9)
		if len(parts) < 9 || parts[0] != "<word xMin=" {
			continue
		}
		number := func(i int) float64 { n, _ := strconv.ParseFloat(parts[i], 64); return n }
		text := strings.TrimSuffix(strings.TrimPrefix(parts[8], ">"), "</word>")
		if text = strings.TrimSpace(html.UnescapeString(text)); text != "" {
			boxes = append(boxes, box{text, number(1), number(3), number(5), number(7)})
		}
	}
	return boxes
}

// A printedWord is boxes that touch, with their text both plain and marked.
type printedWord struct {
	box
	marked string
}

func printedWords(boxes []box) (words []printedWord) {
	for len(boxes) > 0 {
		n, tallest := 1, boxes[0]
		for ; n < len(boxes); n++ {
			b, height := boxes[n], max(tallest.height(), boxes[n].height())
			gap := b.left - boxes[n-1].right
			if gap > height*minSpace && boxes[n-1].signBeside(tallest) != "" && b.signBeside(tallest) == "" {
				break
			}
			if math.Abs(gap) > height*maxScriptGap || math.Abs(b.baseline()-tallest.baseline()) > height*maxRaised {
				break
			}
			if b.height() > tallest.height() {
				tallest = b
			}
		}
		words, boxes = append(words, joinBoxes(boxes[:n], tallest)), boxes[n:]
	}
	return words
}

func joinBoxes(boxes []box, tallest box) printedWord {
	if len(boxes) == 1 {
		return printedWord{tallest, tallest.text}
	}
	var plain, marked strings.Builder
	for len(boxes) > 0 {
		sign, next := boxes[0].signBeside(tallest), ""
		start := plain.Len()
		for ; len(boxes) > 0 && boxes[0].signBeside(tallest) == sign; boxes = boxes[1:] {
			plain.WriteString(boxes[0].text)
		}
		if len(boxes) > 0 {
			next = boxes[0].text
		}
		text, opening, closing := plain.String()[start:], "", ""
		// Letters alone are as often "st", a trademark or a logo.
		if sign != "" && strings.ContainsFunc(text, unicode.IsDigit) {
			opening, closing = markdown.Script(sign, text, next)
		}
		marked.WriteString(opening + text + closing)
	}
	tallest.text = plain.String()
	return printedWord{tallest, marked.String()}
}

// signBeside returns "^" if b is raised against the text beside it, and "_" if it is lowered.
func (b box) signBeside(text box) string {
	size, rise := b.height()/text.height(), (text.baseline()-b.baseline())/text.height()
	switch {
	case size < minScriptSize || size > maxScriptSize:
		return ""
	case rise > minRaised:
		return "^"
	case -rise > minLowered && -rise < maxLowered:
		return "_"
	}
	return ""
}

// markScripts marks the raised and lowered digits in a page's text, which runs
// row by row or else in the order of its boxes. A word that cannot be placed for
// certain is listed after the text.
func markScripts(page string, boxes []box, byRows bool) string {
	words := printedWords(boxes)
	// alike has, for each word with a mark, all that read the same without: 10⁶ and a true 106.
	alike := map[string][]printedWord{}
	var order []string
	for _, w := range words {
		if _, known := alike[w.text]; w.marked != w.text && !known {
			alike[w.text], order = nil, append(order, w.text)
		}
	}
	if len(order) == 0 {
		return page
	}
	if byRows {
		sortByRows(words)
	}
	for _, w := range words {
		if same, wanted := alike[w.text]; wanted {
			alike[w.text] = append(same, w)
		}
	}
	counts := map[string]int{}
	for word := range strings.FieldsSeq(page) {
		counts[word]++
	}
	var out strings.Builder
	placed := map[string]int{}
	for word := range strings.FieldsSeq(page) {
		gap, rest, _ := strings.Cut(page, word)
		page = rest
		if same := alike[word]; len(same) == counts[word] {
			placed[word]++
			word = same[placed[word]-1].marked
		}
		out.WriteString(gap)
		out.WriteString(word)
	}
	out.WriteString(page)
	var unplaced []string
	for _, text := range order {
		for _, w := range alike[text] {
			if placed[text] == 0 && w.marked != text {
				unplaced = append(unplaced, w.marked)
			}
		}
	}
	if len(unplaced) > 0 {
		out.WriteString("\n[raised or lowered on this page, but not marked above: " + strings.Join(slices.Compact(unplaced), "  ") + "]\n")
	}
	return out.String()
}

func sortByRows(words []printedWord) {
	slices.SortStableFunc(words, func(a, b printedWord) int { return cmp.Compare(a.baseline(), b.baseline()) })
	for len(words) > 0 {
		n := 1
		for n < len(words) && words[n].baseline()-words[0].baseline() < words[0].height()/2 {
			n++
		}
		slices.SortStableFunc(words[:n], func(a, b printedWord) int { return cmp.Compare(a.left, b.left) })
		words = words[n:]
	}
}
