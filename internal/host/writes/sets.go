package writes

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"cofferdam/internal/host/roots"
)

// A Set is the changes that one run of code proposes.
type Set struct {
	Changes []Change
	// More counts the changes to the host's files that there was no room for.
	More int
	// LeftOut names the other differences that cannot be applied, and Unnamed counts the rest.
	LeftOut []LeftOut
	Unnamed int
	Commits []Commits
}

// Commits are those that the code made in its copy of one of the host's repositories.
type Commits struct {
	// Name is the repository's top in the box, and Top on the host. Both are untrusted text.
	Name, Top string
	Bundle    []byte
}

// A LeftOut is a path in the box that differs from the host, and is no change. Name and
// Why are untrusted text.
type LeftOut struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// Denied says that the deny list is why.
	Denied bool `json:"denied,omitempty"`
}

// A storedSet is the first line of an encoded Set. The files' bytes follow it.
type storedSet struct {
	V       int            `json:"v"`
	More    int            `json:"more,omitempty"`
	Changes []storedChange `json:"changes"`
	LeftOut []LeftOut      `json:"left_out,omitempty"`
	Unnamed int            `json:"unnamed,omitempty"`
	// Commits have their bundles after the files' bytes.
	Commits []storedCommits `json:"commits,omitempty"`
}

type storedCommits struct {
	Name   string      `json:"name"`
	Top    []byte      `json:"top"`
	Bundle roots.State `json:"bundle"`
}

type storedChange struct {
	// Path and Target are bytes, since JSON would alter a string that is not UTF-8.
	Path    []byte      `json:"path"`
	Target  []byte      `json:"target,omitempty"`
	Name    string      `json:"name"`
	Before  roots.State `json:"before"`
	After   roots.State `json:"after"`
	Missing bool        `json:"missing,omitempty"`
	Group   int         `json:"group,omitempty"`
	Emptied int         `json:"emptied,omitempty"`
}

// Encode returns the set as it is stored.
func (s Set) Encode() []byte {
	stored, contents := storedSet{V: formatVersion, More: s.More, LeftOut: s.LeftOut, Unnamed: s.Unnamed}, [][]byte{nil, []byte("\n")}
	for _, c := range s.Changes {
		stored.Changes = append(stored.Changes, storedChange{[]byte(c.Path), []byte(c.After.Target), c.Name, c.Before, c.After, c.Missing, c.Group, c.Emptied})
		contents = append(contents, c.Data)
	}
	for _, c := range s.Commits {
		stored.Commits, contents = append(stored.Commits, storedCommits{c.Name, []byte(c.Top), File(c.Bundle, 0)}), append(contents, c.Bundle)
	}
	contents[0], _ = json.Marshal(stored) // strings and numbers
	return slices.Concat(contents...)
}

// DecodeSet reads what Encode returned.
func DecodeSet(data []byte) (Set, error) {
	line, contents, _ := bytes.Cut(data, []byte("\n"))
	var stored storedSet
	if json.Unmarshal(line, &stored) != nil || stored.V != formatVersion {
		return Set{}, errDamagedSet
	}
	set := Set{More: stored.More, LeftOut: stored.LeftOut, Unnamed: stored.Unnamed}
	for _, c := range stored.Changes {
		change := Change{Path: string(c.Path), Name: c.Name, Before: c.Before, After: c.After, Missing: c.Missing, Group: c.Group, Emptied: c.Emptied}
		change.After.Target = string(c.Target)
		if c.After.Type == roots.Regular && !c.Missing {
			var ok bool
			if change.Data, ok = take(&contents, c.After.Size, c.After.Sum); !ok {
				return Set{}, errDamagedSet
			}
		}
		set.Changes = append(set.Changes, change)
	}
	for _, c := range stored.Commits {
		bundle, ok := take(&contents, c.Bundle.Size, c.Bundle.Sum)
		if !ok {
			return Set{}, errDamagedSet
		}
		set.Commits = append(set.Commits, Commits{c.Name, string(c.Top), bundle})
	}
	return set, nil
}

var errDamagedSet = errors.New("a change set is damaged, or from another version")
