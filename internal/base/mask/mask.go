// Package mask recognizes credentials in bytes, and puts stand-ins in their place.
// It trusts nothing that it reads, and its time is linear in that.
//
// A stand-in is as long as its value and has no line end, so offsets, line numbers
// and sizes stay true. It does not cover a value with no known form or name, nor
// one that is encoded, compressed, or split over lines.
package mask

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Mark opens every stand-in that has room for it. A shorter one is all asterisks.
const Mark = "MASKED"

const (
	// reach is the furthest that a credential ends from its keyword: enough for a
	// private key of 16,384 bits.
	reach = 14 << 10
	// maxToken is the same for one word, and maxPhrase for a name with its value.
	maxToken, maxPhrase = 4 << 10, 400
	// lookBack is how far before its keyword a match may start.
	lookBack = 128
	// minToken is shorter than any provider's.
	minToken = 16
	idDigits = 6
)

// A Finding is one credential.
type Finding struct {
	// Start and End are offsets of bytes.
	Start, End int
	// Kind is the name of the rule.
	Kind string

	// stride is the width of a character: more than 1 in UTF-16 and UTF-32.
	stride int
	id     standInID
}

// A standInID tells stand-ins apart, so that each can be given its own value back.
type standInID [8]byte

// Apply replaces the credentials in data, in place. Name is the file's path from
// its root, which decides whether it is taken for settings.
func Apply(data []byte, name string) []Finding {
	found := Find(data, name)
	for _, f := range found {
		f.cover(data[f.Start:f.End])
	}
	return found
}

// cover writes the stand-in over a value.
func (f Finding) cover(value []byte) {
	length := (len(value)-1)/f.stride + 1
	text, fill := Mark+"_"+hex.EncodeToString(f.id[:idDigits/2]), byte('x')
	if length < len(Mark) {
		text, fill = "", '*'
	}
	for i := range length {
		if value[i*f.stride] = fill; i < len(text) {
			value[i*f.stride] = text[i]
		}
	}
}

// Find returns the credentials in data, in order. None overlaps another.
func Find(data []byte, name string) []Finding {
	s := scan{data: data, name: name, settings: isSettings(name)}
	s.run()
	found := s.found
	if bytes.IndexByte(data, 0) >= 0 {
		// A credential is ASCII, so in wide text it is every second or fourth byte.
		narrow := make([]byte, 0, len(data)/2+1)
		for _, l := range [...]struct{ first, stride int }{{0, 2}, {1, 2}, {0, 4}, {1, 4}, {2, 4}, {3, 4}} {
			s = scan{data: lane(narrow, data, l.first, l.stride), name: name, settings: s.settings}
			s.run()
			for _, f := range s.found {
				f.Start, f.End, f.stride = l.first+f.Start*l.stride, l.first+(f.End-1)*l.stride+1, l.stride
				if bytes.Count(data[f.Start:f.End], []byte{0}) >= (f.End-f.Start)/f.stride*(f.stride-1) {
					found = append(found, f)
				}
			}
		}
	}
	return merged(found)
}

// lane appends every so many bytes of data to buffer.
func lane(buffer, data []byte, first, stride int) []byte {
	for i := first; i < len(data); i += stride {
		buffer = append(buffer, data[i])
	}
	return buffer
}

// merged joins the findings that overlap, under the kind of the first and longest.
func merged(found []Finding) (apart []Finding) {
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(a.Start-b.Start, b.End-a.End, vagueness(a.Kind)-vagueness(b.Kind))
	})
	for _, f := range found {
		if last := len(apart) - 1; last >= 0 && f.Start < apart[last].End {
			apart[last].End = max(apart[last].End, f.End)
		} else {
			apart = append(apart, f)
		}
	}
	return apart
}

func vagueness(kind string) int {
	return slices.Index([]string{"provider-key", urlPassword, "authorization-header", "generic-api-key"}, kind)
}

// Kinds returns the kinds of some findings, each once.
func Kinds(found []Finding) (kinds []string) {
	for _, f := range found {
		if !slices.Contains(kinds, f.Kind) {
			kinds = append(kinds, f.Kind)
		}
	}
	return kinds
}

// A scan is one pass over narrow text.
type scan struct {
	data     []byte
	name     string
	settings bool
	found    []Finding
	// done has, for each rule, the offset before which its keywords need no look.
	done map[*rule]int
	// wordStart and wordEnd are the last word that was measured, and keyEnd is where
	// the last private key ended.
	wordStart, wordEnd, keyEnd int
}

func (s *scan) run() {
	k, data, slot := allKeywords(), s.data, 0
	for i, b := range data {
		slot = (slot<<5 | int(b&31)) & (len(k.slots) - 1)
		if list := k.slots[slot]; list != 0 && i >= 2 {
			s.try(k.lists[list], i-2)
		}
	}
}

func (s *scan) try(words []keyword, at int) {
	for i := range words {
		switch word := &words[i]; {
		case !hasFolded(s.data[at:], word.text):
		case word.find != nil:
			word.find(s, at)
		case word.rule.settingsOnly && !s.settings:
		default:
			s.match(word.rule, at, len(word.text))
		}
	}
}

