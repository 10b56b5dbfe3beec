package extract

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/wire"
)

// A sink takes decoded text in pieces, each valid UTF-8, until it is full.
type sink interface {
	// appetite is how many bytes to read next.
	appetite() int64
	add(piece []byte)
	full() bool
}

// A window keeps a range of characters from text that arrives in pieces.
type window struct {
	// skip characters are still to be passed over, and room more may be kept.
	skip, room   int64
	skippedLines int64
	text         strings.Builder
	// cut says that a character came after the window was full.
	cut bool
}

func newWindow(job wire.Extract) *window {
	w := &window{skip: max(job.StartIndex, 0), room: job.MaxChars}
	if w.room <= 0 {
		w.room = math.MaxInt64
	}
	return w
}

func (w *window) full() bool { return w.cut }

// appetite is usually enough to finish.
func (w *window) appetite() int64 {
	return min(2*(min(w.skip, maxRead)+min(w.room, maxRead))+4096, maxRead)
}

func (w *window) add(piece []byte) {
	size, chars := prefix(piece, w.skip)
	w.skip -= chars
	w.skippedLines += int64(bytes.Count(piece[:size], []byte{'\n'}))
	piece = piece[size:]

	size, chars = prefix(piece, w.room)
	w.room -= chars
	w.text.Write(piece[:size])
	w.cut = size < len(piece)
}

// prefix measures the first n characters of b, or all of them if it has fewer.
func prefix(b []byte, n int64) (size int, chars int64) {
	for ; size+8 <= len(b) && chars+8 <= n; size += 8 {
		// Every byte starts a character unless its top bits are 10.
		word := binary.LittleEndian.Uint64(b[size:])
		chars += 8
		if continuations := word &^ (word << 1) & 0x8080808080808080; continuations != 0 {
			chars -= int64(bits.OnesCount64(continuations))
		}
	}
	for ; size < len(b); size++ {
		if utf8.RuneStart(b[size]) {
			if chars == n {
				break
			}
			chars++
		}
	}
	return size, chars
}
