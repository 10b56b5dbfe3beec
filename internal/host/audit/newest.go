package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"cofferdam/internal/host/safejson"
)

// ReadNewest visits the entries that filter picks, the newest first, until visit returns
// false. It reads from the end, so the log's length costs nothing once enough are found.
// The entries have no JSON.
func ReadNewest(home string, filter Filter, visit func(Entry) bool) error {
	segments, _, err := place(home).segments()
	if err != nil {
		return err
	}
	more, mayPick := true, filter.sieve()
	for _, file := range slices.Backward(segments) {
		if !more || filter.excludes(file) {
			continue
		}
		err := eachLineBackwards(place(home).segment(file.name), func(line []byte) bool {
			var e Entry
			if mayPick(line) && json.Unmarshal(line, &e) == nil && e.Event != "" && filter.picks(e) {
				more = visit(e)
			}
			return more
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // or else retention took it
			return err
		}
	}
	return nil
}

func (f Filter) excludes(file segment) bool {
	return !file.day.Add(24*time.Hour).After(f.Since) || !f.Until.IsZero() && file.day.After(f.Until)
}

// sieve spares the decoding of most lines that f would not pick.
func (f Filter) sieve() func(line []byte) bool {
	var subjects [][]byte
	for _, subject := range f.Subjects {
		literal, _ := marshal(subject) // a string always encodes
		subjects = append(subjects, append([]byte(`"subject":`), safejson.Escape(literal)...))
	}
	return func(line []byte) bool {
		has := func(text []byte) bool { return bytes.Contains(line, text) }
		return has([]byte(f.CallID)) && (subjects == nil || slices.ContainsFunc(subjects, has)) && (!f.Changes || has([]byte(`"changes":`)))
	}
}

// eachLineBackwards gives lines without their ends. The first may be unfinished.
func eachLineBackwards(path string, visit func(line []byte) bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var rest []byte
	for at := info.Size(); at > 0; {
		// Doubling keeps a long line from being copied over and over.
		n := min(at, max(256<<10, int64(len(rest))))
		block := make([]byte, n, n+int64(len(rest)))
		at -= n
		if _, err := file.ReadAt(block, at); err != nil {
			return err
		}
		rest = append(block, rest...)
		for end := bytes.LastIndexByte(rest, '\n'); end >= 0; end = bytes.LastIndexByte(rest, '\n') {
			if !visit(rest[end+1:]) {
				return nil
			}
			rest = rest[:end]
		}
	}
	visit(rest)
	return nil
}
