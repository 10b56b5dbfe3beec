//go:build bench

package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A series is the times of one kind of call, in milliseconds.
type series []float64

func (s *series) add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

func (s *series) time(call func()) {
	start := time.Now()
	call()
	s.add(time.Since(start))
}

// percentile is by nearest rank, so it is always a time that was measured.
func (s series) percentile(p float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func (s series) median() float64 { return s.percentile(50) }

func (s series) mean() (mean float64) {
	for _, ms := range s {
		mean += ms / float64(len(s))
	}
	return mean
}

// A table is printed as Markdown.
type table struct {
	title string
	rows  [][]string
}

func newTable(title string, columns ...string) *table {
	return &table{title, [][]string{columns, slices.Repeat([]string{"---"}, len(columns))}}
}

func (t *table) add(cells ...any) {
	var row []string
	for _, cell := range cells {
		if number, ok := cell.(float64); ok {
			cell = short(number)
		}
		row = append(row, fmt.Sprint(cell))
	}
	t.rows = append(t.rows, row)
}

func (t *table) String() string {
	if len(t.rows) == 2 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n### %s\n\n", t.title)
	for _, row := range t.rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}

// short keeps two or three figures.
func short(n float64) string {
	switch {
	case n >= 100:
		return fmt.Sprintf("%.0f", n)
	case n >= 1:
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.2f", n)
}
