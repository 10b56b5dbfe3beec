package webpage

import (
	"bytes"
	"strings"

	"golang.org/x/net/html/atom"

	"cofferdam/internal/guest/extract/markdown"
)

func (r *renderer) codeBlock(n *node) {
	parts, separate := listings(n)
	if !separate {
		var code []byte
		for _, line := range parts {
			code = append(bytes.TrimSuffix(line.appendText(code), []byte("\n")), '\n')
		}
		r.listing(string(code), language(n))
		return
	}
	for _, part := range parts {
		r.listing(string(part.appendText(nil)), language(part))
	}
}

// listings returns the <code> elements of a block that holds several and nothing
// else, or else the block. Each is a listing of its own, or else a line.
func listings(pre *node) (parts []*node, separate bool) {
	spaced := false
	for c := pre.first; c != nil; c = c.next {
		switch {
		case c.tag == atom.Code && c.state == shown:
			parts = append(parts, c)
			separate = separate || strings.Contains(c.class, "lang") || strings.Contains(strings.TrimSpace(c.leadingText(stub)), "\n")
		case c.state != shown || c.stand == standsForControl:
		case c.text > 0 || c.tag == atom.Br:
			return []*node{pre}, false
		case c.isText && len(parts) > 0 && c.next != nil:
			spaced = true
		}
	}
	if len(parts) < 2 || spaced && !separate {
		return []*node{pre}, false
	}
	return parts, separate || len(parts) == 2
}

func (r *renderer) listing(code, language string) {
	code = strings.ReplaceAll(code, "\u00a0", " ")
	code = strings.TrimRight(strings.TrimLeft(code, "\n"), " \t\n")
	if code == "" {
		return
	}
	if r.out.flat != "" {
		for line := range strings.Lines(code) {
			r.out.line()
			r.codeSpan(oneLine(line))
		}
		r.out.line()
		return
	}
	if r.out.inside("~~") {
		r.out.block()
		r.out.word("[the code below is struck out]")
	}
	fence := markdown.Backticks(code, 3)
	r.out.lines(strings.Split(fence+language+"\n"+code+"\n"+fence, "\n"))
}

func (r *renderer) inlineCode(n *node) {
	switch {
	case n.has&hasCode != 0:
		r.children(n)
		return
	case n.tag == atom.Code && (n.has&hasBlock != 0 || n.find(func(c *node) bool { return c.tag == atom.Br }) != nil):
		r.codeBlock(n)
		return
	}
	// Manuals write both <a><code> and <code><a>.
	if only := n.first; only != nil && only.next == nil && only.tag == atom.A && only.state == shown {
		if target := r.links.resolve(only.attr("href")); target != "" {
			r.out.open("[", "]("+target+")")
			defer r.out.close()
		}
	}
	var scratch [64]byte
	code := string(n.appendText(scratch[:0]))
	r.out.space = r.out.space || strings.HasPrefix(code, " ")
	r.codeSpan(oneLine(code))
	r.out.space = r.out.space || strings.HasSuffix(code, " ")
}

func (r *renderer) codeSpan(code string) {
	if code == "" {
		return
	}
	ticks := markdown.Backticks(code, 1)
	if len(ticks) > 1 {
		code = " " + code + " "
	}
	r.out.word(ticks + code + ticks)
}

// language finds a code block's language where highlighters put it: on the
// <code> inside, on the block, or on one of two wrappers.
func language(pre *node) string {
	n := pre
	if code := pre.find(func(c *node) bool { return c.tag == atom.Code }); code != nil {
		n = code
	}
	for tries := 4; n != nil && tries > 0; n, tries = n.parent, tries-1 {
		name := n.attr("data-lang") + n.attr("data-language")
		for class := range strings.FieldsSeq(strings.Replace(n.class, "brush: ", "brush:", 1)) {
			for _, prefix := range [...]string{"language-", "lang-", "highlight-source-", "highlight-", "brush:"} {
				if rest, ok := strings.CutPrefix(class, prefix); ok && name == "" {
					name = strings.TrimSuffix(rest, ";")
				}
			}
		}
		if name == "default" || name == "none" {
			break
		}
		if name != "" && len(name) <= 24 && !strings.ContainsAny(name, " \t\n`") {
			return name
		}
	}
	return ""
}
