package branches

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

// Git's modes for what is no plain file.
const modeAbsent, modeLink, modeSubmodule = "000000", "120000", "160000"

// maxEdits bounds the paths that all the commits change together.
const maxEdits = 50_000

// An edit is one path in which a commit differs from a parent.
type edit struct {
	commit, path string
	mode, blob   string
	// former is the parent's blob there, if it has one.
	former string
}

func isBlob(mode string) bool { return mode != modeAbsent && mode != modeSubmodule }

// readEdits parses git's raw diff, as `-z` prints it after each commit's ID.
func readEdits(output []byte) (edits []edit) {
	var commit string
	for all := fields(output); len(all) > 0; all = all[1:] {
		words := strings.Fields(strings.TrimPrefix(all[0], ":"))
		if len(words) != 5 || len(all) == 1 {
			commit = all[0]
			continue
		}
		e := edit{commit: commit, path: all[1], mode: words[1], blob: words[3]}
		if isBlob(words[0]) {
			e.former = words[2]
		}
		edits, all = append(edits, e), all[1:]
	}
	return edits
}

// edits returns what each commit does of its own: for a merge, where it is like none of its parents.
func (p *Plan) edits(ctx context.Context) (own []edit, _ error) {
	var ids []string
	parents := map[string]int{}
	for _, c := range p.commits {
		ids, parents[c.id] = append(ids, c.id), max(1, len(c.parents))
	}
	output, err := p.repository.git(ctx, looking, lines(ids), "diff-tree", "--stdin", "-r", "-m", "-z", "--root", "--no-renames", "--ignore-submodules=none")
	unlike := map[[2]string]int{}
	for _, e := range readEdits(output) {
		key := [2]string{e.commit, e.path}
		if unlike[key]++; unlike[key] == parents[e.commit] {
			own = append(own, e)
		}
		if p.writer.Denied(p.top, p.Folder, e.path) {
			p.hidden = append(p.hidden, e.path)
		}
	}
	if len(own) > maxEdits {
		return nil, refuse("", "the commits change more than %s paths; bring fewer at a time, or "+byHand, strconv.Itoa(maxEdits))
	}
	return own, err
}

