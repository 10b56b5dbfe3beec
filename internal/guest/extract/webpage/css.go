package webpage

import (
	"strconv"
	"strings"
)

// offScreen is a distance, in any unit, that only serves to hide something.
const offScreen = -999

// hides reports whether CSS declarations make an element's text invisible. leaf
// says that it holds only text: a wrapper may start out transparent for a fade,
// or set a font size of zero that its children set again.
func hides(declarations string, leaf bool) bool {
	var flat, clipped bool
	var color, background string
	for declaration := range strings.SplitSeq(strings.ToLower(declarations), ";") {
		property, value, _ := strings.Cut(declaration, ":")
		value, _, _ = strings.Cut(value, "!")
		switch value = strings.TrimSpace(value); strings.TrimSpace(property) {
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

// A stylesheet knows the classes and IDs that a page's own <style> elements hide
// outright. It understands only the selectors ".name", "#name" and "tag.name",
// and gives up on a name if any other rule might show it again.
type stylesheet struct {
	// hiding maps ".name" or "#name" to the tag that it needs, if any.
	hiding  map[string]string
	showing map[string]bool
	// looks holds the rules that strike, raise or lower text, by a name of their subject.
	looks map[string][]rule
	// hidingNames and lookNames spare nearly every element a look-up in those maps.
	hidingNames, lookNames nameFilter
}

// A nameFilter is a Bloom filter of names, by their length and their ends.
type nameFilter [64]uint64

func (f *nameFilter) bit(name string) (word *uint64, mask uint64) {
	if name == "" {
		return &f[0], 1
	}
	return &f[(len(name)*7+int(name[0]))%len(f)], 1 << ((name[len(name)-1] + name[len(name)/2]*3) % 64)
}

func (f *nameFilter) add(name string) {
	word, mask := f.bit(name)
	*word |= mask
}

func (f *nameFilter) mayHave(name string) bool {
	word, mask := f.bit(name)
	return *word&mask != 0
}

// smallSheet is the size up to which a sheet is read for its layout too. A
// framework's has thousands of such rules, and nearly all are for blocks.
const smallSheet = 8 << 10

func (s *stylesheet) read(css string) {
	small := len(css) < smallSheet
	strikes, shifts := strings.Contains(css, "through"), strings.Contains(css, ":su") || strings.Contains(css, ": su")
	for depth := 0; ; {
		open := strings.IndexByte(css, '{')
		if open < 0 {
			return
		}
		selectors := css[:open]
		if closed := strings.LastIndexByte(selectors, '}'); closed >= 0 {
			depth = max(depth-strings.Count(selectors, "}"), 0)
			selectors = selectors[closed+1:]
		}
		css = css[open+1:]
		end := strings.IndexByte(css, '}')
		if end < 0 {
			return
		}
		if strings.IndexByte(css[:end], '{') >= 0 { // @media and the like
			depth++
			continue
		}
		body := css[:end]
		if strings.Contains(body, "display") || strings.Contains(body, "visibility") {
			s.addRule(afterComments(selectors), hides(body, false), depth > 0)
		}
		if small || strikes && strings.Contains(body, "through") || shifts && strings.Contains(body, "su") {
			s.addLooks(selectors, lookOfStyle(body))
		}
		css = css[end+1:]
	}
}

func afterComments(selectors string) string {
	for found := true; found; {
		var rest string
		if _, rest, found = strings.Cut(selectors, "*/"); found {
			selectors = rest
		}
	}
	return selectors
}

func (s *stylesheet) addLooks(selectors string, l look) {
	if l == 0 {
		return
	}
	for selector := range strings.SplitSeq(afterComments(selectors), ",") {
		s.addLook(selector, l)
	}
}

func (s *stylesheet) addRule(selectors string, hiding, conditional bool) {
	if s.hiding == nil {
		s.hiding, s.showing = map[string]string{}, map[string]bool{}
	}
	for selector := range strings.SplitSeq(selectors, ",") {
		selector = strings.TrimSpace(selector)
		if hiding {
			tag := selector[:nameLength(selector)]
			if name := selector[len(tag):]; !conditional && len(name) > 1 && 1+nameLength(name[1:]) == len(name) {
				s.hiding[name] = tag
				s.hidingNames.add(name[1:])
			}
			continue
		}
		for subject := selector[strings.LastIndexAny(selector, " >+~")+1:]; ; {
			i := strings.IndexAny(subject, ".#")
			if i < 0 {
				break
			}
			end := i + 1 + nameLength(subject[i+1:])
			s.showing[subject[i:end]] = true
			subject = subject[end:]
		}
	}
}

func nameLength(s string) int {
	for i := range len(s) {
		if c := s[i]; !isLetter(c) && !isDigit(c) && c != '-' && c != '_' {
			return i
		}
	}
	return len(s)
}

// hides reports whether n is hidden by the sheet, or by a class that means so in
// every popular framework. A class for some screen width, such as "md:block" or
// "d-lg-flex", shows it again.
func (s *stylesheet) hides(n *node) bool {
	if n.class == "" && n.id == "" || len(s.hiding) == 0 && !strings.Contains(n.class, "hidden") && !strings.Contains(n.class, "d-none") {
		return false
	}
	found := n.id != "" && s.hidesName(n, "#", n.id)
	for rest := n.class; rest != ""; {
		var class string
		class, rest = nextClass(rest)
		found = found || class == "hidden" || class == "d-none" || class == "is-hidden" || s.hidesName(n, ".", class)
	}
	if !found {
		return false
	}
	for class := range strings.SplitSeq(n.class, " ") {
		if strings.Contains(class, ":") && !strings.HasSuffix(class, "hidden") ||
			strings.HasPrefix(class, "d-") && !strings.HasSuffix(class, "none") {
			return false
		}
	}
	return true
}

func (s *stylesheet) hidesName(n *node, sigil, name string) bool {
	if !s.hidingNames.mayHave(name) {
		return false
	}
	tag, ok := s.hiding[sigil+name]
	return ok && !s.showing[sigil+name] && (tag == "" || strings.EqualFold(tag, n.src.Data))
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
