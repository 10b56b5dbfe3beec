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

// Withhold cleans a folder that has a repository's objects, lfs/objects and indexes
// at their usual paths. It returns how many versions of denied files there were.
// After an error, nothing in the folder may be given out.
func Withhold(ctx context.Context, dir string, rules wire.History) (versions int, err error) {
	s, err := openStore(dir)
	if err != nil || s.idBytes == 0 {
		return 0, err
	}
	w := newWalk(s, rules)
	if err := w.run(ctx); err != nil {
		return 0, err
	}
	var denied, unnamed []string
	for id, o := range w.objects {
		switch {
		case o.kind != blob || o.empty || o.current:
		case o.denied:
			denied = append(denied, id)
		case !o.named: // as after `git add .env` and `git reset`
			unnamed = append(unnamed, id)
		}
	}
	if err := s.removeLarge(ctx, w, slices.Concat(denied, unnamed)); err != nil {
		return 0, err
	}
	if err := s.remove(ctx, w, slices.Concat(denied, unnamed)); err != nil {
		return 0, err
	}
	return len(denied), s.standIn(denied)
}

// A store is a git folder with nothing but objects.
type store struct {
	dir     string
	idBytes int
	// loose are IDs as bytes, and packs are paths less their endings.
	loose, packs []string
}

func (s *store) loosePath(id string) string {
	name := hex.EncodeToString([]byte(id))
	return filepath.Join(s.dir, "objects", name[:2], name[2:])
}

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
func (s *store) remove(ctx context.Context, w *walk, ids []string) error {
	gone := map[string]bool{}
	for _, id := range ids {
		gone[hex.EncodeToString([]byte(id))] = true
	}
	for _, pack := range s.packs {
		if len(ids) == 0 {
			break
		}
		if err := s.repack(ctx, pack, gone); err != nil {
			return err
		}
	}
	for _, id := range s.loose {
		// One that git could not read may still be readable by other means.
		if w.objects[id].kind == 0 || gone[hex.EncodeToString([]byte(id))] {
			if err := os.Remove(s.loosePath(id)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *store) repack(ctx context.Context, pack string, gone map[string]bool) error {
	index, err := os.ReadFile(pack + ".idx")
	if err != nil {
		return err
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

var largePointer = regexp.MustCompile(`(?m)^oid sha256:(([0-9a-f]{2})([0-9a-f]{2})[0-9a-f]{60})$`)

// removeLarge removes what Git LFS keeps for the blobs that are its pointers.
func (s *store) removeLarge(ctx context.Context, w *walk, ids []string) error {
	large := filepath.Join(s.dir, "lfs", "objects")
	if _, err := os.Stat(large); err != nil {
		return nil //nolint:nilerr // then there is none
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !w.objects[id].small })
	r, err := s.reader(ctx)
	if err != nil {
		return err
	}
	var failed error
	err = r.read(ids, func(_ int, content []byte) {
		if m := largePointer.FindStringSubmatch(string(content)); m != nil {
			failed = errors.Join(failed, os.RemoveAll(filepath.Join(large, m[2], m[3], m[1])))
		}
	})
	return errors.Join(err, failed, r.close())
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
