package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// A Worker does what the host asks of an agent.
type Worker interface {
	// Settle gets ready for a snapshot.
	Settle()
	// Wake makes this clone differ from the others.
	Wake(now time.Time, entropy []byte) error
	// Work does a job, with the Agent's methods.
	Work(job Job) Result
}

// An Agent is the guest's end of the stream.
type Agent struct {
	link *link

	// One question about a source is open at a time.
	asking  sync.Mutex
	answers chan []byte // nil is a fault
	head    []byte

	mu      sync.Mutex
	working bool
	// interrupt belongs to the job under way, as do the tunnel and its multiplexer.
	interrupt chan struct{}
	tunnel    *tunnel
	mux       *yamux.Session
	// lasts is set in a session, where late holds the commands started between jobs.
	lasts bool
	late  []string
}

// NewAgent returns an Agent that reads nothing before Serve.
func NewAgent(stream io.ReadWriter) *Agent {
	return &Agent{link: newLink(stream, maxHostFrame), answers: make(chan []byte, 1)}
}

// Serve answers the host until the stream ends.
func (a *Agent) Serve(w Worker) error {
	awake, used := false, false
	for {
		k, payload, err := a.link.receive()
		if err != nil {
			return err
		}
		switch {
		case k == kindHello:
			w.Settle()
			err = a.link.send(kindReady, packNumbers(Version))
		case k == kindWake && len(payload) > 8:
			awake = true
			if err = w.Wake(time.Unix(0, int64(binary.BigEndian.Uint64(payload))), payload[8:]); err == nil {
				err = a.link.send(kindReady, packNumbers(Version))
			}
		case k == kindJob && !used:
			var job Job
			if job, err = a.decodeJob(payload); err == nil && !awake && !job.Rehearsal {
				err = errors.New("a call came before the entropy")
			} else if err == nil {
				used = !job.Rehearsal && !job.inSession()
				a.begin(job)
				go func() { a.Finish(w.Work(job)) }()
			}
		case k == kindData:
			a.answers <- append([]byte{}, payload...)
		case k == kindFault:
			a.answers <- nil
		case k == kindInterrupt:
			a.noteInterrupt()
		case k == kindTunnel:
			// What was on its way when the job ended has no reader.
			if t := a.openTunnel(); t != nil {
				_, _ = t.inbound.Write(payload)
			}
		default:
			err = fmt.Errorf("frame %d is out of place", k)
		}
		if err != nil {
			return err
		}
	}
}

func (a *Agent) decodeJob(payload []byte) (job Job, err error) {
	if len(payload) < 4 || int(binary.BigEndian.Uint32(payload)) > len(payload)-4 {
		return job, errors.New("a job is cut short")
	}
	end := 4 + binary.BigEndian.Uint32(payload)
	a.head = append(a.head[:0], payload[end:]...)
	return job, json.Unmarshal(payload[4:end], &job)
}

func (a *Agent) begin(job Job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.working, a.lasts, a.interrupt = true, job.inSession(), make(chan struct{})
	for _, line := range a.late {
		a.link.queue(kindCommand, []byte(line))
	}
	a.late = nil
}

// end returns whether a job was under way. After it the job's network sends nothing.
func (a *Agent) end() (was bool) {
	a.mu.Lock()
	was, mux := a.working, a.mux
	a.working, a.tunnel, a.mux = false, nil, nil
	a.mu.Unlock()
	if mux != nil {
		_ = mux.Close()
	}
	return was
}

// Interrupt returns a channel that is closed when the host interrupts the current job.
func (a *Agent) Interrupt() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.interrupt
}

func (a *Agent) noteInterrupt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.interrupt:
	default:
		if a.working {
			close(a.interrupt)
		}
	}
}

// Finish ends the job, unless it has ended. Serve calls it with what Work
// returns; a watchdog may call it sooner.
//
// Here and in the methods below a failed write is not reported: the stream has
// ended, which Serve sees, and there is nobody left to tell.
func (a *Agent) Finish(r Result) {
	if !a.end() {
		return
	}
	for i, d := range r.Documents {
		if d.Text != "" {
			a.queuePart(part{Kind: partText, Document: i}, []byte(d.Text))
		}
		if p := d.Picture; p != nil {
			a.queuePart(part{Kind: partDocumentPicture, Document: i, Name: p.Name, MIME: p.MIME}, p.Data)
		}
	}
	for _, p := range r.Pictures {
		a.queuePart(part{Kind: partPicture, Name: p.Name, MIME: p.MIME}, p.Data)
	}
	_ = a.link.queueJSON(kindDone, r)
	a.Flush()
}

func (a *Agent) queuePart(p part, data []byte) {
	_ = a.link.queueJSON(kindPart, p)
	a.queueChunks(kindBytes, data)
}

func (a *Agent) queueChunks(k kind, data []byte) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		a.link.queue(k, chunk)
		if len(data) > chunkBytes {
			a.Flush()
		}
	}
}

// Stdout holds the code's output for the next Flush.
func (a *Agent) Stdout(data []byte) { a.queueChunks(kindStdout, data) }

// Stderr is as Stdout.
func (a *Agent) Stderr(data []byte) { a.queueChunks(kindStderr, data) }

// Flush sends what is held.
func (a *Agent) Flush() { _ = a.link.flush() }

// Command reports a command that the code is about to start.
func (a *Agent) Command(line string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	line = line[:min(len(line), maxCommandBytes)]
	if a.working {
		_ = a.link.send(kindCommand, []byte(line))
	} else if a.lasts && len(a.late) < maxCommands {
		a.late = append(a.late, line)
	}
}

// SendFile sends one of the files under out/. The error is the file's.
func (a *Agent) SendFile(name string, file io.Reader) error {
	a.queuePart(part{Kind: partFile, Name: name}, nil)
	buffer := make([]byte, chunkBytes)
	for {
		n, err := file.Read(buffer)
		_ = a.link.send(kindBytes, buffer[:n])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Dial opens a connection to the call's Network handler.
func (a *Agent) Dial() (net.Conn, error) {
	mux, err := a.startMux()
	if err != nil {
		return nil, err
	}
	if mux.NumStreams() >= honestConnections {
		return nil, errors.New("too many connections are open")
	}
	return mux.Open()
}

// Dialled reports whether the job has opened any connection.
func (a *Agent) Dialled() bool { return a.openTunnel() != nil }

func (a *Agent) startMux() (_ *yamux.Session, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.working {
		return nil, errors.New("no call is under way")
	}
	if a.mux == nil {
		a.tunnel = newTunnel(a.link)
		a.mux, err = yamux.Client(a.tunnel, tunnelConfig())
	}
	return a.mux, err
}

func (a *Agent) openTunnel() *tunnel {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tunnel
}
