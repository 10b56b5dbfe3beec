package office

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// formula returns an Office formula (OMML) as TeX between dollar signs. It is for
// a reader, so symbols stay the Unicode characters that they are.
func formula(n *node) string {
	fence := "$"
	if n.name == "oMathPara" {
		fence = "$$"
	}
	return enclose(oneLine(tex(n)), [2]string{fence, fence})
}

func tex(n *node) string {
	if n == nil || strings.HasSuffix(n.name, "Pr") {
		return ""
	}
	part := func(name string) string { return tex(n.child(name)) }
	property := func(name, usual string) string {
		if p := n.child(n.name + "Pr").child(name); p != nil {
			return p.attr("val")
		}
		return usual
	}
	switch n.name {
	case "del", "moveFrom":
		return ""
	case "r":
		return mathRun(n)
	case "f":
		if property("type", "") == "noBar" {
			return "{" + part("num") + ` \atop ` + part("den") + "}"
		}
		return `\frac{` + part("num") + "}{" + part("den") + "}"
	case "sSup", "sSub", "sSubSup":
		return texBase(part("e")) + texScript("_", part("sub")) + texScript("^", part("sup"))
	case "sPre":
		return "{}" + texScript("_", part("sub")) + texScript("^", part("sup")) + part("e")
	case "rad":
		if degree := part("deg"); degree != "" && !n.child("radPr").child("degHide").set() {
			return `\sqrt[` + degree + "]{" + part("e") + "}"
		}
		return `\sqrt{` + part("e") + "}"
	case "nary":
		return cmp.Or(property("chr", ""), "∫") + texScript("_", part("sub")) + texScript("^", part("sup")) + " {" + part("e") + "}"
	case "d":
		return texEscape(property("begChr", "(")) + texJoin(n, "e", cmp.Or(property("sepChr", "|"), " ")) + texEscape(property("endChr", ")"))
	case "func":
		return part("fName") + " " + texBase(part("e"))
	case "limLow":
		return `\underset{` + part("lim") + "}{" + part("e") + "}"
	case "limUpp":
		return `\overset{` + part("lim") + "}{" + part("e") + "}"
	case "acc":
		return accent(property("chr", "\u0302")) + "{" + part("e") + "}"
	case "bar":
		if property("pos", "") == "top" {
			return `\overline{` + part("e") + "}"
		}
		return `\underline{` + part("e") + "}"
	case "groupChr":
		if property("pos", "") == "top" {
			return `\overset{` + property("chr", "⏞") + "}{" + part("e") + "}"
		}
		return `\underset{` + property("chr", "⏟") + "}{" + part("e") + "}"
	case "borderBox":
		for _, stroke := range []string{"strikeH", "strikeV", "strikeBLTR", "strikeTLBR"} {
			if n.child("borderBoxPr").child(stroke).set() {
				return `\cancel{` + part("e") + "}"
			}
		}
		return `\boxed{` + part("e") + "}"
	case "phant":
		if show := n.child("phantPr").child("show"); show != nil && !show.on() {
			return `\ `
		}
		return part("e")
	case "m":
		return `\begin{matrix}` + texJoin(n, "mr", ` \\ `) + `\end{matrix}`
	case "mr":
		return texJoin(n, "e", " & ")
	case "eqArr":
		return `\begin{aligned}` + texJoin(n, "e", ` \\ `) + `\end{aligned}`
	case "oMathPara":
		return texJoin(n, "oMath", ` \\ `)
	case "oMath", "e", "num", "den", "sub", "sup", "deg", "lim", "fName", "ins", "moveTo",
		"bookmarkStart", "bookmarkEnd", "proofErr", "commentRangeStart", "commentRangeEnd":
		return texRow(n, "")
	}
	return " " + texRow(n, " ") + " "
}

// texRow keeps a digit off the end of a script, where x^2 and 3 would read as x^23.
func texRow(n *node, separator string) string {
	var row strings.Builder
	scripted := false
	for _, c := range n.children {
		s := tex(c)
		if s == "" {
			continue
		}
		if first, _ := utf8.DecodeRuneInString(s); scripted && (unicode.IsLetter(first) || unicode.IsDigit(first)) || row.Len() > 0 && c.name != "r" && unicode.IsDigit(first) {
			row.WriteByte(' ')
		}
		row.WriteString(s + separator)
		scripted = strings.HasPrefix(c.name, "sSu")
	}
	return row.String()
}

func texJoin(n *node, name, separator string) string {
	var parts []string
	for part := range n.all(name) {
		parts = append(parts, tex(part))
	}
	return strings.Join(parts, separator)
}

func mathRun(r *node) string {
	var text, command string
	var format runFormat
	for _, c := range r.children {
		switch c.name {
		case "rPr": // there may be two: the formula's, and the document's
			format = runFormatOf(c).over(format)
			alphabets := map[string]string{"double-struck": `\mathbb`, "script": `\mathcal`, "fraktur": `\mathfrak`}
			if command = cmp.Or(command, alphabets[c.child("scr").get("val")]); c.child("nor").set() {
				command = `\text`
			}
		case "t":
			text += format.letters(c.text())
		case "sym":
			text += symbolOf(c.element)
		case "br", "tab":
			text += " "
		}
	}
	if text = texEscape(text); format.hidden == on || text == "" {
		return ""
	}
	if command != "" {
		text = command + "{" + text + "}"
	}
	if script := format.look().script; script != "" {
		text = script + "{" + text + "}"
	}
	if format.look().struck {
		text = `\cancel{` + text + "}"
	}
	return text
}

func symbolOf(sym element) string {
	code, _ := strconv.ParseInt(sym.attr("char"), 16, 32)
	return symbol(sym.attr("font"), max(rune(code), ' '))
}

func texEscape(s string) string {
	var out strings.Builder
	for _, r := range s {
		switch {
		case r == '\\':
			out.WriteString(`\backslash `)
		case strings.ContainsRune("{}$%#_", r):
			out.WriteString(`\` + string(r))
		case r >= '\u2061' && r <= '\u2064': // operators that are not drawn
			out.WriteByte(' ')
		case r != '\u200b':
			out.WriteRune(r)
		}
	}
	return out.String()
}

// texBase groups what is more than one symbol, number or bracket.
func texBase(s string) string {
	bracket := strings.HasPrefix(s, "(") && strings.IndexByte(s, ')') == len(s)-1
	if utf8.RuneCountInString(s) == 1 || bracket || s != "" && strings.Trim(s, "0123456789") == "" {
		return s
	}
	return "{" + s + "}"
}

func texScript(sign, s string) string {
	switch utf8.RuneCountInString(s) {
	case 0:
		return ""
	case 1:
		return sign + s
	}
	return sign + "{" + s + "}"
}

func accent(mark string) string {
	names := map[string]string{
		"\u0300": `\grave`, "\u0301": `\acute`, "\u0302": `\hat`, "\u0303": `\tilde`, "\u0304": `\bar`, "\u0305": `\bar`, "‾": `\bar`,
		"\u0307": `\dot`, "\u0308": `\ddot`, "\u030c": `\check`, "\u20d7": `\vec`,
	}
	return cmp.Or(names[mark], `\overset{`+mark+"}")
}
