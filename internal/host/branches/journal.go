package branches

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/host/audit"
)

const (
	// formatVersion is the "v" of a journal entry.
	formatVersion = 1
	// life is how long git itself keeps commits that only a reflog leads to.
	life = 30 * 24 * time.Hour
)

// A Move takes one branch from one commit to another.
type Move struct {
	// Folder is git's own, with no links in its path.
	Folder string `json:"folder"`
	Branch string `json:"branch"`
	// Old and New are empty for no branch.
	Old string `json:"old"`
	New string `json:"new"`
}

// Change is the move as the audit record has it.
func (m Move) Change() audit.Change {
	state := func(id string) string {
		if id == "" {
			return ""
		}
		return "commit:" + id
	}
	return audit.Change{Path: filepath.Join(m.Folder, heads, m.Branch), Before: state(m.Old), After: state(m.New)}
}

// A Journal has each call's Move, for undo. Any number of processes may share it.
type Journal struct{ dir string }

// JournalIn makes nothing in the home until a branch is moved.
func JournalIn(home string) Journal { return Journal{filepath.Join(home, "branches")} }

type entry struct {
	V int `json:"v"`
	Move
}

// move changes the branch only if it is still at Old. Git does that in one step, so
// after a crash it has happened or not, and undo can tell which.
func (j Journal) move(ctx context.Context, r *repository, callID string, m Move) error {
	if err := r.judgeIdle(ctx, m.Branch); err != nil {
		return err
	}
	text, _ := json.Marshal(entry{formatVersion, m}) // only strings
	name := filepath.Join(j.dir, callID)
	if err := errors.Join(os.MkdirAll(j.dir, 0o700), atomicfile.Write(name, text, 0o600)); err != nil {
		return err
	}
	args := []string{"update-ref", "--no-deref", "--create-reflog", "-m", "cofferdam: call " + callID, heads + m.Branch, m.New, m.Old}
	if m.New == "" {
		args = []string{"update-ref", "--no-deref", "-d", heads + m.Branch, m.Old}
	}
	// To stop git here could leave its lock behind, or a move that is on no record.
	if _, err := r.git(context.WithoutCancel(ctx), writing, nil, args...); err != nil {
		return errors.Join(unwritten(err), os.Remove(name))
	}
	entries, _ := os.ReadDir(j.dir) // what cannot be listed cannot be pruned
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > life {
			_ = os.Remove(filepath.Join(j.dir, e.Name())) // tried again next time
		}
	}
	return nil
}

// Find returns the whole ID of the call that callID is the start of, and its move. The ID
// is empty if no such call moved a branch.
func (j Journal) Find(callID string) (string, Move, error) {
	entries, err := os.ReadDir(j.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", Move{}, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return callID == "" || !strings.HasPrefix(e.Name(), strings.ToLower(callID)) })
	if len(entries) == 0 {
		return "", Move{}, nil
	} else if len(entries) > 1 {
		return "", Move{}, fmt.Errorf("more than one call's ID begins with %q; give more of it", callID)
	}
	name := filepath.Join(j.dir, entries[0].Name())
	text, err := os.ReadFile(name)
	var e entry
	if err == nil && (json.Unmarshal(text, &e) != nil || e.V != formatVersion) {
		err = fmt.Errorf("%s is damaged, or from a later version of cofferdam", name)
	}
	return entries[0].Name(), e.Move, err
}

// Undo takes a move back, as one of callID's, unless the branch has moved since. It
// returns what it did, which is nil if the branch is as it was. The commits stay in
// the repository until git prunes them.
func (j Journal) Undo(ctx context.Context, callID string, m Move) (*Move, error) {
	if real, err := filepath.EvalSymlinks(m.Folder); err != nil || real != m.Folder {
		return nil, fmt.Errorf("the repository is no longer at %q", m.Folder)
	}
	r, err := open(ctx, m.Folder)
	if err != nil {
		return nil, err
	}
	defer r.close()
	switch now, err := r.tipOf(ctx, m.Branch); {
	case err != nil, now == m.Old:
		return nil, err
	case now != m.New:
		return nil, fmt.Errorf("the branch %q has moved since that call, to %s; undo later calls first, or put it right with git", m.Branch, cmp.Or(short(now), "nothing"))
	}
	m.Old, m.New = m.New, m.Old
	if err := j.move(ctx, r, callID, m); err != nil {
		return nil, err
	}
	return &m, nil
}
