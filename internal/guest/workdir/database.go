package workdir

import (
	"hash/maphash"
	"io"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// A SQLite database and its journal files count as one file, which holds what has
// been committed. The host sends it so, and no journal is ever a change.

// lookWhole is look for a path that may be a database.
func (d *Dir) lookWhole(name string) sight {
	seen := d.look(name)
	if seen.Kind != wire.Regular {
		return seen
	}
	whole := seen
	for _, suffix := range sqlitefile.Suffixes() {
		if journal := d.look(name + suffix); journal.Kind == wire.Regular {
			whole.journaled, whole.stamp = true, stamp(maphash.Comparable(d.seed, [...]stamp{whole.stamp, journal.stamp}))
		}
	}
	var isDatabase bool
	if whole.journaled && d.with(name, whole, func(content *io.SectionReader) error {
		whole.Size, isDatabase = content.Size(), sqlitefile.Is(content, content.Size())
		return nil
	}) == nil && isDatabase {
		return whole
	}
	return seen
}

// with lets use read the content of a file.
func (d *Dir) with(name string, seen sight, use func(*io.SectionReader) error) error {
	suffixes := []string{"", sqlitefile.WAL, sqlitefile.Rollback}
	if !seen.journaled {
		suffixes = suffixes[:1]
	}
	var parts [3]*io.SectionReader
	for i, suffix := range suffixes {
		file, err := Open(d.abs(name + suffix))
		if err != nil && i > 0 {
			continue
		} else if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		parts[i] = io.NewSectionReader(file, 0, info.Size())
	}
	return use(sqlitefile.Committed(parts[0], parts[1], parts[2]))
}
