package call

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/reply"
)

// The most of a file that one read returns. A transport copies a reply several
// times, and escapes can make six bytes of text out of one.
const maxBlobBytes, maxTextBytes = 4 << 20, 1 << 20

// An Output is what a link leads to: bytes if Blob is not nil, or else text.
type Output struct {
	MIME string
	Text string
	Blob []byte
}

// Outputs returns links to the newest files that the caller may read.
func (p *Pipeline) Outputs(caller auth.Caller) (links []reply.Link) {
	for _, record := range p.kept.List(p.config.Policy().For(caller), kept.Output) {
		bundle, _ := record.Value.(*outdir.Bundle)
		links = linksTo(links, record.ID, bundle.Files())
	}
	return links
}

// Kept is for the review page, which holds a person to the origin of what it hands out.
func (p *Pipeline) Kept() *kept.Store { return p.kept }

// LocateOutput names the other replica that has what a link leads to, or nothing if
// this one will do.
func (p *Pipeline) LocateOutput(ctx context.Context, caller auth.Caller, uri string) (replica string, err error) {
	at, _ := parseLink(uri)
	return p.kept.Locate(ctx, kept.KeyOf(caller, kept.Output, at.callID))
}

// ReadOutput reads what a link leads to. Text comes neutralized, and says at its
// end if it is cut. Anything else comes whole, or not at all. With "?offset=N"
// after the URI it returns the exact bytes from there, as many as one read may.
//
// It is checked and recorded as a call of the tool read_output, which no client can
// call by that name. The error may be shown to the caller, and is fs.ErrNotExist for
// a link that is unknown, has lapsed or is another subject's.
func (p *Pipeline) ReadOutput(ctx context.Context, caller auth.Caller, uri string) (output Output, _ error) {
	var missing bool
	reader := Tool{Name: "read_output", Scope: auth.RunCode, Effect: Reads, Params: []args.Param{{Name: "uri", Required: true}}}
	reader.Run = func(ctx context.Context, h *Handle) (r reply.Reply, _ error) {
		at, _ := parseLink(uri)
		file, content, err := h.Outputs.Open(ctx, uri)
		if missing = errors.Is(err, errNoOutput) || errors.Is(err, errNoLog); err == nil {
			output, err = h.Outputs.read(file, content, at.offset)
		}
		r.Say("Read %v of %s.", units.Size(len(output.Text)+len(output.Blob)), file.Path)
		return r, err
	}
	arguments, _ := json.Marshal(map[string]string{"uri": uri}) // strings cannot fail
	if result := p.callOneOf(ctx, []Tool{reader}, Request{Caller: caller, Tool: reader.Name, Arguments: arguments}); result.Meta.Outcome != reply.OK {
		return Output{}, &outputError{result.Text, missing}
	}
	return output, nil
}

type outputError struct {
	text    string
	missing bool
}

func (e *outputError) Error() string        { return e.text }
func (e *outputError) Is(target error) bool { return e.missing && target == fs.ErrNotExist }

// Outputs is a tool's way to the files that earlier calls left in out/, and to their logs.
type Outputs struct{ call *call }

var (
	errNoOutput = reply.Refuse(reply.Failed, "There is no such file. A link is for the subject who ran the code, and lasts for up to %v.", units.Duration(kept.Output.Life))
	errNoLog    = reply.Refuse(reply.Failed, "There is no such log. A call has one for stdout and one for stderr if its result was cut. They are for the subject who ran the code, and last for up to %v.", units.Duration(kept.Log.Life))
)

// Open returns what a link leads to. Reading fails once that has been dropped.
func (o Outputs) Open(ctx context.Context, uri string) (outdir.File, *io.SectionReader, error) {
	at, ok := parseLink(uri)
	if !ok {
		return outdir.File{}, nil, errNoOutput
	}
	if at.kind == kept.Log {
		return o.openLog(ctx, at)
	}
	record, err := o.call.have(ctx, kept.Output, at.callID)
	if bundle, ok := record.Value.(*outdir.Bundle); ok {
		if file, content, found := bundle.Open(at.path); found {
			return file, content, nil
		}
	}
	if err == nil || errors.Is(err, kept.ErrMissing) {
		err = errNoOutput
	}
	return outdir.File{}, nil, err
}

func (o Outputs) read(file outdir.File, content *io.SectionReader, offset int64) (Output, error) {
	c := o.call
	read := func(from, most int64) ([]byte, error) {
		data := make([]byte, max(0, min(most, file.Size-from)))
		if _, err := io.ReadFull(io.NewSectionReader(content, from, most), data); err != nil {
			return nil, reply.Refuse(reply.Failed, "The file has just lapsed, or made room for a newer one.")
		}
		return data, nil
	}
	switch {
	case offset > file.Size:
		return Output{}, reply.Refuse(reply.Invalid, "The offset is past the end of the file, which has %d bytes.", file.Size)
	case offset >= 0:
		data, err := read(offset, maxBlobBytes)
		return Output{MIME: bytesMIME, Blob: data}, err
	case !file.Text && file.Size > maxBlobBytes:
		return Output{}, reply.Refuse(reply.Invalid, "The file has %v, and one read returns at most %v. Add ?offset=0 to the link for its first bytes, and go on from where they end.",
			units.Size(file.Size), units.Size(maxBlobBytes))
	case !file.Text:
		data, err := read(0, maxBlobBytes)
		return Output{MIME: mimeOf(file), Blob: data}, err
	}

	// Scrubbing comes before the cut, since half a secret would not be found.
	data, err := read(0, maxTextBytes+reply.LookAhead)
	text, cut := c.scrub(string(data)), file.Size > maxTextBytes
	if cut {
		end := max(0, len(text)-(len(data)-maxTextBytes))
		for end > 0 && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	if text = c.scrub(neutralize.Clean(text, c.pipeline.config.Links)); cut {
		text += fmt.Sprintf("\n[Cut here: this is the first %v of %v. For the exact bytes, add ?offset=0 to the link.]", units.Size(maxTextBytes), units.Size(file.Size))
	}
	// Markup would have the client load or run what the code chose.
	output := Output{MIME: mimeOf(file), Text: text}
	if !slices.Contains([]string{"text/csv", "text/tab-separated-values", "application/json"}, output.MIME) {
		output.MIME = textMIME
	}
	return output, err
}
