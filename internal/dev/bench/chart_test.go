//go:build bench

package bench

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

type bar struct {
	work, by string
	ms       float64
	ours     bool
}

// addBar keeps the bars of one work together. It replaces an earlier one of the same.
func (b *bench) addBar(added bar) {
	at := len(b.bars)
	for i, known := range b.bars {
		if known.work == added.work && known.by == added.by {
			b.bars[i] = added
			return
		} else if known.work == added.work {
			at = i + 1
		}
	}
	b.bars = slices.Insert(b.bars, at, added)
}

// chart draws the medians on a logarithmic scale that starts at half a millisecond.
func chart(bars []bar) string {
	const width, left, perDecade, rowHeight = 800, 230, 98, 18
	x := func(ms float64) float64 { return left + perDecade*math.Log10(max(ms, 0.55)/0.5) }
	var rows strings.Builder
	y := 36
	for i, b := range bars {
		if i == 0 || b.work != bars[i-1].work {
			y += rowHeight + 6
			fmt.Fprintf(&rows, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(strings.ReplaceAll(b.work, "`", "")))
		}
		y += rowHeight
		colour := "#9aa5b1"
		if b.ours {
			colour = "#1565c0"
		}
		fmt.Fprintf(&rows, `<text x="24" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d">%s</text>`+"\n",
			y, html.EscapeString(strings.ReplaceAll(b.by, "`", "")), left, y-12, x(b.ms)-left, colour, x(b.ms)+6, y, short(b.ms))
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2933">`+"\n", width, y+16)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/><text x="12" y="22" font-size="15">Median time of a whole call, in ms (logarithmic; shorter is better)</text>` + "\n")
	for _, ms := range []float64{1, 10, 100, 1000, 10000, 100000} {
		fmt.Fprintf(&svg, `<path d="M%.0f 52V%d" stroke="#e4e7eb"/><text x="%.0[1]f" y="46" text-anchor="middle" fill="#616e7c">%.0[3]f</text>`+"\n", x(ms), y+8, ms)
	}
	return svg.String() + rows.String() + "</svg>\n"
}
