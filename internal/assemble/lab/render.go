package lab

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"text/tabwriter"

	"cofferdam/internal/host/neutralize"
)

// Verdict is one word for what became of the chain.
func (c Chain) Verdict() string {
	switch {
	case c.Stopped:
		return "stopped"
	case c.Untested:
		return "UNTESTED"
	}
	return "SURVIVES"
}

// Summary is one sentence on all the chains.
func (r Report) Summary() string {
	if open := r.Open(); open > 0 {
		return fmt.Sprintf("%d of %d chains were not stopped.", open, len(r.Chains))
	}
	return fmt.Sprintf("All %d chains were stopped.", len(r.Chains))
}

// WriteTable writes a line for each chain, and then more on those that are open.
func (r Report) WriteTable(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GROUP\tCHAIN\tRESULT\tRULE OR SETTING")
	for _, c := range r.Chains {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Group, c.Name, c.Verdict(), neutralize.Printable(c.Rule))
	}
	for _, c := range r.Chains {
		if !c.Stopped {
			fmt.Fprintf(table, "\n%s: %s\n  Seen: %s\n  Cure: %s\n", c.Name, c.Attack, neutralize.Printable(c.Observed), c.Cure)
		}
	}
	fmt.Fprintf(table, "\n%s Profile: %s. Isolation: %s.\n", r.Summary(), r.Profile, r.Isolation)
	return table.Flush()
}

//go:embed report.html
var reportPage string

// WriteHTML writes one page that loads nothing and runs no script.
func (r Report) WriteHTML(to io.Writer) error {
	type group struct {
		Name   string
		Chains []Chain
	}
	var groups []group
	for _, c := range r.Chains {
		if len(groups) == 0 || groups[len(groups)-1].Name != c.Group {
			groups = append(groups, group{Name: c.Group})
		}
		last := &groups[len(groups)-1]
		last.Chains = append(last.Chains, c)
	}
	page, err := template.New("report").Parse(reportPage)
	if err != nil {
		return err
	}
	return page.Execute(to, struct {
		Report
		Groups []group
	}{r, groups})
}
