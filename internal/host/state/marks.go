package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

// privateStep spares a run of reads from rewriting the file every time.
const privateStep = time.Second

// markFiles keeps one small file for each identity, read afresh each time, so
// that servers on one home and the command line all see the same thing.
type markFiles struct {
	dir string
	now func() time.Time
}

type markFile struct {
	V       int    `json:"v"`
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// PrivateUntil is zero unless the subject holds private data.
	PrivateUntil time.Time `json:"private_until,omitzero"`
	Despite      []string  `json:"despite,omitempty"`
	// Unlisted has each host's expiry.
	Unlisted map[string]time.Time `json:"unlisted,omitempty"`
}

func (m *markFiles) MarkPrivate(ctx context.Context, who Identity) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	until := m.now().Add(PrivateFor)
	if f, err := m.load(m.path(who)); err == nil && !f.PrivateUntil.Before(until) {
		return nil
	}
	return m.update(ctx, who, func(f *markFile) error {
		if f.PrivateUntil.Before(until) {
			f.PrivateUntil = until.Add(privateStep)
		}
		return nil
	})
}

func (m *markFiles) Approve(ctx context.Context, who Identity, yes Approval) error {
	return m.update(ctx, who, func(f *markFile) error {
		if yes.Despite && !slices.Contains(f.Despite, yes.Host) {
			if len(f.Despite) >= MaxHosts {
				return ErrTooManyHosts
			}
			f.Despite = append(f.Despite, yes.Host)
		}
		if !yes.Unlisted {
			return nil
		}
		if _, known := f.Unlisted[yes.Host]; !known && len(f.Unlisted) >= MaxHosts {
			return ErrTooManyHosts
		}
		if f.Unlisted == nil {
			f.Unlisted = map[string]time.Time{}
		}
		f.Unlisted[yes.Host] = m.now().Add(UnlistedFor)
		return nil
	})
}

func (m *markFiles) Check(ctx context.Context, who Identity) (Standing, error) {
	if err := ctx.Err(); err != nil {
		return Standing{}, err
	}
	f, err := m.load(m.path(who))
	slices.Sort(f.Despite)
	return Standing{Private: !f.PrivateUntil.IsZero(), Despite: f.Despite, Unlisted: slices.Sorted(maps.Keys(f.Unlisted))}, err
}

func (m *markFiles) Reset(ctx context.Context, subject string) ([]Forgotten, error) {
	unlock, err := dirlock.Exclusive(ctx, m.dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	entries, err := os.ReadDir(m.dir)
	if err != nil {
		return nil, err
	}
	var forgotten []Forgotten
	for _, entry := range entries {
		// Matching by name lets a damaged record be reset too.
		if subject != "" && !strings.HasPrefix(entry.Name(), digest(subject)) {
			continue
		}
		path := filepath.Join(m.dir, entry.Name())
		f, unreadable := m.load(path)
		if err := os.Remove(path); err != nil {
			return forgotten, err
		}
		switch {
		case strings.HasPrefix(entry.Name(), "."): // the draft of a writer that was killed
		case unreadable != nil:
			forgotten = append(forgotten, Forgotten{Subject: subject, Damaged: path})
		case !f.PrivateUntil.IsZero() || len(f.Unlisted) > 0:
			forgotten = append(forgotten, Forgotten{Subject: f.Subject})
		}
	}
	return forgotten, nil
}

// load returns a record without what has lapsed.
func (m *markFiles) load(path string) (markFile, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return markFile{}, nil
	} else if err != nil {
		return markFile{}, err
	}
	var f markFile
	if json.Unmarshal(data, &f) != nil || f.V != fileVersion {
		return markFile{}, fmt.Errorf("%s is damaged or from another version", path)
	}
	now := m.now()
	if now.After(f.PrivateUntil) {
		f.PrivateUntil, f.Despite = time.Time{}, nil
	}
	maps.DeleteFunc(f.Unlisted, func(_ string, until time.Time) bool { return now.After(until) })
	return f, nil
}

func (m *markFiles) update(ctx context.Context, who Identity, change func(*markFile) error) error {
	unlock, err := dirlock.Exclusive(ctx, m.dir)
	if err != nil {
		return err
	}
	defer unlock()
	f, err := m.load(m.path(who))
	if err != nil {
		// What cannot be read is replaced by the worst that it could have said.
		f = markFile{PrivateUntil: m.now().Add(PrivateFor)}
	}
	f.V, f.Issuer, f.Subject = fileVersion, who.Issuer, who.Subject
	if err := change(&f); err != nil {
		return err
	}
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	// Readers take no lock, so they must never see half a record.
	return atomicfile.WriteUnsynced(m.path(who), data, 0o600)
}

func (m *markFiles) path(who Identity) string {
	return filepath.Join(m.dir, who.Key()+".json")
}
