package audit

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// A line is
//
//	{"v":1,"seq":N,"time":T,"event":E,…,"prev":P,"hash":H,"mac":M}
//
// where H is the SHA-256 of all that comes before `,"hash"` and P is the H of the
// line before. M is an HMAC of H. It vouches for a line that a killed server
// wrote but did not get to sign for, and shows which line a forger touched.
const (
	hashDigits = 2 * sha256.Size
	macDigits  = 32

	prevField = `,"prev":"`
	hashField = `,"hash":"`
	macField  = `","mac":"`
	lineEnd   = "\"}\n"

	sealLength = len(hashField) + hashDigits + len(macField) + macDigits + len(lineEnd)
	prevLength = len(prevField) + hashDigits + len(`"`)
	// frameLength is about what a line takes besides its body.
	frameLength = 72 + prevLength + sealLength

	timeLayout = "2006-01-02T15:04:05.000000Z"
)

// origin is what the first line follows.
func origin() position { return position{Hash: strings.Repeat("0", hashDigits)} }

// sealLine makes the line that follows at. Body is JSON members without braces.
func sealLine(k key, at position, now time.Time, event Event, body []byte) ([]byte, position) {
	line := make([]byte, 0, len(body)+2*sealLength+2*prevLength)
	line = fmt.Appendf(line, `{"v":%d,"seq":%d,"time":"%s","event":"%s",`, formatVersion, at.Seq+1, now.UTC().Format(timeLayout), event)
	line = append(append(line, body...), prevField+at.Hash+`"`...)
	hash := hashOf(line)
	line = append(line, hashField+hash+macField+k.vouch(hash)+lineEnd...)
	return line, position{at.Seq + 1, hash, at.Size + int64(len(line))}
}

func hashOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

func (k key) vouch(hash string) string {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write([]byte(hash))
	return hex.EncodeToString(mac.Sum(nil)[:macDigits/2])
}

// A link is a line's place in the chain, as the line itself tells it.
type link struct {
	seq        int64
	time       time.Time
	event      Event
	prev, hash string
	// intact says that the line matches its hash and, if the key can tell, its MAC.
	intact bool
}

func (l link) follows(at position) bool { return l.seq == at.Seq+1 && l.prev == at.Hash }

// parseLink reads a line's two ends. Its seq is zero if it is no line of ours.
func parseLink(line []byte, k key) (l link) {
	signed := len(line) - sealLength
	if signed < prevLength {
		return l
	}
	header := string(line[:min(signed, 128)])
	between := func(before, after string) string {
		_, rest, _ := strings.Cut(header, before)
		value, _, _ := strings.Cut(rest, after)
		return value
	}
	l.seq, _ = strconv.ParseInt(between(`"seq":`, ","), 10, 64)
	l.time, _ = time.Parse(timeLayout, between(`"time":"`, `"`))
	l.event = Event(between(`"event":"`, `"`))
	l.prev = string(line[signed-1-hashDigits : signed-1])
	l.hash = string(line[signed+len(hashField):][:hashDigits])

	mac := string(line[len(line)-len(lineEnd)-macDigits:][:macDigits])
	if k.mac != nil {
		mac = k.vouch(l.hash)
	}
	l.intact = hmac.Equal(line[signed:], []byte(hashField+hashOf(line[:signed])+macField+mac+lineEnd))
	return l
}

// eachLine calls visit with each whole line, newline included, until it returns
// false. It returns what follows the last newline, if it got that far.
func eachLine(r io.Reader, visit func(line []byte) bool) (unfinished []byte, err error) {
	lines := bufio.NewReaderSize(r, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return line, nil
		} else if err != nil || !visit(line) {
			return nil, err
		}
	}
}

// hasHole is true of what some file systems leave where unsynced data was. JSON has no NUL.
func hasHole(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }
