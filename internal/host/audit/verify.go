package audit

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/host/neutralize"
)

// Trust is what a verifier knows from outside the home.
type Trust struct {
	// PublicKey, in hex, is used in place of the home's key.
	PublicKey string
	// Anchor is the hash of a line seen earlier, which must still be in the chain.
	// It is the only check that holds against someone who has the key.
	Anchor string
}

// A Verdict is what Verify found. The log is intact if it has no Problems.
type Verdict struct {
	// Log is for a caller that has several verdicts to name the home in.
	Log   string `json:"log,omitempty"`
	Lines int64  `json:"lines"`
	Calls int64  `json:"calls"`
	Files int    `json:"files"`
	// Head is the hash of the last line, to keep elsewhere as an anchor.
	Head      string   `json:"head"`
	PublicKey string   `json:"public_key"`
	Problems  []string `json:"problems"`
	// Notes tell of accidents that are no sign of tampering.
	Notes []string `json:"notes"`
}

// maxProblems keeps a ruined log from burying its first fault.
const maxProblems = 20

// Verify checks every line of the log in home, as it was at one moment, and
// changes nothing. Servers may go on writing. An error means that it could not
// check, or that there is no log.
func Verify(home string, trust Trust) (Verdict, error) { return verify(place(home), trust, bootID()) }

func verify(home place, trust Trust, boot string) (Verdict, error) {
	v := &verifier{Verdict: Verdict{Problems: []string{}, Notes: []string{}}, anchor: trust.Anchor}
	defer func() {
		for _, file := range v.files {
			_ = file.f.Close()
		}
	}()
	if err := v.freeze(home, trust, boot); err != nil {
		return Verdict{}, err
	}
	for _, file := range v.files {
		if err := v.checkFile(file); err != nil {
			return Verdict{}, err
		}
	}
	if v.at.Seq < v.end.Seq {
		v.problem("%s missing from the end", span(v.at.Seq+1, v.end.Seq))
	}
	if v.anchor != "" {
		v.problem("no line has the anchor's hash: the log was rewritten, or that line has passed its retention")
	}
	if v.key.mac == nil && v.signed.V != 0 && v.at.Seq > v.signed.Head.Seq {
		v.problem("the checkpoint does not cover what follows #%d, and only the private key can vouch for that", v.signed.Head.Seq)
	}
	v.Files, v.Head, v.PublicKey = len(v.files), v.at.Hash, hex.EncodeToString(v.key.public)
	return v.Verdict, nil
}

type verifier struct {
	Verdict
	key    key
	anchor string
	signed checkpoint
	files  []frozenFile
	// at is the furthest line so far; its Hash is empty when it cannot be known.
	at, end position
}

type frozenFile struct {
	segment
	f    *os.File
	size int64
}

