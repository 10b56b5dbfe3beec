package roots

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/denylist"
	"cofferdam/internal/base/gitindex"
	"cofferdam/internal/base/seam"
	"cofferdam/internal/wire"
)

// objectIn returns the git folder that keeps contents of files at a path, if one
// does, and the path from there. A denied file may be among those, so they are
// never read one by one: a box gets them together, and takes out what is denied.
func (l *lookup) objectIn(hostPath string) (gitFolder, below string) {
	const objects = "/objects/"
	for at := 0; ; at += len(objects) - 1 {
		next := indexFolded(hostPath[at:], objects)
		if next < 0 {
			return "", ""
		}
		at += next
		gitFolder = hostPath[:at]
		if !l.isGitFolder(gitFolder) && strings.EqualFold(filepath.Base(gitFolder), "lfs") {
			gitFolder = filepath.Dir(gitFolder)
		}
		if !l.isGitFolder(gitFolder) {
			continue
		}
		below = relative(hostPath, gitFolder)
		if strings.HasPrefix(below, "objects/info/") || l.trail.judge(&l.guard.rules, hostPath).Excepted || seam.Off("history") {
			return "", ""
		}
		return gitFolder, below
	}
}

func indexFolded(text, lower string) int {
	for i := 0; i+len(lower) <= len(text); i++ {
		if text[i] == lower[0] && strings.EqualFold(text[i:i+len(lower)], lower) {
			return i
		}
	}
	return -1
}

// isGitFolder goes by what git itself looks for, since a bare repository may have any name.
func (l *lookup) isGitFolder(dir string) bool {
	is, known := l.gitFolders[dir]
	if !known {
		has := func(name string) bool {
			_, err := statusAt(unix.AT_FDCWD, filepath.Join(dir, name), unix.AT_SYMLINK_NOFOLLOW)
			return err == nil
		}
		is = filepath.Base(dir) == ".git" || has("HEAD") && has("refs")
		if l.gitFolders == nil {
			l.gitFolders = map[string]bool{}
		}
		l.gitFolders[dir] = is
	}
	return is
}

func objectDenial() *Error {
	return denial("git-objects", "the file is one of git's objects, which may hold a denied file; bring the repository into run_code, and use git there")
}

// histories are the git folders that a Send has objects of, by their paths in the box.
type histories map[string]*gitHistory

type gitHistory struct {
	hostPath string
	// key sums up what has been sent of it.
	key hash.Hash
}

// gitFolderOf returns the git folder in the box and on the host that an item is an
// object of. One that a link has put elsewhere is none, and so cannot be read.
func (l *lookup) gitFolderOf(it *Item) (inBox, onHost string) {
	if it.Kind != wire.Regular {
		return "", ""
	}
	onHost, below := l.objectIn(it.HostPath)
	if inBox, ok := strings.CutSuffix("./"+it.Path, "/"+below); ok && onHost != "" {
		return path.Clean(inBox), onHost
	}
	return "", ""
}

// withAllObjects adds to items the other objects of their repositories. The agent
// cannot go by those that it was given before, which the code may have changed.
func (s *Selection) withAllObjects(l *lookup, items []*Item) ([]*Item, histories) {
	found := histories{}
	if s.searched {
		return items, found
	}
	due := map[*Item]bool{}
	for _, it := range items {
		if inBox, onHost := l.gitFolderOf(it); inBox != "" {
			if due[it] = true; found[inBox] == nil {
				found[inBox] = &gitHistory{onHost, sha256.New()}
			}
		}
	}
	if len(found) == 0 || len(items) == len(s.Items) {
		return items, found
	}
	items = slices.Clip(items)
	for _, it := range s.Items {
		if inBox, _ := l.gitFolderOf(it); found[inBox] != nil && !due[it] {
			items = append(items, it)
		}
	}
	return items, found
}

