package mask

import (
	"bytes"
	_ "embed"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"
)

//go:embed rules.toml
var ownRules string

// A rule is one of gitleaks's, or of rules.toml. Its expressions are compiled when
// its keyword is first seen: all of them together would take longer than a call.
type rule struct {
	ID, Regex, Path string
	Keywords        []string
	Entropy         float64
	SecretGroup     int
	Allowlists      []allowlist
	Weak            bool

	// anchored says that a match starts with a keyword, atWord that it starts a
	// word, and oneWord that it has no space.
	anchored, atWord, oneWord bool
	// settingsOnly marks the rule that goes by a value's name and not by its form.
	settingsOnly bool

	compile     sync.Once
	regex, path *regexp.Regexp
}

type allowlist struct {
	RegexTarget      string
	Regexes, Paths   []string
	Stopwords        []string
	compiledPatterns []*regexp.Regexp
}

// unusedRules find what is public, or are replaced by ones here that need not look
// so far ahead.
var unusedRules = regexp.MustCompile(`-(client|access|api)-id$|-pub(lic)?-|^curl-|^private-key$|^pkcs12|^kubernetes|^airtable-api-key$|short-lived$`)

const (
	// anyName opens the rules that go by a name. A keyword's place does as well.
	anyName = `[\w.-]{0,50}?`
	// narrowEnd would miss a token before a comma, a bracket or an @.
	narrowEnd = `(?:[\x60'"\s;]|\\[nr]|$)`
	wideEnd   = `(?:[^\w-]|$)`
)

// A keyword is a text in lower case without which its rule cannot match.
type keyword struct {
	text string
	// Either rule or find is set.
	rule *rule
	find func(s *scan, at int)
}

// keywords finds those that may start at a place by the three bytes there.
type keywords struct {
	slots [1 << 15]uint16
	lists [][]keyword
}

// slotOf keeps five bits of each byte, in which the cases of a letter agree.
func slotOf(a, b, c byte) int { return int(a&31)<<10 | int(b&31)<<5 | int(c&31) }

func (k *keywords) add(word keyword) {
	for third := range byte(32) {
		if len(word.text) > 2 && third != word.text[2]&31 {
			continue
		}
		slot := &k.slots[slotOf(word.text[0], word.text[1], third)]
		if *slot == 0 {
			*slot, k.lists = uint16(len(k.lists)), append(k.lists, nil)
		}
		k.lists[*slot] = append(k.lists[*slot], word)
	}
}

// allKeywords reads the rules at their first use, so that no command starts later for them.
var allKeywords = sync.OnceValue(func() *keywords {
	k := &keywords{lists: [][]keyword{nil}}
	for _, text := range []string{gitleaks.DefaultConfig, ownRules} {
		var file struct{ Rules []*rule }
		if err := toml.Unmarshal([]byte(text), &file); err != nil {
			panic(err) // both are part of the program
		}
		for _, r := range file.Rules {
			if unusedRules.MatchString(r.ID) {
				continue
			}
			r.adapt()
			for _, word := range r.Keywords {
				k.add(keyword{text: strings.ToLower(word), rule: r})
			}
		}
	}
	k.add(keyword{text: "://", find: (*scan).url})
	k.add(keyword{text: `:\/\/`, find: (*scan).url})
	k.add(keyword{text: "private key", find: (*scan).privateKey})
	return k
})

func (r *rule) adapt() {
	named := strings.Contains(r.Regex, anyName)
	r.Regex = strings.ReplaceAll(strings.ReplaceAll(r.Regex, anyName, ""), narrowEnd, wideEnd)
	r.settingsOnly = r.ID == "generic-api-key"
	r.Weak = r.Weak || r.settingsOnly || strings.HasSuffix(r.ID, "-password")
	r.oneWord = !named && !strings.Contains(r.Regex, `\s`) && !strings.Contains(r.Regex, " ")

	start := r.Regex
	for trimmed := true; trimmed; {
		trimmed = false
		for _, opening := range []string{"(?i)", "(?i:", "(?-i:", "(?:", "(", `\b`} {
			if rest, ok := strings.CutPrefix(start, opening); ok {
				start, trimmed, r.atWord = rest, true, r.atWord || opening == `\b`
				break
			}
		}
	}
	start = strings.ToLower(strings.ReplaceAll(start[:min(len(start), 64)], `\`, ""))
	r.anchored = slices.ContainsFunc(r.Keywords, func(word string) bool { return strings.HasPrefix(start, strings.ToLower(word)) })
}

func (r *rule) compileAll() {
	if r.anchored {
		r.regex = regexp.MustCompile("^(?:" + r.Regex + ")")
	} else {
		r.regex = regexp.MustCompile(r.Regex)
	}
	if r.Path != "" {
		r.path = regexp.MustCompile(r.Path)
	}
	// An exception for a path would let a change of name uncover a value.
	r.Allowlists = slices.DeleteFunc(r.Allowlists, func(a allowlist) bool { return len(a.Paths) > 0 })
	for i := range r.Allowlists {
		a := &r.Allowlists[i]
		for _, text := range a.Regexes {
			a.compiledPatterns = append(a.compiledPatterns, regexp.MustCompile(text))
		}
	}
}

// excuses reports whether a match is no credential after all.
func (r *rule) excuses(match, value []byte) bool {
	// Where a long prefix tells the kind, a real key may be less random than gitleaks asks.
	least := r.Entropy
	if r.oneWord && r.anchored && len(r.Keywords[0]) > 3 {
		least = min(least, 3)
	}
	if isPlaceholder(value) || entropy(value) < least || !r.Weak && isRepetitive(value) {
		return true
	}
	lower := string(bytes.ToLower(value))
	return slices.ContainsFunc(r.Allowlists, func(a allowlist) bool {
		target := value
		if a.RegexTarget != "" {
			target = match
		}
		return slices.ContainsFunc(a.compiledPatterns, func(re *regexp.Regexp) bool { return re.Match(target) }) ||
			mostlyWords(lower, a.Stopwords)
	})
}

// mostlyWords passes over a short word in a long value, which is chance.
func mostlyWords(value string, words []string) bool {
	covered := 0
	for _, word := range words {
		if strings.Contains(value, word) {
			covered += len(word)
		}
	}
	return covered*5 > len(value)
}

// entropy is Shannon's, in bits for each byte.
func entropy(value []byte) (bits float64) {
	var counts [256]int
	for _, b := range value {
		counts[b]++
	}
	for _, n := range counts {
		if n > 0 {
			share := float64(n) / float64(len(value))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}

// isRepetitive catches examples like ghp_xxxxxxxx.
func isRepetitive(value []byte) bool { return entropy(value[len(value)/2:]) < 1 }

// placeholders are what manuals, templates and local defaults have for a password.
var placeholders = regexp.MustCompile(`^(?:\$[A-Za-z_]+\d?|\$\d|%\w+%|%[a-z]|[A-Z]+(?:_[A-Z]+)+|\[.*\]|.*(?:[$#]\{|\$\(|%\(|\{\w*\}|\{\{).*|[{<].*|` +
	`(?i:(?:my|your|the|some|db|test|fake|dummy)?[_-]?(?:p|pw|pwd|pass|passwd|password|secret|token|key|api[_-]?key)|` +
	`changeme|changeit|example|redacted|test|foo|bar|baz|x+|\*+|\.+|…))$`)

func isPlaceholder(value []byte) bool {
	return bytes.HasPrefix(value, []byte(Mark)) || placeholders.Match(value)
}
