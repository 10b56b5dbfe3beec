package auth

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"

	"cofferdam/internal/host/state"
)

// Share has the issuer keep its revocations in a store that replicas share, and list
// its tokens there, those already minted included. It must come before any other use.
func (i *Issuer) Share(ctx context.Context, store *state.Store) error {
	ours, _ := i.minted() // a damaged record is for List to report
	i.revocations, i.replicas = store.Revocations, store.Replicas
	theirs, err := i.published(ctx)
	for _, m := range ours {
		if err == nil && !slices.ContainsFunc(theirs, func(other Minted) bool { return other.ID == m.ID }) {
			err = i.publish(ctx, m)
		}
	}
	return err
}

// Secret returns a key for one purpose. It is the same wherever the signing key is,
// and changes with that.
func (i *Issuer) Secret(purpose string) ([]byte, error) {
	keys, err := i.keys.load()
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, keys[0].Seed, nil, "cofferdam "+purpose, sha256.Size)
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
