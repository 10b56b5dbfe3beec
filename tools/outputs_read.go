package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/policy"
)

// The most of a file that one read returns. A transport copies a reply several
// times, and escapes can make six bytes of text out of one.
const maxBlobBytes, maxTextBytes = 4 << 20, 1 << 20

// An Output is what a Link leads to: bytes if Blob is not nil, or else text.
type Output struct {
	MIME string
	Text string
	Blob []byte
}

// Outputs returns links to the newest files that the caller may read.
func (p *Pipeline) Outputs(caller auth.Caller) []Link {
	grant := p.config.Policy().For(caller)
	if !caller.Can(auth.RunCode) || grant.Tool(auth.RunCode).Verdict != policy.Allow {
		return nil
	}
	files := p.outputs.List(caller.Identity())
	return linksTo(slices.DeleteFunc(files[:min(len(files), maxLinks)], func(file outdir.Kept) bool {
		from := originOf(file)
		return grant.Lacks(from.grant, from.held) != ""
	}))
}

func originOf(file outdir.Kept) origin {
	from, _ := file.Origin.(origin) // finishOutputs gives no other
	return from
}

// ReadOutput reads what a Link leads to. Text comes neutralized, and says at its
// end if it is cut. Anything else comes whole, or not at all. With "?offset=N"
// after the URI it returns the exact bytes from there, as many as one read may.
//
// It is checked and recorded as a call of the tool read_output. The error may be
// shown to the caller, and is fs.ErrNotExist for a link that is unknown, has
// lapsed or is another subject's.
func (p *Pipeline) ReadOutput(ctx context.Context, caller auth.Caller, uri string) (output Output, err error) {
	var c *call
	var missing bool
	reader := tool{name: "read_output", scope: auth.RunCode, effect: reads, params: []param{{name: "uri", required: true}}}
	reader.run = func(ctx context.Context, _ *handle) (r reply, err error) {
		file, content, offset, found := c.findOutput(uri)
		if missing = !found; missing {
			return r, refuse(Failed, "There is no such file. A link is for the subject who ran the code, and lasts for up to %v.", units.Duration(outdir.Lifetime))
		}
		if err := c.mayRead(ctx, file); err != nil {
			return r, err
		}
		output, err = c.readOutput(file, content, offset)
		r.say("Read %v of %s.", units.Size(len(output.Text)+len(output.Blob)), file.Path)
		return r, err
	}
	// No client can call this tool by its name, since only this copy has it.
	only := *p
	only.tools = []tool{reader}
	arguments, _ := json.Marshal(map[string]string{"uri": uri}) // strings cannot fail
	c = only.begin(Request{Caller: caller, Tool: reader.name, Arguments: arguments})
	if result := c.finish(c.do(ctx)); result.Meta.Outcome != OK {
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

// findOutput returns an offset of -1 for a URI that has none.
func (c *call) findOutput(uri string) (file outdir.Kept, content *io.SectionReader, offset int64, found bool) {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != linkScheme || parsed.Host != linkHost {
		return file, nil, 0, false
	}
	if offset = -1; parsed.RawQuery != "" {
		number, ok := strings.CutPrefix(parsed.RawQuery, "offset=")
		if offset, err = strconv.ParseInt(number, 10, 64); !ok || err != nil || offset < 0 {
			return file, nil, 0, false
		}
	}
	callID, name, _ := strings.Cut(strings.TrimPrefix(parsed.Path, "/"), "/")
	file, content, err = c.pipeline.outputs.Open(c.req.Caller.Identity(), callID, name)
	return file, content, offset, err == nil
}

// mayRead holds the caller to what the file was made from, and marks the subject
// again if any of that was private.
func (c *call) mayRead(ctx context.Context, file outdir.Kept) error {
	from := originOf(file)
	if lacked := c.grant.Lacks(from.grant, from.held); lacked != "" {
		return denial(policy.Decision{
			Rule: "output", Reason: "this token lacks " + lacked + ", which the code that made the file had",
			Cure: "use a token like the one that ran it",
		})
	}
	if from.private {
		return c.gate.ReadPrivate(ctx)
	}
	return nil
}

func (c *call) readOutput(file outdir.Kept, content *io.SectionReader, offset int64) (Output, error) {
	read := func(from, most int64) ([]byte, error) {
		data := make([]byte, max(0, min(most, file.Size-from)))
		if _, err := io.ReadFull(io.NewSectionReader(content, from, most), data); err != nil {
			return nil, refuse(Failed, "The file has just lapsed, or made room for a newer one.")
		}
		return data, nil
	}
	switch {
	case offset > file.Size:
		return Output{}, refuse(Invalid, "The offset is past the end of the file, which has %d bytes.", file.Size)
	case offset >= 0:
		data, err := read(offset, maxBlobBytes)
		return Output{MIME: bytesMIME, Blob: data}, err
	case !file.Text && file.Size > maxBlobBytes:
		return Output{}, refuse(Invalid, "The file has %v, and one read returns at most %v. Add ?offset=0 to the link for its first bytes, and go on from where they end.",
			units.Size(file.Size), units.Size(maxBlobBytes))
	case !file.Text:
		data, err := read(0, maxBlobBytes)
		return Output{MIME: mimeOf(file), Blob: data}, err
	}

	// Scrubbing comes before the cut, since half a secret would not be found.
	data, err := read(0, maxTextBytes+lookAhead)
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
