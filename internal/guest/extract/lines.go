package extract

import (
	"bytes"
	"context"
	"math"

	"cofferdam/internal/wire"
)

const (
	// maxRead bounds the memory of any scan.
	maxRead = 1 << 20
	// hostCountBytes is the largest file whose lines are counted unasked. The
	// host does that in about the time of the round trip.
	hostCountBytes = 4 << 20
)

// lines finds line boundaries in a source without decoding it.
type lines struct {
	src *source
	// start is where the text begins, after any byte order mark.
	start int64
	// eol is the line terminator as the source spells it.
	eol []byte
}

// A span is the bytes of the chosen lines. first and total are zero when unknown.
type span struct {
	from, to     int64
	first, total int64
}

// choose finds the lines that job asks for.
func (l lines) choose(ctx context.Context, job wire.Extract) (s span, err error) {
	size := l.src.Size()
	s = span{from: l.start, to: size, first: 1}
	if size <= int64(len(l.src.head)) || l.hostCanCount() && size <= hostCountBytes {
		if s.total, err = l.count(ctx); err != nil {
			return s, err
		}
	}
	if job.Tail > 0 {
		s.from, err = l.lastLines(ctx, job.Tail)
		if s.from > l.start {
			s.first = max(s.total-job.Tail+1, 0)
		}
		return s, err
	}
	if job.Offset > 1 {
		var skipped int64
		if s.from, skipped, err = l.skip(ctx, l.start, job.Offset-1); err != nil {
			return s, err
		}
		if skipped < job.Offset-1 || s.from == size {
			return span{from: size, to: size, total: l.withLast(s.from, skipped)}, nil
		}
		s.first = job.Offset
	}
	if job.Limit > 0 {
		end, skipped, err := l.skip(ctx, s.from, job.Limit)
		if err != nil {
			return s, err
		}
		if skipped == job.Limit && end < size {
			s.to = end
		} else {
			s.total = s.first - 1 + l.withLast(end, skipped)
		}
	}
	return s, nil
}

func (l lines) hostCanCount() bool { return len(l.eol) == 1 && l.eol[0] == '\n' }

func (l lines) count(ctx context.Context) (int64, error) {
	end, n, err := l.skip(ctx, l.start, math.MaxInt64)
	return l.withLast(end, n), err
}

// withLast adds a last line that has no terminator to the n that end at end.
func (l lines) withLast(end, n int64) int64 {
	if end < l.src.Size() {
		return n + 1
	}
	return n
}

// skip is wire.RemoteSource's SkipLines for any terminator.
func (l lines) skip(ctx context.Context, from, n int64) (end, skipped int64, err error) {
	end = from
	for at := from; at < l.src.Size() && skipped < n; {
		length := int64(len(l.src.head)) - at
		if length <= 0 {
			if l.hostCanCount() {
				end, more, err := l.src.SkipLines(end, n-skipped)
				return end, skipped + more, err
			}
			length = maxRead
		}
		b, err := l.read(ctx, at, length)
		if err != nil {
			return 0, 0, err
		}
		if after, found := skipTerminators(b, l.eol, n-skipped); found > 0 {
			end, skipped = at+int64(after), skipped+found
		}
		at += int64(len(b))
	}
	return end, skipped, nil
}

// lastLines returns where the last n lines begin. It reads backwards, so the
// cost follows n and not the size of the source.
func (l lines) lastLines(ctx context.Context, n int64) (int64, error) {
	unit := int64(len(l.eol))
	size := l.src.Size()
	left := n
	for to, length := size-(size-l.start)%unit, int64(8<<10); to > l.start; length = min(length*8, maxRead) {
		if size-to > maxRead && l.hostCanCount() {
			return l.lastLinesByCounting(ctx, n)
		}
		from := max(to-length, l.start)
		b, err := l.read(ctx, from, to-from)
		if err != nil {
			return 0, err
		}
		for i := l.lastIndex(b); i >= 0; i = l.lastIndex(b[:i]) {
			if after := from + int64(i) + unit; after < size {
				if left--; left == 0 {
					return after, nil
				}
			}
		}
		to = from
	}
	return l.start, nil
}

// lastLinesByCounting is for a tail so long that the host finds it sooner.
func (l lines) lastLinesByCounting(ctx context.Context, n int64) (int64, error) {
	total, err := l.count(ctx)
	if err != nil || total <= n {
		return l.start, err
	}
	from, _, err := l.skip(ctx, l.start, total-n)
	return from, err
}

// lastIndex finds the last terminator in b, which starts at a character.
func (l lines) lastIndex(b []byte) int {
	for {
		i := bytes.LastIndex(b, l.eol)
		if i < 0 || i%len(l.eol) == 0 {
			return i
		}
		b = b[:i+len(l.eol)-1]
	}
}

func (l lines) read(ctx context.Context, off, n int64) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return l.src.read(off, n)
}
