package office

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A numberFormat is a cell's format code. Its sections are for numbers above,
// below and at zero, unless they have conditions, and then for text.
type numberFormat []section

type section struct {
	condition string
	// split says that parts of a second are shown.
	date, clock, elapsed, split bool
	// before and after are the words and signs around the value, such as a currency.
	before, after string
	// scale is the power of ten by which the value is shown: 2 for a percentage, -3 for thousands.
	scale int
	// pattern is set for a code that is padded or divided, such as a postal code.
	pattern         string
	wordsOnly, text bool
}

// The places of digits in a pattern, as bytes that XML cannot hold.
const zeroPlace, sparePlace = 0, 1

// maxFormatCode is the longest that Excel takes.
const maxFormatCode = 255

// builtInFormat returns a code that means the same as a format that files give only by number.
func builtInFormat(id string) string {
	switch n, _ := strconv.Atoi(id); { // nonsense is General
	case n >= 5 && n <= 8, n == 42, n == 44:
		return "¤0" // the currency of whoever opens the file
	case n == 9 || n == 10:
		return "0%"
	case n >= 18 && n <= 21, n == 32, n == 33, n == 45:
		return "h:mm:ss"
	case n == 47:
		return "h:mm:ss.0"
	case n == 22:
		return "yyyy-mm-dd h:mm"
	case n == 46:
		return "[h]:mm:ss"
	case n >= 14 && n <= 17, n >= 27 && n <= 36, n >= 50 && n <= 58:
		return "yyyy-mm-dd"
	}
	return ""
}

func parseNumberFormat(code string) (format numberFormat) {
	if utf8.RuneCountInString(code) > maxFormatCode {
		return nil
	}
	for code != "" {
		var f section
		f, code = parseSection(code)
		format = append(format, f)
	}
	return format
}

// parseSection reads up to the next semicolon.
func parseSection(code string) (f section, rest string) {
	// The words since the last place for a digit, and all from the first such place to the last.
	var words, places string
	var month, number, notWhole bool
	commas := 0
	place := func(mark byte) {
		if !number {
			f.before, words = words, ""
		}
		places, words, number = places+words+string(rune(mark)), "", true
		notWhole, commas = notWhole || commas > 0, 0
	}
	for code != "" && code[0] != ';' {
		if len(code) >= len("general") && strings.EqualFold(code[:len("general")], "general") {
			place(sparePlace)
			code = code[len("general"):]
			continue
		}
		c, size := utf8.DecodeRuneInString(code)
		var inside string
		switch code = code[size:]; c {
		case '"':
			inside, code, _ = strings.Cut(code, `"`)
			words += inside
		case '\\', '_', '*':
			if _, size = utf8.DecodeRuneInString(code); c == '\\' {
				words += code[:size]
			}
			code = code[size:]
		case '[':
			inside, code, _ = strings.Cut(code, "]")
			if currency, ok := strings.CutPrefix(inside, "$"); ok {
				currency, _, _ = strings.Cut(currency, "-")
				words += currency
			} else if strings.IndexAny(inside, "<>=") == 0 {
				f.condition = inside
			}
			f.elapsed = f.elapsed || inside != "" && strings.Trim(inside, "hmsHMS") == ""
		case '0':
			if f.split = f.clock || f.elapsed; !f.split {
				place(zeroPlace)
			}
		case '#', '?':
			place(sparePlace)
		case '@':
			place(sparePlace)
			f.text = true
		case ',':
			if number && words == "" {
				commas++
			} else {
				words += ","
			}
		case '.', '/':
			if notWhole = true; c == '/' && strings.IndexAny(code, "123456789") == 0 {
				code = strings.TrimLeft(code, "0123456789") // a fixed denominator
			} else if words != "" && strings.IndexAny(code, "0#?") != 0 {
				words += string(c)
			}
		case '%':
			f.scale, words = f.scale+2, words+"%"
		default:
			if (c == 'E' || c == 'e') && strings.IndexAny(code, "+-") == 0 {
				notWhole, code = true, code[1:]
				continue
			}
			words += string(c)
			f.date = f.date || strings.ContainsRune("yYdD", c)
			f.clock = f.clock || strings.ContainsRune("hHsS", c)
			month = month || c == 'm' || c == 'M'
		}
	}
	f.date = f.date || month && !f.clock && !f.elapsed
	if !number {
		f.before, f.wordsOnly = words, true
		return f, strings.TrimPrefix(code, ";")
	}
	// Letters beside a number are its unit, even if nobody quoted them.
	f.date, f.clock = false, false
	f.before, f.after, f.scale = strings.TrimLeft(f.before, " "), strings.TrimRight(words, " "), f.scale-3*commas
	if !notWhole && f.scale == 0 && len(places) > 1 {
		f.pattern = places
	}
	return f, strings.TrimPrefix(code, ";")
}

func (format numberFormat) sectionFor(n float64) section {
	if last := len(format) - 1; last >= 0 && format[last].text {
		format = format[:last]
	}
	switch {
	case len(format) == 0:
		return section{}
	case format[0].condition != "":
		for _, f := range format {
			if f.condition == "" || holds(f.condition, n) {
				return f
			}
		}
		return section{}
	case n < 0 && len(format) > 1:
		return format[1]
	case n == 0 && len(format) > 2:
		return format[2]
	}
	return format[0]
}

// holds tests a condition such as ">=1000".
func holds(condition string, n float64) bool {
	bound := parseFloat(strings.TrimLeft(condition, "<>="))
	return n < bound && strings.Contains(condition, "<") || n > bound && strings.Contains(condition, ">") || n == bound && strings.Contains(condition, "=")
}
