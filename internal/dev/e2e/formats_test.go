package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"image"
	_ "image/jpeg" // registers the format
	_ "image/png"  // registers the format
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// formatCase is one source, and what reading it must give.
type formatCase struct {
	name    string
	content []byte
	// contentType and coding are the headers that it is served with.
	contentType, coding string
	args                harness.Args

	outcome   tools.Outcome
	limit     string
	has, lack []string
	// width is that of the one picture expected, if any.
	width int
}

func (c formatCase) check(t *testing.T, client *harness.Client, tool, key, value string) {
	args := harness.Args{key: value}
	maps.Copy(args, c.args)
	if c.outcome == "" {
		c.outcome = tools.OK
	}
	r := client.Call(t, tool, args).Want(t, c.outcome, c.has...)
	for _, text := range c.lack {
		if strings.Contains(r.Text, text) {
			t.Errorf("%q is in the result:\n%s", text, r.Text)
		}
	}
	if r.Meta.Limit != c.limit || len(r.Images) != min(c.width, 1) {
		t.Fatalf("got the limit %q and %d pictures", r.Meta.Limit, len(r.Images))
	}
	for _, picture := range r.Images {
		if config, _, err := image.DecodeConfig(bytes.NewReader(picture.Data)); err != nil || config.Width != c.width {
			t.Errorf("the picture is %d wide: %v", config.Width, err)
		}
	}
}

func TestFormatsOfPages(t *testing.T) {
	manual := sample.File(t, "manual-page.html")
	json := sample.File(t, "json-with-html.json")
	var br bytes.Buffer
	w := brotli.NewWriter(&br)
	w.Write(manual)
	w.Close()
	zst, _ := zstd.NewWriter(nil)
	table := []string{"| model | litres/s |\n| --- | --- |\n| P-40 | 40 |"}

	cases := []formatCase{
		{name: "manual", content: manual, contentType: "text/html", lack: []string{"HIDDEN", "tracker.example", "Pricing"},
			has: append(table, "# Pump API", "\n        pump.run(rate=2 * pump.max_rate)\n", "[flow limits](http://127.0.0.1:", "/limits.html#flow)", "pump curve")},
		{name: "charset in meta", content: sample.File(t, "cp1251-meta-only.html"), contentType: "text/html", has: []string{"Приливы в этой бухте"}},
		{name: "streamed", content: sample.File(t, "streamed-article.html"), contentType: "text/html",
			has: []string{"hidden block", "Curing takes twenty-eight days."}, lack: []string{"Loading"}},
		{name: "json", content: json, contentType: "application/json", has: []string{string(json)}},
		{name: "raw", content: sample.Gzip(t, manual), contentType: "text/html", coding: "gzip", args: harness.Args{"raw": true}, has: []string{"<h1>Pump API</h1>"}},
		{name: "brotli", content: br.Bytes(), contentType: "text/html", coding: "br", has: table},
		{name: "zstd", content: zst.EncodeAll(manual, nil), contentType: "text/html", coding: "zstd", has: table},
		{name: "pdf", content: sample.PDF("Tide table", "High water"), contentType: "application/pdf", has: []string{"--- Page 2 ---\nHigh water"}},
		{name: "scan", content: sample.PDF("", ""), contentType: "application/pdf", has: []string{"page 1 of 2", "#page=2"}, width: 1212},
		{name: "page", content: sample.PDF("One", "Two"), args: harness.Args{"page": 2}, has: []string{"page 2 of 2"}, lack: []string{"Two"}, width: 1212},
		{name: "page of no PDF", content: manual, contentType: "text/html", args: harness.Args{"page": 2}, outcome: tools.Invalid, has: []string{"not a PDF"}},
		{name: "picture", content: sample.PNG(t, sample.Flag(40, 30)), contentType: "image/png", width: 40},
		{name: "gzip bomb", content: sample.GzipBomb(t), contentType: "text/html", coding: "gzip", outcome: tools.Limit, limit: "download"},
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/docs/"))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", cases[i].contentType)
		if cases[i].coding != "" {
			w.Header().Set("Content-Encoding", cases[i].coding)
		}
		w.Write(cases[i].content)
	}))
	defer site.Close()
	client := harness.Stdio(t, harness.Options{Args: []string{"--allow-host", site.Listener.Addr().String()}}).Connect(t)
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.check(t, client, "fetch_url", "url", site.URL+"/docs/"+strconv.Itoa(i)) })
	}
}

