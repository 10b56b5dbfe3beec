package mask

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// The ways in which values cannot be put back. Their texts are for the caller.
var (
	ErrUnknown = errors.New("the new text has a stand-in (" + Mark + "_…) for a credential that this file does not hold, or one that was cut or changed; " +
		"leave each stand-in whole and in its own file, or write something else in its place")
	ErrAmbiguous = errors.New("two of its credentials have the same stand-in, and the change leaves it unclear which is which; " +
		"change one place at a time, and leave those lines in their order")
	ErrUncovered = errors.New("a credential would be put back in another setting, where it could be read or would go elsewhere; " +
		"leave its stand-in under the same name, and in a URL with the same user and host, or ask a person to make this change")
)

// A Masked is a file's content with and without its credentials.
type Masked struct {
	// Shown has the stand-ins.
	Shown []byte
	Found []Finding

	real []byte
	name string
}

// None is data in which nothing is masked.
func None(data []byte) Masked { return Masked{Shown: data, real: data} }

// New leaves data as it is. Name is as for Apply.
func New(data []byte, name string) Masked {
	m := None(data)
	m.name = name
	if IsPacked(data) {
		return m
	}
	if m.Found = Find(data, name); len(m.Found) > 0 {
		m.Shown = bytes.Clone(data)
	}
	for _, f := range m.Found {
		f.cover(m.Shown[f.Start:f.End])
	}
	return m
}

// Hide masks those of m's own credentials that another version of the file has. What
// is new in that stays in sight, since a person may have to approve it.
func (m Masked) Hide(version []byte) []byte {
	known := map[string]bool{}
	for _, f := range m.Found {
		known[string(m.real[f.Start:f.End])] = true
	}
	hidden := bytes.Clone(version)
	for _, f := range Find(version, m.name) {
		if value := hidden[f.Start:f.End]; known[string(value)] {
			f.cover(value)
		}
	}
	return hidden
}

// A place is where a stand-in is in a text.
type place struct {
	start, end, stride int
	// id is that of the finding whose value it gets.
	id standInID
}

// standIns matches whatever may be one. Asterisks are only in URLs.
var standIns = regexp.MustCompile(Mark + `(?:_[0-9a-f]{0,6}x*)?|:\*{1,5}@`)

// places finds the stand-ins in narrow or wide text, in order.
func places(text []byte) (all []place) {
	for _, stride := range [...]int{1, 2, 4} {
		zeros := strings.Repeat("\x00", stride-1)
		if !bytes.Contains(text, []byte(strings.Join(strings.Split(Mark, ""), zeros))) && !bytes.Contains(text, []byte("*"+zeros+"@")) {
			continue
		}
		for first := range stride {
			narrow := lane(nil, text, first, stride)
			for _, m := range standIns.FindAllIndex(narrow, -1) {
				if narrow[m[0]] == ':' {
					m[0], m[1] = m[0]+1, m[1]-1
				}
				all = append(all, place{start: first + m[0]*stride, end: first + (m[1]-1)*stride + 1, stride: stride})
			}
		}
	}
	slices.SortFunc(all, func(a, b place) int { return a.start - b.start })
	return all
}

// MayHaveStandIns is false for a text that Restore would leave as it is.
func MayHaveStandIns(text []byte) bool { return len(places(text)) > 0 }

// Restore returns updated, which was made from m.Shown, with each value in place of
// its stand-in. Moved are files from which stand-ins may have come besides. Name is
// where the result goes. It guesses nothing, and puts no value where Find would miss it.
func (m Masked) Restore(updated []byte, name string, moved ...Masked) ([]byte, error) {
	all := places(updated)
	if len(all) == 0 || IsPacked(updated) && len(m.Found) == 0 {
		return updated, nil
	}
	own, others := m.values(), map[string][]value{}
	for _, other := range moved {
		for standIn, values := range other.values() {
			others[standIn] = append(others[standIn], values...)
		}
	}
	restored, sameStart, sameEnd := bytes.Clone(updated), commonStart(m.Shown, updated), commonEnd(m.Shown, updated)
	var filled []place
	for _, p := range all {
		standIn := updated[p.start:p.end]
		values := own[string(standIn)]
		if values == nil {
			values = others[string(standIn)]
		}
		if values == nil {
			if len(standIn) > (len(Mark)+idDigits)*p.stride {
				return nil, ErrUnknown
			}
			continue // an ordinary word
		}
		if !allEqual(values) { // then only an unchanged start or end of the file can tell
			if values = nil; p.end <= sameStart {
				values = append(values, m.valueAt(p.start, p.end))
			}
			if shift := len(m.real) - len(updated); p.start >= len(updated)-sameEnd {
				values = append(values, m.valueAt(p.start+shift, p.end+shift))
			}
			if values == nil || !allEqual(values) {
				return nil, ErrAmbiguous
			}
		}
		if p.id = values[0].id; values[0].text != string(standIn) {
			copy(restored[p.start:], values[0].text)
			filled = append(filled, p)
		}
	}
	if len(filled) > 0 && !New(restored, name).showsAgain(filled) {
		return nil, ErrUncovered
	}
	return restored, nil
}

// values has what each stand-in stands for: itself, if the file really has that text.
func (m Masked) values() map[string][]value {
	values := map[string][]value{}
	for _, p := range places(m.Shown) {
		standIn, v := string(m.Shown[p.start:p.end]), m.valueAt(p.start, p.end)
		if known := values[standIn]; len(known) == 0 || len(known) == 1 && known[0] != v {
			values[standIn] = append(known, v)
		}
	}
	return values
}

// A value is what a stand-in hides. A short one has no room to show its id.
type value struct {
	text string
	id   standInID
}

func (m Masked) valueAt(start, end int) value {
	v := value{text: string(m.real[start:end])}
	if f, ok := m.findingAt(start); ok {
		v.id = f.id
	}
	return v
}

func (m Masked) findingAt(start int) (Finding, bool) {
	i, ok := slices.BinarySearchFunc(m.Found, start, func(f Finding, start int) int { return f.Start - start })
	if !ok {
		return Finding{}, false
	}
	return m.Found[i], true
}

func allEqual(values []value) bool {
	return !slices.ContainsFunc(values, func(v value) bool { return v != values[0] })
}

// showsAgain reports whether each place is a finding with the stand-in that it had.
// Any other outcome could depend on the value, and so would answer a guess at it.
func (m Masked) showsAgain(filled []place) bool {
	return !slices.ContainsFunc(filled, func(p place) bool {
		f, ok := m.findingAt(p.start)
		return !ok || f.End != p.end || f.id != p.id
	})
}

func commonStart(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func commonEnd(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
