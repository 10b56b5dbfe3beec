package office

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// lastDay is 9999-12-31, after which Excel shows no date.
const lastDay = 2958465

// show returns what a stored number means in this format. How it looks is left
// out: a date comes out in ISO 8601 and an amount unrounded and ungrouped, with
// its unit and a minus sign, whatever the locale, so that neither can be misread.
func (format numberFormat) show(stored string, from1904 bool) string {
	n, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return stored
	}
	f := format.sectionFor(n)
	whole := strings.Trim(stored, "0123456789") == ""
	switch {
	case (f.clock || f.elapsed) && !f.date && n < 0 && n >= -lastDay:
		return "-" + f.showTime(-n, from1904)
	case (f.date || f.clock || f.elapsed) && n >= 0 && n <= lastDay:
		return f.showTime(n, from1904)
	case f.date || f.clock || f.elapsed:
		return significant(n)
	case f.wordsOnly && strings.Trim(f.before, " -–—") != "" && (n != 0 || !strings.Contains(f.before, "-")):
		return significant(n) + " (shown as " + strings.TrimSpace(f.before) + ")"
	case f.wordsOnly:
		return significant(n)
	case n == 0 && strings.HasSuffix(f.before, "-"): // accountants' way to write it
		return strings.TrimSuffix(f.before, "-") + "0" + f.after
	case whole && f.pattern != "":
		return f.before + fillPattern(f.pattern, stored) + f.after
	case whole && f.scale == 0:
		return f.before + stored + f.after
	}
	before, after, sign := f.before, f.after, ""
	if n < 0 {
		// A format has its own way to show that, which may be only a colour.
		if sign = "-"; strings.Contains(before, "(") && strings.Contains(after, ")") {
			before, after = strings.Replace(before, "(", "", 1), strings.Replace(after, ")", "", 1)
		}
		before, after = strings.TrimLeft(strings.NewReplacer("-", "", "−", "").Replace(before), " "), strings.TrimRight(after, " -")
	}
	return sign + before + significant(math.Abs(n)*math.Pow10(f.scale)) + after
}

// showText adds what the format puts around a text.
func (format numberFormat) showText(text string) string {
	for _, f := range format {
		if f.text {
			return f.before + text + f.after
		}
	}
	return text
}

// fillPattern sets digits into a pattern such as 000-0000, from the right.
func fillPattern(pattern, digits string) string {
	var out string
	for i := len(pattern) - 1; i >= 0; i-- {
		switch c := pattern[i]; {
		case c != zeroPlace && c != sparePlace:
			out = pattern[i:i+1] + out
		case digits != "":
			digits, out = digits[:len(digits)-1], digits[len(digits)-1:]+out
		case c == zeroPlace:
			out = "0" + out
		}
	}
	return digits + out
}

func parseFloat(s string) float64 {
	n, _ := strconv.ParseFloat(strings.TrimSpace(s), 64) // nonsense is zero
	return n
}

// significant keeps the 15 digits that Excel does, which hides binary rounding.
func significant(n float64) string { return strconv.FormatFloat(n, 'g', 15, 64) }

func (f section) showTime(days float64, from1904 bool) string {
	const day = 24 * 60 * 60
	seconds, fraction := int64(math.Round(days*day)), ""
	if ms := int64(math.Round(days * day * 1000)); f.split && ms%1000 != 0 {
		seconds, fraction = ms/1000, strings.TrimRight("."+strconv.FormatInt(1000+ms%1000, 10)[1:], "0")
	}
	if f.elapsed || !f.date && days >= 1 && days < 367 { // a sum of hours, not a day in 1900
		return strconv.FormatInt(seconds/3600, 10) + time.Unix(seconds, 0).UTC().Format(":04:05") + fraction
	}
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if from1904 {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	} else if days < 60 { // Excel counts a 29 February 1900 that never was
		epoch = epoch.AddDate(0, 0, 1)
	}
	t := time.Unix(epoch.Unix()+seconds, 0).UTC()
	switch {
	case !f.date && days < 1:
		return t.Format(time.TimeOnly) + fraction
	case !f.clock && seconds%day == 0:
		return t.Format(time.DateOnly)
	}
	return t.Format(time.DateTime) + fraction
}
