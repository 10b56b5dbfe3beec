package audit

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
)

// Homes returns each of dirs that holds a log, and for one that does not, the
// folders directly below it that do. A log that is named twice comes once.
func Homes(dirs []string) (homes []string, _ error) {
	var seen []os.FileInfo
	for _, dir := range dirs {
		found := []string{dir}
		if !place(dir).hasLog() {
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			found = nil
			for _, entry := range entries {
				if home := filepath.Join(dir, entry.Name()); place(home).hasLog() {
					found = append(found, home)
				}
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("there is no audit log in %s or directly below it; name a server's home, or a folder of homes", dir)
		}
		for _, home := range found {
			info, err := os.Stat(home)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				homes, seen = append(homes, home), append(seen, info)
			}
		}
	}
	return homes, nil
}

// hasLog is also true of what is left of one, and of a folder that may not be
// read, so that neither is passed over in silence.
func (p place) hasLog() bool {
	return slices.ContainsFunc([]string{p.folder(), p.checkpoint(), p.key()}, func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil || errors.Is(err, os.ErrPermission)
	})
}

// A Merged reads the logs of several homes as one, in the order of their servers'
// clocks. Each log keeps its own order.
type Merged struct {
	readers []*Reader
	// skip is how many entries, not counting starts, the next Read leaves out.
	skip int
}

// NewMerged starts at the oldest line in each of homes.
func NewMerged(homes []string, filter Filter) *Merged {
	m := &Merged{}
	for _, home := range homes {
		m.readers = append(m.readers, NewReader(home, filter))
	}
	return m
}

// SkipToLast leaves n entries to be read in all, not counting the starts of calls.
func (m *Merged) SkipToLast(n int) error {
	m.skip = -n
	for _, r := range m.readers {
		if err := r.SkipToLast(n); err != nil {
			return err
		}
		if len(m.readers) == 1 {
			break
		}
		probe := *r
		if err := probe.Read(func(e Entry) error {
			if e.Event != EventStart {
				m.skip++
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// Unreadable counts the lines passed over since it was last asked.
func (m *Merged) Unreadable() (n int) {
	for _, r := range m.readers {
		n, r.Unreadable = n+r.Unreadable, 0
	}
	return n
}

var errStopped = errors.New("stopped")

// Read is Reader.Read for all the logs, and sets each entry's Log.
func (m *Merged) Read(visit func(Entry) error) error {
	type head struct {
		entry Entry
		next  func() (Entry, bool)
	}
	var heads []*head
	var failed error
	for _, r := range m.readers {
		next, stop := iter.Pull(r.entries(&failed))
		defer stop()
		if e, ok := next(); ok {
			heads = append(heads, &head{e, next})
		}
	}
	for len(heads) > 0 && failed == nil {
		oldest := slices.MinFunc(heads, func(a, b *head) int { return a.entry.Time.Compare(b.entry.Time) })
		if m.skip <= 0 {
			if err := visit(oldest.entry); err != nil {
				return err
			}
		} else if oldest.entry.Event != EventStart {
			m.skip--
		}
		var more bool
		if oldest.entry, more = oldest.next(); !more {
			heads = slices.DeleteFunc(heads, func(h *head) bool { return h == oldest })
		}
	}
	return failed
}

func (r *Reader) entries(failed *error) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		err := r.Read(func(e Entry) error {
			if e.Log = string(r.home); !yield(e) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			*failed = err
		}
	}
}
