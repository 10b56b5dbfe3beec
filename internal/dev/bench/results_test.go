//go:build bench

package bench

import (
	"fmt"
	"slices"
)

// A row is one kind of work, measured on each driver.
type row struct {
	work string
	// unit is that of the figures. With a yardstick they are times, and are also
	// given as a ratio to its median.
	unit      string
	yardstick *yardstick
	figures   map[string]float64
	// limits are of the ratio if there is one, else of the figure.
	limits limits
}

// limits are the targets, by driver.
type limits map[string]float64

const (
	gvisor   = "gvisor"
	emulated = "qemu-emulated"
)

func both(limit float64) limits { return limits{gvisor: limit, emulated: limit} }

// A yardstick is the same work done another way. Its times gather over the whole run.
type yardstick struct {
	name  string
	times series
}

// results are printed with a column for each driver.
type results struct {
	title string
	rows  []*row
}

func (r *results) record(driver string, figure float64, like row) {
	i := slices.IndexFunc(r.rows, func(known *row) bool { return known.work == like.work })
	if i < 0 {
		like.figures = map[string]float64{}
		i, r.rows = len(r.rows), append(r.rows, &like)
	}
	r.rows[i].figures[driver] = figure
}

func (r *results) table(drivers []string) *table {
	columns := []string{"work", "compared with"}
	for _, driver := range drivers {
		columns = append(columns, "`"+driver+"`")
	}
	t := newTable(r.title, columns...)
	for _, row := range r.rows {
		cells := []any{row.work, ""}
		if y := row.yardstick; y != nil {
			cells[1] = fmt.Sprintf("%s, %s ms", y.name, short(y.times.median()))
		}
		for _, driver := range drivers {
			cells = append(cells, row.cell(driver))
		}
		t.add(cells...)
	}
	return t
}

// cell marks a miss, which fails nothing: timings belong to the machine as much as to the code.
func (r *row) cell(driver string) string {
	figure, measured := r.figures[driver]
	if !measured {
		return ""
	}
	text := short(figure) + " " + r.unit
	if r.yardstick != nil {
		figure /= r.yardstick.times.median()
		ratio := short(figure)
		if figure < 10 {
			ratio = fmt.Sprintf("%.2f", figure)
		}
		text += " = " + ratio + " ×"
	}
	switch limit, has := r.limits[driver]; {
	case !has:
		return text
	case figure > limit:
		return fmt.Sprintf("%s (**misses** %v)", text, limit)
	default:
		return fmt.Sprintf("%s (≤ %v)", text, limit)
	}
}