// sendHistories ends the objects of each git folder with what the agent needs to judge them.
func (s *Selection) sendHistories(l *lookup, w *wire.EntryWriter, found histories) error {
	if len(found) == 0 {
		return nil
	}
	for _, it := range s.Items {
		if inBox := indexOf(it, found); inBox != "" {
			if err := sendIndex(l, w, *it, inBox, found[inBox].key); err != nil {
				return err
			}
		}
	}
	for _, inBox := range slices.Sorted(maps.Keys(found)) {
		h, key := s.history(inBox, found[inBox].hostPath), found[inBox].key
		_ = json.NewEncoder(key).Encode(h) // strings, into a hash
		h.Key = hex.EncodeToString(key.Sum(nil))
		h.Verdict, s.histories = s.set.guard.verdicts.get(h.Key), append(s.histories, h.Key)
		text, err := json.Marshal(h)
		if err == nil {
			_, err = w.Write(wire.Entry{Op: wire.OpHistory, Path: inBox, State: wire.State{Kind: wire.Regular, Size: int64(len(text))}}, bytes.NewReader(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sendIndex sends a copy of an index. If it cannot be read, what is only staged is withheld too.
func sendIndex(l *lookup, w *wire.EntryWriter, index Item, gitFolder string, key hash.Hash) error {
	var data []byte
	if content, err := l.readItem(&index); err == nil {
		data, _ = io.ReadAll(io.LimitReader(content, gitindex.MaxBytes))
		_ = content.Close() // nothing was written
	}
	// The rest of an index changes whenever git finds a file touched.
	entries, _ := gitindex.Parse(data)
	for _, e := range entries {
		_, _ = key.Write(data[e.Start+gitindex.ModeOffset:][:4])
		_, _ = key.Write(data[e.Start+gitindex.StatBytes : e.Flags])
		_, _ = io.WriteString(key, e.Path+"\x00")
	}
	index.Size, index.Target = int64(len(data)), gitFolder
	_, err := w.Write(wire.Entry{Op: wire.OpObject, Path: index.Path, State: index.State}, bytes.NewReader(data))
	return err
}

// indexOf returns the git folder of which an item is an index, its own or a worktree's.
func indexOf(it *Item, found histories) string {
	if name := path.Base(it.Path); it.Kind != wire.Regular || name != "index" && !strings.HasPrefix(name, "sharedindex.") {
		return ""
	}
	dir := path.Dir(it.Path)
	if found[dir] == nil && path.Base(path.Dir(dir)) == "worktrees" {
		dir = path.Dir(path.Dir(dir))
	}
	if found[dir] == nil {
		return ""
	}
	return dir
}

func (s *Selection) history(inBox, onHost string) wire.History {
	globs := func(patterns []denylist.Pattern) (globs []string) {
		for _, p := range patterns {
			globs = append(globs, p.Glob)
		}
		return globs
	}
	r := &s.set.guard.rules
	h := wire.History{Top: filesOf(onHost), BuiltIn: globs(r.BuiltIn), Harmless: globs(r.Harmless), Deny: globs(r.Deny), Allow: globs(r.Allow)}
	h.Excepted = r.judge(h.Top).Excepted
	top := filesOf(inBox)
	// A linked worktree has the same files in a second place, with rules of its own.
	if i := slices.IndexFunc(s.Items, func(it *Item) bool { return it.Path == top }); i >= 0 {
		h.Deny = append(h.Deny, deniedAt(h.Deny, s.Items[i].HostPath, h.Top)...)
	}
	for _, name := range s.Omitted.Denied {
		if top == "." {
			h.Denied = append(h.Denied, name)
		} else if within(name, top) {
			h.Denied = append(h.Denied, relative(name, top))
		}
	}
	return h
}

// filesOf returns where a git folder's files usually are. A submodule is named for its path.
func filesOf(gitFolder string) string {
	outer, inner, ok := strings.Cut("/"+gitFolder+"/", "/.git/")
	if !ok {
		return gitFolder
	}
	return path.Clean(path.Join(strings.TrimPrefix(outer, "/"), "./"+strings.ReplaceAll("/"+inner, "/modules/", "/")))
}
