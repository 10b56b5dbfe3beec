package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/host/safejson"
)

// An Entry is a line of any kind, as it was read; reading verifies nothing. Only
// the fields of its Event are set.
type Entry struct {
	Header
	Record
	Question   string `json:"question"`
	Kind       string `json:"kind"`
	Remote     string `json:"remote"`
	Suppressed int    `json:"suppressed"`

	// Log is the home that a Merged read the line from.
	Log string `json:"-"`
	// JSON is the line itself, without its newline. It is safe to print.
	JSON []byte `json:"-"`
}

// Status is a call's outcome, or any other line's event.
func (e Entry) Status() string {
	if e.Event == EventCall {
		return e.Outcome
	}
	return string(e.Event)
}

// A Filter picks entries. The zero value picks all.
type Filter struct {
	// An entry must have one of the values in each list that is not empty.
	Subjects, Tools, Statuses []string
	// CallID may be the first digits of one.
	CallID string
	// Session is a session's name or its ID, and SessionID the first digits of an ID.
	Session, SessionID string
	Since, Until       time.Time
	Alerts, Changes    bool
}

func (f Filter) picks(e Entry) bool {
	among := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	session := cmp.Or(e.Session, &Session{})
	return among(f.Subjects, e.Subject) && among(f.Tools, e.Tool) && among(f.Statuses, e.Status()) &&
		strings.HasPrefix(e.CallID, f.CallID) && (!f.Alerts || len(e.Alerts) > 0) && (!f.Changes || len(e.Changes) > 0) &&
		(f.Session == "" || f.Session == session.Name || f.Session == session.ID) && strings.HasPrefix(session.ID, f.SessionID) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}

// A Reader reads a log in order, takes no lock, and keeps its place, so that
// reading again gives what has been written since.
type Reader struct {
	home   place
	filter Filter
	at     bookmark
	// Unreadable counts the lines passed over because they are not records.
	Unreadable int
}

type bookmark struct {
	file   string
	offset int64
}

// NewReader starts at the oldest line in home.
func NewReader(home string, filter Filter) *Reader { return &Reader{home: place(home), filter: filter} }

// Read visits the entries up to the present end. It leaves an unfinished line for next time.
func (r *Reader) Read(visit func(Entry) error) error {
	segments, _, err := r.home.segments()
	if err != nil {
		return err
	}
	for _, file := range segments {
		if file.name < r.at.file {
			continue
		}
		if file.name > r.at.file {
			r.at = bookmark{file: file.name}
		}
		if err := r.readFile(file, visit); err != nil {
			return err
		}
	}
	return nil
}

// SkipToLast leaves n entries to be read, not counting the starts of calls. It
// reads only as many files as that takes.
func (r *Reader) SkipToLast(n int) error {
	segments, _, err := r.home.segments()
	if err != nil {
		return err
	}
	for _, file := range slices.Backward(segments) {
		var ends []bookmark
		probe := Reader{home: r.home, filter: r.filter, at: bookmark{file: file.name}}
		err := probe.readFile(file, func(e Entry) error {
			if e.Event != EventStart {
				ends = append(ends, probe.at)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if len(ends) > n {
			r.at = ends[len(ends)-n-1]
			return nil
		}
		n -= len(ends)
	}
	return nil
}

func (r *Reader) readFile(file segment, visit func(Entry) error) error {
	if r.filter.excludes(file) {
		return nil
	}
	f, err := os.Open(r.home.segment(file.name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // retention took it
	} else if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(r.at.offset, io.SeekStart); err != nil {
		return err
	}
	var visitErr error
	wanted := []byte(cmp.Or(r.filter.CallID, r.filter.SessionID))
	_, err = eachLine(f, func(line []byte) bool {
		r.at.offset += int64(len(line))
		if !bytes.Contains(line, wanted) {
			return true
		}
		var e Entry
		if json.Unmarshal(line, &e) != nil || e.Event == "" {
			r.Unreadable++
		} else if r.filter.picks(e) {
			e.JSON = safejson.Escape(bytes.TrimSpace(line))
			visitErr = visit(e)
		}
		return visitErr == nil
	})
	return errors.Join(err, visitErr)
}
