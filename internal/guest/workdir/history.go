package workdir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/guest/history"
	"cofferdam/internal/wire"
)

// stage puts one of git's files aside, in a folder that only the agent can enter.
// In a session the code may be running already.
func (r *receiver) stage(e wire.Entry) error {
	below, ok := strings.CutPrefix(e.Path, strings.TrimPrefix(e.Target+"/", "./"))
	if !ok || e.Kind != wire.Regular {
		return errors.New("it is not in its git folder")
	}
	aside := r.staged[e.Target]
	if aside == nil {
		dir, err := os.MkdirTemp(filepath.Dir(cmp.Or(r.Unbound, r.path)), "history")
		if err != nil {
			return err
		}
		if aside = (&parents{top: dir, owner: r.owner}); r.staged == nil {
			r.staged = map[string]*parents{}
		}
		r.staged[e.Target] = aside
	}
	dir, err := aside.open(path.Dir(below))
	if err != nil {
		return err
	}
	e.Target = ""
	return r.create(dir, path.Base(below), &e)
}

// dropStaged removes whatever is still aside.
func (r *receiver) dropStaged() {
	for _, aside := range r.staged {
		aside.close()
		_ = os.RemoveAll(aside.top) // the code cannot reach it either way
	}
}

// admit moves a git folder's objects into it, less the contents of denied files.
func (r *receiver) admit(gitFolder string) error {
	var rules wire.History
	if err := json.NewDecoder(r.in).Decode(&rules); err != nil {
		return err
	}
	if r.verdicts == nil {
		r.verdicts = wire.Verdicts{}
	}
	aside := r.staged[gitFolder]
	if aside == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-r.stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	verdict, err := history.Withhold(ctx, aside.top, rules)
	versions := len(verdict.Denied)
	note := wire.Entry{Op: wire.OpWithheld, Path: gitFolder, State: wire.State{Size: int64(versions)}}
	if err != nil {
		note.Kind = wire.Folder
	} else {
		r.verdicts[rules.Key], _ = json.Marshal(verdict) // only bytes and strings
	}
	if err != nil || versions > 0 {
		r.notes = append(r.notes, note)
	}
	if versions > 0 { // the agent wrote their stand-ins, and a folder is moved whole
		_ = filepath.WalkDir(aside.top, func(name string, _ fs.DirEntry, _ error) error {
			if name == aside.top { // which keeps the code out
				return nil
			}
			return os.Lchown(name, r.owner.User, r.owner.Group)
		})
	}
	home := parents{top: cmp.Or(r.Unbound, r.path), owner: r.owner}
	defer home.close()
	for _, objects := range []string{"objects", "lfs/objects"} {
		if r.node(path.Join(gitFolder, objects)).objects = true; err != nil {
			continue
		}
		if err := r.move(&home, filepath.Join(aside.top, objects), path.Join(gitFolder, objects)); err != nil {
			return err
		}
	}
	r.parents.close() // it may hold a folder that has been replaced
	r.parents = parents{top: r.path, owner: r.owner}
	return r.stopped()
}

// Verdicts returns the file wire.VerdictsName, or nil if Receive was given no history.
func (d *Dir) Verdicts() []byte {
	if d.verdicts == nil {
		return nil
	}
	text, _ := json.Marshal(d.verdicts) // each is valid
	if len(text) > wire.MaxVerdictBytes {
		return []byte("{}")
	}
	return text
}

// move takes what is in a folder to one in the working directory, through no link.
func (r *receiver) move(home *parents, from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; err == nil && i < len(entries); i++ {
		name := entries[i].Name()
		source := filepath.Join(from, name)
		var dir int
		if dir, err = home.open(to); errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return nil // the code has put something else there
		}
		err = errors.Join(err, os.Lchown(source, r.owner.User, r.owner.Group))
		// A whole folder can take the place of an empty one.
		if err == nil && unix.Renameat(unix.AT_FDCWD, source, dir, name) != nil && entries[i].IsDir() {
			err = r.move(home, source, path.Join(to, name))
		}
	}
	return err
}

// inObjects reports whether a path is below a folder that admit fills.
func (d *Dir) inObjects(name string) bool {
	n := &d.top
	for name := range strings.SplitSeq(name, "/") {
		if n != nil && n.objects {
			return true
		}
		n = n.child(name)
	}
	return false
}
