package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// keepExpired is how long List still shows a token after it has expired.
const keepExpired = 7 * 24 * time.Hour

const active = "active"

// ErrNotMinted means that the issuer has no record of a token ID.
var ErrNotMinted = errors.New("no such token")

// Minted describes a token. The token itself is never stored.
type Minted struct {
	ID      string    `json:"jti"`
	KeyID   string    `json:"key"`
	Subject string    `json:"subject"`
	Scopes  []string  `json:"scopes"`
	Groups  []string  `json:"groups,omitempty"`
	Hosts   []string  `json:"hosts,omitzero"`
	Roots   []string  `json:"roots,omitzero"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires"`
	// State is active, expired, revoked, or rotated when its key has retired.
	State string `json:"state,omitempty"`
}

type mintedFile struct {
	V int `json:"v"`
	Minted
}

const mintedDir = "minted"

// file names an ID by its hash, since a mistyped one may be any text.
func (i *Issuer) file(id string) string {
	sum := sha256.Sum256([]byte(id))
	return filepath.Join(i.dir, mintedDir, hex.EncodeToString(sum[:16])+".json")
}

// record stores m, and drops the records of tokens long expired.
func (i *Issuer) record(m Minted) error {
	// A damaged record is for List to report; it must not stop new tokens.
	all, _ := i.minted()
	for _, old := range all {
		if i.now().Sub(old.Expires) > keepExpired {
			os.Remove(i.file(old.ID))
			_ = i.revocations.Forget(context.Background(), old.ID)
		}
	}
	m.State = ""
	if err := i.publish(context.Background(), m); err != nil {
		return err
	}
	return writeStored(i.file(m.ID), mintedFile{V: storeVersion, Minted: m})
}

// minted returns the records that it could read, and an error for the rest.
func (i *Issuer) minted() ([]Minted, error) {
	dir := filepath.Join(i.dir, mintedDir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var all []Minted
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".json") {
			continue
		}
		var file mintedFile
		if readErr := readStored(filepath.Join(dir, entry.Name()), &file); readErr == nil {
			all = append(all, file.Minted)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return all, err
}

// List returns the tokens minted here, oldest first. If some records cannot be
// read, it returns the others along with the error.
func (i *Issuer) List() ([]Minted, error) {
	keys, err := i.keys.load()
	if err != nil {
		return nil, err
	}
	all, err := i.known(context.Background())
	now := i.now()
	for n := range all {
		m := &all[n]
		revoked, statErr := i.revocations.Revoked(context.Background(), m.ID)
		if statErr != nil {
			return nil, statErr
		}
		_, live := liveKey(keys, m.KeyID, now)
		switch {
		case revoked:
			m.State = "revoked"
		case !now.Before(m.Expires):
			m.State = "expired"
		case !live:
			m.State = "rotated"
		default:
			m.State = active
		}
	}
	slices.SortFunc(all, func(a, b Minted) int { return cmp.Or(a.Issued.Compare(b.Issued), cmp.Compare(a.ID, b.ID)) })
	return all, err
}

// Revoke refuses a token minted here from the next request on. For a mistyped
// ID it returns ErrNotMinted, so that nobody takes a live token for revoked.
func (i *Issuer) Revoke(id string) error {
	if _, err := os.Stat(i.file(id)); errors.Is(err, fs.ErrNotExist) {
		if others, err := i.published(context.Background()); !slices.ContainsFunc(others, func(m Minted) bool { return m.ID == id }) {
			return cmp.Or(err, fmt.Errorf("%w: %q", ErrNotMinted, id))
		}
	}
	return i.Block(id)
}

// Block refuses any token with this ID, an outside issuer's included.
func (i *Issuer) Block(id string) error {
	return i.revocations.Revoke(context.Background(), id)
}

// publishMissing lists in a shared store the tokens that were minted here without it.
func (i *Issuer) publishMissing(ctx context.Context) error {
	if i.replicas == nil {
		return nil
	}
	ours, _ := i.minted() // a damaged record is for List to report
	theirs, err := i.published(ctx)
	for _, m := range ours {
		if err == nil && !slices.ContainsFunc(theirs, func(other Minted) bool { return other.ID == m.ID }) {
			err = i.publish(ctx, m)
		}
	}
	return err
}

func (i *Issuer) publish(ctx context.Context, m Minted) error {
	if i.replicas == nil {
		return nil
	}
	description, err := json.Marshal(mintedFile{V: storeVersion, Minted: m})
	if err != nil {
		return err
	}
	return i.replicas.Publish(ctx, m.ID, description, m.Expires.Add(keepExpired))
}

// published returns the tokens that any home on the shared store has minted.
func (i *Issuer) published(ctx context.Context) (all []Minted, err error) {
	if i.replicas == nil {
		return nil, nil
	}
	descriptions, err := i.replicas.Tokens(ctx)
	for _, description := range descriptions {
		var file mintedFile
		if json.Unmarshal(description, &file) != nil || file.V != storeVersion {
			err = errors.New("the shared state describes a token in a form that is damaged or from another version")
			continue
		}
		all = append(all, file.Minted)
	}
	return all, err
}

// known returns the tokens minted here and those published, each once.
func (i *Issuer) known(ctx context.Context) ([]Minted, error) {
	all, unread := i.minted()
	others, err := i.published(ctx)
	ours := map[string]bool{}
	for _, m := range all {
		ours[m.ID] = true
	}
	return append(all, slices.DeleteFunc(others, func(m Minted) bool { return ours[m.ID] })...), errors.Join(unread, err)
}
