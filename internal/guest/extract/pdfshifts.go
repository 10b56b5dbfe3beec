package extract

import (
	"bytes"
	"compress/zlib"
	"encoding/ascii85"
	"io"
	"math"
	"strconv"
)

// maxGlanced is how much of a PDF's drawing is searched for raised text. A longer
// one is taken to have some.
const maxGlanced = 1 << 20

// mayShiftText reports whether a PDF seems to draw smaller text just above or below
// a line. Finding out which text takes a second Poppler process, which this spares the rest.
func mayShiftText(file []byte) bool {
	const dictionary = 512
	room := int64(maxGlanced)
	var inflater io.ReadCloser
	for {
		before, rest, found := bytes.Cut(file, []byte("stream"))
		if !found {
			return false
		}
		var stream []byte
		stream, file, _ = bytes.Cut(rest, []byte("endstream"))
		before = before[max(len(before)-dictionary, bytes.LastIndex(before, []byte("obj")), 0):]
		has := func(name string) bool { return bytes.Contains(before, []byte(name)) }
		if !has("/Form") && (has("/Subtype") || has("/Length1") || has("/ObjStm") || has("/XRef") || has("/N ")) {
			continue // a picture, a font, an index or a colour profile
		}
		if has("/Filter") {
			var packed io.Reader = bytes.NewReader(bytes.TrimLeft(stream, "\r\n"))
			if has("/ASCII85Decode") { // as ReportLab writes
				text, _, _ := bytes.Cut(stream, []byte("~>"))
				packed = ascii85.NewDecoder(bytes.NewReader(text))
			}
			var err error
			if used, ok := inflater.(zlib.Resetter); ok {
				err = used.Reset(packed, nil)
			} else {
				inflater, err = zlib.NewReader(packed)
			}
			if err == nil {
				stream, err = io.ReadAll(io.LimitReader(inflater, room))
			}
			if err != nil { // encrypted, or packed in another way
				return true
			}
		}
		if room -= int64(len(stream)); room <= 0 || shiftsText(stream) {
			return true
		}
	}
}

// An axis is the vertical part of a PDF's matrix.
type axis struct{ scale, origin float64 }

func (a axis) at(y float64) float64 { return a.origin + a.scale*y }

// A pen follows a page's operators just far enough to know how high and how large its text is.
type pen struct {
	page, line          axis
	saved               []axis
	font, rise, leading float64
	// size and height are those of the text last drawn.
	size, height float64
	// operands are the last three numbers, the latest last.
	operands [3]float64
}

func shiftsText(drawing []byte) bool {
	p := pen{page: axis{scale: 1}}
	for i := 0; i < len(drawing); {
		start := i
		switch c := drawing[i]; {
		case c == '(':
			i += stringLength(drawing[i:])
		case c == '<':
			i += max(bytes.IndexAny(drawing[i+1:], "<>")+2, 1)
		case c == '[': // only text and its spacing, or a pattern of dashes
			for ; i < len(drawing) && drawing[i] != ']'; i++ {
				if drawing[i] == '(' {
					i += stringLength(drawing[i:]) - 1
				}
			}
		case c <= ' ' || c == ']' || c == '>':
			i++
		default:
			for i++; i < len(drawing) && !endsToken(drawing[i]); i++ {
			}
			if c <= '9' && c >= '+' && c != '/' {
				number, _ := strconv.ParseFloat(string(drawing[start:i]), 64)
				p.operands = [...]float64{p.operands[1], p.operands[2], number}
			} else if p.follow(drawing[start:i]) {
				return true
			}
		}
	}
	return false
}

func endsToken(c byte) bool {
	return c <= ' ' || c == '/' || c == '(' || c == '<' || c == '>' || c == '[' || c == ']'
}

// stringLength measures the string in parentheses that text starts with.
func stringLength(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '(':
			depth++
		case ')':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// follow reports whether an operator draws text that is shifted against the last.
func (p *pen) follow(operator []byte) bool {
	scale, last := p.operands[0], p.operands[2]
	switch string(operator) {
	case "q":
		p.saved = append(p.saved, p.page)
	case "Q":
		if n := len(p.saved) - 1; n >= 0 {
			p.page, p.saved = p.saved[n], p.saved[:n]
		}
	case "cm":
		p.page = axis{p.page.scale * scale, p.page.at(last)}
	case "BT":
		p.line = axis{scale: 1}
	case "Tm":
		p.line = axis{scale, last}
	case "TD":
		p.line.origin, p.leading = p.line.at(last), -last
	case "Td":
		p.line.origin = p.line.at(last)
	case "T*":
		p.line.origin = p.line.at(-p.leading)
	case "TL":
		p.leading = last
	case "Tf":
		p.font = last
	case "Ts":
		p.rise = last
	case "'", `"`:
		p.line.origin = p.line.at(-p.leading)
		return p.draw()
	case "Tj", "TJ":
		return p.draw()
	}
	return false
}

func (p *pen) draw() bool {
	size, height := math.Abs(p.font*p.line.scale*p.page.scale), p.page.at(p.line.at(p.rise))
	small, large, shift := min(size, p.size), max(size, p.size), math.Abs(height-p.height)
	p.size, p.height = size, height
	return small < large*maxScriptSize && shift > large*minLowered && shift < large*maxRaised
}
