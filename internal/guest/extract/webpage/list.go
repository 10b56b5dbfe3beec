package webpage

import (
	"cmp"
	"strconv"
	"strings"

	"golang.org/x/net/html/atom"
)

func (r *renderer) list(n *node) {
	if n.parent.tag == atom.Li {
		r.out.line()
	} else {
		r.out.block()
	}
	number, step := 1, 1
	if _, reversed := lookup(n.src, "reversed"); reversed {
		number, step = 0, -1
		for c := n.first; c != nil; c = c.next {
			if c.tag == atom.Li && c.state != hidden {
				number++
			}
		}
	}
	number = n.integer("start", number)
	for c := n.first; c != nil; c = c.next {
		if c.tag != atom.Li || n.tag != atom.Ol || c.state == hidden {
			r.child(c)
			continue
		}
		if number = c.integer("value", number); c.state == shown {
			r.item(c, numeral(number, cmp.Or(c.numbering(), n.numbering()))+". ")
		}
		number += step
	}
	if n.parent.tag != atom.Li {
		r.out.block()
	}
}

func (n *node) integer(key string, otherwise int) int {
	if value := n.attr(key); value != "" {
		if given, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
			return given
		}
	}
	return otherwise
}

// numbering returns a list's type, since its text may refer to "item (c)".
func (n *node) numbering() string {
	style := n.attr("style")
	for _, named := range [...][2]string{
		{"lower-alpha", "a"}, {"lower-latin", "a"}, {"upper-alpha", "A"}, {"upper-latin", "A"}, {"lower-roman", "i"}, {"upper-roman", "I"},
	} {
		if strings.Contains(style, named[0]) {
			return named[1]
		}
	}
	return n.attr("type")
}

func numeral(number int, kind string) string {
	const maxRoman = 3999
	var s string
	switch {
	case number < 1 || number > maxRoman:
		return strconv.Itoa(number)
	case kind == "a" || kind == "A":
		for ; number > 0; number = (number - 1) / 26 {
			s = string(rune('a'+(number-1)%26)) + s
		}
	case kind == "i" || kind == "I":
		values := [...]int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1}
		for i, letters := range strings.Fields("m cm d cd c xc l xl x ix v iv i") {
			s, number = s+strings.Repeat(letters, number/values[i]), number%values[i]
		}
	default:
		return strconv.Itoa(number)
	}
	if kind == "A" || kind == "I" {
		return strings.ToUpper(s)
	}
	return s
}

func (r *renderer) item(n *node, marker string) {
	const spaces = "        "
	r.out.line()
	before := len(r.out.buf)
	r.out.indent(marker, spaces[:min(len(marker), len(spaces))])
	if n.look&struck != 0 {
		r.out.open("~~", "~~")
		defer r.out.close()
	}
	r.roleState(n)
	r.children(n)
	r.out.line()
	r.out.outdent()
	if len(r.out.buf) > before {
		r.out.breaks = 1
	}
}
