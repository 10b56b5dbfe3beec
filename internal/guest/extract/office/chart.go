package office

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxPoints is the most that a series may have, as a sheet has no more rows.
const maxPoints = 1 << 20

// A series is one set of a chart's values, with what each belongs to.
type series struct {
	name           string
	labels, values map[int]string
}

// chart returns a chart's kind, titles and data. The data is the copy saved in the chart.
func chart(root *node) string {
	from1904 := root.find("date1904").set()
	area := root.find("plotArea")
	if area == nil {
		return "[chart]"
	}
	var kinds, details []string
	var all []series
	for _, c := range area.children {
		if title := chartText(c.child("title")); title != "" {
			details = append(details, "axis: "+title)
		}
		if kind, ok := strings.CutSuffix(c.name, "Chart"); ok {
			kinds = append(kinds, kind)
		}
	}
	add := func(name string, labels, values *node) {
		s := series{name, points(labels, from1904), points(values, from1904)}
		if len(s.values) > 0 {
			all = append(all, s)
		} else if cells := values.find("f").text(); cells != "" {
			details = append(details, name+": no values are saved, see "+cells)
		}
	}
	name := func(ser *node) string {
		return cmp.Or(chartText(ser.child("tx")), "series "+strconv.Itoa(len(all)+1))
	}
	for ser := range area.all("ser") {
		title, labels := name(ser), cmp.Or(ser.child("cat"), ser.child("xVal"))
		add(title, labels, cmp.Or(ser.child("val"), ser.child("yVal")))
		add(title+" (size)", labels, ser.child("bubbleSize"))
	}
	// The kinds added in 2016, such as the waterfall, keep their data apart.
	data := map[string]*node{}
	for d := range root.find("chartData").all("data") {
		data[d.attr("id")] = d
	}
	for ser := range area.all("series") {
		kinds = append(kinds, ser.attr("layoutId"))
		d := data[ser.child("dataId").get("val")]
		add(name(ser), d.child("strDim"), d.child("numDim"))
	}
	if title := chartText(root.find("chart").child("title")); title != "" {
		details = slices.Insert(details, 0, title)
	}
	mark := labelled(strings.TrimSpace(strings.Join(slices.Compact(kinds), " and ")+" chart"), strings.Join(details, "; "))
	return strings.Join(append([]string{mark}, seriesTables(all)...), "\n\n")
}

func chartText(n *node) string {
	return oneLine(cmp.Or(drawnText(n.find("rich")), n.find("v").text(), n.find("f").text()))
}

// points returns saved values by their place. The levels of a label are joined, outermost first.
func points(n *node, from1904 bool) map[int]string {
	values := map[int]string{}
	levels := slices.Collect(n.all("lvl"))
	if len(levels) == 0 {
		levels = []*node{n}
	}
	for depth, level := range levels {
		code := cmp.Or(level.find("formatCode").text(), level.get("formatCode"))
		own, format := map[int]string{}, parseNumberFormat(code)
		numeric := code != "" || n.find("numCache") != nil
		for pt := range level.all("pt") {
			value := oneLine(cmp.Or(pt.child("v"), pt).text())
			if code := pt.attr("formatCode"); code != "" {
				value = parseNumberFormat(code).show(value, from1904)
			} else if numeric {
				value = format.show(value, from1904)
			}
			own[min(pt.number("idx"), maxPoints)] = value
		}
		if depth == 0 {
			values = own
			continue
		}
		outer := "" // it is saved only where it changes
		for _, i := range sortedKeys(values) {
			outer = cmp.Or(own[i], outer)
			values[i] = strings.TrimPrefix(outer+" / "+values[i], " / ")
		}
	}
	return values
}

// seriesTables puts series side by side as long as they have the same labels.
func seriesTables(all []series) (tables []string) {
	for len(all) > 0 {
		n := 1
		for n < min(len(all), maxColumns) && (len(all[n].labels) == 0 || maps.Equal(all[n].labels, all[0].labels)) {
			n++
		}
		header, places := []string{""}, map[int]string{}
		for _, s := range all[:n] {
			header = append(header, s.name)
			maps.Copy(places, s.values)
		}
		rows := [][]string{header}
		for _, i := range sortedKeys(places) {
			row := []string{cmp.Or(all[0].labels[i], strconv.Itoa(i+1))}
			for _, s := range all[:n] {
				row = append(row, s.values[i])
			}
			rows = append(rows, row)
		}
		tables, all = append(tables, tableOf(rows)), all[n:]
	}
	return tables
}

func sortedKeys(m map[int]string) []int { return slices.Sorted(maps.Keys(m)) }

// diagram returns the text of a SmartArt diagram as a list, nested as its boxes are.
func diagram(root *node) string {
	children, isChild := map[string][]*node{}, map[string]bool{}
	for link := range root.all("cxn") {
		if cmp.Or(link.attr("type"), "parOf") == "parOf" {
			children[link.attr("srcId")] = append(children[link.attr("srcId")], link)
			isChild[link.attr("destId")] = true
		}
	}
	texts := map[string]string{}
	for point := range root.all("pt") {
		texts[point.attr("modelId")] = drawnText(point.child("t"))
	}
	lines, seen := []string{"[diagram]"}, map[string]bool{}
	var list func(id string, level int)
	list = func(id string, level int) {
		if seen[id] {
			return
		}
		if seen[id] = true; texts[id] != "" {
			lines = append(lines, strings.Repeat("   ", min(level, listLevels))+"- "+texts[id])
			level++
		}
		slices.SortStableFunc(children[id], func(a, b *node) int { return a.number("srcOrd") - b.number("srcOrd") })
		for _, link := range children[id] {
			list(link.attr("destId"), level)
		}
	}
	// The second round finds the boxes that only lead to each other.
	for _, rest := range []bool{false, true} {
		for point := range root.all("pt") {
			if rest || !isChild[point.attr("modelId")] {
				list(point.attr("modelId"), 0)
			}
		}
	}
	return strings.Join(lines, "\n")
}
