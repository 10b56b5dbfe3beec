package valkey

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cofferdam/internal/base/atomicfile"
)

const (
	witnessName    = "shared-state.json"
	witnessVersion = 1
)

// A witness is what a home has seen of the store. It is how a store that has been
// emptied is told from a new one, even if every replica was restarted meanwhile.
type witness struct {
	V int `json:"v"`
	// Home stands for this home in the store.
	Home string `json:"home"`
	// Generation changes whenever the store is founded or restored. It is empty
	// until this home has first joined. Writes only ever grows within it.
	Generation string `json:"generation"`
	Writes     int64  `json:"writes"`
	// Peers are the homes of the replicas that were last seen alive.
	Peers []string `json:"peers"`
}

func loadWitness(home string) (witness, error) {
	path := filepath.Join(home, witnessName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return witness{V: witnessVersion, Home: rand.Text()}, nil
	} else if err != nil {
		return witness{}, err
	}
	var w witness
	if json.Unmarshal(data, &w) != nil || w.V != witnessVersion {
		return w, fmt.Errorf("%s is damaged or from another version; if the shared state is sound, delete it", path)
	}
	return w, nil
}

func (c *Client) witness() witness {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen
}

func (c *Client) saveWitness() error {
	data, err := json.Marshal(c.witness())
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(c.options.Home, witnessName), data, 0o600)
}
