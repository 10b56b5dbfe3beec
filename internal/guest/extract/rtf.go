package extract

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/markdown"
	"cofferdam/internal/guest/extract/office"
)

// lostInRTF names what the control words stand for that pandoc does not follow.
var lostInRTF = map[string]string{
	"mmath": "formulas", "object": "embedded objects", "ffl": "choices in forms",
	"deleted": "tracked changes", "v": "hidden text", "clvmrg": "merged cells", "clmrg": "merged cells", "ilvl": "list levels",
}

// asidesInRTF name the groups that pandoc would drop, and that are moved to the end.
var asidesInRTF = map[string]string{
	"shptxt": "text box", "annotation": "comment",
	"header": "page header", "headerl": "page header", "headerr": "page header", "headerf": "page header",
	"footer": "page footer", "footerl": "page footer", "footerr": "page footer", "footerf": "page footer",
}

// sameInRTF gives, for a control word, one that pandoc follows. Without the
// words of lists, an item keeps the label that was saved with it.
var sameInRTF = map[string]string{
	"striked": `\strike`, "deleted": `\strike`, "up": `\super`, "dn": `\sub`, "ls": "", "ilvl": "", "listtext": "", "pntext": "",
	"nestcell": `;\tab`,
}

// codePages are those of RTF's \fcharset numbers.
var codePages = map[string]string{
	"77": "macintosh", "128": "cp932", "129": "euc-kr", "134": "gbk", "136": "big5", "161": "cp1253", "162": "cp1254",
	"163": "cp1258", "177": "cp1255", "178": "cp1256", "186": "cp1257", "204": "cp1251", "222": "windows-874", "238": "cp1250",
}

// An rtfGroup is what holds up to a closing brace.
type rtfGroup struct {
	// start is where its opening brace is in the output.
	start int
	font  string
	// standIns is how many characters follow a Unicode one, for readers that lack it.
	standIns int
	// address is that of the link that the group is in, and closing is written at its end.
	address, closing string
	// aside says what the group is, if it is to be moved.
	aside string
	// defines is set in the tables of fonts and styles, whose text is in no font.
	defines bool
}

// An rtfCopy spells an RTF file in the ways that pandoc reads right. Left to itself,
// pandoc takes every code page for the Western one, loses the letter after a
// Unicode character, and drops footnotes and the text of fields and of some links.
type rtfCopy struct {
	rest, out []byte
	groups    []rtfGroup
	codePage  string
	fontPages map[string]string
	// symbolFonts has the names of those that draw signs for letters.
	symbolFonts map[string]string
	usualFont   string
	asides      []string
	// lead is the first half of a character that takes two \u.
	lead rune
	lost []string
}

// plainerRTF returns the copy, and names what pandoc will lose even so.
func plainerRTF(source []byte) (plainer []byte, lost []string) {
	c := rtfCopy{rest: source, groups: []rtfGroup{{standIns: 1}}, codePage: "cp1252", fontPages: map[string]string{}, symbolFonts: map[string]string{}}
	for len(c.rest) > 0 {
		group, n := &c.groups[len(c.groups)-1], 1
		switch next := c.rest[0]; {
		case next == '{':
			c.groups = append(c.groups, rtfGroup{start: len(c.out), font: group.font, standIns: group.standIns, address: group.address, defines: group.defines})
		case next == '}':
			c.closeGroup(group)
		case next >= 0x80 || bytes.HasPrefix(c.rest, []byte(`\'`)) || next > ' ' && next != '\\' && c.symbolFont(group) != "":
			c.encoded(group)
			continue
		case next == '\\' && len(c.rest) > 1 && isLetter(rune(c.rest[1])):
			c.controlWord(group)
			continue
		case next == '\\':
			n = min(2, len(c.rest))
		}
		c.out, c.rest = append(c.out, c.rest[:n]...), c.rest[n:]
	}
	return c.out, c.lost
}

