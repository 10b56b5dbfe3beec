package tools

import (
	"unicode/utf8"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
)

// streams hold as much of both ends of code's output as a result could show.
type streams struct{ stdout, stderr *neutralize.Stream }

func newStreams(room reply.Room) streams {
	keep := room.Most()*utf8.UTFMax + reply.LookAhead
	return streams{neutralize.NewStream(keep), neutralize.NewStream(keep)}
}

// parts are those that have anything. CallID is that of the call which ran the code.
func (s streams) parts(callID string) (parts []reply.Part) {
	for _, part := range []reply.Part{streamPart(callID, "stdout", s.stdout), streamPart(callID, "stderr", s.stderr)} {
		if part.Size() > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

func streamPart(callID string, name reply.Own, stream *neutralize.Stream) reply.Part {
	return reply.Part{Label: name + ":", Stream: stream, Extent: func(shown neutralize.Block) reply.Extent {
		if !shown.Truncated {
			return reply.Extent{}
		}
		omitted := reply.Count(shown.OmittedChars, "character")
		if shown.Text == "" {
			omitted = "all of it"
		} else if shown.OmittedLines > 0 {
			omitted = reply.Count(shown.OmittedLines, "line") + " (" + omitted + ")"
		}
		return reply.Extent{More: true, Line: reply.Ownf(
			"%s is %v long; left out: %s. To page or search all of it, use read_file on `%s`.", name, units.Size(stream.Len()), omitted, call.LogLink(callID, string(name)))}
	}}
}
