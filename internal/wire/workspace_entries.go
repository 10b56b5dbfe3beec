package wire

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"
)

// An Entry is one path in a stream of them. Names are bytes, and need not be UTF-8.
//
// It is sent as an entryHeader, the path, the link's target, the content if there
// is any, and a regular file's sum. The sum is last so that a file is read once.
// A header of zeros ends the stream.
type Entry struct {
	Op Op
	// Path is relative and clean, with forward slashes.
	Path string
	State
	Modified time.Time
	// HasContent says that Size bytes come with the entry.
	HasContent bool
	// Tag means what Op says.
	Tag uint16
}

// An entryHeader is an op, a kind and a flag for content, in a byte each, then the
// mode and the lengths of the path and the target, in 16 bits each, then the size
// and the time in nanoseconds, in 64, and the tag, in 16.
type entryHeader [27]byte

// MaxPathBytes is the longest path, and the longest target, that Linux has.
const MaxPathBytes = 4095

// EntryOverhead is what an entry takes beside its path, target and content.
const EntryOverhead = len(entryHeader{}) + sha256.Size

// ErrShrank is the error for content that ends before its entry's Size.
var ErrShrank = errors.New("the file shrank while it was being read")

// ErrRewritten is the error for a database that was written to meanwhile.
var ErrRewritten = errors.New("the database changed while it was being read")

// An EntryWriter writes a stream of entries.
type EntryWriter struct {
	out    *bufio.Writer
	buffer []byte
}

// NewEntryWriter writes to out in large pieces.
func NewEntryWriter(out io.Writer) *EntryWriter {
	return &EntryWriter{out: bufio.NewWriterSize(out, chunkBytes), buffer: make([]byte, 64<<10)}
}

// Write sends an entry, with its content unless that is nil. It returns the state
// that was sent, whose Sum is then that of the content. After an error the stream
// is broken.
func (w *EntryWriter) Write(e Entry, content io.Reader) (State, error) {
	if len(e.Path) > MaxPathBytes || len(e.Target) > MaxPathBytes {
		return e.State, errors.New("the path is too long")
	}
	h := entryHeader{byte(e.Op), byte(e.Kind)}
	if content != nil {
		h[2] = 1
	}
	binary.BigEndian.PutUint16(h[3:], uint16(e.Mode.Perm()))
	binary.BigEndian.PutUint16(h[5:], uint16(len(e.Path)))
	binary.BigEndian.PutUint16(h[7:], uint16(len(e.Target)))
	binary.BigEndian.PutUint64(h[9:], uint64(e.Size))
	binary.BigEndian.PutUint64(h[17:], uint64(e.Modified.UnixNano()))
	binary.BigEndian.PutUint16(h[25:], e.Tag)
	_, err := w.out.Write(append(append(append(w.buffer[:0], h[:]...), e.Path...), e.Target...))
	if err == nil && content != nil {
		sum := sha256.New()
		var n int64
		if n, err = io.CopyBuffer(io.MultiWriter(w.out, sum), io.LimitReader(content, e.Size), w.buffer); err == nil && n < e.Size {
			err = ErrShrank
		}
		sum.Sum(e.Sum[:0])
	}
	if err == nil && e.Kind == Regular {
		_, err = w.out.Write(e.Sum[:])
	}
	return e.State, err
}

// Close ends the stream.
func (w *EntryWriter) Close() error {
	_, err := w.out.Write(make([]byte, len(entryHeader{})))
	return errors.Join(err, w.out.Flush())
}

// An EntryReader reads a stream of entries, and the content of the current one.
// It allocates no more than a path for an entry, whatever the stream says.
type EntryReader struct {
	in      *bufio.Reader
	content io.LimitedReader
	sumDue  bool
	sum     [sha256.Size]byte
}

// NewEntryReader reads a source from its start, once.
func NewEntryReader(source Source) *EntryReader {
	var in io.Reader = io.NewSectionReader(source, 0, source.Size())
	if remote, ok := source.(*remoteSource); ok {
		in = &remoteStream{source: remote}
	}
	return &EntryReader{in: bufio.NewReaderSize(in, chunkBytes)}
}