func (c *rtfCopy) closeGroup(group *rtfGroup) {
	const maxAsides = 2000 // each is compared with all before it
	c.text([]byte(group.closing))
	if group.aside != "" && len(c.asides) == maxAsides {
		c.lose("text boxes and comments after the first " + strconv.Itoa(maxAsides))
	} else if group.aside != "" {
		content := bytes.TrimPrefix(c.out[group.start+1:], []byte(`\*`))
		if aside := `\par\pard\plain [` + group.aside + `:]\par{` + string(content) + `\par}`; !slices.Contains(c.asides, aside) &&
			len(bytes.TrimSpace(rtfWords().ReplaceAll(content, nil))) > 0 {
			c.asides = append(c.asides, aside)
		}
		c.out = c.out[:group.start+1]
	}
	if c.groups = c.groups[:max(len(c.groups)-1, 1)]; len(c.groups) == 1 {
		c.out, c.asides = append(c.out, strings.Join(c.asides, "")...), nil
	}
}

func (c *rtfCopy) symbolFont(group *rtfGroup) string {
	if group.defines {
		return ""
	}
	return c.symbolFonts[group.font]
}

func (c *rtfCopy) lose(what string) {
	if what != "" && !slices.Contains(c.lost, what) {
		c.lost = append(c.lost, what)
	}
}

func (c *rtfCopy) controlWord(group *rtfGroup) {
	afterWord := bytes.TrimLeftFunc(c.rest[1:], isLetter)
	afterNumber := bytes.TrimLeft(bytes.TrimPrefix(afterWord, []byte("-")), "0123456789")
	word, number := string(c.rest[1:len(c.rest)-len(afterWord)]), string(afterWord[:len(afterWord)-len(afterNumber)])
	c.rest = bytes.TrimPrefix(afterNumber, []byte(" "))
	n, _ := strconv.Atoi(number) // none is zero
	if number != "0" {
		c.lose(lostInRTF[word])
	}
	spelling := `\` + word + number
	switch word {
	case "u":
		c.unicode(rune(uint16(n)), group)
		return
	case "uc":
		group.standIns = n
	case "deff":
		group.font, c.usualFont = number, number
	case "f":
		group.font = number
	case "plain":
		group.font = c.usualFont
	case "fonttbl", "stylesheet", "info", "pict", "fldinst":
		group.defines = true
	case "fcharset":
		const signs = 2
		if c.fontPages[group.font] = codePages[number]; n == signs {
			entry, _, _ := bytes.Cut(c.rest[:min(len(c.rest), 256)], []byte(";"))
			c.symbolFonts[group.font] = strings.TrimSpace(string(rtfWords().ReplaceAll(entry, nil)))
		}
	case "ansicpg":
		c.codePage = "cp" + number
	case "bin": // a picture's bytes
		c.rest = c.rest[min(max(n, 0), len(c.rest)):]
		return
	case "footnote":
		c.out, spelling = bytes.TrimSuffix(c.out, []byte(`\*`)), `\footnote\plain`
	case "field":
		instruction, _, _ := bytes.Cut(c.rest[:min(len(c.rest), 1024)], []byte(`\fldrslt`))
		_, link, _ := bytes.Cut(instruction, []byte("HYPERLINK"))
		group.address, group.closing = "", unsavedResult(instruction)
		if parts := bytes.Split(link, []byte(`"`)); len(parts) > 2 && !bytes.Contains(parts[0], []byte(`\\l`)) {
			group.address = string(bytes.ToValidUTF8(parts[1], nil))
		}
		return
	case "fldrslt":
		if group.address != "" {
			c.out, group.closing = append(c.out, '['), "]("+markdown.Destination(group.address)+")"
		}
		return
	case "mmath", "object":
		if len(c.out)-group.start <= len(`{\*`) {
			c.out = slices.Insert(c.out, group.start, []byte(map[string]string{"mmath": "{ [formula left out] }", "object": "{ [embedded object] }"}[word])...)
			group.start = 0
		}
	default:
		if aside := asidesInRTF[word]; aside != "" && group.start > 0 && len(c.out)-group.start <= len("{\r\n\\*") {
			group.aside = aside
			return
		}
		if same, ok := sameInRTF[word]; ok && same == "" {
			return
		} else if ok && number == "0" {
			spelling = map[bool]string{true: `\strike0`, false: `\nosupersub`}[same == `\strike`]
		} else if ok {
			spelling = same
		}
	}
	c.out = append(append(c.out, spelling...), ' ')
}