func hasFolded(data []byte, lower string) bool {
	if len(data) < len(lower) {
		return false
	}
	for i := range len(lower) {
		if b := data[i]; b != lower[i] && (b < 'A' || b > 'Z' || b+'a'-'A' != lower[i]) {
			return false
		}
	}
	return true
}

// match tries a rule on the few bytes around its keyword, once cheaper tests have passed.
func (s *scan) match(r *rule, at, keywordLength int) {
	from, to := at, min(at+maxPhrase, len(s.data))
	switch {
	case r.anchored && r.oneWord:
		if (r.atWord || keywordLength < 3) && !s.startsWord(at) {
			return
		}
		if to = s.endOfWord(at); to-at < minToken {
			return
		}
		to = min(to+1, len(s.data))
	case r.anchored:
		if !r.Weak && !hasLongRun(s.data[at:min(at+lookBack, to)], false) {
			return
		}
		to = s.endOfWord(to)
	default:
		from = max(at-lookBack, 0)
		from += bytes.LastIndexByte(s.data[from:at], '\n') + 1
		if end := bytes.IndexByte(s.data[at:to], '\n'); end >= 0 {
			to = at + end
		}
		if !r.Weak && !hasLongRun(s.data[from:min(at+lookBack, to)], keywordLength < 6) {
			return
		}
	}
	if at < s.done[r] {
		return
	}
	if r.compile.Do(r.compileAll); r.path != nil && !r.path.MatchString(s.name) {
		return
	}
	until := at
	if r.anchored {
		if m := r.regex.FindSubmatchIndex(s.data[from:to]); m != nil {
			until = s.take(r, from, m)
		}
	} else {
		for _, m := range r.regex.FindAllSubmatchIndex(s.data[from:to], -1) {
			s.take(r, from, m)
		}
		until = min(at+lookBack/2, to)
	}
	if until > at {
		if s.done == nil {
			s.done = map[*rule]int{}
		}
		s.done[r] = until
	}
}

// take notes a match's value, and returns where that ends.
func (s *scan) take(r *rule, from int, m []int) int {
	start, end := m[0], m[1]
	for group := max(r.SecretGroup, 1); 2*group < len(m); group++ {
		if m[2*group+1]-m[2*group] >= len(Mark) {
			start, end = m[2*group], m[2*group+1]
			break
		}
	}
	start, end = from+start, from+end
	if s.data[start] == '"' && s.data[end-1] == '"' {
		start, end = start+1, end-1
	}
	for limit := min(len(s.data), start+maxToken); end < limit && (isAlphanumeric(s.data[end]) ||
		r.settingsOnly && strings.IndexByte(" \t\r\n\"'`,;&<\\)]}", s.data[end]) < 0); {
		end++
	}
	name := from + m[0]
	for limit := max(name-lookBack/2, 0); r.Weak && name > limit && isWord(s.data[name-1]); {
		name--
	}
	value := s.data[start:end]
	switch {
	case bytes.ContainsAny(value, "\r\n") || r.excuses(s.data[name:end], value):
	case r.Weak || len(value) < 20:
		s.add(r.ID, start, end, s.data[name:start])
	default:
		s.add(r.ID, start, end, value)
	}
	return end
}

// add notes a finding, whose stand-in shows a few bits of a hash of known. That
// must not be a value that could be guessed.
func (s *scan) add(kind string, start, end int, known []byte) {
	sum := sha256.Sum256(known)
	s.found = append(s.found, Finding{Start: start, End: end, Kind: kind, stride: 1, id: standInID(sum[:])})
}

// startsWord allows for what escapes leave before a word, as in \n and %3D.
func (s *scan) startsWord(at int) bool {
	return at == 0 || !isAlphanumeric(s.data[at-1]) || at > 1 && s.data[at-2] == '\\' || at > 2 && s.data[at-3] == '%'
}

// endOfWord returns where the next space, quote or bracket is, within maxToken.
func (s *scan) endOfWord(at int) int {
	end, limit := at, min(at+maxToken, len(s.data))
	if s.wordStart <= at && at < s.wordEnd {
		end = min(s.wordEnd, limit)
	}
	for ; end < limit; end++ {
		if b := s.data[end]; b <= ' ' || b == '"' || b == '\'' || b == '(' || b == '<' {
			break
		}
	}
	s.wordStart, s.wordEnd = at, end
	return end
}

// hasLongRun reports whether text has a word that could be a provider's token.
func hasLongRun(text []byte, needsDigit bool) bool {
	run, digit := 0, false
	for _, b := range text {
		if !isWord(b) && b != '/' && b != '+' && b != '=' && b != ':' {
			run, digit = 0, false
		} else if run, digit = run+1, digit || b >= '0' && b <= '9'; run >= minToken-1 && (digit || !needsDigit) {
			return true
		}
	}
	return false
}

func isAlphanumeric(b byte) bool { return b|0x20 >= 'a' && b|0x20 <= 'z' || b >= '0' && b <= '9' }

func isWord(b byte) bool { return isAlphanumeric(b) || b == '_' || b == '-' }
