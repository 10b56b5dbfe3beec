package tools

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/scan"
)

const (
	// defaultBytes caps a result's whole text, since some clients cut it there.
	defaultBytes = 10_000
	// maxLength is the most characters of content that a caller may ask for.
	maxLength = 100_000
	// messageBytes keeps a whole message, with its envelope, under 1 MB.
	messageBytes = 990_000
	// maxHeadBytes leaves room for content, however much there is to remark on.
	maxHeadBytes = 5000
	// extentBytes is the usual length of an extent's line.
	extentBytes = 200
)

var maxLengthParam = param{
	name: "max_length", kind: kindInteger, least: 1,
	about: "The most characters of content to return, up to 100000. Without it the whole result is at most 10000 bytes.",
}

// A room is how much a result may hold. A field that is zero sets no limit.
type room struct {
	// bytes counts the whole text, and chars only the content.
	bytes, chars int
}

func roomFor(args arguments) room {
	if args.has(maxLengthParam.name) {
		return room{chars: int(min(args.integer(maxLengthParam.name), maxLength))}
	}
	return room{bytes: defaultBytes}
}

// most is a bound on the characters of content that can be shown.
func (r room) most() int { return cmp.Or(r.chars, r.bytes) }

// A presenter turns replies into results. It is the only code that does.
type presenter struct {
	links neutralize.Links
	scrub func(string) string
}

// present returns a result that lacks only what the call adds to its Meta, and
// the signs of injection in it.
func (p presenter) present(r reply, limit room) (Result, []scan.Finding) {
	result := Result{Meta: Meta{
		Outcome: cmp.Or(r.outcome, OK), ExitCode: r.exitCode, Limit: string(r.limit), RetryAfterMS: r.retryAfter.Milliseconds(),
	}}
	head := p.head(r.lines)
	taken := len(strings.Join(head, "\n"))
	for _, part := range r.parts {
		taken += len(part.label) + len("\n\n") + extentBytes
	}
	// Escaping for JSON can make six bytes of one.
	space := neutralize.Cap{Bytes: cmp.Or(limit.bytes, messageBytes) - taken, Chars: limit.chars, JSON: messageBytes - 6*taken}
	for _, picture := range r.pictures {
		result.Images = append(result.Images, Image{MIME: picture.MIME, Data: picture.Data})
		space.JSON -= (len(picture.Data) + 2) / 3 * 4
	}

	// What must be said above the content is known only once that has been cut.
	for {
		blocks := p.fit(r.parts, space)
		findings := inspect(blocks, r.hidden)
		result.Text = assemble(head, scan.Warning(findings), r.parts, blocks, &result.Meta)
		over := len(result.Text) - limit.bytes
		if limit.bytes == 0 || over <= 0 || space.Bytes <= over {
			return result, findings
		}
		space.Bytes -= over
	}
}

func (p presenter) head(lines []line) []string {
	head := make([]string, 0, len(lines))
	left := maxHeadBytes
	for i, l := range lines {
		text := l.render(p.links, p.scrub)
		if left -= len(text) + len("\n"); left < 0 {
			return append(head, string(count(len(lines)-i, "further remark")+" left out."))
		}
		head = append(head, text)
	}
	return head
}

// fit shares space out between parts. The smallest goes first, so that a short
// error message survives beside a flood, and what it leaves goes to the others.
func (p presenter) fit(parts []part, space neutralize.Cap) []neutralize.Block {
	order := make([]int, len(parts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(parts[a].size(), parts[b].size()) })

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
			space.JSON -= len(encode(text))
			_, content, _ := strings.Cut(text, "\n")
			space.Chars -= min(share.Chars, utf8.RuneCountInString(strings.TrimRight(content, "`")))
		}
	}
	return blocks
}

func (p presenter) block(part part, share neutralize.Cap) neutralize.Block {
	// Scrubbing comes before the cut, since half a secret would not be found.
	if part.stream != nil {
		part.stream.Mask(p.scrub)
		block := part.stream.Block(p.links, share)
		// Removing a terminal escape may have joined the halves of one.
		block.Text = p.scrub(block.Text)
		return block
	}
	part.text = p.scrub(part.text)
	if part.wholeLines {
		// Half a page is too much to give up for a tidy cut.
		if block := neutralize.FitLines(part.text, p.links, share); !block.Truncated || block.Chars >= cmp.Or(share.Chars, share.Bytes/4)/2 {
			return block
		}
	}
	return neutralize.Fit(part.text, p.links, share)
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
func assemble(head []string, warning string, parts []part, blocks []neutralize.Block, meta *Meta) string {
	first := min(1, len(head))
	top, fenced := slices.Clone(head[:first]), []string(nil)
	for i, part := range parts {
		extent := extent{more: blocks[i].Truncated}
		if part.extent != nil {
			extent = part.extent(blocks[i])
		}
		meta.Truncated = meta.Truncated || extent.more
		if part.stream == nil && part.extent != nil {
			meta.NextStartIndex, meta.NextOffset = extent.nextStartIndex, extent.nextOffset
		}
		top = append(top, string(extent.line))
		if blocks[i].Text != "" {
			fenced = append(fenced, string(part.label), blocks[i].Text)
		}
	}
	lines := slices.Concat(top, []string{warning}, head[first:], fenced)
	return strings.Join(slices.DeleteFunc(lines, func(s string) bool { return s == "" }), "\n")
}
