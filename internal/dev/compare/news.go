package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"golang.org/x/net/html"

	"cofferdam/internal/guest/extract/webpage"
)

// news scores articles as scrapinghub/article-extraction-benchmark does.
type news struct {
	Folder  string   `arg:"" type:"existingdir" help:"A checkout of scrapinghub/article-extraction-benchmark."`
	Half    string   `enum:"development,held-out,both" default:"development" help:"Which sites: ${enum}. Adjust rules on the first only."`
	Fundus  bool     `help:"The folder is the dataset of dobbersc/fundus-evaluation, all of which is scored."`
	Stored  []string `placeholder:"NAME" help:"Also score the benchmark's stored output/NAME.json."`
	Keep    string   `type:"path" placeholder:"DIR" help:"Save every output here."`
	Verbose bool     `help:"Print a line for each page."`
}

// An article is an entry of the benchmark's JSON files.
type article struct {
	Body string `json:"articleBody"`
	URL  string `json:"url"`
}

// half splits by the hash of the site's name, so that no site's layout is in both halves.
func (a article) half() string {
	site := a.URL
	if u, err := url.Parse(a.URL); err == nil {
		site = u.Hostname()
	}
	return [...]string{"development", "held-out"}[sha256.Sum256([]byte(site))[0]%2]
}

func (o news) truth() (truth map[string]article, err error) {
	if o.Fundus {
		return readFundus(o.Folder)
	}
	err = readJSON(filepath.Join(o.Folder, "ground-truth.json"), &truth)
	maps.DeleteFunc(truth, func(_ string, a article) bool { return o.Half != "both" && a.half() != o.Half })
	return truth, err
}

func (o news) Run(out io.Writer) error {
	truth, err := o.truth()
	if err != nil {
		return err
	}

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "converter\tpages\tF1\tprecision\trecall")
	var ours overlap
	var spent time.Duration
	size := 0
	for _, id := range slices.Sorted(maps.Keys(truth)) {
		source, err := readGzip(filepath.Join(o.Folder, "html", id+".html.gz"))
		if err != nil {
			return err
		}
		start := time.Now()
		markdown := webpage.Convert(source, webpage.Options{URL: truth[id].URL}).Markdown
		spent, size = spent+time.Since(start), size+len(source)
		if err := save(o.Keep, "cofferdam", page{name: id}, string(markdown)); err != nil {
			return err
		}
		text, err := plainText(markdown)
		if err != nil {
			return err
		}
		ours.add(truth[id].Body, text)
		if o.Verbose {
			var one overlap
			one.add(truth[id].Body, text)
			fmt.Fprintf(table, "%.8s\t%s\n", id, one)
		}
	}
	fmt.Fprintf(table, "cofferdam\t%s\n", ours)
	for _, name := range o.Stored {
		var stored struct{ Output map[string]article }
		if err := readJSON(filepath.Join(o.Folder, "output", name+".json"), &stored); err != nil {
			return err
		}
		var theirs overlap
		for id, a := range truth {
			theirs.add(a.Body, stored.Output[id].Body)
		}
		fmt.Fprintf(table, "%s\t%s\n", name, theirs)
	}
	printSpeed(table, spent, size)
	return table.Flush()
}

// plainText is all that Markdown shows: its title and the marks for pictures count, and links' addresses do not.
func plainText(markdown []byte) (string, error) {
	markdown = []byte(strings.NewReplacer("<br>", " ", "<", angle).Replace(string(markdown)))
	var rendered bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.Table)).Convert(markdown, &rendered); err != nil {
		return "", err
	}
	root, err := html.Parse(&rendered)
	if err != nil {
		return "", err
	}
	return textOf(root), nil
}

// An overlap sums, over pages, the precision and recall of runs of four words.
type overlap struct {
	pages, answered   int
	precision, recall float64
}

func (o *overlap) add(truth, answer string) {
	want, wanted := fourGrams(truth)
	got, given := fourGrams(answer)
	shared := 0
	for gram, n := range want {
		shared += min(n, got[gram])
	}
	o.pages, o.recall = o.pages+1, o.recall+float64(shared)/float64(max(wanted, 1))
	if given > 0 {
		o.answered, o.precision = o.answered+1, o.precision+float64(shared)/float64(given)
	}
}

func (o overlap) String() string {
	p, r := o.precision/float64(max(o.answered, 1)), o.recall/float64(o.pages)
	return fmt.Sprintf("%d\t%.3f\t%.3f\t%.3f", o.pages, 2*p*r/max(p+r, 1e-9), p, r)
}

func fourGrams(text string) (grams map[string]int, total int) {
	tokens := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) && r != '_' })
	grams = map[string]int{}
	for ; total < min(max(len(tokens)-3, 1), len(tokens)); total++ {
		grams[strings.Join(tokens[total:min(total+4, len(tokens))], " ")]++
	}
	return grams, total
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func readGzip(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unpacked)
}
