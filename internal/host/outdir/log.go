package outdir

import (
	"bytes"
	"io"
	"os"
	"sync"
)

const (
	// MaxLogBytes is the most that a Log holds. It matters only if limits.output is raised.
	MaxLogBytes = 64 << 20
	// logMemory spares the usual short output a file.
	logMemory = 32 << 10
)

// A Log is what code has printed on one stream. It can be read while it grows, and must
// be closed. The zero value is empty.
type Log struct {
	mu    sync.Mutex
	short []byte
	spool *os.File
	size  int64
	// over says that it takes no more: it is full or closed, or the disk has failed.
	over, lacks bool
}

// Write never fails, since a log is no reason to stop the code.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	some := p[:min(int64(len(p)), MaxLogBytes-l.size)]
	if l.over || l.add(some) != nil || len(some) < len(p) {
		l.over, l.lacks = true, true
	}
	return len(p), nil
}

func (l *Log) add(p []byte) error {
	if l.spool == nil && len(l.short)+len(p) > logMemory {
		spool, err := namelessFile()
		if err != nil {
			return err
		}
		if _, err := spool.Write(l.short); err != nil {
			_ = spool.Close() // what was in memory still is
			return err
		}
		l.spool, l.short = spool, nil
	}
	if l.spool == nil {
		l.short = append(l.short, p...)
	} else if _, err := l.spool.Write(p); err != nil {
		return err
	}
	l.size += int64(len(p))
	return nil
}

// Read returns what is there now. Whole is false if the code printed more than that.
// Reading may fail once the Log is closed.
func (l *Log) Read() (content *io.SectionReader, whole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spool != nil {
		return io.NewSectionReader(l.spool, 0, l.size), !l.lacks
	}
	return io.NewSectionReader(bytes.NewReader(l.short), 0, int64(len(l.short))), !l.lacks
}

// Close frees its room.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	spool := l.spool
	l.over, l.short, l.spool, l.size = true, nil, nil, 0
	if spool == nil {
		return nil
	}
	return spool.Close()
}
