// Package gitindex lists the entries of git's index, in the form that
// gitformat-index(5) describes. It trusts nothing in it.
package gitindex

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // only its size
	"crypto/sha256"
	"encoding/binary"
)

const (
	// MaxBytes fits the index of more files than a box has room for.
	MaxBytes = 32 << 20
	// StatBytes of numbers from stat open an entry.
	StatBytes = 40
	// ModeOffset is where the mode is among those.
	ModeOffset = 24

	// maxPath is the longest that Linux has, and that an entry's flags can count.
	maxPath = 0xfff
)

// An Entry is one path. Its object's ID lies between Start+StatBytes and Flags.
type Entry struct {
	Path string
	// Start and Flags are offsets in the index.
	Start, Flags int
}

// Parse returns the entries and the length of an object's ID, or zero for an index
// that it does not understand. Only the right length makes the paths as long as their flags say.
func Parse(data []byte) (entries []Entry, idBytes int) {
	for _, idBytes := range [...]int{sha1.Size, sha256.Size} {
		if entries, ok := parse(data, idBytes); ok {
			return entries, idBytes
		}
	}
	return nil, 0
}

func parse(data []byte, idBytes int) (entries []Entry, ok bool) {
	const headerBytes, extended = 12, 0x40
	end := len(data) - idBytes
	if end < headerBytes || !bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00")) || data[7] < 2 || data[7] > 4 {
		return nil, false
	}
	compressed, at, previous := data[7] == 4, headerBytes, ""
	// Paths that share their start could otherwise take sixty times the index's size.
	room := 4 * MaxBytes
	for range binary.BigEndian.Uint32(data[8:]) {
		e := Entry{Start: at, Flags: at + StatBytes + idBytes}
		if at = e.Flags + 2; at < end && data[e.Flags]&extended != 0 {
			at += 2
		}
		if compressed { // the path opens with how much to take off the previous one
			strip := -1
			for more := true; more && at < end && strip <= len(previous); at++ {
				strip, more = (strip+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
			}
			if strip < 0 || strip > len(previous) {
				return nil, false
			}
			e.Path = previous[:len(previous)-strip]
		}
		length := bytes.IndexByte(data[min(at, end):end], 0)
		if room -= len(e.Path) + length; length < 0 || room < 0 || len(e.Path)+length != int(binary.BigEndian.Uint16(data[e.Flags:])&maxPath) {
			return nil, false
		}
		e.Path += string(data[at : at+length])
		if at += length + 1; !compressed {
			at += -(at - e.Start) & 7
		}
		entries, previous = append(entries, e), e.Path
	}
	return entries, true
}
