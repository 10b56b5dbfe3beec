package branches

import (
	"bytes"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

const heads = "refs/heads/"

// A bundle is as gitformat-bundle(5) describes. Its pack is left to git.
type bundle struct {
	// refs has object IDs by name.
	refs  map[string]string
	bases []string
	pack  []byte
}

func isObjectID(word string) bool {
	_, err := hex.DecodeString(word)
	return err == nil && (len(word) == 40 || len(word) == 64) && word == strings.ToLower(word)
}

func readBundle(data []byte) (b bundle, _ error) {
	header, pack, ok := bytes.Cut(data, []byte("\n\n"))
	b.refs, b.pack = map[string]string{}, pack
	for line := range strings.SplitSeq(string(header), "\n") {
		switch word, name, _ := strings.Cut(line, " "); {
		case word == "#", strings.HasPrefix(word, "@object-format="):
		case isObjectID(word):
			b.refs[name] = word
		case word != "" && word[0] == '-' && isObjectID(word[1:]):
			b.bases = append(b.bases, word[1:])
		default:
			ok = false
		}
	}
	if !ok {
		return b, refuse("git-objects", "the box's bundle cannot be read; run the code again")
	}
	return b, nil
}

// tip chooses what becomes the branch: the box's own of that name, or else what the box
// has checked out, or else its only branch with new commits.
func (b bundle) tip(branch string) (id, from string, _ error) {
	var names []string
	for _, ref := range slices.Sorted(maps.Keys(b.refs)) {
		if name, ok := strings.CutPrefix(ref, heads); ok {
			names = append(names, name)
		}
	}
	switch {
	case slices.Contains(names, branch):
		return b.refs[heads+branch], branch, nil
	case b.refs["HEAD"] != "":
		return b.refs["HEAD"], "HEAD", nil
	case len(names) == 1:
		return b.refs[heads+names[0]], names[0], nil
	case len(names) == 0:
		return "", "", refuse("", "the code left only stashes or tags, and no commit on a branch; commit the work, or "+byHand)
	}
	return "", "", refuse("", "the code made commits on several branches, and has none of them checked out; give one of these as branch: %s", strings.Join(names[:min(len(names), 30)], ", "))
}
