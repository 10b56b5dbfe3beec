package workdir

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/wire"
)

// Git runs git as the code's user, and returns what it prints. It fails once that
// is more than most bytes.
type Git func(stdin string, most int64, args ...string) ([]byte, error)

// maxListing bounds a list of refs or commits.
const maxListing = 16 << 20

// holdsRefs reports whether a path is one in which git writes what refs lead to.
func holdsRefs(name string) bool {
	_, inner, ok := strings.Cut("/"+name, "/.git/")
	if inner = "/" + inner; !ok || strings.Contains(inner, "/logs/") && !strings.HasSuffix(inner, "/refs/stash") {
		return false
	}
	return strings.Contains(inner, "/refs/") || strings.HasSuffix(inner, "/packed-refs") || strings.HasSuffix(inner, "/HEAD")
}

func isObjectID(word string) bool {
	_, err := hex.DecodeString(word)
	return err == nil && (len(word) == 40 || len(word) == 64) && strings.Trim(word, "0") != ""
}

// noteTips takes the objects that such a file names as ones that the host has.
func (d *Dir) noteTips(text []byte) {
	for word := range bytes.FieldsSeq(text) {
		if id := strings.TrimPrefix(string(word), "^"); isObjectID(id) {
			d.tips[id] = true
		}
	}
}

// noteTables does the same for refs in the binary form, which only git can read. Lists
// are the files that name their tables, as the host has just given them.
func (d *Dir) noteTables(lists []string) {
	for _, list := range lists {
		refs, fetched := d.refs(d.gitIn(path.Dir(path.Dir(list))))
		for _, r := range refs {
			fetched = append(fetched, r.commit)
		}
		d.noteTips([]byte(strings.Join(fetched, " ")))
	}
}

func (d *Dir) gitIn(folder string) Git {
	return func(stdin string, most int64, args ...string) ([]byte, error) {
		return d.git(stdin, most, append([]string{"--git-dir=" + d.abs(folder), "--work-tree=" + d.path}, args...)...)
	}
}

// gitDiffers reports whether a .git is not as the host gave it, apart from what git
// writes even when it only looks, and the objects, which count through the refs.
func (d *Dir) gitDiffers(name string, n *node, seen sight) bool {
	if seen.Kind != wire.Folder || n.kind() != wire.Folder {
		return (seen.Kind != wire.Absent || n.kind() != wire.Absent) && d.edited(name, n, seen)
	}
	names, _ := rawfile.Names(d.abs(name)) // then all of the host's are missing
	names = slices.AppendSeq(names, maps.Keys(n.children))
	slices.Sort(names)
	isTop := n.child("HEAD") != nil && n.child("objects") != nil
	return slices.ContainsFunc(slices.Compact(names), func(child string) bool {
		if isTop && (child == "objects" || child == "lfs" || child == "index") {
			return false
		}
		return d.gitDiffers(path.Join(name, child), n.child(child), d.look(path.Join(name, child)))
	})
}

// A gitFolder is git's own folder of a repository, or of a submodule.
type gitFolder struct {
	path, repository string
	// hosts says that the host gave it.
	hosts bool
}

// gitFolders returns those at or below a path.
func (d *Dir) gitFolders(name string, n *node, repository string) (folders []gitFolder) {
	if d.look(name).Kind != wire.Folder {
		return nil
	}
	if d.look(name+"/HEAD").Kind == wire.Regular {
		if tree := d.workTree(name); d.look(tree+"/.git").Kind == wire.Regular { // a submodule's name need not be its path
			repository = tree
		}
		return append(d.gitFolders(name+"/modules", n.child("modules"), repository), gitFolder{name, repository, n.kind() == wire.Folder})
	}
	names, _ := rawfile.Names(d.abs(name))
	slices.Sort(names)
	for _, child := range names {
		folders = append(folders, d.gitFolders(name+"/"+child, n.child(child), path.Join(repository, child))...)
	}
	return folders
}

// commits are those of one repository that the host lacks.
type commits struct {
	// stamp changes with the refs, the host's too.
	stamp stamp
	// entry has no Op if there are none.
	entry  wire.Entry
	bundle []byte
}

// newCommits runs git only for a repository whose refs have moved since the last time.
func (d *Dir) newCommits(folders []gitFolder) (found []*commits) {
	last, room := d.commits, int64(wire.MaxBundleBytes)
	d.commits = map[string]*commits{}
	for _, folder := range folders {
		if len(found) == wire.MaxRepositories {
			break
		}
		now := stamp(len(d.tips))
		for _, name := range []string{"HEAD", "packed-refs", "refs", "reftable", "logs/refs/stash"} {
			now = d.stampAll(path.Join(folder.path, name), now)
		}
		c := last[folder.path]
		if c == nil || c.stamp != now || int64(len(c.bundle)) > room {
			c = d.bundle(folder, room)
			c.stamp = now
		}
		if d.commits[folder.path] = c; c.entry.Op != 0 {
			found, room = append(found, c), room-int64(len(c.bundle))
		}
	}
	return found
}

