package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// An ending is how the newest file really ends. Writers and Verify both judge it
// by readEnding, so what one repairs is exactly what the other forgives.
type ending struct {
	// head is the last line that is signed for, or follows on under the key's MAC.
	head position
	// torn counts the bytes after head that a kill or a power cut left.
	torn int64
	// lost counts the signed lines that a restart of the machine caught unsynced.
	lost int64
	// foreign says that the file is shorter or longer than any accident explains.
	foreign bool
}

func (p place) readEnding(c checkpoint, k key, boot string) (ending, error) {
	var size int64
	if info, err := os.Stat(p.segment(c.File)); err == nil {
		size = info.Size()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return ending{}, err
	}
	e := ending{head: c.Head}
	restarted := c.Boot != boot && c.Boot != "" && boot != ""
	if restarted {
		e.head = c.Synced
	}
	if size < e.head.Size {
		return ending{head: c.Head, foreign: true}, nil
	}

	var stranger []byte
	if size > e.head.Size {
		f, err := os.Open(p.segment(c.File))
		if err != nil {
			return ending{}, err
		}
		defer f.Close()
		_, err = eachLine(io.NewSectionReader(f, e.head.Size, size-e.head.Size), func(line []byte) bool {
			l := parseLink(line, k)
			if !l.intact || !l.follows(e.head) {
				stranger = line
				return false
			}
			e.head = position{l.seq, l.hash, e.head.Size + int64(len(line))}
			return true
		})
		if err != nil {
			return ending{}, err
		}
	}
	if stranger != nil && (!restarted || !hasHole(stranger)) {
		if e.head.Seq < c.Head.Seq {
			e.head = c.Head
		}
		return ending{head: e.head, foreign: true}, nil
	}
	e.torn, e.lost = size-e.head.Size, max(0, c.Head.Seq-e.head.Seq)
	return e, nil
}

// accident says what a kill or a power cut cost, if anything.
func (e ending) accident() string {
	switch {
	case e.lost > 0:
		return fmt.Sprintf("the machine stopped before the last %s reached the disk", count(e.lost, "line"))
	case e.torn > 0:
		return fmt.Sprintf("a server stopped while writing, and left %s of an unfinished line", count(e.torn, "byte"))
	}
	return ""
}

// settle brings the checkpoint and the newest file into agreement. It never
// signs away damage: the chain goes on from what was signed, so a gap stays.
func (s *txn) settle() error {
	e, err := s.home.readEnding(s.checkpoint, s.key, s.boot)
	if err != nil || e == (ending{head: s.Head}) && s.Boot == s.boot && s.Capped > 0 {
		return err
	}
	s.Head = e.head
	if e.foreign {
		reason := s.File + " did not end as the checkpoint says"
		s.log.Error("the audit log was tampered with; run `cofferdam audit verify`", "reason", reason)
		if err := s.moveOn(); err != nil {
			return err
		}
		return s.note(EventRecovery, reason)
	}
	if e.torn > 0 {
		if err := os.Truncate(s.home.segment(s.File), s.Head.Size); err != nil {
			return err
		}
	}
	if reason := e.accident(); reason != "" {
		s.log.Warn("recovered the audit log", "reason", reason)
		return s.note(EventRecovery, reason)
	}
	return s.commit()
}

// moveOn leaves a damaged file as evidence and names one that is not there yet.
func (s *txn) moveOn() error {
	for {
		_, err := os.Lstat(s.home.segment(segmentName(s.Head.Seq+1, s.now())))
		if errors.Is(err, fs.ErrNotExist) {
			return s.rotate()
		} else if err != nil {
			return err
		}
		s.Head.Seq++
	}
}

// restart goes on after the checkpoint or the key was lost. Nobody can say now
// where the log ended, so it leaves a break that Verify reports for as long as it
// is kept. The skipped number does the same should the server die before that.
func (s *txn) restart(reason string) error {
	s.log.Error("the audit log was tampered with; run `cofferdam audit verify`", "reason", reason)
	segments, _, err := s.home.segments()
	if err != nil {
		return err
	}
	s.checkpoint = checkpoint{First: 1, Head: origin()}
	if s.last.Head.Seq > 0 {
		s.First, s.Head = s.last.First, s.last.Head
	}
	if len(segments) > 0 {
		s.First = segments[0].first
		last, err := s.home.lastLink(segments[len(segments)-1], key{})
		if err != nil {
			return err
		}
		if last.seq > s.Head.Seq {
			s.Head = position{Seq: last.seq, Hash: last.hash}
		}
	}
	s.Head.Seq++
	if err := s.moveOn(); err != nil {
		return err
	}
	return s.note(EventBreak, reason)
}

// lastLink finds the last intact line of a file; its seq is zero without one.
func (p place) lastLink(file segment, k key) (last link, err error) {
	f, err := os.Open(p.segment(file.name))
	if err != nil {
		return link{}, err
	}
	defer f.Close()
	_, err = eachLine(f, func(line []byte) bool {
		if l := parseLink(line, k); l.intact {
			last = l
		}
		return true
	})
	return last, err
}

// note appends a line of the log's own.
func (s *txn) note(event Event, reason string) error {
	body, err := encodeBody(map[string]string{"reason": reason}, func(s string) string { return s })
	if err != nil {
		return err
	}
	return s.append(event, body)
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