// These are compiled on first use, since every box starts the agent.
var (
	rtfWords    = lazily(`\{\\\*[^}]*\}|\\[a-z]+-?\d*|[{}\r\n]`)
	symbolField = lazily(`SYMBOL (\d{1,5}) \\\\f "([^"]+)"`)
	tickState   = lazily(`\\ff(def)?res[01]\b`)
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// unsavedResult returns what a field shows, if Word does not save that as text.
func unsavedResult(instruction []byte) string {
	if m := symbolField().FindSubmatch(instruction); m != nil {
		code, _ := strconv.Atoi(string(m[1])) // it is digits
		return office.Symbols(string(m[2]), string(rune(code)))
	} else if !bytes.Contains(instruction, []byte("FORMCHECKBOX")) {
		return ""
	}
	// A tick that nobody has touched has neither 0 nor 1, and shows its default.
	if bytes.HasSuffix(tickState().Find(instruction), []byte("1")) {
		return "[x]"
	}
	return "[ ]"
}

func (c *rtfCopy) unicode(r rune, group *rtfGroup) {
	for standIns := group.standIns; standIns > 0 && len(c.rest) > 0; standIns-- {
		if bytes.HasPrefix(c.rest, []byte(`\'`)) {
			c.rest = c.rest[min(len(`\'00`), len(c.rest)):]
		} else if c.rest[0] != '\\' && c.rest[0] != '{' && c.rest[0] != '}' {
			c.rest = c.rest[1:]
		}
	}
	switch {
	case utf16.IsSurrogate(r) && c.lead == 0:
		c.lead = r
		return
	case utf16.IsSurrogate(r):
		r = utf16.DecodeRune(c.lead, r)
	}
	c.lead = 0
	if font := c.symbolFont(group); font != "" && unicode.Is(unicode.Co, r) {
		c.text([]byte(office.Symbols(font, string(r))))
		return
	}
	c.text([]byte(string(r)))
}

// encoded decodes a series of bytes in the font's code page.
func (c *rtfCopy) encoded(group *rtfGroup) {
	var raw []byte
	for len(c.rest) > 0 {
		if b := c.rest[0]; bytes.HasPrefix(c.rest, []byte(`\'`)) {
			digits := c.rest[2:min(4, len(c.rest))]
			n, _ := strconv.ParseUint(string(digits), 16, 8) // nonsense is zero
			raw, c.rest = append(raw, byte(n)), c.rest[2+len(digits):]
		} else if b != '\\' && b != '{' && b != '}' { // it may be the second half of a character
			if c.rest = c.rest[1:]; b != '\r' && b != '\n' {
				raw = append(raw, b)
			}
		} else {
			break
		}
	}
	if font := c.symbolFont(group); font != "" {
		for _, b := range raw {
			c.text([]byte(office.Symbols(font, string(rune(b)))))
		}
		return
	}
	page, ok := charset.Lookup(cmp.Or(c.fontPages[group.font], c.codePage))
	if !ok {
		page, _ = charset.Lookup("cp1252")
	}
	text, _ := page.NewDecoder().Decode(raw, true)
	c.text(text)
}

func (c *rtfCopy) text(text []byte) {
	for _, b := range text {
		if b == '\\' || b == '{' || b == '}' {
			c.out = append(c.out, '\\')
		}
		c.out = append(c.out, b)
	}
}
