package config

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// unseen are the characters that take no room, and that no name or pattern needs.
// The joiners are not among them: Persian and emoji are spelled with those.
const unseen = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"

// pastedAs names a character that web pages, chats and word processors put in the
// place of a plain one, with the cure. It returns nothing for any other.
func pastedAs(r rune) string {
	var name, cure string
	switch {
	case r < utf8.RuneSelf:
		return ""
	case r == '\u00a0' || r == '\u202f' || r == '\u2007':
		name, cure = "a no-break space", "type a plain space instead"
	case unicode.IsSpace(r):
		name, cure = "a typographic space or line break", "type a plain one instead"
	case r == '\u200b':
		name, cure = "an invisible zero-width space", "delete it"
	case r == '\ufeff':
		name, cure = "an invisible byte order mark", "delete it"
	case r == '\u00ad':
		name, cure = "an invisible soft hyphen", "delete it"
	case unicode.In(r, unicode.Cf, unicode.Cc, unicode.Variation_Selector):
		name, cure = "an invisible character", "delete it"
	case unicode.Is(unicode.Quotation_Mark, r) || strings.ContainsRune("′″´", r):
		name, cure = "the typographic (curly) quote "+string(r), `type a straight " instead`
	case unicode.Is(unicode.Dash, r):
		name, cure = "the typographic dash "+string(r), "type a plain - instead"
	case r == '…':
		name, cure = "an ellipsis", "write out what it stands for"
	case r >= '！' && r <= '～':
		name, cure = "the full-width "+string(r), "type a plain "+string(r-'！'+'!')+" instead"
	default:
		return ""
	}
	return fmt.Sprintf("%s (%U); %s", name, r, cure)
}

// explainSyntax words a fault at a byte of a line. The decoder's own complaint
// would name only the first byte of the character that it stopped at.
func explainSyntax(text []byte, number, column int, complaint string) string {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return "the file is in UTF-16, as Windows PowerShell writes it; save it as UTF-8"
	}
	lines := strings.Split(string(text), "\n")
	line := lines[min(max(number, 1), len(lines))-1]
	if !utf8.ValidString(line) {
		return "this line is not in UTF-8; save the file as UTF-8"
	}
	var elsewhere string
	for at, r := range line {
		what, place := pastedAs(r), utf8.RuneCountInString(line[:at])+1
		switch here := at < column && column <= at+utf8.RuneLen(r); {
		case here && what != "":
			return fmt.Sprintf("column %d has %s", place, what)
		case here && r >= utf8.RuneSelf:
			return fmt.Sprintf(`column %d has %c (%U), which TOML takes only in "quotes"`, place, r, r)
		case what != "" && elsewhere == "":
			elsewhere = fmt.Sprintf(". Column %d has %s", place, what)
		}
	}
	return complaint + elsewhere
}

// unseenIn finds a value that looks right and would match nothing, such as a deny
// pattern with a zero-width space. One that text spells as an escape is meant.
func unseenIn(text []byte, key []string, value any) (where, what string) {
	var inner []any
	switch value := value.(type) {
	case string:
		for _, r := range value {
			if strings.ContainsRune(unseen, r) && bytes.ContainsRune(text, r) {
				return strings.Join(key, "."), fmt.Sprintf(`%s, or write it as \u%04X if it is meant`, pastedAs(r), r)
			}
		}
	case []any:
		inner = value
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if where, what = unseenIn(text, append(slices.Clip(key), name), value[name]); what != "" {
				return where, what
			}
		}
	}
	for _, item := range inner {
		if where, what = unseenIn(text, key, item); what != "" {
			return where, what
		}
	}
	return "", ""
}
