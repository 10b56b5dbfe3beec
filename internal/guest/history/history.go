// Package history takes the contents of denied files out of a repository's objects,
// in a folder that the code cannot reach. It trusts the host's rules and the image's
// git, and runs that with nothing of the repository's but the objects.
//
// Each such version becomes a short text under the same ID. Git does not check an
// ID as it reads, so all of log, blame, diff, checkout and commit work; fsck
// complains. Leaving the object out would make `git log -p` fail.
//
// It does not cover the same secret in a version of another file, nor in a message.
package history

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/base/mask"
	"cofferdam/internal/wire"
)

// standIn has the mark by which the host refuses to write it to a file.
const standIn = "# " + mask.Mark + "_000000: this version of a denied file stays on the host.\n"

// A Verdict is what must go from one history. Objects are named in hex.
type Verdict struct {
	// Denied are the versions of denied files.
	Denied []string `json:"denied,omitempty"`
	// Unnamed are the blobs that no path has had, as after `git add .env` and `git reset`,
	// and the objects that git cannot read, though other means might.
	Unnamed []string `json:"unnamed,omitempty"`
	// Large is what Git LFS keeps for any of those.
	Large []string `json:"large,omitempty"`
}

// Withhold cleans a folder that has a repository's objects, lfs/objects and indexes
// at their usual paths. After an error, nothing in the folder may be given out.
func Withhold(ctx context.Context, dir string, rules wire.History) (v Verdict, err error) {
	s, err := openStore(dir)
	switch {
	case err != nil || s.idBytes == 0:
		return v, err
	case rules.Verdict != nil:
		err = json.Unmarshal(rules.Verdict, &v)
	default:
		v, err = newWalk(s, rules).run(ctx)
	}
	if err == nil {
		err = s.remove(ctx, v)
	}
	if err == nil {
		err = s.standIn(v.Denied)
	}
	return v, err
}

// A store is a git folder with nothing but objects.
type store struct {
	dir     string
	idBytes int
	// loose are IDs as bytes, and packs are paths less their endings.
	loose, packs []string
}

func (s *store) loosePath(id string) string { return filepath.Join(s.dir, "objects", id[:2], id[2:]) }

var packName = regexp.MustCompile(`^(.*-([0-9a-f]{40}|[0-9a-f]{64}))\.(pack|idx|rev|bitmap|keep|promisor|mtimes)$`)

// openStore removes all that git would not list, such as what a failed fetch left.
func openStore(dir string) (*store, error) {
	s, objects := &store{dir: dir}, filepath.Join(dir, "objects")
	exists := func(name string) bool { _, err := os.Lstat(name); return err == nil }
	err := filepath.WalkDir(objects, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		folder, base := filepath.Split(name[len(objects)+1:])
		if id, err := hex.DecodeString(strings.TrimSuffix(folder, "/") + base); err == nil && len(folder) == 3 && (len(id) == 20 || len(id) == 32) {
			s.loose, s.idBytes = append(s.loose, string(id)), len(id)
			return nil
		}
		if m := packName.FindStringSubmatch(base); m != nil && folder == "pack/" {
			if pack := filepath.Join(objects, folder, m[1]); exists(pack+".pack") && exists(pack+".idx") {
				if s.idBytes = len(m[2]) / 2; m[3] == "pack" {
					s.packs = append(s.packs, pack)
				}
				return nil
			}
		}
		return os.Remove(name)
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && s.idBytes == 0 {
		return s, os.RemoveAll(filepath.Join(dir, "lfs")) // nothing says what those are
	}
	config := "[core]\nbare = true\nrepositoryformatversion = 0\n"
	if s.idBytes == 32 {
		config = "[core]\nbare = true\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	return s, errors.Join(err, os.Mkdir(filepath.Join(dir, "refs"), 0o700),
		os.WriteFile(filepath.Join(dir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
}

// remove takes objects out, wherever they are. Only the packs that have one are written anew.
func (s *store) remove(ctx context.Context, v Verdict) (err error) {
	gone := map[string]bool{}
	for _, id := range slices.Concat(v.Denied, v.Unnamed) {
		gone[id], err = true, errors.Join(err, os.RemoveAll(s.loosePath(id)))
	}
	for _, id := range v.Large {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, "lfs", "objects", id[:2], id[2:4], id)))
	}
	for _, pack := range s.packs {
		if err == nil && len(gone) > 0 {
			err = s.repack(ctx, pack, gone)
		}
	}
	return err
}

func (s *store) repack(ctx context.Context, pack string, gone map[string]bool) error {
	index, err := os.ReadFile(pack + ".idx")
	if err != nil {
		return err
	}
	if !mayList(index, gone) {
		return nil
	}
	var kept bytes.Buffer
	affected := false
	if err := s.lines(ctx, bytes.NewReader(index), func(fields []string) {
		if len(fields) > 1 && gone[fields[1]] {
			affected = true
		} else if len(fields) > 1 {
			kept.WriteString(fields[1] + "\n")
		}
	}, "show-index"); err != nil || !affected {
		return err
	}
	// Deltas are copied, but for those against what is going.
	var fresh string
	if err := s.lines(ctx, &kept, func(fields []string) { fresh = filepath.Join(filepath.Dir(pack), "pack-"+fields[0]) },
		"pack-objects", "--quiet", "--window=0", "--depth=4095", "--delta-base-offset", "--non-empty", filepath.Join(filepath.Dir(pack), "pack")); err != nil {
		return err
	}
	if fresh != "" {
		_ = os.Rename(pack+".promisor", fresh+".promisor") // only a partial clone has one
	}
	for _, ending := range []string{".pack", ".idx", ".rev", ".bitmap", ".keep", ".promisor", ".mtimes"} {
		if err := os.Remove(pack + ending); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// mayList spares running git for a pack that has none of a few objects.
func mayList(index []byte, ids map[string]bool) bool {
	const few = 100
	for name := range ids {
		if id, _ := hex.DecodeString(name); len(ids) > few || bytes.Contains(index, id) {
			return true
		}
	}
	return false
}

func (s *store) standIn(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	var object bytes.Buffer
	packer, _ := zlib.NewWriterLevel(&object, zlib.NoCompression) // the level is valid
	fmt.Fprintf(packer, "blob %d\x00%s", len(standIn), standIn)
	err := packer.Close()
	for _, id := range ids {
		name := s.loosePath(id)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, object.Bytes(), 0o444)) //nolint:gosec // as git makes them
	}
	return err
}