// vet holds every commit to the rules for changing files, since a checkout would write
// what it has. One that a later commit takes back counts too.
func (p *Plan) vet(ctx context.Context) error {
	edits, err := p.edits(ctx)
	if err != nil || len(edits) == 0 {
		return err
	}
	listing, err := p.repository.git(ctx, waiting, nil, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
	if err != nil {
		return err
	}
	sent := map[string]bool{}
	for id := range strings.FieldsSeq(string(listing)) {
		sent[id] = true
	}
	var wanted []string
	borrowed := map[string]edit{}
	for _, e := range edits {
		if err := p.judgePath(e, roots.State{Type: roots.Regular}); err != nil {
			return err
		}
		if isBlob(e.mode) && !sent[e.blob] {
			borrowed[e.blob] = e
		}
		if isBlob(e.mode) && sent[e.blob] || e.mode == modeLink {
			wanted = append(wanted, e.blob)
		}
	}
	if err := p.judgeBorrowed(ctx, borrowed); err != nil {
		return err
	}
	blobs, err := p.blobs(ctx, wanted)
	if err != nil {
		return err
	}
	// A file may have had such a word before, as in a manual.
	wanted = nil
	for _, e := range edits {
		if e.former != "" && mask.MayHaveStandIns(blobs[e.blob]) {
			wanted = append(wanted, e.former)
		}
	}
	formers, err := p.blobs(ctx, wanted)
	for _, e := range edits {
		if data, read := blobs[e.blob]; read && err == nil {
			err = p.judgeContent(e, data, formers[e.former])
		}
	}
	return err
}

func (p *Plan) judgePath(e edit, after roots.State) error {
	if !filepath.IsLocal(e.path) || path.Clean(e.path) != e.path {
		return refuse("git-objects", "a commit has the path %s, which leaves the repository", e.path)
	}
	if e.mode == modeAbsent {
		after = roots.State{}
	}
	return p.writer.Judge(filepath.Join(p.top, e.path), after)
}

// judgeBorrowed covers the contents that commits name and the box did not send, as after
// a move. A box knows the ID of a withheld file, and could give that a readable name.
func (p *Plan) judgeBorrowed(ctx context.Context, borrowed map[string]edit) error {
	maps.DeleteFunc(borrowed, func(id string, _ edit) bool { return slices.Contains(emptyBlobs(), id) })
	if len(borrowed) == 0 {
		return nil
	}
	args := []string{"log", "--all", "--reflog", "--format=%H", "--raw", "--no-abbrev", "-m", "-z", "--root", "--no-renames"}
	const mostArguments = 10_000 // past that, all of the history is listed
	for id := range borrowed {
		if len(borrowed) <= mostArguments {
			args = append(args, "--find-object="+id)
		}
	}
	output, err := p.repository.git(ctx, looking, nil, args...)
	if err != nil {
		return err
	}
	readable := map[string]bool{}
	for _, e := range readEdits(bytes.ReplaceAll(output, []byte("\x00\n:"), []byte("\x00:"))) {
		if so, seen := readable[e.blob]; so || !seen {
			readable[e.blob] = !p.writer.Denied(p.top, p.Folder, e.path)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(borrowed)) {
		if e := borrowed[id]; !readable[id] {
			return refuse("withheld", "commit %s gives %s the content of a file that was withheld from the box; take that out of the commit", short(e.commit), e.path)
		}
	}
	return nil
}

// emptyBlobs are the IDs of no bytes, under SHA-1 and SHA-256.
func emptyBlobs() []string {
	return []string{"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"}
}

func (p *Plan) blobs(ctx context.Context, ids []string) (map[string][]byte, error) {
	blobs := map[string][]byte{}
	if len(ids) == 0 {
		return blobs, nil
	}
	slices.Sort(ids)
	rest, err := p.repository.git(ctx, looking, lines(slices.Compact(ids)), "cat-file", "--batch")
	for len(rest) > 0 {
		line, body, _ := bytes.Cut(rest, []byte("\n"))
		var id string
		var size int
		if _, err := fmt.Sscanf(string(line), "%s blob %d", &id, &size); err != nil || size >= len(body) {
			return nil, refuse("git-objects", "a commit has a file that the host's git cannot read: %s", string(line))
		}
		blobs[id], rest = body[:size], body[size+1:]
	}
	return blobs, err
}

var largeFile = regexp.MustCompile(`\Aversion https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n\z`)

func (p *Plan) judgeContent(e edit, data, former []byte) error {
	if e.mode == modeLink {
		return p.judgePath(e, roots.State{Type: roots.Link, Target: string(data)})
	}
	if p.hasStandIn(e.path, data, former) {
		return refuse("stand-in", "commit %s has a stand-in ("+mask.Mark+"_…) in %s, in place of a credential or of a withheld file; take that file out of the commit", short(e.commit), e.path)
	}
	if m := largeFile.FindSubmatch(data); m != nil {
		id := string(m[1])
		if _, err := os.Lstat(filepath.Join(p.Folder, "lfs/objects", id[:2], id[2:4], id)); err != nil {
			return refuse("", "commit %s has only a Git LFS pointer for %s, whose content would stay in the box; take that file out of the commit, and apply it without branch", short(e.commit), e.path)
		}
	}
	return nil
}

func (p *Plan) hasStandIn(name string, data, former []byte) bool {
	if !mask.MayHaveStandIns(data) {
		return false
	}
	if _, err := mask.None(former).Restore(data, name); errors.Is(err, mask.ErrUnknown) {
		return true
	}
	// A short one looks like any word, and is known by the host's file.
	hostPath := filepath.Join(p.top, name)
	_, real, _ := p.writer.Inspect(hostPath, writes.MaxFile) // then the box was not given it either
	given := p.writer.Former(hostPath, real)
	return slices.ContainsFunc(given.Found, func(f mask.Finding) bool {
		standIn := given.Shown[f.Start:f.End]
		return bytes.Count(data, standIn) > bytes.Count(former, standIn)
	})
}

func short(id string) string { return id[:min(len(id), 12)] }
