package writes

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"cofferdam/internal/host/audit"
)

// formatVersion is the "v" of journal entries and of change sets.
const formatVersion = 1

// A Store is the part of the home that writes use. Any number of processes may
// share it.
type Store struct {
	journal string
	now     func() time.Time
	log     *slog.Logger
	record  func(audit.Record) error

	// beforeStep is called before each thing that is done to the disk. Tests fail or die in it.
	beforeStep func() error
}

// Open finishes or takes back what a killed process left half done, and tells
// record. What it cannot mend it logs, and tries again before the next change. It
// makes nothing in a home that has never been used for writing.
func Open(home string, now func() time.Time, log *slog.Logger, record func(audit.Record) error) *Store {
	s := &Store{
		journal: filepath.Join(home, "journal"),
		now:     now, log: log, record: record, beforeStep: func() error { return nil },
	}
	if unfinished, _ := s.unfinished(); len(unfinished) > 0 { // an error comes again at the next change
		if unlock, err := s.lock(context.Background()); err != nil {
			log.Error("a change to files was interrupted, and is not yet mended", "error", err)
		} else {
			unlock()
		}
	}
	return s
}

// save writes a new file: one line of JSON, and then the contents end to end.
func save(path string, header any, contents [][]byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = json.NewEncoder(out).Encode(header)
	for _, content := range contents {
		_, _ = out.Write(content) // Flush reports it
	}
	if err = errors.Join(err, out.Flush()); err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // or else pruning will
	}
	return err
}

// load reads what save wrote, and returns the contents as one.
func load(path string, header any) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in := bufio.NewReader(file)
	line, err := in.ReadBytes('\n')
	var format struct{ V int }
	if err != nil || json.Unmarshal(line, &format) != nil {
		return nil, damaged(path)
	}
	if format.V != formatVersion {
		return nil, fmt.Errorf("%s has format %d, and this version of cofferdam reads format %d", path, format.V, formatVersion)
	}
	if json.Unmarshal(line, header) != nil {
		return nil, damaged(path)
	}
	return io.ReadAll(in)
}

func damaged(path string) error { return fmt.Errorf("%s is damaged", path) }

// take cuts the next content off the front of contents, and checks it.
func take(contents *[]byte, size int64, sum string) (content []byte, ok bool) {
	if size < 0 || size > int64(len(*contents)) {
		return nil, false
	}
	content, *contents = (*contents)[:size], (*contents)[size:]
	return content, File(content, 0).Sum == sum
}

// A bound is how much a folder of the store may hold.
type bound struct {
	files int
	bytes int64
	age   time.Duration
}
