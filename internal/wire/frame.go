package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Version changes whenever a host and an agent of different builds could
// misunderstand each other.
const Version = 2

// ErrProtocol is wrapped by every error about a frame that breaks the rules.
var ErrProtocol = errors.New("the box broke the protocol")

// A frame is a kind byte, a big-endian 32-bit length and that many bytes.
type kind byte

const headerBytes = 5

// Frames from the host.
const (
	kindHello     kind = iota + 1 // empty; answered once the agent has settled
	kindWake                      // Unix nanoseconds, then entropy
	kindJob                       // a 32-bit length, a Job in JSON, then the start of source 0
	kindData                      // answers kindRead, or kindSkip with an offset and a count
	kindFault                     // answers either when the source could not be read
	kindInterrupt                 // empty; has no answer but the job's own
)

// Frames from the agent.
const (
	kindReady   kind = iota + 16 // Version; answers kindHello and kindWake
	kindStdout                   // bytes
	kindStderr                   // bytes
	kindCommand                  // one command line
	kindRead                     // source, offset, length
	kindSkip                     // source, offset, lines
	kindPart                     // a part in JSON, which the kindBytes after it fill
	kindBytes                    // bytes
	kindDone                     // a Result in JSON
)

// kindTunnel carries the network's multiplexed stream, both ways.
const kindTunnel kind = 32

const (
	// maxAgentFrame is the most that one frame can make the host allocate. The
	// largest honest one is a Result that lists MaxWritten long names.
	maxAgentFrame = 1 << 20
	// maxHostFrame fits the largest message that a client can send, escaped.
	maxHostFrame = 64 << 20
	// chunkBytes is the size of the frames that bulk data is cut into.
	chunkBytes = 256 << 10
	// headBytes of the first source come with the job, saving a round trip.
	headBytes = 64 << 10
	// maxCommandBytes is as much of a command line as is kept.
	maxCommandBytes = 1024
)

// A part announces bytes that are too bulky for the Result's JSON.
type part struct {
	Kind partKind `json:"kind"`
	// Document is the index of the document that a text or picture belongs to.
	Document int    `json:"document,omitempty"`
	Name     string `json:"name,omitempty"`
	MIME     string `json:"mime,omitempty"`
}

type partKind int

const (
	partText partKind = iota + 1
	partDocumentPicture
	partPicture
	partFile
)

// A link reads frames on one goroutine and writes them from any.
type link struct {
	reader   *bufio.Reader
	maxFrame int
	payload  []byte

	mu      sync.Mutex
	writer  io.Writer
	pending []byte
}

func newLink(stream io.ReadWriter, maxFrame int) *link {
	return &link{reader: bufio.NewReaderSize(stream, 32<<10), writer: stream, maxFrame: maxFrame}
}

// receive returns the next frame, whose payload is good until the next call.
func (l *link) receive() (kind, []byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(l.reader, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > l.maxFrame {
		return 0, nil, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, size)
	}
	if size > cap(l.payload) {
		l.payload = make([]byte, size)
	}
	_, err := io.ReadFull(l.reader, l.payload[:size])
	return kind(header[0]), l.payload[:size], err
}

// queue holds a frame back until the next send or flush, because a write
// across a VM's edge costs far more than its bytes do.
func (l *link) queue(k kind, pieces ...[]byte) {
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = binary.BigEndian.AppendUint32(append(l.pending, byte(k)), uint32(size))
	for _, piece := range pieces {
		l.pending = append(l.pending, piece...)
	}
}

func (l *link) flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return nil
	}
	_, err := l.writer.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}

func (l *link) send(k kind, pieces ...[]byte) error {
	l.queue(k, pieces...)
	return l.flush()
}

func (l *link) queueJSON(k kind, value any) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		l.queue(k, encoded)
	}
	return err
}

func packNumbers(numbers ...int64) []byte {
	packed := make([]byte, 0, 8*len(numbers))
	for _, n := range numbers {
		packed = binary.BigEndian.AppendUint64(packed, uint64(n))
	}
	return packed
}

// unpackNumbers fills numbers from a payload of exactly that many, none negative.
func unpackNumbers(payload []byte, numbers ...*int64) error {
	if len(payload) != 8*len(numbers) {
		return fmt.Errorf("%w: %d bytes in place of %d numbers", ErrProtocol, len(payload), len(numbers))
	}
	for i, n := range numbers {
		if *n = int64(binary.BigEndian.Uint64(payload[8*i:])); *n < 0 {
			return fmt.Errorf("%w: a negative number", ErrProtocol)
		}
	}
	return nil
}
