// Compare measures how much of real pages Cofferdam's converter keeps, beside
// other fetch servers. docs/figures.md has the figures.
//
//	go run ./internal/dev/compare --peer 'reference=mcp-server-fetch' FOLDER...
//	go run ./internal/dev/compare news article-extraction-benchmark --half both
//	go run ./internal/dev/compare news --fundus fundus-evaluation/dataset
//
// The figure for manuals takes --sample 20 of Debian 12's python3.11-doc,
// postgresql-doc-15, git-doc, sqlite3-doc, apache2-doc, python-django-doc,
// debian-reference-en and nodejs-doc, each unpacked with dpkg -x. Text is compared as
// pairs of adjacent words. A code block counts if every line comes back with its
// indentation, and a table if four rows in five do.
//
// The peers are given only addresses on loopback, where it serves the pages.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"cofferdam/internal/guest/extract/webpage"
)

type options struct {
	Folders []string `arg:"" type:"existingdir" help:"Folders of pages: Readability's test pages, or HTML manuals."`
	Peer    []string `sep:"none" placeholder:"NAME=COMMAND" help:"A stdio MCP server with the reference server's fetch tool."`
	Sample  int      `default:"6" help:"Pages to take from each manual, evenly spaced."`
	Keep    string   `type:"path" placeholder:"DIR" help:"Save every output here, and reuse the peers' on the next run."`
	Verbose bool     `help:"Print a line for each page."`
}

// A converter gives the Markdown of a page.
type converter struct {
	name    string
	convert func(context.Context, page) (string, error)
}

func main() {
	var commands struct {
		Pages options `cmd:"" default:"withargs" help:"Score text, code and tables, beside other servers."`
		News  news    `cmd:"" help:"Score news articles by runs of four words."`
	}
	cli := kong.Parse(&commands, kong.Name("compare"), kong.BindTo(os.Stdout, (*io.Writer)(nil)))
	cli.FatalIfErrorf(cli.Run())
}

func (o options) Run(out io.Writer) error {
	ctx := context.Background()
	pages, err := findPages(o.Folders, o.Sample)
	if err != nil {
		return err
	}
	var spent time.Duration
	converters := []converter{{"cofferdam", func(_ context.Context, p page) (string, error) {
		start := time.Now()
		text := webpage.Convert(p.source, webpage.Options{URL: "http://127.0.0.1/" + p.name}).Markdown
		spent += time.Since(start)
		return string(text), save(o.Keep, "cofferdam", p, string(text))
	}}}
	for _, spec := range o.Peer {
		p, err := newPeer(spec, o.Keep)
		if err != nil {
			return err
		}
		defer p.close()
		converters = append(converters, converter{p.name, p.fetch})
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "pages\tconverter\tcount\tmain text kept\tworst page\tunder 90%\toutput that is main text\tcode blocks\ttables")
	size, overall := 0, make([]tally, len(converters))
	for _, group := range []string{articles, manuals} {
		totals := make([]tally, len(converters))
		for _, p := range pages[group] {
			size += len(p.source)
			for i, c := range converters {
				text, err := c.convert(ctx, p)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", c.name, p.name, err)
				}
				t, err := judge(p.truth, text)
				if err != nil {
					return err
				}
				totals[i].add(t)
				overall[i].add(t)
				if o.Verbose {
					fmt.Fprintf(table, "%s\t%s\t%s\n", p.name, c.name, t)
				}
			}
		}
		for i, c := range converters {
			if totals[i].pages > 0 {
				fmt.Fprintf(table, "%s\t%s\t%s\n", group, c.name, totals[i])
			}
		}
	}
	for i, c := range converters {
		fmt.Fprintf(table, "all\t%s\t%s\n", c.name, overall[i])
	}
	printSpeed(table, spent, size)
	return table.Flush()
}

func printSpeed(out io.Writer, spent time.Duration, size int) {
	fmt.Fprintf(out, "\ncofferdam took %v for each 50 KB of HTML, natively.\n", (spent * 50_000 / time.Duration(size)).Round(time.Microsecond))
}
