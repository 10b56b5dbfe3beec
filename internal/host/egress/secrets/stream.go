package secrets

import (
	"bytes"
	"errors"
	"io"
)

const (
	chunk = 32 << 10
	// minWrapped is the narrowest that tools wrap hex and base64 to.
	minWrapped = 60
)

// Reader scrubs a stream, however it is split, and calls found at each match.
//
// It holds back the end of what has arrived until more comes or a line ends, so
// that events stream promptly. How much it holds never depends on whether the
// bytes begin a value: otherwise the delay would let code guess one byte by byte.
func (s *Scrubber) Reader(r io.Reader, found func()) io.Reader {
	if len(s.forms) == 0 {
		return r
	}
	return &scrubReader{scrubber: s, source: r, found: found, held: make([]byte, 0, chunk+s.longest+minWrapped+2)}
}

type scrubReader struct {
	scrubber *Scrubber
	source   io.Reader
	found    func()
	err      error

	// held is as it came, since overlapping matches are found in the original.
	held []byte
	// ready is how much of held is scrubbed, and sent how much of that was read.
	ready, sent int
	// pending are the matches that reach beyond ready.
	pending []match
	// line counts the characters of hex or base64 that end what has been let go.
	line int
}

func (r *scrubReader) Read(p []byte) (int, error) {
	for r.sent == r.ready {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(p, r.held[r.sent:r.ready])
	r.sent += n
	return n, nil
}

func (r *scrubReader) fill() {
	kept := copy(r.held, r.held[r.ready:])
	var n int
	n, r.err = r.source.Read(r.held[kept:cap(r.held)])
	r.held = r.held[:kept+n]
	r.sent, r.ready = 0, len(r.held)
	if !errors.Is(r.err, io.EOF) {
		// After a failure the rest is dropped: it may be the start of a value.
		r.ready = max(len(r.held)-r.scrubber.longest, r.lastLineEnd())
	}
	r.line = r.encodedRun(r.ready)

	matches := r.scrubber.find(r.held, r.ready)
	if len(matches) > 0 {
		r.found()
	}
	matches = append(matches, r.pending...)
	r.pending = nil
	for _, m := range matches {
		if m.end > r.ready {
			r.pending = append(r.pending, match{0, m.end - r.ready, m.mask})
			m.end = r.ready
		}
		m.cover(r.held)
	}
}

// lastLineEnd returns the offset after the last line break that no match can
// span, or 0. No value holds a line break, but wrapped hex and base64 do.
func (r *scrubReader) lastLineEnd() int {
	for end := len(r.held); ; {
		end = bytes.LastIndexByte(r.held[:end], '\n')
		if end < 0 || r.encodedRun(end) < minWrapped {
			return end + 1
		}
	}
}

// encodedRun counts, up to minWrapped, the characters of hex or base64 just
// before an offset.
func (r *scrubReader) encodedRun(end int) int {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_\r"
	tail := r.held[max(0, end-minWrapped):end]
	if other := len(bytes.TrimRight(tail, alphabet)); other > 0 {
		return len(tail) - other
	}
	return min(minWrapped, len(tail)+r.line)
}
