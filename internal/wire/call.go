package wire

import (
	"io"
	"net"
)

// A Source is bytes that one call was granted: an open file or a downloaded body.
type Source interface {
	io.ReaderAt
	Size() int64
}

// A RemoteSource is a Source as the guest sees it.
type RemoteSource interface {
	Source
	// SkipLines has the host count newlines, which it does far faster. It
	// returns the offset just after the nth '\n' byte at or beyond from, and n;
	// with fewer in the source, the offset after the last one and their count.
	SkipLines(from, n int64) (offset, skipped int64, err error)
}

// A Call is a job and everything that the guest may touch while doing it.
// What is nil is not granted.
type Call struct {
	Job Job
	// Sources may be read in ranges.
	Sources []Source
	// Stdout and Stderr get the code's output as it comes.
	Stdout, Stderr io.Writer
	// MaxOutput caps stdout and stderr together, or the documents' text.
	MaxOutput int64

	// Interrupt, once closed, asks the agent to stop the code and answer with
	// what there is. It is only a request: the context is what ends a call for sure.
	Interrupt <-chan struct{}

	// Network serves one connection from the guest, on a goroutine of its own.
	// The connection is closed when Network returns and when the call ends, and
	// Host.Do waits for it.
	Network func(net.Conn)

	// Save receives each file under out/, by the name that the guest gives it,
	// which is untrusted. A nil writer skips the file. Only a file that
	// arrived whole is closed. MaxSaved caps them together.
	Save     func(name string) (io.WriteCloser, error)
	MaxSaved int64
}
