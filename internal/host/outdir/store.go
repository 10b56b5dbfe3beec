package outdir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/units"
)

// What a Store keeps. The oldest calls' files make room for a subject's new ones.
const (
	// Lifetime is long enough to finish a conversation's turn and download.
	Lifetime = time.Hour
	// MaxFileBytes is the most for one file.
	MaxFileBytes = 128 * units.MiB

	maxSubjectBytes = 256 * units.MiB
	maxStoreBytes   = 1024 * units.MiB
	// Each call's files take one descriptor.
	maxSubjectCalls = 50
	maxStoreCalls   = 500
)

// A Store keeps the files of recent calls for their subjects to read. Each call's
// are in one temporary file with no name, so they take no memory, no root can
// lead to them, and nothing is left when the server ends, however it does.
type Store struct {
	now                      func() time.Time
	subjectBytes, storeBytes int64

	mu     sync.Mutex
	calls  []*Bundle // oldest first
	closed bool
}

// NewStore returns an empty Store.
func NewStore(now func() time.Time) *Store {
	return &Store{now: now, subjectBytes: int64(maxSubjectBytes), storeBytes: int64(maxStoreBytes)}
}

// A Kept is a file in a Store.
type Kept struct {
	CallID string
	// Path is a safe form of its path under out/, and Name is the guest's word for it.
	Path, Name string
	Size       int64
	// Text says that it opens as UTF-8 text does.
	Text bool
	// Origin is what was given to Finish, by which a reader is judged.
	Origin any

	offset int64
}

// List returns a subject's files, those of the newest call first.
func (s *Store) List(subject string) (files []Kept) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range slices.Backward(s.calls) {
		if s.readable(b, subject) {
			files = append(files, b.files...)
		}
	}
	return files
}

// Open finds one of a subject's files. The error is fs.ErrNotExist, whether it
// never was, has lapsed or is another's. Reading fails once it has been dropped.
func (s *Store) Open(subject, callID, path string) (Kept, *io.SectionReader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.calls {
		if b.callID != callID || !s.readable(b, subject) {
			continue
		}
		if i := slices.IndexFunc(b.files, func(f Kept) bool { return f.Path == path }); i >= 0 {
			return b.files[i], io.NewSectionReader(b.spool, b.files[i].offset, b.files[i].Size), nil
		}
	}
	return Kept{}, nil, fs.ErrNotExist
}

func (s *Store) readable(b *Bundle, subject string) bool {
	return b.subject == subject && b.finished() && s.now().Before(b.lapses)
}

// Close drops everything.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for len(s.calls) > 0 {
		s.drop(s.calls[0])
	}
}

func (s *Store) drop(b *Bundle) {
	if i := slices.Index(s.calls, b); i >= 0 {
		s.calls = slices.Delete(s.calls, i, i+1)
		_ = b.spool.Close() // that frees its room, and nobody is left to read it
		if b.finished() {
			b.timer.Stop()
		}
	}
}

var errNoRoom = errors.New("the server has no more room for this subject's results; leave fewer or smaller files")

// reserve lets b take that many bytes in all. It makes room at the cost of the
// subject's own older calls, or else of a subject who holds more.
func (s *Store) reserve(b *Bundle, bytes int64) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || bytes > s.subjectBytes {
		return errNoRoom
	}
	if b.spool == nil {
		if b.spool, err = namelessFile(); err != nil {
			return err
		}
		s.calls = append(s.calls, b)
	}
	before := b.reserved
	for b.reserved = bytes; ; {
		subject, over := s.overdrawn(b.subject)
		if !over {
			return nil
		}
		i := slices.IndexFunc(s.calls, func(old *Bundle) bool { return old.subject == subject && old.finished() })
		if i < 0 {
			b.reserved = before
			return errNoRoom
		}
		s.drop(s.calls[i])
	}
}

// overdrawn names the subject who must give something up, if a limit is passed.
func (s *Store) overdrawn(asking string) (subject string, over bool) {
	bytes, calls := map[string]int64{}, map[string]int64{}
	var total int64
	for _, b := range s.calls {
		bytes[b.subject] += b.reserved
		calls[b.subject]++
		total += b.reserved
	}
	most := func(held map[string]int64) string {
		subject := asking
		for other, n := range held {
			if n > held[subject] {
				subject = other
			}
		}
		return subject
	}
	switch {
	case bytes[asking] > s.subjectBytes || calls[asking] > maxSubjectCalls:
		return asking, true
	case total > s.storeBytes:
		return most(bytes), true
	case len(s.calls) > maxStoreCalls:
		return most(calls), true
	}
	return "", false
}

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "cofferdam-out-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
