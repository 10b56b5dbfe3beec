package writes

import (
	"bytes"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/host/roots"
)

// A program that has a file open goes on using it after it has been replaced, so
// what it writes is lost. SQLite also finds a database's other files by name, and
// corrupts it if they are another's.

// A lookout sees what is at a path, whatever the rules. What it cannot read is no database.
type lookout struct{ *roots.Writer }

func (l lookout) opening(path string) string {
	_, opening, _ := l.Opening(path, len(sqlitefile.Magic))
	return opening
}

func (l lookout) exists(path string) bool {
	what, _, _ := l.Opening(path, 0)
	return what != roots.Nothing
}

// mainFile is the name of the database that path would be part of.
func mainFile(path string) string {
	if main, ok := sqlitefile.Owner(path); ok {
		return main
	}
	return path
}

// isDatabase also knows a new or an encrypted one, by its other files.
func (l lookout) isDatabase(path string) bool {
	return l.opening(path) == sqlitefile.Magic || sqlitefile.HoldsPages(l.opening(path+sqlitefile.WAL)) || sqlitefile.HoldsPages(l.opening(path+sqlitefile.Rollback))
}

// closed checks that no program has a database open. It is at path, and known to the caller as name.
func (l lookout) closed(path, name string) error {
	switch use, err := l.UseOf(path, true); {
	case err != nil:
		return err
	case use == roots.InUse:
		return &roots.Error{Kind: roots.Unreadable, Path: name,
			Reason: "it is a SQLite database that is in use on the host, and changing it now would corrupt it; a person must close the program that has it open"}
	case use == roots.Unknown && l.exists(path+sqlitefile.Index):
		return &roots.Error{Kind: roots.Unreadable, Path: name,
			Reason: "it is a SQLite database whose -shm file shows that it may be in use on the host; a person must close the program that has it open, and remove that file if it stays"}
	}
	return nil
}

// allClosed is closed for each database at or under path, which is known as name.
func (l lookout) allClosed(path, name string) error {
	switch what, opening, _ := l.Opening(path, len(sqlitefile.Magic)); {
	case opening == sqlitefile.Magic, sqlitefile.HoldsPages(opening) && mainFile(path) != path:
		return l.closed(mainFile(path), mainFile(name))
	case what != roots.Folder:
		return nil
	}
	entries, err := l.Entries(path)
	for i := 0; err == nil && i < len(entries); i++ {
		err = l.allClosed(entries[i], name+entries[i][len(path):])
	}
	return err
}

// released checks that nobody would go on using the file that a step replaces, which is at path.
func (l lookout) released(s step, path string) error {
	if s.Before.Type != roots.Regular {
		return nil
	} else if bytes.HasPrefix(s.old, []byte(sqlitefile.Magic)) {
		return l.closed(path, s.Path)
	}
	use, err := l.UseOf(path, false)
	if use == roots.InUse {
		return &roots.Error{Kind: roots.Unreadable, Path: s.Path,
			Reason: "it is in use on the host: a program has it open for writing, and what that writes next would be lost; try again once the program has closed it"}
	}
	return err
}

// checkUse refuses a plan that takes a file from under a program, or that changes
// part of a database. Named are the paths that the plan vouches for: those that it
// changes, and those that it has found to be as they should.
func (p *Plan) checkUse(named map[string]bool) error {
	l := lookout{roots.Restorer(p.writer.Folders())}
	// coming is how each changed path will open.
	coming := map[string]string{}
	for _, s := range p.steps {
		coming[s.Path] = string(s.new[:min(len(s.new), len(sqlitefile.Magic))])
		if s.From != "" {
			coming[s.From], coming[s.Path] = "", l.opening(s.From)
		}
	}
	for _, s := range p.steps {
		for _, path := range []string{s.From, s.Path} {
			if main := mainFile(path); path != "" && l.isDatabase(main) {
				if err := l.closed(main, main); err != nil {
					return err
				} else if err := l.whole(main, coming, named); err != nil {
					return err
				}
			}
		}
		var err error
		if s.From == "" {
			err = l.released(s, s.Path)
		} else if s.After.Type == roots.Folder {
			err = l.allClosed(s.From, s.From)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l lookout) whole(main string, coming map[string]string, named map[string]bool) error {
	_, mainChanges := coming[main]
	for _, part := range []string{main + sqlitefile.WAL, main + sqlitefile.Rollback} {
		next, partChanges := coming[part]
		counts := sqlitefile.HoldsPages(next) || sqlitefile.HoldsPages(l.opening(part))
		if counts && (mainChanges && !partChanges && !named[part] || partChanges && !mainChanges && !named[main]) {
			return &roots.Error{Kind: roots.Unreadable, Path: main, Reason: "it is a SQLite database with part of its data in a -wal or -journal file, " +
				"and changing one without the other would corrupt it; change both together, or first have a person open the database with sqlite3, read from it and close it"}
		}
	}
	return nil
}
