package writes

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/roots"
)

// SetLife is how long a change set waits to be applied.
const SetLife = time.Hour

// The oldest sets make way for new ones: a subject's own first, so that it takes
// many subjects to push out another's.
var (
	subjectBound = bound{files: 32, bytes: 64 << 20, age: SetLife}
	setsBound    = bound{files: 4096, bytes: 1 << 30, age: SetLife}
)

// ErrNoSet is the same for a set that never was, has lapsed, or is another's.
var ErrNoSet = errors.New("no such change set")

// A Set is the changes that one run of code proposes.
type Set struct {
	Changes []Change
	// More counts the changes that there was no room to list.
	More int
	// Applied is told the index of each change that has reached the host. It is
	// lost on the way to another process, where it does nothing.
	Applied func(index int)
}

// A storedSet is the first line of a set's file. The files' bytes follow it.
type storedSet struct {
	V       int            `json:"v"`
	More    int            `json:"more,omitempty"`
	Changes []storedChange `json:"changes"`
}

type storedChange struct {
	// Path and Target are bytes, since JSON would alter a string that is not UTF-8.
	Path    []byte      `json:"path"`
	Target  []byte      `json:"target,omitempty"`
	Name    string      `json:"name"`
	Before  roots.State `json:"before"`
	After   roots.State `json:"after"`
	Missing bool        `json:"missing,omitempty"`
}

func ownerPrefix(owner string) string { return File([]byte(owner), 0).Sum[:32] + "-" }

// Keep holds a set for its owner, which names an issuer and a subject.
func (s *Store) Keep(owner, callID string, set Set) error {
	stored, contents := storedSet{V: formatVersion, More: set.More}, [][]byte{}
	for _, c := range set.Changes {
		stored.Changes = append(stored.Changes, storedChange{[]byte(c.Path), []byte(c.After.Target), c.Name, c.Before, c.After, c.Missing})
		contents = append(contents, c.Data)
	}
	path := filepath.Join(s.sets, ownerPrefix(owner)+callID)
	if err := save(path, stored, contents, false); err != nil {
		return err
	}
	s.prune(s.sets, ownerPrefix(owner)+"*", subjectBound)
	s.prune(s.sets, "*", setsBound)

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.listeners, func(path string, _ func(int)) bool {
		_, err := os.Stat(path)
		return err != nil
	})
	if set.Applied != nil {
		s.listeners[path] = set.Applied
	}
	return nil
}

// Kept returns a set of this owner's, or ErrNoSet.
func (s *Store) Kept(owner, callID string) (Set, error) {
	id, err := uuid.Parse(callID)
	if err != nil {
		return Set{}, ErrNoSet
	}
	path := filepath.Join(s.sets, ownerPrefix(owner)+id.String())
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && s.now().Sub(info.ModTime()) > SetLife {
		return Set{}, ErrNoSet
	}
	var stored storedSet
	contents, err := load(path, &stored)
	if err != nil {
		return Set{}, err
	}
	set := Set{More: stored.More, Applied: func(int) {}}
	for _, c := range stored.Changes {
		change := Change{Path: string(c.Path), Name: c.Name, Before: c.Before, After: c.After, Missing: c.Missing}
		change.After.Target = string(c.Target)
		if c.After.Type == roots.Regular && !c.Missing {
			var ok bool
			if change.Data, ok = take(&contents, c.After.Size, c.After.Sum); !ok {
				return Set{}, damaged(path)
			}
		}
		set.Changes = append(set.Changes, change)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if applied := s.listeners[path]; applied != nil {
		set.Applied = applied
	}
	return set, nil
}
