package auth

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

// A keyring is the built-in issuer's key file. It is read again whenever it
// changes, so every server on a home follows a rotation at its next request.
type keyring struct {
	path string

	mu   sync.Mutex
	seen fs.FileInfo
	keys []signingKey
}

type keyFile struct {
	V int `json:"v"`
	// Keys holds the one that signs, and then the retiring ones.
	Keys []signingKey `json:"keys"`
}

type signingKey struct {
	ID     string            `json:"id"`
	Public ed25519.PublicKey `json:"public"`
	// Seed is dropped when the key is rotated out.
	Seed    []byte    `json:"seed,omitempty"`
	Retires time.Time `json:"retires,omitzero"`
}

func newSigningKey() signingKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	public, _ := ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
	return signingKey{ID: rand.Text()[:12], Public: public, Seed: seed}
}

func (k signingKey) retired(now time.Time) bool {
	return !k.Retires.IsZero() && !now.Before(k.Retires)
}

// openKeyring makes the first key if there is none. Of several processes that
// start at once on an empty home, one does.
func openKeyring(home string) (*keyring, error) {
	path := filepath.Join(home, "issuer", "keys.json")
	r := &keyring{path: path}
	_, err := r.load()
	if errors.Is(err, fs.ErrNotExist) {
		err = withLock(filepath.Dir(path), func() error {
			if _, err := r.load(); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return writeStored(path, keyFile{V: storeVersion, Keys: []signingKey{newSigningKey()}})
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the token keys: %w", err)
	}
	return r, nil
}

// Secrets returns what gives a key for each purpose. Such a key is the same wherever
// home's signing key is, and changes with that.
func Secrets(home string) (func(purpose string) ([]byte, error), error) {
	r, err := openKeyring(home)
	if err != nil {
		return nil, err
	}
	return func(purpose string) ([]byte, error) {
		keys, err := r.load()
		if err != nil {
			return nil, err
		}
		return hkdf.Key(sha256.New, keys[0].Seed, nil, "cofferdam "+purpose, sha256.Size)
	}, nil
}

// load returns the keys, the signing one first. It costs one stat when the file
// has not changed.
func (r *keyring) load() ([]signingKey, error) {
	info, err := os.Stat(r.path)
	if err != nil {
		return nil, err
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return nil, fmt.Errorf("%s has mode %04o, so other users may hold the signing key; run `chmod 600` on it, then `cofferdam token rotate`", r.path, mode)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen != nil && os.SameFile(r.seen, info) && r.seen.ModTime().Equal(info.ModTime()) && r.seen.Size() == info.Size() {
		return r.keys, nil
	}
	var file keyFile
	err = readStored(r.path, &file)
	if err == nil && !file.usable() {
		err = fmt.Errorf("%s is damaged", r.path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; restore it, or delete it to start with a new key and mint every token again", err)
	}
	r.seen, r.keys = info, file.Keys
	return r.keys, nil
}

func (f keyFile) usable() bool {
	return len(f.Keys) > 0 && len(f.Keys[0].Seed) == ed25519.SeedSize &&
		!slices.ContainsFunc(f.Keys, func(k signingKey) bool { return len(k.Public) != ed25519.PublicKeySize })
}

// rotate puts a new key in front. No older key is accepted after now+grace.
func (r *keyring) rotate(now time.Time, grace time.Duration) error {
	return withLock(filepath.Dir(r.path), func() error {
		old, err := r.load()
		if err != nil {
			return err
		}
		keys := []signingKey{newSigningKey()}
		for _, key := range old {
			key.Seed = nil
			if end := now.Add(grace); !key.retired(end) {
				key.Retires = end
			}
			if !key.retired(now) {
				keys = append(keys, key)
			}
		}
		return writeStored(r.path, keyFile{V: storeVersion, Keys: keys})
	})
}

// liveKey finds the key called id, unless it has retired.
func liveKey(keys []signingKey, id string, now time.Time) (ed25519.PublicKey, bool) {
	for _, key := range keys {
		if key.ID == id && !key.retired(now) {
			return key.Public, true
		}
	}
	return nil, false
}

// storeVersion is the "v" of every file that this package keeps.
const storeVersion = 1

// readStored decodes one of the package's files.
func readStored(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct {
		V int `json:"v"`
	}
	if err := errors.Join(json.Unmarshal(data, &header), json.Unmarshal(data, into)); err != nil {
		// The decoder's own message may quote a key.
		return fmt.Errorf("%s is damaged", path)
	}
	if header.V != storeVersion {
		return fmt.Errorf("%s has format %d, and this version of cofferdam reads format %d", path, header.V, storeVersion)
	}
	return nil
}

// writeStored replaces one of the package's files, which only its owner may read.
func writeStored(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o600)
}

// withLock runs change while no other process on the same folder does.
func withLock(dir string, change func() error) error {
	unlock, err := dirlock.Exclusive(context.Background(), dir)
	if err != nil {
		return err
	}
	defer unlock()
	return change()
}
