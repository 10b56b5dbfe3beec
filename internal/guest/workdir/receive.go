package workdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// ErrStopped is Receive's error when it was told to stop.
var ErrStopped = errors.New("the call was stopped while its files were being brought in")

// A receiver takes in one stream of entries.
type receiver struct {
	*Dir
	in      *wire.EntryReader
	stop    <-chan struct{}
	parents parents
	buffer  []byte
	// folders get their modes and times last, since filling one changes its time.
	folders []wire.Entry
	// staged are the folders in which git's objects wait, by their git folders.
	staged map[string]*parents
	// lasting says that more streams may follow.
	lasting, unlike bool
	// samples are those of the file that was made last.
	samples samples
	// tables are the lists of git's reftables that have come.
	tables []string
}

// Receive carries out the host's entries, but undoes no edit of the code's: the
// next report names those that it left undone. Lasting says that it may be called
// again.
func (d *Dir) Receive(in *wire.EntryReader, buffer []byte, lasting bool, stop <-chan struct{}) error {
	r := receiver{Dir: d, in: in, stop: stop, buffer: buffer, lasting: lasting, parents: parents{top: d.path, owner: d.owner}}
	defer r.parents.close()
	defer r.dropStaged()
	d.notes, d.verdicts = nil, nil
	for {
		e, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("bring in the files: %w", err)
		}
		if err := r.take(e); errors.Is(err, ErrStopped) {
			return err
		} else if err != nil {
			return fmt.Errorf("bring in %s: %w", e.Path, err)
		}
	}
	for index, repository := range d.repositories {
		if r.unlike || len(repository.hidden) > 0 {
			r.hideUnlike(index, repository)
		}
	}
	d.noteTables(r.tables)
	for _, e := range slices.Backward(r.folders) {
		// A background process may have moved it, which is its right.
		if dir, err := r.parents.open(e.Path); err == nil {
			_ = errors.Join(unix.Fchmod(dir, uint32(e.Mode)), setTime(dir, ".", e))
		}
	}
	return nil
}

func (r *receiver) stopped() error {
	select {
	case <-r.stop:
		return ErrStopped
	default:
		return nil
	}
}

func (r *receiver) take(e wire.Entry) (err error) {
	if !filepath.IsLocal(e.Path) {
		return errors.New("the path leaves the working directory")
	}
	switch {
	case e.Op == wire.OpObject:
		return cmp.Or(r.stopped(), r.stage(e))
	case e.Op == wire.OpHistory:
		return r.admit(e.Path)
	case e.Op == wire.OpPut && e.Kind == wire.Absent && r.inObjects(e.Path):
		return nil // the code's commits may need what the host has pruned
	}
	switch n := r.node(e.Path); e.Op {
	case wire.OpPut:
		if err = r.stopped(); err == nil {
			err = r.put(n, e)
		}
	case wire.OpApplied:
		n.host, n.same, n.differs, n.likeness = e.State, 0, 0, likeness{}
		if seen := r.lookWhole(e.Path); e.Kind != wire.Absent {
			n.likeness = likeness{seen.id, r.sampleFile(e.Path, seen)}
		}
	case wire.OpPlace, wire.OpBeside:
		n.place, n.beside = true, n.beside || e.Op == wire.OpBeside
	case wire.OpNamed:
		n.named = true
		for dir := e.Path; dir != "."; dir = path.Dir(dir) {
			r.node(dir).leadsToNamed = true
		}
	case wire.OpUnlike:
		n.leftOut, n.standsIn, r.unlike = e.Kind == wire.Absent, e.Kind != wire.Absent, true
	case wire.OpRules, wire.OpRepository:
		n.repository = e.Op == wire.OpRepository
		n.rules, err = io.ReadAll(r.in)
	default:
		err = fmt.Errorf("entry %d is out of place", e.Op)
	}
	return err
}

// put gives a path the host's state.
func (r *receiver) put(n *node, e wire.Entry) error {
	if e.Path == "." || e.Path == wire.OutFolder { // these stay as they are, and writable
		n.host = e.State
		return nil
	}
	if e.Kind == wire.Absent && r.look(e.Path).Kind == wire.Absent {
		n.host = e.State
		return nil
	}
	if removed := r.removedAbove(n, e.Path); removed != "" {
		// It is made again on the way, and stays only if something comes back in it.
		defer func() { _ = r.removeEmpty(removed) }()
	}
	dir, err := r.parents.open(path.Dir(e.Path))
	switch blocked := errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP); {
	case blocked && e.Kind == wire.Absent:
		n.host = e.State
		return nil
	case blocked: // the code has put a file or a link in its folder's place
		return r.note(wire.OpKept, e)
	case err != nil:
		return err
	}
	if n.kind() == wire.Absent {
		if err := r.create(dir, path.Base(e.Path), &e); err == nil {
			return r.settle(dir, n, e)
		} else if !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return r.replace(dir, n, e)
}

