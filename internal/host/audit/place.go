package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const oneDay = 24 * time.Hour

// A place is a home folder. The key and the checkpoint lie beside the audit
// folder, so that putting back an old copy of that folder does not go unnoticed.
type place string

func (p place) folder() string             { return filepath.Join(string(p), "audit") }
func (p place) key() string                { return filepath.Join(string(p), "audit.key") }
func (p place) checkpoint() string         { return filepath.Join(string(p), "audit.checkpoint") }
func (p place) segment(name string) string { return filepath.Join(p.folder(), name) }

// A segment is one file of the log. Its name holds the number of its first line,
// so that names sort in the chain's order, and the UTC day of all its lines.
type segment struct {
	name  string
	first int64
	day   time.Time
}

func segmentName(first int64, now time.Time) string {
	return fmt.Sprintf("%012d-%s.jsonl", first, now.UTC().Format(time.DateOnly))
}

func parseSegment(name string) (segment, bool) {
	number, date, _ := strings.Cut(strings.TrimSuffix(name, ".jsonl"), "-")
	first, numberErr := strconv.ParseInt(number, 10, 64)
	day, dateErr := time.Parse(time.DateOnly, date)
	return segment{name, first, day}, numberErr == nil && dateErr == nil && strings.HasSuffix(name, ".jsonl")
}

// segments lists the log's files in order, and any other *.jsonl among them.
func (p place) segments() (segments []segment, strays []string, err error) {
	entries, err := os.ReadDir(p.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, entry := range entries {
		if s, ok := parseSegment(entry.Name()); ok {
			segments = append(segments, s)
		} else if strings.HasSuffix(entry.Name(), ".jsonl") {
			strays = append(strays, entry.Name())
		}
	}
	return segments, strays, nil
}

// bootID changes when the machine restarts, which is the only way to lose what
// was written but not synced. It is empty where the kernel does not tell.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
