package writes

import (
	"bytes"
	"io"
	"slices"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/host/roots"
)

// WithJournals completes changes that come from a box, where a SQLite database is one
// file with all that was committed. On the host some of that may lie in journals,
// which go with the old file: SQLite would play them into the new one. Its errors are
// *roots.Error.
func WithJournals(w *roots.Writer, changes []Change) ([]Change, error) {
	all := slices.Clone(changes)
	for i, c := range changes {
		if !sqlitefile.Is(bytes.NewReader(c.Data), int64(len(c.Data))) && !sqlitefile.MayBe(c.Before.Size) || w.Judge(c.Path, c.After) != nil {
			continue
		}
		removals, contents, err := journalsOf(w, c, changes)
		if err != nil {
			return nil, err
		} else if len(removals) == 0 {
			continue
		}
		now, data, err := w.Inspect(c.Path, MaxFile)
		if err != nil {
			return nil, err
		}
		if database := section(data); sqlitefile.Is(database, database.Size()) {
			committed, _ := io.ReadAll(sqlitefile.Committed(database, section(contents[sqlitefile.WAL]), section(contents[sqlitefile.Rollback]))) // from memory
			if sum := File(committed, 0).Sum; sum == c.After.Sum {
				all[i].Before, all[i].After, all[i].Data = now, now, data // it has been applied, and opened since
				continue
			} else if sum != c.Before.Sum {
				return nil, roots.Changed(c.Path)
			}
			all[i].Before = now
		} else if now.Type != roots.Nothing {
			continue
		}
		all = append(all, removals...)
	}
	return all, nil
}

// journalsOf returns the removals of the journals that the host has for a path, unless
// listed has them, and their contents by suffix.
func journalsOf(w *roots.Writer, c Change, listed []Change) (removals []Change, contents map[string][]byte, err error) {
	contents = map[string][]byte{}
	for _, suffix := range sqlitefile.Suffixes() {
		path := c.Path + suffix
		var now roots.State
		switch now, contents[suffix], err = w.Inspect(path, MaxFile); {
		case err != nil:
			return nil, nil, err
		case now.Size > MaxFile:
			return nil, nil, tooLarge(path)
		case now.Type == roots.Regular && !slices.ContainsFunc(listed, func(other Change) bool { return other.Path == path }):
			removals = append(removals, Change{Path: path, Name: c.Name + suffix, Before: now})
		}
	}
	return removals, contents, nil
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}
