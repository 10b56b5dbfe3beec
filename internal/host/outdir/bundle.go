package outdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"
)

// sniffBytes of a file decide whether it is text.
const sniffBytes = 4096

// A Bundle is one call's files on their way into a Store. They come one at a time.
type Bundle struct {
	store           *Store
	subject, callID string

	// The Store's lock guards these.
	spool    *os.File
	reserved int64
	lapses   time.Time
	timer    *time.Timer

	files   []Kept
	taken   map[string]bool // true for a file and false for a folder
	current *keeper
	end     int64
	lost    int
	reason  string
}

// Begin starts the bundle of a call.
func (s *Store) Begin(subject, callID string) *Bundle {
	return &Bundle{store: s, subject: subject, callID: callID, taken: map[string]bool{}}
}

func (b *Bundle) finished() bool { return b.timer != nil }

// Save is as Batch.Save, but always returns a writer.
func (b *Bundle) Save(name string) io.WriteCloser {
	b.abandon()
	b.current = &keeper{bundle: b, name: name}
	if len(b.files) == maxFiles {
		b.current.err = errTooMany
	} else {
		b.current.err = b.store.reserve(b, b.end)
	}
	return b.current
}

func (b *Bundle) abandon() {
	if b.current != nil {
		b.current.err = errCutShort
		_ = b.current.Close() // it reports through lose
	}
}

func (b *Bundle) lose(err error) {
	if b.lost++; b.lost > 1 {
		return
	}
	b.reason = err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		b.reason = "the server's temporary folder could not be written: " + errno.Error()
	}
}

// place gives a file a safe path that clashes with no other, so that a client can
// save them all in one folder.
func (b *Bundle) place(name string) (placed string) {
	names := strings.Split(safePath(name), "/")
	for i, name := range names {
		last := i == len(names)-1
		for n := 1; ; n++ {
			next := path.Join(placed, numbered(name, n))
			if isFile, taken := b.taken[next]; !taken || !isFile && !last {
				placed, b.taken[next] = next, last
				break
			}
		}
	}
	return placed
}

// Finish makes the files readable, once the call is over. Lost counts those that
// are not kept, and reason says why the first is not.
func (b *Bundle) Finish(origin any) (files []Kept, lost int, reason string) {
	b.abandon()
	s := b.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(b.files) == 0 || s.closed {
		s.drop(b)
		return nil, b.lost, b.reason
	}
	for i := range b.files {
		b.files[i].Origin = origin
	}
	b.taken, b.lapses = nil, s.now().Add(Lifetime)
	b.timer = time.AfterFunc(Lifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(b)
	})
	return b.files, b.lost, b.reason
}

// A keeper keeps its first error for Finish, so that the call goes on.
type keeper struct {
	bundle *Bundle
	name   string
	size   int64
	head   []byte
	err    error
}

func (k *keeper) Write(p []byte) (int, error) {
	b, size := k.bundle, k.size+int64(len(p))
	if k.err == nil && size > int64(MaxFileBytes) {
		k.err = fmt.Errorf("a file may be at most %v; compress or split it", MaxFileBytes)
	}
	if k.err == nil {
		k.err = b.store.reserve(b, b.end+size)
	}
	if k.err == nil {
		_, k.err = b.spool.WriteAt(p, b.end+k.size)
		k.size, k.head = size, append(k.head, p[:min(len(p), sniffBytes-len(k.head))]...)
	}
	return len(p), nil
}

func (k *keeper) Close() error {
	b := k.bundle
	if b.current != k {
		return nil
	}
	if b.current = nil; k.err != nil {
		b.lose(k.err)
		if b.spool != nil && b.spool.Truncate(b.end) == nil {
			_ = b.store.reserve(b, b.end) // less than it had
		}
		return nil
	}
	b.files = append(b.files, Kept{
		CallID: b.callID, Path: b.place(k.name), Name: k.name, Size: k.size, Text: isText(k.head), offset: b.end,
	})
	b.end += k.size
	return nil
}

func isText(head []byte) bool {
	if len(head) == sniffBytes { // its last character may be cut
		for cut := 1; cut < utf8.UTFMax && !utf8.Valid(head); cut++ {
			head = head[:len(head)-1]
		}
	}
	return utf8.Valid(head) && !bytes.ContainsRune(head, 0) && !bytes.HasPrefix(head, []byte("%PDF-"))
}
