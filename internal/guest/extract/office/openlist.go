package office

import (
	"cmp"
	"strconv"
	"strings"
)

// noList stands for the empty name with which a style leaves the numbering of the one that it is based on.
const noList = "(none)"

// openLists numbers the lists and headings of an OpenDocument file.
type openLists struct {
	styles map[string]list
	// byID and byStyle have the lists that may be continued; of a style, the latest.
	byID, byStyle map[string]*list
	outline       *list
}

func newOpenLists() openLists {
	return openLists{map[string]list{}, map[string]*list{}, map[string]*list{}, &list{}}
}

func (s *openLists) readStyle(n *node) {
	formats := map[string]string{"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
	var l list
	for _, c := range n.children {
		at := min(max(c.number("level"), 1), listLevels)
		level := &l[at-1]
		if c.name == "list-level-style-bullet" || c.name == "list-level-style-image" {
			level.format, level.pattern = "bullet", c.attr("bullet-char")
		} else if format := c.attr("num-format"); format != "" {
			var numbers []string
			for shown := max(at-max(c.number("display-levels"), 1), 0) + 1; shown <= at; shown++ {
				numbers = append(numbers, "%"+strconv.Itoa(shown))
			}
			level.format, level.pattern = formats[format], c.attr("num-prefix")+strings.Join(numbers, ".")+c.attr("num-suffix")
			level.start, _ = strconv.Atoi(cmp.Or(c.attr("start-value"), "1")) // nonsense starts at zero
		}
	}
	if n.name == "outline-style" {
		s.outline = &l
	} else {
		s.styles[n.attr("name")] = l
	}
}

// A listPlace is the list that something is in, and how deep.
type listPlace struct {
	list  *list
	depth int
}

// enter returns the place inside the list e.
func (s *openLists) enter(e element, outer listPlace) listPlace {
	name, l := e.attr("style-name"), outer.list
	if outer.depth == 0 {
		if l = s.byID[e.attr("continue-list")]; l == nil && e.flag("continue-numbering") {
			l = s.byStyle[name]
		}
		if l == nil {
			l = new(s.styles[name])
		}
		s.byID[cmp.Or(e.attr("id"), noList)], s.byStyle[name] = l, l
	} else if own, ok := s.styles[name]; ok && l != s.byStyle[name] {
		l = &own
	}
	return listPlace{l, outer.depth + 1}
}

// next counts an item, which start may give a number of its own, and returns its label.
func (l *list) next(level int, start string) string {
	if n, err := strconv.Atoi(start); err == nil {
		l[level].count = n - l[level].start
	}
	for deeper := level + 1; deeper < listLevels; deeper++ { // under a bullet too
		l[deeper].count = 0
	}
	return l.label(level)
}

func (o *openText) list(e element, outer listPlace, format runFormat) (blocks []block) {
	in := o.lists.enter(e, outer)
	level := min(in.depth, listLevels) - 1
	for item := range o.x.descendants() {
		counted := item.name != "list-item"
		for c := range o.x.descendants() {
			var label string
			if !counted && c.name == "list" { // the item only leads down to that level
				in.list[level].count = max(in.list[level].count, 1)
			} else if !counted && (c.name == "p" || c.name == "h") {
				label = cmp.Or(in.list.next(level, item.attr("start-value")), "- ")
			}
			counted = counted || c.name != "soft-page-break" && c.name != "number"
			inner := o.blocksOf(c, in, format)
			if len(inner) > 0 && label != "" {
				inner[0] = withLabel(inner[0].text, label, level, c.name == "h" && o.file.Format == "odt")
			}
			blocks = append(blocks, inner...)
		}
	}
	return blocks
}

func withLabel(text, label string, level int, isHeading bool) block {
	if hashes, title, _ := strings.Cut(text, " "); isHeading {
		return block{text: hashes + " " + strings.TrimPrefix(label, "- ") + title}
	}
	return block{strings.Repeat("   ", level) + label + strings.TrimLeft(text, " "), true}
}
