// Package markdown writes the constructs that pages and Office files share. It
// only formats: making text safe to show is the host's job.
package markdown

import "strings"

// Table returns rows as the lines of a table, the first row as its header. Cells
// must hold no line breaks. Columns that are empty throughout are left out.
func Table(rows [][]string) []string {
	var used []bool
	for _, row := range rows {
		for len(used) < len(row) {
			used = append(used, false)
		}
		for i, cell := range row {
			used[i] = used[i] || cell != ""
		}
	}
	var lines []string
	for _, row := range rows {
		var line strings.Builder
		columns, empty := 0, true
		// Only the header has to be of full width.
		for i := 0; i < len(used) && (i < len(row) || lines == nil); i++ {
			if !used[i] {
				continue
			}
			columns++
			line.WriteString("| ")
			if i < len(row) && row[i] != "" {
				line.WriteString(strings.ReplaceAll(row[i], "|", `\|`))
				line.WriteByte(' ')
				empty = false
			}
		}
		if empty {
			continue
		}
		line.WriteByte('|')
		if lines = append(lines, line.String()); len(lines) == 1 {
			lines = append(lines, strings.Repeat("| --- ", columns)+"|")
		}
	}
	return lines
}

// Backticks returns a run of at least atLeast backticks that code cannot close.
func Backticks(code string, atLeast int) string {
	longest := 0
	for {
		i := strings.IndexByte(code, '`')
		if i < 0 {
			return strings.Repeat("`", max(atLeast, longest+1))
		}
		rest := strings.TrimLeft(code[i:], "`")
		longest, code = max(longest, len(code)-i-len(rest)), rest
	}
}

// Destination returns url as it can stand between a link's parentheses.
func Destination(url string) string {
	url = strings.ReplaceAll(url, " ", "%20")
	if strings.Count(url, "(") != strings.Count(url, ")") {
		url = strings.ReplaceAll(strings.ReplaceAll(url, "(", "%28"), ")", "%29")
	}
	return url
}
