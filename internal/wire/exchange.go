package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// errOutput ends a call that has sent all that it may.
var errOutput = errors.New("too much output")

// maxParts bounds what empty parts, which no byte count sees, can cost.
const maxParts = 2 * (MaxWritten + MaxPictures)

// An exchange is the host's side of one job: all that the agent's frames can
// cause is decided here.
type exchange struct {
	ctx  context.Context
	call Call
	link *link
	// fail ends the box, from any goroutine.
	fail func(error)
	// overflow is closed, and overflowed set, once a session's call has sent too much.
	overflow   chan struct{}
	overflowed bool

	result    Result
	documents map[int]*Document // their texts and pictures
	tunnel    *hostTunnel
	scratch   []byte

	output, pictured, saved int64
	parts                   int

	// The part being filled, and where its bytes go.
	part     part
	partData bytes.Buffer
	partFile io.WriteCloser
}

func (x *exchange) handle(k kind, payload []byte) (done bool, err error) {
	switch k {
	case kindStdout:
		return false, x.writeOutput(x.call.Stdout, payload)
	case kindStderr:
		return false, x.writeOutput(x.call.Stderr, payload)
	case kindCommand:
		if len(x.result.Commands) < maxCommands {
			x.result.Commands = append(x.result.Commands, string(payload[:min(len(payload), maxCommandBytes)]))
		}
		return false, nil
	case kindRead, kindSkip:
		return false, x.serveSource(k, payload)
	case kindPart:
		return false, x.openPart(payload)
	case kindBytes:
		return false, x.fillPart(payload)
	case kindTunnel:
		if x.tunnel == nil {
			if x.tunnel, err = newHostTunnel(x.link, x.call.Network, x.fail); err != nil {
				return false, err
			}
		}
		return false, x.tunnel.deliver(x.ctx, payload)
	case kindDone:
		return true, x.finish(payload)
	}
	return false, fmt.Errorf("%w: unknown frame %d", ErrProtocol, k)
}

func (x *exchange) writeOutput(to io.Writer, data []byte) error {
	kept := data[:min(int64(len(data)), x.call.MaxOutput-x.output)]
	x.output += int64(len(kept))
	if to != nil {
		if _, err := to.Write(kept); err != nil {
			return err
		}
	}
	if len(kept) < len(data) {
		return x.tooMuch()
	}
	return nil
}

// tooMuch ends the call. A session's box is kept, so the rest is read and dropped.
func (x *exchange) tooMuch() error {
	if !x.call.Job.inSession() {
		return errOutput
	}
	if !x.overflowed {
		x.overflowed = true
		close(x.overflow)
	}
	return nil
}

func (x *exchange) serveSource(k kind, payload []byte) error {
	var index, offset, n int64
	if err := unpackNumbers(payload, &index, &offset, &n); err != nil {
		return err
	}
	if index >= int64(len(x.call.Sources)) || k == kindRead && n > chunkBytes {
		return fmt.Errorf("%w: a read that was not granted", ErrProtocol)
	}
	if x.scratch == nil {
		x.scratch = make([]byte, chunkBytes)
	}
	source := x.call.Sources[index]
	var answer []byte
	var err error
	if k == kindRead {
		answer, err = readRange(source, x.scratch[:n], offset)
	} else {
		offset, n, err = skipLines(x.ctx, source, x.scratch, offset, n)
		answer = packNumbers(offset, n)
	}
	if err != nil {
		// The cause could name a path of the host, so the guest is not told it.
		return x.link.send(kindFault)
	}
	return x.link.send(kindData, answer)
}

