package office

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// A numberFormat is what a cell's format says its number means. How it looks is
// left out: a date comes out in ISO 8601 and an amount unrounded and ungrouped,
// whatever the locale, so that neither can be misread.
type numberFormat struct {
	date, clock, elapsed, percent bool
	// digits is the width to pad to with zeros, as for a postal code.
	digits int
}

// readNumberFormats returns the format of each cell style.
func readNumberFormats(x *cursor) ([]numberFormat, error) {
	custom := map[string]string{}
	var formats []numberFormat
	for e := range x.descendants() {
		switch e.name {
		case "numFmt":
			custom[e.attr("numFmtId")] = e.attr("formatCode")
		case "cellXfs":
			for e := range x.descendants() {
				if e.name != "xf" {
					continue
				}
				code, ok := custom[e.attr("numFmtId")]
				if !ok {
					code = builtInFormat(e.attr("numFmtId"))
				}
				formats = append(formats, parseNumberFormat(code))
			}
		}
	}
	return formats, x.err
}

// builtInFormat returns a code that means the same as a format that files give only by number.
func builtInFormat(id string) string {
	switch n, _ := strconv.Atoi(id); { // nonsense is General
	case n == 9 || n == 10:
		return "0%"
	case n >= 18 && n <= 21, n == 32, n == 33, n == 45, n == 47:
		return "h:mm:ss"
	case n == 22:
		return "yyyy-mm-dd h:mm"
	case n == 46:
		return "[h]:mm:ss"
	case n >= 14 && n <= 17, n >= 27 && n <= 36, n >= 50 && n <= 58:
		return "yyyy-mm-dd"
	}
	return ""
}

func parseNumberFormat(code string) (f numberFormat) {
	if strings.Trim(code, "0") == "" {
		return numberFormat{digits: min(len(code), 32)}
	}
	var month bool
	for code = strings.ToLower(code); code != "" && code[0] != ';'; {
		c := code[0]
		switch code = code[1:]; c {
		case '"':
			_, code, _ = strings.Cut(code, `"`)
		case '\\', '_', '*':
			code = code[min(1, len(code)):]
		case '[':
			var inside string
			inside, code, _ = strings.Cut(code, "]")
			f.elapsed = f.elapsed || inside != "" && strings.Trim(inside, "hms") == ""
		case '%':
			f.percent = true
		case 'y', 'd':
			f.date = true
		case 'h', 's':
			f.clock = true
		case 'm':
			month = true
		}
	}
	f.date = f.date || month && !f.clock
	return f
}

// lastDay is 9999-12-31, after which Excel shows no date.
const lastDay = 2958465

func (f numberFormat) show(stored string, from1904 bool) string {
	n, err := strconv.ParseFloat(stored, 64)
	switch {
	case err != nil:
		return stored
	case (f.date || f.clock || f.elapsed) && n >= 0 && n <= lastDay:
		return f.showTime(n, from1904)
	case f.percent:
		return significant(n*100) + "%"
	case strings.Trim(stored, "0123456789") == "":
		return strings.Repeat("0", max(f.digits-len(stored), 0)) + stored
	}
	return significant(n)
}

// significant keeps the 15 digits that Excel does, which hides binary rounding.
func significant(n float64) string { return strconv.FormatFloat(n, 'g', 15, 64) }

func (f numberFormat) showTime(days float64, from1904 bool) string {
	const day = 24 * 60 * 60
	seconds := int64(math.Round(days * day))
	if f.elapsed {
		return strconv.FormatInt(seconds/3600, 10) + time.Unix(seconds, 0).UTC().Format(":04:05")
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
		return t.Format(time.TimeOnly)
	case !f.clock && seconds%day == 0:
		return t.Format(time.DateOnly)
	}
	return t.Format(time.DateTime)
}
