package extract

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"cofferdam/internal/wire"
)

// headBytes of a source arrive with the job. Any other read is a round trip to
// the host, which costs as much as converting a small page.
const headBytes = 64 << 10

// A source is a RemoteSource that remembers its start and its latest read.
type source struct {
	wire.RemoteSource
	head     []byte
	latest   []byte
	latestAt int64
}

func openSource(remote wire.RemoteSource) (*source, error) {
	s := &source{RemoteSource: remote}
	head, err := s.read(0, headBytes)
	s.head = head
	return s, err
}

// memorySource returns a source that is all head.
func memorySource(b []byte) *source {
	return &source{RemoteSource: memory{bytes.NewReader(b), b}, head: b}
}

// read returns n bytes from off, or as many as there are. They must not be changed.
func (s *source) read(off, n int64) ([]byte, error) {
	end := min(off+n, s.Size())
	switch {
	case off >= end:
		return nil, nil
	case end <= int64(len(s.head)):
		return s.head[off:end], nil
	case off >= s.latestAt && end <= s.latestAt+int64(len(s.latest)):
		return s.latest[off-s.latestAt : end-s.latestAt], nil
	}
	b := make([]byte, end-off)
	have := copy(b, s.head[min(off, int64(len(s.head))):])
	got, err := s.ReadAt(b[have:], off+int64(have))
	if have+got < len(b) {
		if err == nil || errors.Is(err, io.EOF) {
			return nil, errors.New("the file became shorter while it was being read; try again")
		}
		return nil, fmt.Errorf("it could not be read: %w", err)
	}
	s.latest, s.latestAt = b, off
	return b, nil
}

// memory is a RemoteSource that is already here.
type memory struct {
	*bytes.Reader
	data []byte
}

func (m memory) SkipLines(from, n int64) (offset, skipped int64, err error) {
	end, skipped := skipTerminators(m.data[from:], []byte{'\n'}, n)
	return from + int64(end), skipped, nil
}

// skipTerminators passes up to n line terminators in b, which starts at a
// character. It returns the offset after the last one passed, and their count.
func skipTerminators(b, eol []byte, n int64) (end int, skipped int64) {
	if len(eol) == 1 && n == math.MaxInt64 {
		return bytes.LastIndexByte(b, eol[0]) + 1, int64(bytes.Count(b, eol))
	}
	for at := 0; skipped < n; {
		i := bytes.Index(b[at:], eol)
		if i < 0 {
			break
		}
		if at += i; at%len(eol) != 0 { // halves of two wide characters
			at++
			continue
		}
		at += len(eol)
		end = at
		skipped++
	}
	return end, skipped
}

// Parsers read a few bytes at a time, so they are served from blocks.
const (
	blockBytes = 256 << 10
	maxBlocks  = 32
)

// blocks is an io.ReaderAt that makes few, large reads of a source.
type blocks struct {
	src  *source
	kept map[int64][]byte
}

func newBlocks(src *source) blocks { return blocks{src, map[int64][]byte{}} }

func (b blocks) ReadAt(p []byte, off int64) (n int, err error) {
	for n < len(p) {
		if off < 0 || off >= b.src.Size() {
			return n, io.EOF
		}
		start := off - off%blockBytes
		block, ok := b.kept[start]
		if !ok {
			if block, err = b.src.read(start, blockBytes); err != nil {
				return n, err
			}
			if len(b.kept) == maxBlocks {
				clear(b.kept)
			}
			b.kept[start] = block
		}
		copied := copy(p[n:], block[off-start:])
		n += copied
		off += int64(copied)
	}
	return n, nil
}
