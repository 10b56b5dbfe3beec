package writes

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

var journalBound = bound{files: 1000, bytes: 512 << 20, age: 30 * 24 * time.Hour}

// A holding is one owner's entries in the journal, the oldest first.
type holding struct {
	files []fs.FileInfo
	bytes int64
}

// evict keeps the journal within most. The owner who holds the most of what is
// short gives up its oldest entry, so that nobody can push out another's undo by
// being busy. The newest entry stays, since its caller is being told of it.
func (s *Store) evict(newest string, most bound) {
	entries, _ := os.ReadDir(s.journal)                                                       // what cannot be listed cannot be evicted
	remove := func(file fs.FileInfo) { _ = os.Remove(filepath.Join(s.journal, file.Name())) } // tried again next time
	var files []fs.FileInfo
	var bytes int64
	for _, entry := range entries {
		switch file, err := entry.Info(); {
		case err != nil || phase(filepath.Ext(entry.Name())) != done:
		case s.now().Sub(file.ModTime()) > most.age:
			remove(file)
		default:
			files, bytes = append(files, file), bytes+file.Size()
		}
	}
	count := len(files)
	if count <= most.files && bytes <= most.bytes {
		return
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	var holdings []*holding
	byOwner := map[string]*holding{}
	for _, file := range files {
		owner := ownerOf(filepath.Join(s.journal, file.Name()))
		if byOwner[owner] == nil {
			byOwner[owner] = &holding{}
			holdings = append(holdings, byOwner[owner])
		}
		byOwner[owner].files, byOwner[owner].bytes = append(byOwner[owner].files, file), byOwner[owner].bytes+file.Size()
	}
	for count > most.files || bytes > most.bytes {
		holdings = slices.DeleteFunc(holdings, func(h *holding) bool { return len(h.files) == 0 })
		if len(holdings) == 0 {
			return
		}
		h := slices.MaxFunc(holdings, func(a, b *holding) int {
			if bytes > most.bytes {
				return cmp.Compare(a.bytes, b.bytes)
			}
			return cmp.Compare(len(a.files), len(b.files))
		})
		file := h.files[0]
		if h.files = h.files[1:]; file.Name() != newest+string(done) {
			remove(file)
			h.bytes, bytes, count = h.bytes-file.Size(), bytes-file.Size(), count-1
		}
	}
}

var ownerField = regexp.MustCompile(`^\{"v":\d+,"owner":"(\w+)"`)

// ownerOf reads only the start of an entry, whose first line may be a megabyte.
// Entries that name no owner count as one's.
func ownerOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var start [128]byte
	n, _ := file.Read(start[:])
	if match := ownerField.FindSubmatch(start[:n]); match != nil {
		return string(match[1])
	}
	return ""
}
