package webpage

import (
	"strconv"
	"strings"

	input "github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/css"
)

// offScreen is a distance, in any unit, that only serves to hide something.
const offScreen = -999

// A style is CSS declarations, in lower case and without "!important".
type style []declaration

type declaration struct{ property, value string }

func newCSSParser(text string, inline bool) *css.Parser {
	return css.NewParser(input.NewInputString(text), inline)
}

// parseStyle reads a style attribute.
func parseStyle(text string) (s style) {
	for p := newCSSParser(text, true); ; {
		if grammar, _, property := p.Next(); grammar == css.DeclarationGrammar {
			s.add(property, p.Values())
		} else if grammar == css.ErrorGrammar && !p.HasParseError() {
			return s
		}
	}
}

func (s *style) add(property []byte, tokens []css.Token) {
	value, _, _ := strings.Cut(joinTokens(tokens), "!")
	*s = append(*s, declaration{string(property), strings.ToLower(strings.TrimSpace(value))})
}

func joinTokens(tokens []css.Token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.Write(t.Data)
	}
	return text.String()
}

// splitTokens cuts at each token of one type that is not in parentheses.
func splitTokens(tokens []css.Token, at css.TokenType) (parts [][]css.Token) {
	from, depth := 0, 0
	for i, t := range tokens {
		switch {
		case t.TokenType == css.FunctionToken || t.TokenType == css.LeftParenthesisToken:
			depth++
		case t.TokenType == css.RightParenthesisToken:
			depth--
		case t.TokenType == at && depth == 0:
			parts, from = append(parts, tokens[from:i]), i+1
		}
	}
	return append(parts, tokens[from:])
}

// hides reports whether s makes an element's text invisible. leaf
// says that it holds only text: a wrapper may start out transparent for a fade,
// or set a font size of zero that its children set again.
func (s style) hides(leaf bool) bool {
	var flat, clipped bool
	var color, background string
	for _, d := range s {
		switch value := d.value; d.property {
		case "display":
			if value == "none" {
				return true
			}
		case "visibility":
			if value == "hidden" || value == "collapse" {
				return true
			}
		case "opacity", "font-size":
			if n, ok := number(value); leaf && ok && n == 0 {
				return true
			}
		case "left", "top", "text-indent", "margin-left":
			if n, ok := number(value); ok && n <= offScreen {
				return true
			}
		case "height", "max-height", "width":
			n, ok := number(value)
			flat = flat || ok && (n == 0 || value == "1px")
		case "overflow":
			clipped = value == "hidden"
		case "color":
			color = value
		case "background", "background-color":
			background = value
		}
	}
	return leaf && (flat && clipped || color == "transparent" && background == "" || color != "" && color == background && color != "inherit")
}

// number reads a CSS length, whatever its unit.
func number(value string) (float64, bool) {
	value = strings.TrimRight(value, "abcdefghijklmnopqrstuvwxyz%")
	if value == "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(value, 64)
	return n, err == nil
}
