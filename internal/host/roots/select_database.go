package roots

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// A SQLite database comes as one file, which has all that was committed. Alone, the
// host's may lack commits or hold half of one, and its journals would be of another
// moment than it.

// foldJournals takes the databases' journals out of the selection, and has each
// database's Version cover them.
func (c *selector) foldJournals() {
	journals := map[string]bool{}
	for _, it := range c.Items {
		if it.Kind != wire.Regular || !c.journaled[it.HostPath] {
			continue
		}
		version, suffixes := c.versionWithJournals(it)
		if len(suffixes) == 0 || !c.isDatabase(it) {
			continue
		}
		it.Version = version
		for _, suffix := range suffixes {
			journals[it.Path+suffix], c.Omitted.Journals = true, append(c.Omitted.Journals, it.Path+suffix)
		}
	}
	if len(journals) > 0 {
		c.Items = slices.DeleteFunc(c.Items, func(it *Item) bool { return journals[it.Path] })
		c.Omitted.Ignored = slices.DeleteFunc(c.Omitted.Ignored, func(name string) bool { return journals[name] })
	}
}

// versionWithJournals also returns the suffixes of those that there are.
func (l *lookup) versionWithJournals(it *Item) (version Version, suffixes []string) {
	version = it.Version
	for _, suffix := range sqlitefile.Suffixes() {
		n, err := l.open(it.HostPath + suffix)
		if err != nil {
			continue
		}
		if suffixes = append(suffixes, suffix); suffix != sqlitefile.Index { // which even readers write to
			own := versionOf(&n.status)
			version.journals, version.fresh = version.journals+own.changed, version.fresh || own.fresh
		}
		n.close()
	}
	return version, suffixes
}

func (l *lookup) isDatabase(it *Item) bool {
	file, err := l.openFile(it.HostPath)
	if err != nil {
		return false
	}
	defer file.Close()
	return sqlitefile.Is(file, it.Size)
}

func (l *lookup) openFile(hostPath string) (*os.File, error) {
	n, err := l.resolve(filepath.Dir(hostPath), filepath.Base(hostPath), false)
	if err != nil {
		return nil, err
	}
	defer n.close()
	return l.read(n)
}

// A busy database is tried this often, with a pause between.
const databaseTries, databasePause = 100, 20 * time.Millisecond

// readDatabase is readItem for a database. It closes file.
func (l *lookup) readDatabase(it *Item, file *os.File) (io.ReadCloser, error) {
	var suffixes []string
	if it.Version, suffixes = l.versionWithJournals(it); len(suffixes) == 0 && !it.Version.fresh {
		return &restingDatabase{file: file, left: it.Size, changed: it.Version.changed}, nil
	}
	// A box reads as slowly as it likes, so no lock may wait for it.
	defer file.Close()
	snapshot, err := os.CreateTemp("", "cofferdam-database-")
	if err != nil {
		return nil, err
	}
	err = os.Remove(snapshot.Name())
	for try, began := 1, time.Now(); err == nil; try++ {
		// A program that keeps its lock for good may still be at rest.
		patient := try < databaseTries/10
		if it.Size, err = l.copyDatabase(snapshot, file, it.HostPath, patient); err == nil {
			return struct {
				io.Reader
				io.Closer
			}{io.NewSectionReader(snapshot, 0, it.Size), snapshot}, nil
		} else if errors.Is(err, wire.ErrRewritten) && time.Since(began) < databaseTries*databasePause {
			err = nil
			time.Sleep(databasePause)
		}
	}
	return nil, errors.Join(err, snapshot.Close())
}

// The bytes that one of SQLite's readers locks: in a database, to keep writers out,
// and in its index, to keep commits in the WAL from being copied into it.
const sharedFirst, sharedBytes, checkpointByte = 1<<30 + 2, 510, 123

// copyDatabase writes what is committed to a snapshot. It fails with wire.ErrRewritten
// if that moved meanwhile or, if it is patient, while a writer has the locks.
func (l *lookup) copyDatabase(snapshot, database *os.File, hostPath string, patient bool) (size int64, err error) {
	journals := map[string]*os.File{}
	locked := lockAsReader(database, unix.F_RDLCK, sharedFirst, sharedBytes)
	defer lockAsReader(database, unix.F_UNLCK, sharedFirst, sharedBytes)
	for _, suffix := range sqlitefile.Suffixes() {
		if file, err := l.openFile(hostPath + suffix); err == nil {
			defer file.Close()
			journals[suffix] = file
		} else if kindOf(err) != Missing && suffix != sqlitefile.Index {
			return 0, err
		}
	}
	if index := journals[sqlitefile.Index]; index != nil {
		locked = lockAsReader(index, unix.F_RDLCK, checkpointByte, 1) && locked
	}
	if !locked && patient {
		return 0, wire.ErrRewritten
	}
	// A WAL is only added to, until it starts again under a new header.
	mark := func() (changed int64, header [32]byte) {
		if wal := journals[sqlitefile.WAL]; wal != nil {
			_, _ = wal.ReadAt(header[:], 0) // an empty one has none
		}
		return changedAt(database), header
	}
	changed, header := mark()
	committed := sqlitefile.Committed(whole(database), whole(journals[sqlitefile.WAL]), whole(journals[sqlitefile.Rollback]))
	size, err = io.Copy(io.NewOffsetWriter(snapshot, 0), committed)
	if laterChanged, laterHeader := mark(); laterChanged != changed || laterHeader != header {
		return 0, wire.ErrRewritten
	}
	return size, err
}

// lockAsReader takes a lock of the open file's own, which closing it gives up.
func lockAsReader(file *os.File, kind int16, start, length int64) bool {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: length}) == nil
}

func whole(file *os.File) *io.SectionReader {
	if file == nil {
		return nil
	}
	st, _ := statusAt(int(file.Fd()), "", unix.AT_EMPTY_PATH) // it is open
	return io.NewSectionReader(file, 0, int64(st.Size))
}

func changedAt(file *os.File) int64 {
	st, _ := statusAt(int(file.Fd()), "", unix.AT_EMPTY_PATH) // it is open
	return versionOf(&st).changed
}

// A restingDatabase has not been written to lately, and is read where it lies. It
// fails at its end if it has been meanwhile.
type restingDatabase struct {
	file          *os.File
	left, changed int64
}

func (d *restingDatabase) Read(p []byte) (int, error) {
	n, err := d.file.Read(p)
	if d.left -= int64(n); d.left <= 0 && changedAt(d.file) != d.changed {
		return 0, wire.ErrRewritten
	}
	return n, err
}

func (d *restingDatabase) Close() error { return d.file.Close() }
