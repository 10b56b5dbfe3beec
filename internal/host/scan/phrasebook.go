package scan

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed phrases.txt
var phrasesText string

// phrases is compiled on first use, to keep it out of start-up.
var phrases = sync.OnceValue(func() *phrasebook { return compile(phrasesText) })

// A step is one word's part in one phrase.
type step struct {
	index int32
	first bool
	// skip is how many words may come before the next step.
	skip int32
	// completes is the kind of finding, on a phrase's last step.
	completes string
}

// A phrasebook finds the steps of a word by its hash. It is its own small hash
// table because the scanner has the hash already, and a map would double its time.
type phrasebook struct {
	roles  [256]byte
	hashes [1 << slotBits]uint64
	steps  [1 << slotBits][]step
}

// Both leave phrases.txt room to grow; a test holds that.
const (
	slotBits = 12
	maxSteps = 512
)

func mix(hash uint64, r rune) uint64 { return (hash ^ uint64(r)) * 0x9e3779b97f4a7c15 }

func (b *phrasebook) slot(hash uint64) uint64 {
	i := hash >> (64 - slotBits)
	for b.hashes[i] != hash && b.hashes[i] != 0 {
		i = (i + 1) % (1 << slotBits)
	}
	return i
}

func (b *phrasebook) lookup(hash uint64) []step {
	if i := b.slot(hash); b.hashes[i] != 0 {
		return b.steps[i]
	}
	return nil
}

// compile reads the format that phrases.txt describes.
func compile(text string) *phrasebook {
	book := &phrasebook{roles: roles()}
	sets := map[string][]string{}
	var kind string
	var index int32
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0 || fields[0] == "#":
		case fields[0] == "kind":
			kind = strings.Join(fields[1:], " ")
		case fields[1] == "=":
			sets[fields[0]] = append(sets[fields[0]], fields[2:]...)
		default:
			index = book.addPhrase(fields, sets, kind, index)
		}
	}
	return book
}

// addPhrase numbers a phrase's steps from index, and returns the next free number.
func (b *phrasebook) addPhrase(fields []string, sets map[string][]string, kind string, index int32) int32 {
	for i, field := range fields {
		if strings.HasPrefix(field, "..") {
			continue
		}
		next := step{index: index, first: i == 0}
		if i == len(fields)-1 {
			next.completes = kind
		} else if gap, ok := strings.CutPrefix(fields[i+1], ".."); ok {
			skip, _ := strconv.ParseInt(gap, 10, 32)
			next.skip = int32(skip)
		}
		for choice := range strings.SplitSeq(field, "|") {
			words, isSet := sets[choice]
			if !isSet {
				words = []string{choice}
			}
			for _, word := range words {
				b.addWord(word, next)
			}
		}
		index++
	}
	return index
}

func (b *phrasebook) addWord(word string, next step) {
	var hash uint64
	for _, r := range word {
		hash = mix(hash, r)
	}
	i := b.slot(hash)
	// Later steps go first, so that one word cannot serve as two of a phrase.
	b.hashes[i], b.steps[i] = hash, slices.Insert(b.steps[i], 0, next)
}