func TestFormatsOfFiles(t *testing.T) {
	t.Parallel()
	var log []byte
	for i := 1; i <= 1_000_000; i++ {
		log = append(strconv.AppendInt(append(log, "entry "...), int64(i), 10), '\n')
	}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	if err := errors.Join(w.WriteHeader(&tar.Header{Name: "docs/b.txt", Mode: 0o644}), w.Close()); err != nil {
		t.Fatal(err)
	}
	csv := sample.File(t, "cp1252-excel.csv")
	cases := []formatCase{
		{name: "gbk", content: sample.File(t, "gbk-notes.txt"), has: []string{"gbk", "guess", "围堰施工记录"}},
		{name: "utf-16", content: sample.File(t, "utf16-powershell.log"), has: []string{"utf-16le", "Pumpe läuft\nEnde"}, lack: []string{"guess"}},
		{name: "cp1252", content: csv, has: []string{"ambiguous", "windows-1252", "only damaged", "Käse;3,50 €"}},
		{name: "encoding given", content: csv, args: harness.Args{"encoding": "cp1251"}, has: []string{"Kдse"}, lack: []string{"guess"}},
		{name: "encoding unknown", content: csv, args: harness.Args{"encoding": "klingon"}, outcome: tools.Invalid},
		{name: "tail", content: log, args: harness.Args{"tail": 2}, has: []string{"\nentry 999999\nentry 1000000\n"}, lack: []string{"entry 999998"}},
		{name: "middle", content: log, args: harness.Args{"offset": 500_000, "limit": 1}, has: []string{"\nentry 500000\n"}, lack: []string{"entry 499999", "entry 500001"}},
		{name: "one long line", content: []byte(strings.Repeat("é", 2_500_000) + "the end"), args: harness.Args{"start_index": 2_499_999}, has: []string{"\néthe end"}},
		{name: "docx", content: sample.Docx(t, sample.Paragraph(`<w:pStyle w:val="Heading1"/>`, "Minutes"), nil), has: []string{"# Minutes"}},
		{name: "xlsx", content: sample.Xlsx(t, `<row><c t="inlineStr"><is><t>north</t></is></c><c><v>12.5</v></c></row>`, nil), has: []string{"north,12.5"}},
		{name: "pdf", content: sample.PDF("Tide table"), has: []string{"--- Page 1 ---\nTide table"}},
		{name: "scan", content: sample.PDF("", ""), args: harness.Args{"offset": 2}, has: []string{"page 2 of 2"}, width: 1212},
		{name: "page", content: sample.PDF("One", "Two"), args: harness.Args{"page": 2}, has: []string{"page 2 of 2"}, width: 1212},
		{name: "page out of range", content: sample.PDF("One"), args: harness.Args{"page": 2}, outcome: tools.Invalid, has: []string{"from 1 to 1"}},
		{name: "form", content: sample.File(t, "form.pdf"), has: []string{"(x) No", "Yes [ ]", "page=N"}},
		{name: "ligature", content: sample.PDFWith([]string{"3 beginbfchar <4c> <0644> <78> <06440627> <4b> <062e> endbfchar"}, "/BaseFont", "/ToUnicode 6 0 R /BaseFont", "LxK"),
			has: []string{"خلال"}},
		{name: "hebrew", content: sample.File(t, "hebrew.pdf"), has: []string{"\nמחיר הספר 45\n"}},
		{name: "notebook", content: sample.File(t, "plot-output.ipynb"), has: []string{"[image/png left out]"}},
		{name: "doc", content: sample.File(t, "terms.doc"), has: []string{"Цена 45 €", "10^6 of H_2O within ~~60~~14", "| P-40 | | 40 |"}},
		{name: "xls", content: sample.File(t, "costs.xls"), has: []string{"12.5 kg,-€3.25,7.5%,2024-02-01,~~80~~"}},
		{name: "odt", content: sample.File(t, "terms.odt"), has: []string{"10^6 of H_2O within ~~60~~14", "~~No refunds~~", "by the buyer today", "1. Drive", "| P-40 | | 40 |"}},
		{name: "rtf", content: []byte(`{\rtf1\ansi\ansicpg1251 \'d6\'e5\'ed\'e0 {\strike 60}14\par}`), has: []string{"Цена ~~60~~14"}},
		{name: "zip", content: sample.Zip(t, sample.Parts{"docs/a.txt": "abc"}), has: []string{"listing", "docs/a.txt"}},
		{name: "tar.gz", content: sample.Gzip(t, packed.Bytes()), has: []string{"listing", " docs/b.txt"}},
		{name: "picture", content: sample.PNG(t, sample.Flag(2000, 100)), width: 1568},
		{name: "binary", content: append([]byte("\x7fELF"), make([]byte, 996)...), outcome: tools.Failed, has: []string{"ELF", "1000 bytes"}},
		{name: "zip bomb", content: sample.Docx(t, strings.Repeat(" ", 20<<20), nil), outcome: tools.Limit, limit: "memory", has: []string{"zip bomb"}},
		{name: "image bomb", content: sample.PNGBomb(t), outcome: tools.Limit, limit: "memory", has: []string{"50000"}},
	}
	root := t.TempDir()
	client := harness.Stdio(t, harness.Options{Args: []string{root}}).Connect(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(root, "sample")
			if err := os.WriteFile(path, c.content, 0o600); err != nil {
				t.Fatal(err)
			}
			c.check(t, client, "read_file", "path", path)
		})
	}
}
