package office

import (
	"cmp"
	"strconv"
	"strings"
)

// bullet returns the label for an item with this mark, which matters only if it is a tick, cross or box.
func bullet(mark string) string {
	if mark != "" && strings.Trim(mark, "✓✔✗✘☐☑☒") == "" {
		return "- " + mark + " "
	}
	return "- "
}

// numeral writes n in one of Word's number formats, or else in digits.
func numeral(n int, format string) string {
	var s string
	switch {
	case n >= 1 && n <= 26*30 && strings.HasSuffix(format, "Letter"):
		s = strings.Repeat(string(rune('a'+(n-1)%26)), (n-1)/26+1)
	case n >= 1 && n < 4000 && strings.HasSuffix(format, "Roman"):
		for i, letters := range strings.Fields("m cm d cd c xc l xl x ix v iv i") {
			worth := [...]int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1}[i]
			s, n = s+strings.Repeat(letters, n/worth), n%worth
		}
	case n >= 0 && n < 10 && format == "decimalZero":
		return "0" + strconv.Itoa(n)
	default:
		return strconv.Itoa(n)
	}
	if strings.HasPrefix(format, "upper") {
		return strings.ToUpper(s)
	}
	return s
}

// A slideList labels the paragraphs of one shape.
type slideList struct {
	// bulleted is set in a slide's body, which gets its bullets from the master.
	bulleted bool
	counts   [listLevels]int
	// schemes are each level's kind of number and its start. Another begins a new list.
	schemes [listLevels][2]string
}

func (l *slideList) label(f paragraphFormat) (label, indent string) {
	indent = strings.Repeat("   ", f.level)
	count := l.counts[f.level] + 1
	clear(l.counts[f.level:])
	switch {
	case f.bullet.name == "buAutoNum":
		if scheme := [...]string{f.bullet.attr("type"), cmp.Or(f.bullet.attr("startAt"), "1")}; scheme != l.schemes[f.level] {
			l.schemes[f.level], count = scheme, 1
		}
		l.counts[f.level] = count
		return slideNumber(cmp.Or(f.bullet.number("startAt"), 1)+count-1, f.bullet.attr("type")) + " ", indent
	case f.bullet.name == "buChar":
		return bullet(inFont(f.bulletFont, f.bullet.attr("char"))), indent
	case f.level > 0, f.bullet.name == "buBlip", l.bulleted && f.bullet.name == "":
		return "- ", indent
	}
	return "", ""
}

// slideNumber follows a scheme such as "alphaLcParenR".
func slideNumber(n int, scheme string) string {
	formats := map[string]string{"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
	s := numeral(n, formats[scheme[:min(len(scheme), len("alphaLc"))]])
	switch {
	case strings.HasSuffix(scheme, "ParenBoth"):
		return "(" + s + ")"
	case strings.HasSuffix(scheme, "ParenR"):
		return s + ")"
	}
	return s + "."
}
