// Package mathml writes MathML as TeX, for a reader and not for a typesetter:
// symbols stay the Unicode characters that they are. It trusts nothing in its input.
package mathml

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html"
)

// TeX returns the source of a <math> element if it carries one, and else its translation.
func TeX(math *html.Node) string {
	if parts := children(math); len(parts) == 1 && name(parts[0]) == "semantics" {
		if tex := source(parts[0]); tex != "" {
			return tex
		}
	}
	if tex := source(math); tex != "" {
		return tex
	}
	// Some pages put a spoken reading or a mere label in alttext.
	alt, tex := attr(math, "alttext", ""), convert(math)
	if tex == "" || strings.ContainsAny(alt, `\^_`) {
		return alt
	}
	return tex
}

// source returns the TeX that one of n's children gives for it.
func source(n *html.Node) string {
	for _, c := range children(n) {
		if name(c) == "annotation" && strings.Contains(strings.ToLower(strings.ReplaceAll(attr(c, "encoding", "tex"), "text/", "")), "tex") {
			return text(c)
		}
	}
	return ""
}

func convert(n *html.Node) string {
	if n.Type == html.TextNode {
		return symbols(n.Data)
	}
	switch name(n) {
	case "annotation", "annotation-xml", "none", "mprescripts", "malignmark", "maligngroup":
		return ""
	case "mphantom", "mspace":
		return `\ `
	case "mi", "mn", "mo", "ci", "cn", "csymbol":
		return token(n)
	case "mtext":
		return `\text{` + rawText(n) + `}`
	case "ms":
		return `\text{"` + rawText(n) + `"}`
	case "mglyph":
		return `\text{` + attr(n, "alt", "?") + `}`
	}
	var parts []string
	for _, c := range children(n) {
		parts = append(parts, convert(c))
	}
	return layout(n, parts)
}

// layout puts the converted children of n together.
func layout(n *html.Node, parts []string) string {
	part := func(i int) string {
		if i < len(parts) {
			return parts[i]
		}
		return ""
	}
	switch name(n) {
	case "math", "mrow", "mstyle", "mpadded", "mtd", "merror":
		return row(parts)
	case "semantics", "maction":
		return part(0)
	case "mfrac":
		if strings.Trim(attr(n, "linethickness", "1"), "0.ptxem") == "" {
			return "{" + part(0) + ` \atop ` + part(1) + "}"
		}
		return `\frac{` + part(0) + "}{" + part(1) + "}"
	case "msqrt":
		return `\sqrt{` + row(parts) + "}"
	case "mroot":
		return `\sqrt[` + part(1) + "]{" + part(0) + "}"
	case "msup":
		return base(part(0)) + script("^", part(1))
	case "msub":
		return base(part(0)) + script("_", part(1))
	case "msubsup", "munderover":
		return base(part(0)) + script("_", part(1)) + script("^", part(2))
	case "mover":
		return stack(part(0), part(1), "over", "^")
	case "munder":
		return stack(part(0), part(1), "under", "_")
	case "mmultiscripts":
		return multiscripts(children(n), parts)
	case "mfenced":
		separator, _ := utf8.DecodeRuneInString(strings.TrimSpace(attr(n, "separators", ",")) + " ")
		return symbols(attr(n, "open", "(")) + strings.Join(parts, string(separator)) + symbols(attr(n, "close", ")"))
	case "menclose":
		return enclosure(attr(n, "notation", "longdiv")) + "{" + row(parts) + "}"
	case "mtable":
		return `\begin{matrix}` + strings.Join(parts, ` \\ `) + `\end{matrix}`
	case "mtr", "mlabeledtr":
		return strings.Join(parts, " & ")
	case "apply":
		return part(0) + "(" + strings.Join(parts[min(1, len(parts)):], ", ") + ")"
	}
	// Content MathML, and whatever else, keeps its name and its parts.
	if len(parts) == 0 {
		return `\operatorname{` + name(n) + "}"
	}
	return `\operatorname{` + name(n) + "}(" + strings.Join(parts, ", ") + ")"
}

