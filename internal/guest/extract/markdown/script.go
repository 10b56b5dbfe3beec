package markdown

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Script returns the marks to put around raised ("^") or lowered ("_") text that
// is followed by next. Parentheses are left off only where the end is plain to
// see: 10^6 and H_2O, but x^(n+1) and 2^(3)4.
func Script(sign, text, next string) (opening, closing string) {
	following, size := utf8.DecodeRuneInString(next)
	goesOn := unicode.IsNumber(following) || (following == '.' || following == ',') && len(next) > size && isDigit(next[size])
	digits := strings.TrimLeft(text, "-−+")
	isNumber := digits != "" && isDigit(digits[len(digits)-1]) && strings.Trim(digits, "0123456789.") == ""
	if !goesOn && (isNumber || utf8.RuneCountInString(text) == 1 && !unicode.IsLetter(following)) {
		return sign, ""
	}
	return sign + "(", ")"
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
