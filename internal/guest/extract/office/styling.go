package office

import (
	"cmp"
	"strconv"
	"strings"
)

// listLevels is how many levels a Word list has.
const listLevels = 9

// A paragraphFormat is what matters of a paragraph's properties, or a style's.
type paragraphFormat struct {
	style   string
	heading int
	list    string
	level   int
	// bullet is the element that chooses the mark on a slide.
	bullet     element
	bulletFont string
}

func readParagraphFormat(x *cursor, pPr element) (f paragraphFormat) {
	f.level = listLevel(pPr.attr("lvl"))
	for e := range x.descendants() {
		switch e.name {
		case "pStyle":
			f.style = e.attr("val")
		case "numId":
			f.list = e.attr("val")
		case "ilvl":
			f.level = listLevel(e.attr("val"))
		case "outlineLvl":
			if n, err := strconv.Atoi(e.attr("val")); err == nil && n >= 0 && n < listLevels {
				f.heading = n + 1
			}
		case "buNone", "buChar", "buBlip", "buAutoNum":
			f.bullet = e
		case "buFont":
			f.bulletFont = e.attr("typeface")
		case "pPrChange":
			x.skip()
		}
	}
	return f
}

func listLevel(s string) int {
	n, _ := strconv.Atoi(s) // nonsense is the top level
	return min(max(n, 0), listLevels-1)
}

// styling is a document's styles and lists. Its zero value has none.
type styling struct {
	styles map[string]paragraphFormat
	runs   map[string]runFormat
	lists  map[string]*list
}

// A list is how items are labelled at each level, and how many there have been.
type list [listLevels]struct {
	format, pattern, font string
	start, count          int
	// legal shows the levels above as plain numbers, and endless never starts again.
	legal, endless bool
}

func (s *styling) readStyles(x *cursor) error {
	s.styles, s.runs = map[string]paragraphFormat{}, map[string]runFormat{}
	for style := range x.descendants() {
		if style.name != "style" {
			continue
		}
		var f paragraphFormat
		var name, basedOn string
		for e := range x.descendants() {
			switch e.name {
			case "name":
				name = e.attr("val")
			case "basedOn":
				basedOn = e.attr("val")
			case "pPr":
				f = readParagraphFormat(x, e)
			case "rPr":
				s.runs[style.attr("styleId")] = readRunFormat(x, e)
			case "tblStylePr":
				x.skip()
			}
		}
		f.style, f.heading = basedOn, cmp.Or(f.heading, headingByName(name))
		s.styles[style.attr("styleId")] = f
	}
	return x.err
}

// headingByName knows the built-in styles, whose names are English in every locale.
func headingByName(name string) int {
	name = strings.ToLower(name)
	if name == "title" {
		return 1
	}
	if digit, ok := strings.CutPrefix(name, "heading"); ok {
		n, _ := strconv.Atoi(strings.TrimSpace(digit)) // zero is no heading
		return max(n, 0)
	}
	return 0
}

func (s *styling) readLists(x *cursor) error {
	s.lists = map[string]*list{}
	templates := map[string]*list{}
	// A template may only point to a list style, which another one defines.
	linked, defined := map[*list]string{}, map[string]*list{}
	var current *list
	var id string
	var level int
	for e := range x.descendants() {
		value := e.attr("val")
		switch {
		case e.name == "abstractNum":
			current = &list{}
			templates[e.attr("abstractNumId")] = current
		case e.name == "num":
			id, current = e.attr("numId"), nil
		case e.name == "abstractNumId":
			// Lists of one template count on together, unless one is told to start again.
			s.lists[id] = cmp.Or(defined[linked[templates[value]]], templates[value])
		case e.name == "lvlOverride" && s.lists[id] != nil:
			own := *s.lists[id]
			current, s.lists[id], level = &own, &own, listLevel(e.attr("ilvl"))
		case current == nil:
		case e.name == "lvl":
			level = listLevel(e.attr("ilvl"))
		case e.name == "numStyleLink":
			linked[current] = value
		case e.name == "styleLink" && value != "":
			defined[value] = current
		case e.name == "isLgl":
			current[level].legal = e.on()
		case e.name == "lvlRestart":
			current[level].endless = value == "0"
		case e.name == "rFonts":
			current[level].font = e.attr("ascii")
		case e.name == "numFmt":
			current[level].format = value
		case e.name == "lvlText":
			current[level].pattern = value
		case e.name == "start" || e.name == "startOverride":
			current[level].start, _ = strconv.Atoi(value) // nonsense starts at zero, as no value does
		}
	}
	return x.err
}

// maxAncestors ends the search, as styles can be based on each other in a circle.
const maxAncestors = 8

// completeRun fills in what f leaves to its own style, and then to its paragraph's.
func (s *styling) completeRun(f runFormat, paragraphStyle string) runFormat {
	for _, id := range [...]string{f.style, paragraphStyle} {
		for n := 0; id != "" && n < maxAncestors; n++ {
			f, id = f.over(s.runs[id]), s.styles[id].style
		}
	}
	return f
}

// complete fills in what f leaves to its style, and that to the one it is based on.
func (s *styling) complete(f paragraphFormat) paragraphFormat {
	for id, n := f.style, 0; id != "" && n < maxAncestors; n++ {
		style, ok := s.styles[id]
		if !ok {
			style.heading = headingByName(id)
		}
		f.heading = cmp.Or(f.heading, style.heading)
		if f.list == "" {
			f.list, f.level = style.list, max(f.level, style.level)
		}
		id = style.style
	}
	return f
}

// label counts a paragraph into its list, if it is in one, and returns the label
// that Word shows before it, such as "2.1 " or "(a) ".
func (s *styling) label(f paragraphFormat) (label, indent string) {
	if f.list == "" || f.list == "0" {
		return "", ""
	}
	indent = strings.Repeat("   ", f.level)
	l := s.lists[f.list]
	if l == nil {
		return "- ", indent
	} else if label = l.label(f.level); label == "" {
		return "", ""
	}
	return label, indent
}

// label counts an item at a level, and returns its label if it has one.
func (l *list) label(at int) string {
	if l[at].format == "bullet" {
		return bullet(inFont(l[at].font, l[at].pattern))
	}
	l[at].count++
	for deeper := at + 1; deeper < listLevels; deeper++ {
		if !l[deeper].endless {
			l[deeper].count = 0
		}
	}
	label := l[at].pattern
	if label == "" || l[at].format == "none" {
		return ""
	}
	for i, level := range l[:at+1] {
		if l[at].legal {
			level.format = "decimal"
		}
		label = strings.ReplaceAll(label, "%"+strconv.Itoa(i+1), numeral(level.start+max(level.count, 1)-1, level.format))
	}
	return label + " "
}