// row keeps two numbers apart, and a command from the letter after it.
func row(parts []string) string {
	var b strings.Builder
	previous := ""
	for _, p := range parts {
		if p == "" {
			continue
		}
		last, _ := utf8.DecodeLastRuneInString(previous)
		first, _ := utf8.DecodeRuneInString(p)
		if unicode.IsDigit(last) && unicode.IsDigit(first) || unicode.IsLetter(last) && unicode.IsLetter(first) && strings.Contains(previous, `\`) {
			b.WriteByte(' ')
		}
		b.WriteString(p)
		previous = p
	}
	return b.String()
}

func token(n *html.Node) string {
	var pieces []string
	for _, c := range children(n) {
		pieces = append(pieces, convert(c))
	}
	s := strings.Join(pieces, " ")
	switch variant := attr(n, "mathvariant", ""); {
	case variant == "double-struck":
		return `\mathbb{` + s + "}"
	case strings.Contains(variant, "script"):
		return `\mathcal{` + s + "}"
	case strings.Contains(variant, "fraktur"):
		return `\mathfrak{` + s + "}"
	case strings.Contains(variant, "bold"):
		return `\mathbf{` + s + "}"
	case len(s) > 1 && strings.IndexFunc(s, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }) < 0:
		return `\mathrm{` + s + "}"
	}
	return s
}

// symbols escapes what TeX would take for structure, and spells out or drops the invisible operators.
func symbols(s string) string {
	var b strings.Builder
	for _, r := range strings.Join(strings.Fields(s), " ") {
		switch r {
		case '{', '}', '$', '%', '#', '&', '_':
			b.WriteString(`\` + string(r))
		case '\\':
			b.WriteString(`\backslash `)
		case '\u2061', '\u2062', '\u200b':
		case '\u2063':
			b.WriteByte(',')
		case '\u2064':
			b.WriteByte('+')
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// base groups what a script belongs to, unless that is one thing.
func base(s string) string {
	if utf8.RuneCountInString(s) == 1 || s != "" && strings.Trim(s, "0123456789.") == "" ||
		strings.HasPrefix(s, `\math`) && strings.IndexByte(s, '}') == len(s)-1 {
		return s
	}
	return "{" + s + "}"
}

func script(sign, s string) string {
	if s == "" {
		return ""
	}
	return sign + "{" + s + "}"
}

// stack sets mark over or under s: as an accent, as an operator's limit, or else just there.
func stack(s, mark, side, sign string) string {
	switch mark {
	case "¯", "‾", "―", `\_`, "\u0304", "\u0305", "\u0332":
		return `\` + side + "line{" + s + "}"
	case "⏞", "⏟":
		return `\` + side + "brace{" + s + "}"
	}
	accents := map[string]string{"^": "hat", "ˆ": "hat", "\u0302": "hat", "~": "tilde", "˜": "tilde", "\u0303": "tilde",
		"→": "vec", "\u20d7": "vec", "˙": "dot", "\u0307": "dot", "¨": "ddot", "\u0308": "ddot"}
	switch accent := accents[mark]; {
	case accent != "" && side == "over":
		return `\` + accent + "{" + s + "}"
	case strings.HasPrefix(s, `\mathrm`) || utf8.RuneCountInString(s) == 1 && strings.ContainsAny(s, "∑∏∐∫∮⋃⋂⋀⋁"):
		return base(s) + script(sign, mark)
	}
	return `\` + side + "set{" + mark + "}{" + s + "}"
}

func multiscripts(elements []*html.Node, parts []string) string {
	if len(parts) == 0 {
		return ""
	}
	var after, before string
	side, lower := &after, true
	for i := 1; i < len(parts); i++ {
		switch {
		case name(elements[i]) == "mprescripts":
			before, side, lower = "{}", &before, true
		case lower:
			*side, lower = *side+script("_", parts[i]), false
		default:
			*side, lower = *side+script("^", parts[i]), true
		}
	}
	return before + base(parts[0]) + after
}

func enclosure(notation string) string {
	switch {
	case strings.Contains(notation, "strike"):
		return `\cancel`
	case notation == "radical":
		return `\sqrt`
	case notation == "top":
		return `\overline`
	}
	return `\enclose{` + notation + "}"
}