// freeze holds the lock just long enough to read the checkpoint and open the files.
func (v *verifier) freeze(home place, trust Trust, boot string) error {
	unlock, err := dirlock.Shared(context.Background(), home.folder())
	if err == nil {
		defer unlock()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	segments, strays, err := home.segments()
	if err != nil {
		return err
	}
	for _, name := range strays {
		v.problem("%s is not one of the log's files", neutralize.Printable(name))
	}
	if err := v.readCheckpoint(home, trust, len(segments) > 0); err != nil {
		return err
	}
	var e ending
	if v.signed.V != 0 {
		if e, err = home.readEnding(v.signed, v.key, boot); err != nil {
			return err
		}
		if accident := e.accident(); accident != "" {
			v.Notes = append(v.Notes, accident)
		}
		v.at, v.end = position{Seq: v.signed.First - 1}, e.head
	} else if len(segments) > 0 {
		v.at.Seq = segments[0].first - 1
	}
	for _, s := range segments {
		f, err := os.Open(home.segment(s.name))
		if err != nil {
			return err
		}
		size, err := f.Seek(0, io.SeekEnd)
		if s.name == v.signed.File {
			size -= e.torn
		}
		v.files = append(v.files, frozenFile{s, f, size})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) readCheckpoint(home place, trust Trust, hasFiles bool) error {
	stored, err := os.ReadFile(home.checkpoint())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if trust.PublicKey != "" {
		if v.key.public, err = hex.DecodeString(trust.PublicKey); err != nil || len(v.key.public) != ed25519.PublicKeySize {
			return errors.New("the public key is not 64 hex digits; `cofferdam audit verify` prints it on the server")
		}
	} else if v.key, err = readKey(home.key()); errors.Is(err, fs.ErrNotExist) {
		if !hasFiles && len(stored) == 0 {
			return fmt.Errorf("there is no audit log in %s; give the server's --home", home)
		}
		v.problem("the key %s is missing; to check a copy of the log, give --public-key", home.key())
		return nil
	} else if err != nil {
		return err
	}
	v.signed, err = parseCheckpoint(stored, v.key)
	if errors.Is(err, errNoCheckpoint) || errors.Is(err, errFalseCheckpoint) {
		v.problem("%v, so lines may have been removed from either end", err)
		return nil
	}
	return err
}

func (v *verifier) checkFile(file frozenFile) error {
	number := 0
	unfinished, err := eachLine(io.NewSectionReader(file.f, 0, file.size), func(line []byte) bool {
		number++
		if fault := v.checkLine(parseLink(line, v.key), file.day); fault != "" {
			v.problem("%s:%d: %s", file.name, number, fault)
		}
		return true
	})
	if len(unfinished) > 0 {
		v.problem("%s:%d: the line was cut short", file.name, number+1)
	}
	return err
}

// checkLine goes on from a fault as best it can, so that one fault is one problem.
func (v *verifier) checkLine(l link, day time.Time) (fault string) {
	v.Lines++
	if !l.intact {
		if l.seq != v.at.Seq+1 {
			return "the line was changed, or was not written by a server"
		}
		v.at = position{Seq: l.seq}
		return fmt.Sprintf("#%d was changed", l.seq)
	}
	if l.event == EventCall {
		v.Calls++
	}
	if l.hash == v.anchor {
		v.anchor = ""
	}
	before := v.at
	if l.seq <= before.Seq {
		// A server that was killed while deleting old files leaves some behind.
		if before.Seq < v.signed.First {
			return ""
		}
		return fmt.Sprintf("#%d is out of order or repeated", l.seq)
	}
	v.at = position{Seq: l.seq, Hash: l.hash}
	switch {
	case l.event == EventBreak:
		return fmt.Sprintf("at %s a server found the checkpoint or the key missing or false, so lines before this one may have been removed", stamp(l.time))
	case l.seq > before.Seq+1:
		return span(before.Seq+1, l.seq-1) + " missing before this line"
	case before.Hash != "" && !l.follows(before):
		return fmt.Sprintf("#%d does not follow from the line before it", l.seq)
	case l.seq == v.signed.Head.Seq && l.hash != v.signed.Head.Hash, l.seq == v.signed.Synced.Seq && l.hash != v.signed.Synced.Hash:
		return fmt.Sprintf("#%d is not the line that the checkpoint signs for", l.seq)
	case !l.time.Truncate(24 * time.Hour).Equal(day):
		return fmt.Sprintf("#%d is in another day's file", l.seq)
	case l.event == EventRecovery:
		v.Notes = append(v.Notes, fmt.Sprintf("at %s a server recovered the log; `cofferdam audit --outcome recovery` says from what", stamp(l.time)))
	}
	return ""
}

func (v *verifier) problem(format string, args ...any) {
	switch {
	case len(v.Problems) < maxProblems:
		v.Problems = append(v.Problems, fmt.Sprintf(format, args...))
	case len(v.Problems) == maxProblems:
		v.Problems = append(v.Problems, "and more")
	}
}

func span(first, last int64) string {
	if first == last {
		return fmt.Sprintf("#%d is", first)
	}
	return fmt.Sprintf("#%d to #%d are", first, last)
}
