package snapshot

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A manifest of another version is not migrated: its snapshot is made again.
const (
	manifestVersion = 1
	manifestName    = "manifest.json"
)

type manifest struct {
	Version int               `json:"v"`
	Files   map[string]record `json:"files"`
}

type record struct {
	Sum uint32 `json:"crc32c"`
	// Stamp spares the summing while the file has not been written, moved or copied.
	Stamp string `json:"stamp"`
}

// Stamp changes whenever the file does, and is empty if there is none.
func Stamp(path string) string {
	var s syscall.Stat_t
	if syscall.Stat(path, &s) != nil {
		return ""
	}
	return fmt.Sprint(s.Ino, s.Size, s.Mtim.Nano())
}

func (m manifest) untouched(dir string) bool {
	for name, r := range m.Files {
		if Stamp(filepath.Join(dir, name)) != r.Stamp {
			return false
		}
	}
	return true
}

func readManifest(dir string, suspect bool) (m manifest, err error) {
	encoded, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err != nil {
		return m, err
	}
	if json.Unmarshal(encoded, &m) != nil || m.Version != manifestVersion {
		return m, errors.New("the manifest is damaged or outdated")
	}
	if !suspect && m.untouched(dir) {
		return m, nil
	}
	if len(m.Files) == 0 {
		return m, errors.New("a snapshot of folders cannot be checked, so a suspect one is made again")
	}
	for name, want := range m.Files {
		got, err := measure(filepath.Join(dir, name))
		if err != nil || got.Sum != want.Sum {
			return m, errors.Join(err, fmt.Errorf("%s is damaged", name))
		}
		m.Files[name] = got
	}
	return m, nil
}

// writeManifest covers the files at the top of the folder, and not its folders.
// It syncs them first, or a power cut could leave a whole manifest beside half a file.
func writeManifest(dir string) (manifest, error) {
	m := manifest{Version: manifestVersion, Files: map[string]record{}}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return m, err
	}
	for _, entry := range entries {
		if entry.Type()&fs.ModeType == 0 && entry.Name() != "lock" {
			if m.Files[entry.Name()], err = measure(filepath.Join(dir, entry.Name())); err != nil {
				return m, err
			}
		}
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return m, os.WriteFile(filepath.Join(dir, manifestName), encoded, 0o600)
}

func measure(path string) (record, error) {
	file, err := os.Open(path)
	if err != nil {
		return record{}, err
	}
	defer file.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := EachBlock(file, func(offset int64, block []byte) {
		_, _ = sum.Write(binary.BigEndian.AppendUint64(nil, uint64(offset)))
		_, _ = sum.Write(block)
	})
	_, _ = sum.Write(binary.BigEndian.AppendUint64(nil, uint64(size)))
	return record{Sum: sum.Sum32(), Stamp: Stamp(path)}, errors.Join(err, file.Sync())
}
