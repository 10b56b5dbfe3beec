package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
)

// A Copy is a home's files as a shared store sees them: what to carry over, and
// where to keep the revocations in case that store loses them. Its keys are digests.
type Copy struct {
	revocations *revocationFiles
	marks       *markFiles
}

// CopyIn returns the Copy in a home.
func CopyIn(home string, now func() time.Time) Copy {
	s := Embedded(home, now)
	return Copy{s.Revocations.(*revocationFiles), s.Marks.(*markFiles)}
}

// Digest is the key of a token's ID, a subject or an issuer.
func Digest(text string) string { return digest(text) }

// Key is the key of an identity. It starts with the Digest of the subject.
func (who Identity) Key() string { return digest(who.Subject) + "-" + digest(who.Issuer) }

var isKey = regexp.MustCompile(`^[0-9a-f]{32}(-[0-9a-f]{32})?$`).MatchString

func keysIn(dir string) (keys []string, err error) {
	all, err := names(dir)
	for _, name := range all {
		if key := strings.TrimSuffix(name, ".json"); isKey(key) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// Revoked lists the revocations.
func (c Copy) Revoked() ([]string, error) { return keysIn(c.revocations.dir) }

// Changed differs after a revocation has been added.
func (c Copy) Changed() time.Time {
	info, err := os.Stat(c.revocations.dir)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Keep adds revocations, durably.
func (c Copy) Keep(keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		if !isKey(key) {
			continue // it can match no token, and must not become a path
		}
		file, err := os.OpenFile(filepath.Join(c.revocations.dir, key+".json"), os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			err = file.Close()
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return atomicfile.SyncDir(c.revocations.dir)
}

// A Mark is all that is remembered of one identity.
type Mark struct {
	Key, Subject string
	// PrivateUntil is zero unless it holds private data.
	PrivateUntil time.Time
	Despite      []string
	Unlisted     map[string]time.Time
}

// Marks lists the marks. One that cannot be read counts as a private read just now.
func (c Copy) Marks() ([]Mark, error) {
	keys, err := keysIn(c.marks.dir)
	marks := make([]Mark, len(keys))
	for i, key := range keys {
		f, err := c.marks.load(filepath.Join(c.marks.dir, key+".json"))
		if err != nil {
			f.PrivateUntil = c.marks.now().Add(PrivateFor)
		}
		marks[i] = Mark{key, f.Subject, f.PrivateUntil, f.Despite, f.Unlisted}
	}
	return marks, err
}
