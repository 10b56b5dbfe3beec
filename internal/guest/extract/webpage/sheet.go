package webpage

import (
	"slices"
	"strings"

	"github.com/andybalholm/cascadia"
	"github.com/tdewolff/parse/v2/css"
)

const (
	// smallSheet is the size up to which a sheet is read for its layout too. A
	// framework's has thousands of such rules, and nearly all are for blocks.
	smallSheet = 8 << 10
	// maxRules is how many rules are tried on one element, for one of its names,
	// and maxSelector how many tokens each may have.
	maxRules, maxSelector = 16, 32
)

// A stylesheet is what a page's own <style> elements do to its text.
type stylesheet struct {
	// hiding maps ".name" or "#name" to the tag that it needs, if any. Only such
	// plain selectors hide, and only if no other rule is showing that name.
	hiding  map[string]string
	showing map[string]bool
	// looks holds the rules that give a look, by a name of their subject.
	looks map[string][]rule
}

// A rule's path is its selector, cut at each descendant combinator. cascadia
// backtracks over those, in time that grows exponentially with their number.
type rule struct {
	path []cascadia.Sel
	look look
}

func (s *stylesheet) read(text string) {
	if s.hiding == nil {
		s.hiding, s.showing, s.looks = map[string]string{}, map[string]bool{}, map[string][]rule{}
	}
	type ruleset struct {
		selectors []css.Token
		style     style
	}
	var open []ruleset
	atRules, before := 0, ""
	for p := newCSSParser(text, false); ; {
		switch grammar, _, data := p.Next(); grammar {
		case css.ErrorGrammar:
			if !p.HasParseError() {
				return
			}
		case css.BeginAtRuleGrammar:
			atRules++
		case css.EndAtRuleGrammar:
			atRules--
		case css.TokenGrammar: // in an at-rule that the parser does not know, such as @container
			if before == "." {
				s.showing["."+string(data)] = true
			} else if data[0] == '#' {
				s.showing[string(data)] = true
			}
			before = string(data)
		case css.BeginRulesetGrammar:
			open = append(open, ruleset{selectors: slices.Clone(p.Values())})
		case css.DeclarationGrammar:
			if len(open) > 0 {
				open[len(open)-1].style.add(data, p.Values())
			}
		case css.EndRulesetGrammar:
			last := open[len(open)-1]
			open = open[:len(open)-1]
			l := last.style.look()
			if len(open) > 0 {
				l = 0 // a nested selector is only part of one
			} else if len(text) >= smallSheet {
				l &= struck | raised | lowered
			}
			s.add(last.selectors, last.style, l, atRules > 0 || len(open) > 0)
		default:
		}
	}
}

func (s *stylesheet) add(selectors []css.Token, st style, l look, conditional bool) {
	decides := slices.ContainsFunc(st, func(d declaration) bool { return d.property == "display" || d.property == "visibility" })
	if !decides && l == 0 {
		return
	}
	hides := st.hides(false)
	for _, selector := range splitTokens(selectors, css.CommaToken) {
		tag, names, plain := subjectOf(selector)
		switch {
		case decides && !hides:
			for _, name := range names {
				s.showing[name] = true
			}
		case decides && plain && !conditional:
			s.hiding[names[0]] = tag
		}
		if l != 0 {
			if len(names) > 0 {
				tag = names[0][1:]
			}
			s.addLook(tag, selector, l)
		}
	}
}

// subjectOf returns the tag, and each ".class" and "#id", of a selector's last
// compound. plain says that one name, with or without a tag, is all there is.
func subjectOf(selector []css.Token) (tag string, names []string, plain bool) {
	plain, start := true, 0
	for i, t := range selector {
		switch {
		case t.TokenType == css.HashToken:
			names = append(names, string(t.Data))
		case t.TokenType == css.IdentToken && i == start:
			tag = strings.ToLower(string(t.Data))
		case t.TokenType == css.IdentToken && string(selector[i-1].Data) == ".":
			names = append(names, "."+string(t.Data))
		case isOneOf(t, " >+~"):
			tag, names, plain, start = "", nil, false, i+1
		case string(t.Data) != ".":
			plain = false
		}
	}
	return tag, names, plain && len(names) == 1
}

func isOneOf(t css.Token, signs string) bool {
	return len(t.Data) == 1 && strings.IndexByte(signs, t.Data[0]) >= 0
}

// addLook passes over selectors with states or siblings, which can take a walk of the whole page to match.
func (s *stylesheet) addLook(key string, selector []css.Token, l look) {
	if key == "" || len(s.looks[key]) == maxRules || len(selector) > maxSelector ||
		slices.ContainsFunc(selector, func(t css.Token) bool { return isOneOf(t, ":+~") }) {
		return
	}
	r := rule{look: l}
	for _, part := range splitTokens(selector, css.WhitespaceToken) {
		matcher, err := cascadia.Parse(joinTokens(part))
		if err != nil {
			return
		}
		r.path = append(r.path, matcher)
	}
	s.looks[key] = append(s.looks[key], r)
}

// lookOf returns what n's classes and the sheet's rules give it.
func (s *stylesheet) lookOf(n *node) (l look) {
	for rest := n.class; rest != ""; {
		var class string
		class, rest = nextClass(rest)
		l |= lookOfClass(class) | s.lookByName(n, class)
	}
	return l | s.lookByName(n, n.id) | s.lookByName(n, n.src.Data)
}

func (s *stylesheet) lookByName(n *node, name string) (l look) {
	for _, r := range s.looks[name] {
		left := len(r.path) - 1
		if !r.path[left].Match(n.src) {
			continue
		}
		for above := n.src.Parent; above != nil && left > 0; above = above.Parent {
			if r.path[left-1].Match(above) {
				left--
			}
		}
		if left == 0 {
			l |= r.look
		}
	}
	return l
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
	tag, ok := s.hiding[sigil+name]
	return ok && !s.showing[sigil+name] && (tag == "" || strings.EqualFold(tag, n.src.Data))
}
