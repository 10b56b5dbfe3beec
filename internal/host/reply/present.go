package reply

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/scan"
)

const (
	// DefaultBytes caps a result's whole text, since some clients cut it there.
	DefaultBytes = 10_000
	// MaxLength is the most characters of content that a caller may ask for.
	MaxLength = 100_000
	// MessageBytes keeps a whole message, with its envelope, under 1 MB.
	MessageBytes = 990_000
	// MaxHeadBytes leaves room for content, however much there is to remark on.
	MaxHeadBytes = 5000
	// MaxNotes is more than an honest guest has to say about one document.
	MaxNotes = 5
	// LookAhead characters are read beyond what can be shown, so that the cut is the
	// host's, and a secret that lies across it is still whole when it is scrubbed.
	LookAhead = 1024
	// extentBytes is the usual length of an extent's line.
	extentBytes = 200
)

// A Room is how much a result may hold. A field that is zero sets no limit.
type Room struct {
	// Bytes and Lines count the whole text, and Chars only the content.
	Bytes, Lines, Chars int
}

// Within is r, held also to the bytes and lines of outer.
func (r Room) Within(outer Room) Room {
	if outer.Bytes > 0 {
		r.Bytes, r.Chars = min(cmp.Or(r.Bytes, outer.Bytes), outer.Bytes), min(r.Chars, outer.Bytes)
	}
	r.Lines = outer.Lines
	return r
}

// RoomFor is the room for a caller who asks for this many characters, or with zero does not ask.
func RoomFor(chars int64) Room {
	if chars > 0 {
		return Room{Chars: int(min(chars, MaxLength))}
	}
	return Room{Bytes: DefaultBytes}
}

// Most is a bound on the characters of content that can be shown.
func (r Room) Most() int { return cmp.Or(r.Chars, r.Bytes) }

// A Presenter turns replies into results. It is the only code that does.
type Presenter struct {
	Links neutralize.Links
	// Scrub takes the values of secrets out of text.
	Scrub func(string) string
}

// Present returns a result that lacks only what the call adds to its Meta, and
// the signs of injection in it.
func (p Presenter) Present(r Reply, limit Room) (Result, []scan.Finding) {
	result := Result{Meta: Meta{
		Outcome: cmp.Or(r.Outcome, OK), ExitCode: r.ExitCode, Limit: string(r.Limit), RetryAfterMS: r.RetryAfter.Milliseconds(),
	}}
	head := p.head(r.Lines)
	taken := len(strings.Join(head, "\n"))
	for _, part := range r.Parts {
		taken += len(part.Label) + len("\n\n") + extentBytes
	}
	// Escaping for JSON can make six bytes of one.
	space := neutralize.Cap{Bytes: cmp.Or(limit.Bytes, MessageBytes) - taken, Chars: limit.Chars, JSON: MessageBytes - 6*taken}
	for _, picture := range r.Pictures {
		result.Images = append(result.Images, Image{MIME: picture.MIME, Data: picture.Data})
		space.JSON -= (len(picture.Data) + 2) / 3 * 4
	}

	// What must be said above the content is known only once that has been cut.
	for {
		blocks := p.fit(r.Parts, space)
		findings := inspect(blocks, r.Hidden)
		result.Text = assemble(head, scan.Warning(findings), r.Parts, blocks, &result.Meta)
		over := len(result.Text) - limit.Bytes
		if limit.Bytes == 0 {
			over = 0
		}
		if lines := strings.Count(result.Text, "\n") + 1; limit.Lines > 0 && lines > limit.Lines {
			// The extra lines are taken to be of the mean length, and at most half goes at once.
			space.Bytes = min(space.Bytes, len(result.Text))
			over = max(over, min(space.Bytes/2, max(space.Bytes*(lines-limit.Lines)/lines, space.Bytes/64)))
		}
		if over <= 0 || space.Bytes <= over {
			return result, findings
		}
		space.Bytes -= over
	}
}

func (p Presenter) head(lines []Line) []string {
	head := make([]string, 0, len(lines))
	left := MaxHeadBytes
	for i, l := range lines {
		text := l.render(p.Links, p.Scrub)
		if left -= len(text) + len("\n"); left < 0 {
			return append(head, string(Count(len(lines)-i, "further remark")+" left out."))
		}
		head = append(head, text)
	}
	return head
}

// fit shares space out between parts. The smallest goes first, so that a short
// error message survives beside a flood, and what it leaves goes to the others.
func (p Presenter) fit(parts []Part, space neutralize.Cap) []neutralize.Block {
	order := make([]int, len(parts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(parts[a].Size(), parts[b].Size()) })

	blocks := make([]neutralize.Block, len(parts))
	countsChars := space.Chars > 0
	for done, i := range order {
		waiting := len(parts) - done
		share := neutralize.Cap{Bytes: max(space.Bytes/waiting, 1), JSON: max(space.JSON/waiting, 1)}
		if countsChars {
			if share.Chars = space.Chars / waiting; share.Chars <= 0 {
				blocks[i] = neutralize.Block{Truncated: true}
				continue
			}
		}
		blocks[i] = p.block(parts[i], share)
		if waiting > 1 {
			text := blocks[i].Text
			space.Bytes -= len(text)
			escaped, _ := json.Marshal(text) // a string cannot fail
			space.JSON -= len(escaped)
			_, content, _ := strings.Cut(text, "\n")
			space.Chars -= min(share.Chars, utf8.RuneCountInString(strings.TrimRight(content, "`")))
		}
	}
	return blocks
}

func (p Presenter) block(part Part, share neutralize.Cap) neutralize.Block {
	// Scrubbing comes before the cut, since half a secret would not be found.
	if part.Stream != nil {
		part.Stream.Mask(p.Scrub)
		block := part.Stream.Block(p.Links, share)
		// Removing a terminal escape may have joined the halves of one.
		block.Text = p.Scrub(block.Text)
		return block
	}
	part.Text = p.Scrub(part.Text)
	if part.WholeLines {
		// Half a page is too much to give up for a tidy cut.
		if block := neutralize.FitLines(part.Text, p.Links, share); !block.Truncated || block.Chars >= min(cmp.Or(share.Chars, share.Bytes), share.Bytes/4)/2 {
			return block
		}
	}
	return neutralize.Fit(part.Text, p.Links, share)
}

func inspect(blocks []neutralize.Block, hidden string) []scan.Finding {
	var findings []scan.Finding
	for _, block := range append(slices.Clip(blocks), neutralize.Block{Source: hidden}) {
		for _, found := range scan.Text(block.Source) {
			if !slices.ContainsFunc(findings, func(f scan.Finding) bool { return f.Kind == found.Kind }) {
				findings = append(findings, found)
			}
		}
	}
	return findings
}

// assemble puts the way to go on near the top, where a client's own cut spares
// it, and notes the same in meta.
func assemble(head []string, warning string, parts []Part, blocks []neutralize.Block, meta *Meta) string {
	first := min(1, len(head))
	top, fenced := slices.Clone(head[:first]), []string(nil)
	for i, part := range parts {
		extent := Extent{More: blocks[i].Truncated}
		if part.Extent != nil {
			extent = part.Extent(blocks[i])
		}
		meta.Truncated = meta.Truncated || extent.More
		if part.Stream == nil && part.Extent != nil {
			meta.NextStartIndex, meta.NextOffset = extent.NextStartIndex, extent.NextOffset
		}
		top = append(top, string(extent.Line))
		if blocks[i].Text != "" {
			fenced = append(fenced, string(part.Label), blocks[i].Text)
		}
	}
	lines := slices.Concat(top, []string{warning}, head[first:], fenced)
	return strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n")
}
