package webpage

import (
	"slices"
	"strings"
)

// maxRules is how many rules are tried on one element, for one of its names.
const maxRules = 16

// A compound is a tag, an ID and classes, any of which may be missing.
type compound struct {
	tag, id string
	classes []string
}

// A rule gives a look to the elements that match its last compound, under
// ancestors that match the others. A child selector is read as a descendant one.
type rule struct {
	path []compound
	look look
}

// addLook files a rule under a name that its subject must have. It passes over
// selectors with states, attributes or siblings.
func (s *stylesheet) addLook(selector string, l look) {
	if strings.ContainsAny(selector, ":[+~*\\@%") {
		return
	}
	r := rule{look: l}
	for part := range strings.FieldsSeq(strings.ReplaceAll(selector, ">", " ")) {
		c := compound{tag: part[:nameLength(part)]}
		for rest := part[len(c.tag):]; rest != ""; {
			name := rest[1 : 1+nameLength(rest[1:])]
			if rest[0] == '#' {
				c.id = name
			} else {
				c.classes = append(c.classes, name)
			}
			rest = rest[1+len(name):]
		}
		r.path = append(r.path, c)
	}
	if len(r.path) == 0 {
		return
	}
	subject := r.path[len(r.path)-1]
	key := strings.ToLower(subject.tag)
	if len(subject.classes) > 0 {
		key = subject.classes[0]
	} else if subject.id != "" {
		key = subject.id
	}
	if s.looks == nil {
		s.looks = map[string][]rule{}
	}
	if len(s.looks[key]) < maxRules {
		s.looks[key] = append(s.looks[key], r)
		s.lookNames.add(key)
	}
}

// lookOf returns what n's classes and the sheet's rules give it.
func (s *stylesheet) lookOf(n *node) (l look) {
	if n.class == "" && s.looks == nil {
		return 0
	}
	for rest := n.class; rest != ""; {
		var class string
		class, rest = nextClass(rest)
		l |= lookOfClass(class) | s.lookByName(n, class)
	}
	return l | s.lookByName(n, n.id) | s.lookByName(n, n.src.Data)
}

func (s *stylesheet) lookByName(n *node, name string) (l look) {
	if !s.lookNames.mayHave(name) {
		return 0
	}
	for _, r := range s.looks[name] {
		if r.matches(n) {
			l |= r.look
		}
	}
	return l
}

func (r rule) matches(n *node) bool {
	left := len(r.path) - 1
	if !r.path[left].matches(n) {
		return false
	}
	for n = n.parent; n != nil && left > 0; n = n.parent {
		if r.path[left-1].matches(n) {
			left--
		}
	}
	return left == 0
}

func (c compound) matches(n *node) bool {
	return (c.tag == "" || strings.EqualFold(c.tag, n.src.Data)) && (c.id == "" || c.id == n.id) &&
		!slices.ContainsFunc(c.classes, func(class string) bool { return !n.hasClass(class) })
}