// readRange reads no further than the size that was granted, even if the file has grown.
func readRange(source Source, buffer []byte, offset int64) ([]byte, error) {
	if offset >= source.Size() {
		return nil, nil
	}
	n, err := source.ReadAt(buffer[:min(int64(len(buffer)), source.Size()-offset)], offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffer[:n], err
}

// A Lined is a Source that is costly to read, and has a cheaper one with the same line ends.
type Lined interface{ Lines() Source }

// skipLines implements RemoteSource.SkipLines.
func skipLines(ctx context.Context, source Source, buffer []byte, from, lines int64) (offset, skipped int64, err error) {
	if lined, ok := source.(Lined); ok {
		source = lined.Lines()
	}
	offset = from
	for skipped < lines {
		chunk, err := readRange(source, buffer, from)
		if err = errors.Join(err, ctx.Err()); err != nil || len(chunk) == 0 {
			return offset, skipped, err
		}
		found := int64(bytes.Count(chunk, []byte{'\n'}))
		if found > lines-skipped {
			for offset = from; skipped < lines; skipped++ {
				offset += int64(bytes.IndexByte(chunk[offset-from:], '\n')) + 1
			}
			break
		}
		if found > 0 {
			offset = from + int64(bytes.LastIndexByte(chunk, '\n')) + 1
		}
		skipped += found
		from += int64(len(chunk))
	}
	return offset, skipped, nil
}

func (x *exchange) openPart(payload []byte) error {
	if err := x.closePart(); err != nil {
		return err
	}
	var p part
	if x.parts++; x.parts > maxParts || len(payload) > maxPartHeader || json.Unmarshal(payload, &p) != nil {
		return fmt.Errorf("%w: a bad part, or too many", ErrProtocol)
	}
	var granted bool
	switch p.Kind {
	case partText, partDocumentPicture:
		granted = p.Document >= 0 && p.Document < len(x.call.Job.Extract)
	case partPicture:
		granted = x.call.Job.Run != nil && len(x.result.Pictures) < MaxPictures
	case partFile:
		granted = x.call.Save != nil
	}
	if !granted {
		return fmt.Errorf("%w: a part that was not asked for", ErrProtocol)
	}
	x.part = p
	if p.Kind == partFile {
		file, err := x.call.Save(p.Name)
		if err != nil {
			return err
		}
		x.partFile = file
	}
	return nil
}

// maxPartHeader fits the longest path that Linux has, escaped.
const maxPartHeader = 32 << 10

func (x *exchange) fillPart(data []byte) error {
	switch x.part.Kind {
	case partText:
		return x.writeOutput(&x.partData, data)
	case partPicture, partDocumentPicture:
		if x.pictured += int64(len(data)); x.pictured > MaxPictureBytes {
			return fmt.Errorf("%w: pictures past their cap", ErrProtocol)
		}
		x.partData.Write(data)
		return nil
	case partFile:
		if x.saved += int64(len(data)); x.saved > x.call.MaxSaved {
			x.partFile = nil // it is not whole
			return x.tooMuch()
		}
		if x.partFile == nil {
			return nil
		}
		_, err := x.partFile.Write(data)
		return err
	}
	return fmt.Errorf("%w: bytes outside a part", ErrProtocol)
}

// pictureMagic is how each type of picture that may leave the box begins.
var pictureMagic = map[string]string{"image/png": "\x89PNG\r\n\x1a\n", "image/jpeg": "\xff\xd8\xff"}

func (x *exchange) closePart() error {
	p, data, file := x.part, x.partData.Bytes(), x.partFile
	x.part, x.partData, x.partFile = part{}, bytes.Buffer{}, nil
	switch p.Kind {
	case partText:
		x.document(p.Document).Text = string(data)
	case partPicture, partDocumentPicture:
		if magic, known := pictureMagic[p.MIME]; !known || !bytes.HasPrefix(data, []byte(magic)) {
			return fmt.Errorf("%w: a picture that is not what it claims", ErrProtocol)
		}
		picture := Picture{Name: p.Name, MIME: p.MIME, Data: data}
		if p.Kind == partPicture {
			x.result.Pictures = append(x.result.Pictures, picture)
		} else {
			x.document(p.Document).Picture = &picture
		}
	case partFile:
		if file != nil {
			return file.Close()
		}
	}
	return nil
}

func (x *exchange) document(index int) *Document {
	if x.documents == nil {
		x.documents = map[int]*Document{}
	}
	if x.documents[index] == nil {
		x.documents[index] = &Document{}
	}
	return x.documents[index]
}

// guestLimits are those that the guest can know of. The host finds the others.
var guestLimits = []Limit{"", LimitMemory, LimitProcesses, LimitDisk, LimitFiles, LimitOutput, LimitDownload}

// keepers are the languages that have an interpreter, and so a state, of their own.
var keepers = []string{Python, JavaScript, Bash}

// maxResultObjects bounds the JSON objects in a Result before it is decoded,
// since three bytes of input can make a Document of two hundred.
const maxResultObjects = 50000

func (x *exchange) finish(payload []byte) error {
	var r Result
	if bytes.Count(payload, []byte{','}) > maxResultObjects || json.Unmarshal(payload, &r) != nil {
		return fmt.Errorf("%w: a result that cannot be read", ErrProtocol)
	}
	if r.Failure != "" {
		x.partFile = nil // it may not be whole
	}
	if err := x.closePart(); err != nil {
		return err
	}
	answered := r.Failure == "" && r.Limit == ""
	sound := slices.Contains(guestLimits, r.Limit) && len(r.Written) <= MaxWritten && len(r.Lost) <= len(keepers) &&
		(len(r.Documents) == len(x.call.Job.Extract) || len(r.Documents) == 0 && !answered)
	for _, language := range r.Lost {
		sound = sound && slices.Contains(keepers, language)
	}
	for i := range r.Documents {
		d := &r.Documents[i]
		sound = sound && slices.Contains(guestLimits, d.Limit)
		if bulk := x.documents[i]; bulk != nil {
			d.Text, d.Picture = bulk.Text, bulk.Picture
		}
	}
	if !sound {
		return fmt.Errorf("%w: a result that does not fit its job", ErrProtocol)
	}
	r.Commands, r.Pictures = x.result.Commands, x.result.Pictures
	x.result = r
	return nil
}