// removedAbove returns the highest folder above a path of the host's that the code has removed.
func (r *receiver) removedAbove(n *node, name string) (removed string) {
	for dir := path.Dir(name); n.kind() != wire.Absent && dir != "." && r.look(dir).Kind == wire.Absent; dir = path.Dir(dir) {
		removed = dir
	}
	return removed
}

// incoming is the name of a new version until it is known to be wanted.
const incoming = ".cofferdam-incoming"

// replace is put for a path that the box has, or had.
func (r *receiver) replace(dir int, n *node, e wire.Entry) error {
	name, seen := path.Base(e.Path), r.lookWhole(e.Path)
	if seen.Kind == wire.Folder && e.Kind == wire.Folder {
		return r.settle(dir, n, e)
	}
	if e.Kind == wire.Regular || e.Kind == wire.Link {
		_ = unix.Unlinkat(dir, incoming, 0)
		defer func() { _ = unix.Unlinkat(dir, incoming, 0) }()
		if err := r.create(dir, incoming, &e); err != nil {
			return err
		}
	}
	edited := r.edited(e.Path, n, seen) && !r.onlyRefreshed(e.Path)
	if isFolderOrNothing(seen.Kind) && isFolderOrNothing(n.kind()) && e.Kind != wire.Folder {
		edited = false // a folder counts only by the files in it
	}
	switch {
	case !edited:
	case e.Same(n.host): // the host only touched it
		return nil
	case seen.Kind == wire.Absent:
		// No content is lost by this, and it is how code asks for the host's version.
		_ = r.note(wire.OpRestored, e)
	case !r.holds(e.Path, seen, e.State):
		return r.note(wire.OpKept, e)
	}

	var err error
	switch {
	case seen.Kind == wire.Folder:
		if r.removeEmpty(e.Path) != nil && e.Kind != wire.Absent { // the code has files in it
			return r.note(wire.OpKept, e)
		}
	case e.Kind == wire.Absent || e.Kind == wire.Folder:
		if err = unix.Unlinkat(dir, name, 0); errors.Is(err, unix.ENOENT) {
			err = nil
		}
	case !edited && e.Same(n.host) && e.Mode == seen.Mode && r.repositories[e.Path] == nil:
		// Tools that have it open, as SQLite may, must keep the same file.
		return errors.Join(setTime(dir, name, e), r.settle(dir, n, e))
	}
	switch {
	case err != nil:
	case e.Kind == wire.Folder:
		err = r.create(dir, name, &e)
	case e.Kind != wire.Absent:
		err = unix.Renameat(dir, incoming, dir, name)
	}
	if err != nil {
		return err
	}
	if seen.journaled { // SQLite would play them into the new version
		for _, suffix := range sqlitefile.Suffixes() {
			_ = unix.Unlinkat(dir, name+suffix, 0)
		}
	}
	return r.settle(dir, n, e)
}

func isFolderOrNothing(kind wire.EntryKind) bool { return kind == wire.Folder || kind == wire.Absent }

// note tells the host what became of an entry. It never fails.
func (r *receiver) note(op wire.Op, e wire.Entry) error {
	r.notes = append(r.notes, wire.Entry{Op: op, Path: e.Path})
	return nil
}

// settle remembers that a path has the state of e. It never fails.
func (r *receiver) settle(dir int, n *node, e wire.Entry) error {
	n.host, n.differs, n.leftOut, n.standsIn = e.State, 0, false, false
	switch e.Kind {
	case wire.Folder:
		r.folders = append(r.folders, e)
	case wire.Regular:
		seen := r.lookAt(dir, path.Base(e.Path))
		n.same, n.likeness = seen.stamp, likeness{seen.id, r.samples}
		if r.noteIndex(e.Path); strings.HasSuffix(e.Path, "/reftable/tables.list") {
			r.tables = append(r.tables, e.Path)
		}
	case wire.Link:
		n.likeness = likeness{id: r.lookAt(dir, path.Base(e.Path)).id}
	case wire.Absent:
	}
	return nil
}
