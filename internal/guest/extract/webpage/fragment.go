package webpage

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html/atom"
)

// pin is put into the text at a fragment's place, and taken out of the Markdown
// again. It is not valid UTF-8, so no page has it.
const pin = "\xff"

// target returns the element that a fragment names, or the line that it is part of.
func (d *document) target(fragment string) *node {
	if fragment == "" {
		return nil
	}
	var byID, byName *node
	d.body.each(func(n *node) {
		// GitHub prefixes the IDs of what its users write.
		if byID == nil && n.id != "" && (n.id == fragment || strings.TrimPrefix(n.id, "user-content-") == fragment) {
			byID = n
		} else if byName == nil && n.tag == atom.A && n.attr("name") == fragment {
			byName = n
		}
	})
	if byID == nil {
		byID = byName
	}
	for n := byID; n != nil; n = n.parent {
		if isHeading(n) || n.tag == atom.Dt {
			return n
		} else if n.isBlock {
			break
		}
	}
	return byID
}

// include makes sure that target, if a reader could see it, is converted. It
// returns root, or the whole page if root leaves the target out.
func (d *document) include(target, root *node) *node {
	if first := target.firstText(); first != nil && (target.text == 0 || isHeading(target)) {
		target = first
	}
	if holds(target, root) {
		return root
	}
	if !holds(root, target) && (target.parent == nil || target.parent.tag != atom.H1) {
		root = d.body
	}
	restored := false
	for n := target; n != nil; n = n.parent {
		if n.state == clutter && n.text > len("🔗") {
			n.state, restored = shown, true
			n.each(func(c *node) {
				if c.state == clutter && c.isBlock {
					c.state = shown
				}
			})
		}
	}
	if restored {
		d.body.remeasure()
	}
	return root
}

// firstText returns the first text that is shown in n or after it.
func (n *node) firstText() *node {
	var within func(*node) *node
	within = func(n *node) *node {
		if n.isText && n.text > 0 {
			return n
		}
		for c := n.first; c != nil; c = c.next {
			if c.state == shown {
				if found := within(c); found != nil {
					return found
				}
			}
		}
		return nil
	}
	if n.state == shown {
		if found := within(n); found != nil {
			return found
		}
	}
	for ; n != nil; n = n.parent {
		for c := n.next; c != nil; c = c.next {
			if c.state == shown {
				if found := within(c); found != nil {
					return found
				}
			}
		}
	}
	return nil
}

// setPin marks the first text of target that will be converted, unless the page hides the target.
func setPin(target, root *node) {
	if holds(target, root) {
		target = root
	}
	if text := target.firstText(); text != nil && (target.text == 0 || target.state != hidden) {
		// After the first character, it changes nothing in how a line begins.
		data := text.src.Data
		at := strings.IndexFunc(data, func(r rune) bool { return !unicode.IsSpace(r) })
		_, size := utf8.DecodeRuneInString(data[at:])
		text.src.Data = data[:at+size] + pin + data[at+size:]
	}
}

// takePin returns markdown without the pin, and where the pin's line begins, or -1.
func takePin(markdown []byte) (clean []byte, start int) {
	at := bytes.IndexByte(markdown, pin[0])
	if at < 0 {
		return markdown, -1
	}
	start = bytes.LastIndexByte(markdown[:at], '\n') + 1
	if above := bytes.LastIndexByte(markdown[:max(start-1, 0)], '\n') + 1; bytes.HasPrefix(markdown[above:], []byte("```")) {
		start = above
	}
	return bytes.ReplaceAll(markdown, []byte(pin), nil), start
}
