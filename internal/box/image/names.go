package image

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cofferdam/internal/base/atomicfile"
)

// Default is the name of the image that is built on first use. Wherever a name
// is taken, the empty one means this.
const Default = "default"

// maxName keeps a name well within what a file may be called.
const maxName = 64

const bindingVersion = 1

// A binding is the content of a name's file.
type binding struct {
	Version int    `json:"version"`
	Digest  string `json:"digest"`
	// Spec repeats the manifest's, to build the image again if that is lost.
	Spec Spec `json:"spec"`
	// Imported images are never rebuilt: their host may have no network.
	Imported bool `json:"imported,omitempty"`
}

// checkName returns the name to use for the one given.
func checkName(name string) (string, error) {
	if name == "" {
		return Default, nil
	}
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789._-"
	if strings.Trim(name, alphabet) != "" || strings.ContainsAny(name[:1], "._-") || len(name) > maxName {
		return "", fmt.Errorf("%q cannot name an image; use lower-case letters, digits, dots and dashes, like data-science", name)
	}
	return name, nil
}

func (s *Store) namePath(name string) string { return filepath.Join(s.dir, "names", name+".json") }

func (s *Store) readBinding(name string) (binding, error) {
	data, err := os.ReadFile(s.namePath(name))
	if err != nil {
		return binding{}, err
	}
	var b binding
	if err := json.Unmarshal(data, &b); err != nil {
		return binding{}, fmt.Errorf("%s is unreadable: %w", s.namePath(name), err)
	}
	if _, err := hex.DecodeString(b.Digest); err != nil || b.Digest == "" || b.Version != bindingVersion {
		return binding{}, fmt.Errorf("%s is not in format %d", s.namePath(name), bindingVersion)
	}
	return b, nil
}

// writeBinding is the one step that makes a new image visible.
func (s *Store) writeBinding(name string, b binding) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.namePath(name), data, 0o644)
}

func (s *Store) names() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, "names"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			names = append(names, name)
		}
	}
	return names, nil
}
