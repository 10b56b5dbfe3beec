package office

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A symbol font draws something else in the place of each letter. Files store
// either the letter or the private character that is privateBase above it.
const privateBase = 0xF000

// The Symbol font from 0x20 and from 0xA0, as far as it holds whole characters.
const (
	symbolLow  = " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
	symbolHigh = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭"
)

// symbolRanges holds each font's known characters, in series under their first codes.
var symbolRanges = map[string]map[rune]string{
	"symbol": {0x20: symbolLow, 0xA0: symbolHigh},
	"wingdings": {
		0x21: "✏✂", 0x28: "☎", 0x2A: "✉", 0x36: "⌛", 0x43: "👍👎☜☞☝☟", 0x4A: "☺😐☹", 0x4E: "☠", 0x51: "✈☼", 0x54: "❄",
		0x6C: "●❍■☐☐❑❒⬧⧫◆❖⬥☒", 0x80: "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿", 0x9E: "·•▪○", 0xA4: "◉", 0xA7: "▪☐", 0xAB: "★",
		0xD8: "➢", 0xDF: "←→↑↓↖↗↙↘←→↑↓", 0xEF: "⇦⇨⇧⇩⬄⇳", 0xFB: "✗✓☒☑",
	},
	"wingdings 2":  {0x4F: "✗✓☒☑☒☒", 0xA3: "☐"},
	"wingdings 3":  {0x70: "▲▼"},
	"webdings":     {0x61: "✓", 0x63: "☐", 0x72: "✗"},
	"marlett":      {0x61: "✓✓", 0x72: "✗"},
	"zapfdingbats": {0x33: "✓✔✕✖✗✘", 0x48: "★", 0x6C: "●❍■"},
	"mt extra":     {},
}

// symbol returns the character at code in a font, or a mark that names both.
func symbol(font string, code rune) string {
	if code >= privateBase && code <= privateBase+0xFF {
		code -= privateBase
	}
	if code > 0xFF || code <= ' ' {
		return string(code)
	}
	for first, series := range symbolRanges[strings.ToLower(font)] {
		if at := int(code - first); at >= 0 && at < utf8.RuneCountInString(series) {
			return string([]rune(series)[at])
		}
	}
	return labelled("symbol", fmt.Sprintf("%s 0x%02X", font, code))
}

// Symbols returns what text shows in a font that has signs in the places of letters.
func Symbols(font, text string) string { return mapSymbols(font, text, 0) }

// inFont returns what text shows in a font.
func inFont(font, text string) string {
	if font == "" || symbolRanges[strings.ToLower(font)] == nil {
		return text
	}
	return Symbols(font, text)
}

func privateInFont(font, text string) string { return mapSymbols(font, text, privateBase) }

func mapSymbols(font, text string, from rune) string {
	var out strings.Builder
	for _, r := range text {
		if r >= from {
			out.WriteString(symbol(font, r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