// Next returns the next entry, or io.EOF after the last. The Sum of one that has
// content comes from the method of that name.
func (r *EntryReader) Next() (e Entry, err error) {
	if _, err := r.Sum(); err != nil {
		return e, err
	}
	var h entryHeader
	if _, err := io.ReadFull(r.in, h[:]); err != nil {
		return e, cutShort(err)
	}
	if h == (entryHeader{}) {
		return e, io.EOF
	}
	e.Op, e.Kind, e.HasContent = Op(h[0]), EntryKind(h[1]), h[2] != 0
	e.Mode, e.Tag = fs.FileMode(binary.BigEndian.Uint16(h[3:])).Perm(), binary.BigEndian.Uint16(h[25:])
	path, target := int(binary.BigEndian.Uint16(h[5:])), int(binary.BigEndian.Uint16(h[7:]))
	e.Size, e.Modified = int64(binary.BigEndian.Uint64(h[9:])), time.Unix(0, int64(binary.BigEndian.Uint64(h[17:])))
	if e.Kind > Folder || e.Size < 0 || path > MaxPathBytes || target > MaxPathBytes || e.HasContent && e.Kind != Regular {
		return e, fmt.Errorf("%w: a bad entry", ErrProtocol)
	}
	names := make([]byte, path+target)
	if _, err := io.ReadFull(r.in, names); err != nil {
		return e, cutShort(err)
	}
	e.Path, e.Target = string(names[:path]), string(names[path:])
	r.sum, r.sumDue = e.Sum, e.Kind == Regular
	if e.HasContent {
		r.content = io.LimitedReader{R: r.in, N: e.Size}
	} else {
		e.Sum, err = r.Sum()
	}
	return e, err
}

// Read reads the current entry's content.
func (r *EntryReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if r.content.N > 0 {
		err = cutShort(err)
	}
	return n, err
}

// Sum skips what is left of the current entry's content, and returns the sum
// that the sender gave for it.
func (r *EntryReader) Sum() ([sha256.Size]byte, error) {
	if !r.sumDue {
		return r.sum, nil
	}
	_, err := r.in.Discard(int(r.content.N))
	if r.content.N, r.sumDue = 0, false; err == nil {
		_, err = io.ReadFull(r.in, r.sum[:])
	}
	return r.sum, cutShort(err)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// A remoteStream takes what one round trip gives, so that finding a short
// stream's end costs no second one.
type remoteStream struct {
	source *remoteSource
	offset int64
}

func (s *remoteStream) Read(p []byte) (n int, err error) {
	data := s.source.head[min(s.offset, int64(len(s.source.head))):]
	if len(data) == 0 {
		if data, err = s.source.ask(kindRead, s.offset, int64(min(len(p), chunkBytes))); err == nil && len(data) == 0 {
			err = io.EOF
		}
	}
	n = copy(p, data)
	s.offset += int64(n)
	return n, err
}

// An EntryStream is a Source of entries that are made as they are read. It can be
// read once, in order, so a guest cannot make the host do the work twice.
type EntryStream struct {
	pipe   *io.PipeReader
	offset int64
	done   chan struct{}
	err    error
}

// NewEntryStream runs write on a goroutine of its own, a chunk ahead of the
// reader, until it returns or the stream is closed.
func NewEntryStream(write func(*EntryWriter) error) *EntryStream {
	in, out := io.Pipe()
	s := &EntryStream{pipe: in, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		w := NewEntryWriter(out)
		if s.err = write(w); s.err == nil {
			s.err = w.Close()
		}
		_ = out.CloseWithError(s.err) // documented never to fail
	}()
	return s
}

// Size is only an upper bound.
func (s *EntryStream) Size() int64 { return math.MaxInt64 }

// ReadAt fails unless it goes on where the last read ended.
func (s *EntryStream) ReadAt(p []byte, offset int64) (int, error) {
	if offset != s.offset {
		return 0, errors.New("a stream is read in order")
	}
	n, err := io.ReadFull(s.pipe, p)
	if s.offset += int64(n); errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// Close waits for the writing to end, and returns the error that broke it, if
// that was not the closing itself. It may be called again.
func (s *EntryStream) Close() error {
	_ = s.pipe.Close() // documented never to fail
	if <-s.done; errors.Is(s.err, io.ErrClosedPipe) {
		return nil
	}
	return s.err
}
