// Package pins keeps what a person has trusted of each hosted server: its tools, word
// for word. Clients are told only what is pinned. It trusts the server's home, and
// nothing that a hosted server lists.
package pins

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/wire"
)

// formatVersion is that of a pin's file.
const formatVersion = 1

// A Key names a server. Two profiles' sections of one name are two servers.
type Key struct{ Profile, Server string }

// A Pin is the tools of one server, as a person was shown them. It is never changed.
type Pin struct {
	Version int         `json:"version"`
	Trusted time.Time   `json:"trusted"`
	Tools   []wire.Tool `json:"tools"`
	// Withheld names those that the server has since changed or dropped.
	Withheld []string `json:"withheld,omitempty"`
	// Grown says that it has since listed others.
	Grown bool `json:"grown,omitempty"`

	offered []Tool
}

// Offered returns the tools that clients may have.
func (p *Pin) Offered() []Tool { return p.offered }

// ErrUntrusted says that a server has no pin.
var ErrUntrusted = errors.New("no person has trusted its tools")

// A Store is the pins in one home, which other processes may change. It is safe for
// concurrent use.
type Store struct {
	dir string

	mu   sync.Mutex
	read map[Key]cached
}

type cached struct {
	file fs.FileInfo
	pin  *Pin
}

// Open touches nothing.
func Open(home string) *Store {
	return &Store{dir: filepath.Join(home, "pins"), read: map[Key]cached{}}
}

func (s *Store) path(key Key) string {
	return filepath.Join(s.dir, key.Server+"."+url.PathEscape(key.Profile)+".json")
}

// Get returns a server's pin as it is now, or ErrUntrusted.
func (s *Store) Get(key Key) (*Pin, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.get(key)
}

func (s *Store) get(key Key) (*Pin, error) {
	path := s.path(key)
	file, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrUntrusted
	} else if err != nil {
		return nil, err
	}
	if had := s.read[key]; had.pin != nil && os.SameFile(had.file, file) && had.file.ModTime().Equal(file.ModTime()) && had.file.Size() == file.Size() {
		return had.pin, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pin := new(Pin)
	if err = json.Unmarshal(text, pin); pin.Version > formatVersion {
		return nil, fmt.Errorf("its pin has the format %d, and this cofferdam reads only %d", pin.Version, formatVersion)
	} else if err != nil || pin.Version != formatVersion {
		return nil, errors.New("its pin is damaged")
	}
	for _, listed := range pin.Tools {
		if tool, err := Offer(key.Server, listed); err == nil && !slices.Contains(pin.Withheld, listed.Name) {
			pin.offered = append(pin.offered, tool)
		}
	}
	s.read[key] = cached{file, pin}
	return pin, nil
}

// Trust pins these tools in place of any others.
func (s *Store) Trust(key Key, tools []wire.Tool, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.put(key, Pin{Version: formatVersion, Trusted: now.UTC(), Tools: tools})
}

func (s *Store) put(key Key, pin Pin) error {
	text, err := json.Marshal(pin)
	if err == nil {
		err = os.MkdirAll(s.dir, 0o700)
	}
	if err != nil {
		return err
	}
	delete(s.read, key)
	return atomicfile.Write(s.path(key), append(text, '\n'), 0o600)
}

// Check holds what a server lists against its pin. A tool that differs is withheld until
// it is trusted again, even if it changes back. News is what had not been seen before.
func (s *Store) Check(key Key, listed []wire.Tool) (news []Change, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was, err := s.get(key)
	if err != nil {
		return nil, err
	}
	pin := *was
	for _, change := range Compare(was.Tools, listed) {
		switch {
		case change.Was == nil && !was.Grown:
			pin.Grown = true
		case change.Was != nil && !slices.Contains(was.Withheld, change.Name):
			pin.Withheld = append(slices.Clip(pin.Withheld), change.Name)
		default:
			continue
		}
		news = append(news, change)
	}
	if len(news) == 0 {
		return nil, nil
	}
	return news, s.put(key, pin)
}

// A Change is a tool that differs between two lists. One that lacks it has nil.
type Change struct {
	Name     string
	Was, Now *wire.Tool
}

// Verb says what became of the tool.
func (c Change) Verb() string {
	switch {
	case c.Was == nil:
		return "added"
	case c.Now == nil:
		return "removed"
	}
	return "changed"
}

// Compare lists the tools that differ. Their order counts for nothing.
func Compare(was, now []wire.Tool) (changes []Change) {
	left := map[string]*wire.Tool{}
	for i := range was {
		left[was[i].Name] = &was[i]
	}
	for i, tool := range now {
		if had := left[tool.Name]; had == nil || had.Digest() != tool.Digest() {
			changes = append(changes, Change{tool.Name, had, &now[i]})
		}
		delete(left, tool.Name)
	}
	for _, tool := range was {
		if had := left[tool.Name]; had != nil {
			changes = append(changes, Change{Name: tool.Name, Was: had})
		}
	}
	return changes
}