func (d *Dir) stampAll(name string, sum stamp) stamp {
	seen := d.look(name)
	if seen.Kind != wire.Folder {
		return stamp(maphash.Comparable(d.seed, [...]stamp{sum, seen.stamp}))
	}
	names, _ := rawfile.Names(d.abs(name))
	slices.Sort(names)
	for _, child := range names {
		sum = d.stampAll(path.Join(name, child), sum)
	}
	return sum
}

// A ref is a name for a commit, or for a tag that leads to one.
type ref struct{ name, object, commit string }

// refs lists HEAD, the branches, tags and notes, and each stash under a name of its
// own. Fetched are the commits that the repository has from elsewhere.
func (d *Dir) refs(git Git) (refs []ref, fetched []string) {
	listing, _ := git("", maxListing, "show-ref", "--head", "--dereference") // it fails if there are none
	var stashes []byte
	for line := range strings.Lines(string(listing)) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case !isObjectID(id):
		case name == "refs/stash":
			stashes, _ = git("", maxListing, "rev-list", "--walk-reflogs", name) // then there is the one
			stashes = []byte(cmp.Or(string(stashes), id))
		case strings.HasPrefix(name, "refs/remotes/"):
			fetched = append(fetched, id)
		case !strings.HasSuffix(name, "^{}"):
			refs = append(refs, ref{name, id, id})
		case len(refs) > 0:
			refs[len(refs)-1].commit = id
		}
	}
	// It comes first. A fetch of all refs would miss one that is on no branch.
	if len(refs) > 0 && refs[0].name == "HEAD" && !slices.ContainsFunc(refs[1:], func(r ref) bool { return r.commit == refs[0].commit }) {
		refs = append(refs, ref{"refs/detached", refs[0].object, refs[0].commit})
	}
	for i, id := range strings.Fields(string(stashes)) {
		refs = append(refs, ref{wire.StashRefs + strconv.Itoa(i), id, id})
	}
	return refs, fetched
}

// bundle packs what the host lacks of a repository, in the form that
// gitformat-bundle(5) describes. `git bundle` takes only refs, which older stashes
// are not, and nothing may be added to the code's repository. The pack is not thin,
// since the host takes no delta against a file of its own.
func (d *Dir) bundle(folder gitFolder, room int64) *commits {
	git := d.gitIn(folder.path)
	refs, had := d.refs(git)
	if folder.hosts { // what the code has fetched, the host may lack
		had = nil
	}
	had = slices.AppendSeq(had, maps.Keys(d.tips))
	refs = slices.DeleteFunc(refs, func(r ref) bool { return d.tips[r.commit] })
	if len(refs) == 0 {
		return &commits{}
	}
	query := func(not []string, stashes bool) string {
		var text strings.Builder
		for _, r := range refs {
			if stashes || !strings.HasPrefix(r.name, wire.StashRefs) {
				text.WriteString(r.object + "\n")
			}
		}
		for _, id := range not {
			text.WriteString("^" + id + "\n")
		}
		return text.String()
	}
	listing, err := git(query(had, true), maxListing, "rev-list", "--ignore-missing", "--boundary", "--stdin")
	lacked := map[string]bool{}
	var bases []string
	for id := range strings.FieldsSeq(string(listing)) {
		if base, ok := strings.CutPrefix(id, "-"); ok {
			bases = append(bases, base)
		} else {
			lacked[id] = true
		}
	}
	if refs = slices.DeleteFunc(refs, func(r ref) bool { return err == nil && !lacked[r.commit] }); len(refs) == 0 {
		return &commits{}
	}
	count := len(lacked)
	if strings.HasPrefix(refs[len(refs)-1].name, wire.StashRefs) {
		listing, _ = git(query(bases, false), maxListing, "rev-list", "--stdin")
		count = bytes.Count(listing, []byte("\n"))
	}

	c := &commits{entry: wire.Entry{Op: wire.OpCommits, Path: folder.repository, Tag: uint16(min(count, math.MaxUint16))}}
	header := []byte("# v2 git bundle\n")
	if len(refs[0].object) == 64 {
		header = []byte("# v3 git bundle\n@object-format=sha256\n")
	}
	for _, base := range bases {
		header = fmt.Appendf(header, "-%s\n", base)
	}
	for _, r := range refs {
		if header = fmt.Appendf(header, "%s %s\n", r.object, r.name); len(c.entry.Target)+len(r.name) < wire.MaxPathBytes {
			c.entry.Target = strings.TrimPrefix(c.entry.Target+" "+r.name, " ")
		}
	}
	pack, packErr := git(query(bases, true), room-int64(len(header))-1, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
	if cmp.Or(err, packErr) == nil {
		c.entry.Kind, c.bundle = wire.Regular, slices.Concat(header, []byte("\n"), pack)
	}
	return c
}
