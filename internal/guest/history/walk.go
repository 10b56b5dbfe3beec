package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"cofferdam/internal/base/denylist"
	"cofferdam/internal/base/gitindex"
	"cofferdam/internal/wire"
)

// The kinds of object. Zero is one that the store lacks.
const (
	blob = iota + 1
	tree
	// root is a commit or a tag.
	root
)

type object struct {
	kind uint8
	// small fits a pointer of Git LFS.
	empty, small bool
	// named says that some path has had a blob, denied that a denied one has, and
	// current that one which is not denied has it now, so that it can be read anyway.
	named, denied, current bool
}

// A place is a path that some commit has had.
type place struct {
	folded   string
	verdict  denylist.Verdict
	children map[string]*place
	// last spares looking up a blob that many trees share.
	last string
}

// A visit is a tree at a place: its files are judged by where it is.
type visit struct {
	id string
	at *place
}

// A walk finds every path of every blob. It starts from all commits, since one that
// no ref leads to can be read as well. `git rev-list --objects` gives only one path for each.
type walk struct {
	*store
	lists   denylist.Lists
	top     *place
	objects map[string]object
	seen    map[visit]bool
	next    []visit
}

func newWalk(s *store, rules wire.History) *walk {
	patterns := func(globs []string) (patterns []denylist.Pattern) {
		for _, glob := range globs {
			patterns = append(patterns, denylist.NewPattern(glob, glob))
		}
		return patterns
	}
	w := &walk{
		store: s, objects: map[string]object{}, seen: map[visit]bool{},
		lists: denylist.Lists{BuiltIn: patterns(rules.BuiltIn), Harmless: patterns(rules.Harmless), Deny: patterns(rules.Deny), Allow: patterns(rules.Allow)},
		top:   &place{folded: denylist.Fold(strings.TrimSuffix(rules.Top, "/")), verdict: denylist.Verdict{Excepted: rules.Excepted}},
	}
	for _, name := range rules.Denied {
		w.placeOf(name).verdict = denylist.Verdict{DeniedBy: name}
	}
	return w
}

func (w *walk) child(parent *place, name []byte) *place {
	p := parent.children[string(name)]
	if p == nil {
		p = &place{folded: parent.folded + "/" + denylist.Fold(string(name))}
		if p.verdict = cmp.Or(w.lists.Judge(p.folded), parent.verdict); parent.children == nil {
			parent.children = map[string]*place{}
		}
		parent.children[string(name)] = p
	}
	return p
}

func (w *walk) placeOf(path string) *place {
	p := w.top
	for name := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		p = w.child(p, []byte(name))
	}
	return p
}

func (w *walk) run(ctx context.Context) (_ Verdict, err error) {
	r, err := w.reader(ctx)
	if err != nil {
		return Verdict{}, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	roots, err := w.list(ctx)
	if err != nil {
		return Verdict{}, err
	}
	w.indexes()
	// The first line of a commit names its tree, and that of a tag its object.
	err = r.read(roots, func(_ int, content []byte) {
		line, _, _ := bytes.Cut(content, []byte("\n"))
		_, name, _ := bytes.Cut(line, []byte(" "))
		id, _ := hex.AppendDecode(nil, name) // a damaged one names nothing
		w.meet(id, w.top, false)
	})
	for err == nil && len(w.next) > 0 {
		level := w.next
		ids := make([]string, len(level))
		for i, v := range level {
			ids[i] = v.id
		}
		w.next = nil
		err = r.read(ids, func(i int, content []byte) { w.tree(content, level[i].at) })
	}
	if err != nil {
		return Verdict{}, err
	}
	return w.verdict(r)
}

var largePointer = regexp.MustCompile(`(?m)^oid sha256:([0-9a-f]{64})$`)

func (w *walk) verdict(r *reader) (v Verdict, err error) {
	var pointers []string
	for id, o := range w.objects {
		switch {
		case o.kind != blob || o.empty || o.current || o.named && !o.denied:
			continue
		case o.denied:
			v.Denied = append(v.Denied, hex.EncodeToString([]byte(id)))
		default:
			v.Unnamed = append(v.Unnamed, hex.EncodeToString([]byte(id)))
		}
		if o.small {
			pointers = append(pointers, id)
		}
	}
	for _, id := range w.loose {
		if w.objects[id].kind == 0 {
			v.Unnamed = append(v.Unnamed, hex.EncodeToString([]byte(id)))
		}
	}
	err = r.read(pointers, func(_ int, content []byte) {
		if m := largePointer.FindSubmatch(content); m != nil {
			v.Large = append(v.Large, string(m[1]))
		}
	})
	return v, err
}

// list notes every object, and returns the commits and tags.
func (w *walk) list(ctx context.Context) (roots []string, err error) {
	err = w.lines(ctx, nil, func(fields []string) {
		id, err := hex.DecodeString(fields[0])
		if err != nil || len(fields) != 3 { // git could not read it
			return
		}
		o := object{kind: root, empty: fields[2] == "0", small: len(fields[2]) < 4}
		switch fields[1] {
		case "blob":
			o.kind = blob
		case "tree":
			o.kind = tree
		default:
			roots = append(roots, string(id))
		}
		w.objects[string(id)] = o
	}, "cat-file", "--batch-check", "--batch-all-objects", "--unordered", "--buffer")
	return roots, err
}

// tree reads entries, each a mode, a space, a name, a zero and an ID.
func (w *walk) tree(content []byte, at *place) {
	for {
		entry, rest, _ := bytes.Cut(content, []byte{0})
		mode, name, ok := bytes.Cut(entry, []byte(" "))
		if !ok || len(rest) < w.idBytes {
			return
		}
		w.meet(rest[:w.idBytes], w.child(at, name), string(mode) == "120000")
		content = rest[w.idBytes:]
	}
}

// meet notes that a place has had an object. A link's blob only says where it leads.
func (w *walk) meet(id []byte, at *place, link bool) {
	if at.last == string(id) {
		return
	}
	at.last = string(id)
	switch o := w.objects[at.last]; o.kind {
	case blob:
		o.named, o.denied = true, o.denied || at.verdict.DeniedBy != "" && !link
		w.objects[at.last] = o
	case tree:
		if v := (visit{at.last, at}); !w.seen[v] {
			w.seen[v], w.next = true, append(w.next, v)
		}
	}
}

// indexes notes what is staged. What only an unreadable one has stays unnamed.
func (w *walk) indexes() {
	for _, pattern := range []string{"index", "sharedindex.*", "worktrees/*/index", "worktrees/*/sharedindex.*"} {
		names, _ := fs.Glob(os.DirFS(w.dir), pattern) // the pattern is valid
		for _, name := range names {
			data, _ := os.ReadFile(filepath.Join(w.dir, name))
			entries, _ := gitindex.Parse(data)
			for _, e := range entries {
				if e.Path == "" { // a split index leaves the name to the shared one
					continue
				}
				const linkBits = 0xa0
				id, at := data[e.Start+gitindex.StatBytes:e.Flags], w.placeOf(e.Path)
				w.meet(id, at, data[e.Start+gitindex.ModeOffset+2]&0xf0 == linkBits)
				if o := w.objects[string(id)]; o.kind == blob && at.verdict.DeniedBy == "" {
					o.current = true
					w.objects[string(id)] = o
				}
			}
		}
	}
}
