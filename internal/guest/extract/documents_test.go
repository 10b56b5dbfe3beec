package extract

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestReportedMisreads(t *testing.T) {
	for name, want := range map[string]string{
		"superscript.docx": "Limit: 10^6 cells.\n",
		"fraction.docx":    "Each heir gets $\\frac{1}{4}$ of it.\n",
		"struck.docx":      "Pay within ~~60~~14 days.\n\nDeposit ~~none~~ required.\n",
		"levels.pptx":      "## Slide 1\n\n- Keep\n   - Depot A\n- Close\n   - Depot B\n- [the plan](https://example.com/plan)\n",
		"hebrew.pdf":       "--- Page 1 ---\nמחיר הספר 45\n",
	} {
		if got := accept(t, sample.File(t, name), wire.Extract{}).Text; got != want {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}

const meaningful = "Limit 10^6 of H_2O within ~~60~~14 days"

func TestDocumentsThatPandocWrites(t *testing.T) {
	const source = "---\ntitle: Works\n---\n\n# Terms\n\nLimit 10^6^ of H~2~O within ~~60~~14 days[^1], see [the plan](https://example.com/plan).\n\n" +
		"1. Drive\n2. Größe Цена\n\n| Pump | Rate |\n|---|---|\n| P-40 | 40 |\n\n[^1]: If dry.\n\n"
	const formulas = `$\frac{a+1}{4}$ $\sqrt[3]{x^2}$ $\sum_{i=1}^{n} k$ $\begin{pmatrix}1&2\\3&4\end{pmatrix}$`
	inOffice := []string{`$\frac{a+1}{4}$`, `$\sqrt[3]{x^2}$`, `$∑_{i=1}^n {k}$`, `$(\begin{matrix}1 & 2 \\ 3 & 4\end{matrix})$`}
	for format, more := range map[string][]string{
		"docx": append(inOffice, "# Terms", "2. Größe"), "pptx": append(inOffice, "2. Größe"),
		"odt": {`\frac{a`, "# Terms", "2. Größe"}, "epub": {`\frac{a`, "[book: Works]", "# Terms", "2. Größe"}, "rtf": nil,
	} {
		t.Run(format, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file."+format)
			args := []string{"--standalone", "--output", path}
			if format == "epub" {
				args = append(args, "--mathml")
			}
			doc := accept(t, made(t, path, source+formulas, "pandoc", args...), wire.Extract{})
			wantIn(t, doc.Text, append(more, meaningful, "[the plan](https://example.com/plan)", "Größe Цена", "| P-40 | 40 |", "If dry.")...)
			if doc.Format != format {
				t.Errorf("it was taken for %s", doc.Format)
			}
		})
	}
}

func TestNumbersThatPandocWritesStayApart(t *testing.T) {
	const source = "Pay 20[^a] now.\n\n7. seven\n8. eight\n\nc) third\nd) fourth\n\n[^a]: Net.\n"
	for format, want := range map[string]string{"epub": "Pay 20[^1] now.", "pptx": "8. eight\nc) third\nd) fourth"} {
		path := filepath.Join(t.TempDir(), "file."+format)
		wantIn(t, accept(t, made(t, path, source, "pandoc", "--output", path), wire.Extract{}).Text, want)
	}
}

// made runs a program, and returns the file that it writes at path.
func made(t *testing.T, path, stdin, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	said, err := cmd.CombinedOutput()
	file, readErr := os.ReadFile(path)
	if err != nil || readErr != nil {
		t.Fatalf("%s: %v, %v\n%s", program, err, readErr, said)
	}
	return file
}

// fromLibreOffice is what must be read in each file that LibreOffice makes of
// terms.fodt, costs.fods and talk.fodp: in its text, or in its notes.
var fromLibreOffice = func() map[string][]string {
	terms := []string{meaningful, "~~No refunds~~", "Signed by the buyer today", "If dry.", "Цена 45 €", "[the plan](https://example.com/plan)"}
	whole := append([]string{"# Terms", "Too little", "In a box", "1. Drive\n", "\n   - Seal\n2. [the plan]", "| P-40 | | 40 |"}, terms...)
	costs := []string{"## Sheet: Costs\n" + meaningful, "12.5 kg,-", ",7.5%,2024-02-01,~~80~~\nOld,[hidden row]\n42\n", "[merged cells: A1:B1]", "[comment on A4: A guess]"}
	talk := []string{"## Slide 1\n\n" + meaningful, "1. Drive\n   - Seal\n2. [the plan](https://example.com/plan)", "chart: Flow]",
		"| | Litres |\n| --- | --- |\n| North | 40 |\n| South | 90.5 |", "Notes: Thank them"}
	return map[string][]string{
		"terms.docx": whole, "terms.odt": whole, "terms.rtf": append([]string{"[text box:]\n\nIn a box", "[comment:]\n\nToo little", "1. Drive", "| Pump | Rate |"}, terms...),
		"terms.doc":  append([]string{"# Terms", "Too little", "In a box", "1. Drive\n   - Seal\n2. [the plan]", "| Pump | ← | Rate |", "| P-40 | | 40 |"}, terms...),
		"terms.pdf":  {"Limit 10^6 of H_2O", "שלום 45 עולם, מחיר 12.50 שקל (כולל מס) של", "raised or lowered"},
		"costs.xlsx": append([]string{"-€3.25"}, costs...), "costs.xls": append([]string{"-€3.25"}, costs...), "costs.ods": append([]string{"-3.25 EUR"}, costs...),
		"talk.pptx": talk, "talk.odp": talk,
	}
}()

func checkFromLibreOffice(t *testing.T, name string, file []byte) {
	t.Helper()
	doc := accept(t, file, wire.Extract{})
	wantIn(t, doc.Text+strings.Join(doc.Notes, " "), fromLibreOffice[name]...)
	if strings.Contains(doc.Text, "SECRET") && !strings.Contains(strings.Join(doc.Notes, " "), "hidden") || "."+doc.Format != filepath.Ext(name) {
		t.Errorf("got %s:\n%s", doc.Format, doc.Text)
	}
}

func TestSavedDocumentsFromLibreOffice(t *testing.T) {
	for _, name := range []string{"terms.odt", "terms.rtf", "terms.doc", "costs.xls", "costs.ods", "talk.odp", "talk.pptx"} {
		t.Run(name, func(t *testing.T) { checkFromLibreOffice(t, name, sample.File(t, name)) })
	}
}

func TestRTFInAnotherCodePage(t *testing.T) {
	const file = `{\rtf1\ansi\ansicpg1251{\fonttbl{\f0 A;}{\f1\fcharset161 B;}}\f0 \'d6\'e5\'ed\'e0 {\f1 \'e1}\'e0 {\striked1 60}14 10{\up6 3}\par}`
	wantIn(t, accept(t, []byte(file), wire.Extract{}).Text, "Цена αа ~~60~~14 10^3")
	wantIn(t, accept(t, []byte(file), wire.Extract{Encoding: "utf-8"}).Text, file)
}

func TestNotebooks(t *testing.T) {
	plot := sample.File(t, "plot-output.ipynb")
	for _, job := range []wire.Extract{{}, response("application/json", "")} {
		if doc := accept(t, plot, job); len(doc.Text) > 1000 || !strings.Contains(doc.Text, "[image/png left out]") {
			t.Errorf("got %.2000s", doc.Text)
		}
	}
	file := `{"cells": [{"cell_type": "markdown", "source": ["# Tides\n", "![a](data:image/png;base64,` + strings.Repeat("A", 99) + `)"]},
		{"cell_type": "code", "execution_count": 4, "source": "1/0", "outputs": [{"name": "stderr", "text": ["1%\r99%\n"]},
		{"data": {"text/html": "10<sup>6</sup>", "text/plain": "<HTML>"}}, {"ename": "Zero", "evalue": "no", "traceback": ["\u001b[31mline 1"]}]}],
		"metadata": {"language_info": {"name": "python"}}, "nbformat": 4}`
	want := "--- Cell 1 (markdown) ---\n# Tides\n![a]([image/png left out])\n\n--- Cell 2 (code, run as 4) ---\n```python\n1/0\n```\n" +
		"Output (stderr):\n```\n99%\n```\nOutput:\n10^6\nError: Zero: no\n```\nline 1\n```\n"
	if got := accept(t, []byte(file), wire.Extract{}).Text; got != want {
		t.Errorf("got:\n%s", got)
	}
	wantIn(t, accept(t, []byte(file), wire.Extract{Encoding: "utf-8"}).Text, file)
	wantIn(t, accept(t, []byte(`{"cells": [1, 2]}`), wire.Extract{}).Text, `{"cells": [1, 2]}`)
	wantNote(t, accept(t, []byte(file[:90]), wire.Extract{Name: "a.ipynb"}), "not a whole notebook")
}

func TestArchivesAreListed(t *testing.T) {
	var plain bytes.Buffer
	w := tar.NewWriter(&plain)
	w.WriteHeader(&tar.Header{Name: "docs/a.txt", Size: 3, Mode: 0o644, Uname: "forged\nline"})
	w.Write([]byte("abc"))
	w.WriteHeader(&tar.Header{Name: "two\nlines", Typeflag: tar.TypeSymlink, Linkname: "../b"})
	w.Close()
	files := [][]byte{plain.Bytes(), sample.Gzip(t, plain.Bytes()), sample.Zip(t, sample.Parts{"docs/a.txt": "abc", "two\nlines": ""})}
	for _, name := range []string{"a.tar.bz2", "a.tar.xz", "a.tar.zst", "a.7z"} {
		path := filepath.Join(t.TempDir(), name)
		files = append(files, made(t, path, plain.String(), "bsdtar", "-caf", path, "@-"))
	}
	for _, file := range files {
		doc := accept(t, file, wire.Extract{})
		if wantIn(t, doc.Text, " 3 ", " docs/a.txt\n", `two\nlines`); doc.TotalLines != 2 {
			t.Errorf("got:\n%s", doc.Text)
		}
	}
	wantNote(t, accept(t, plain.Bytes()[:1100], wire.Extract{}), "cut short")
}

func TestAMissingConverterIsNamedWithTheCure(t *testing.T) {
	_, noProgram := output(t.Context(), nil, "no-such-converter")
	_, noModule := output(t.Context(), nil, "python3", "-I", "-S", "-c", xlsToXlsx)
	wantIn(t, refusal(noProgram).Refusal, "no-such-converter", "cofferdam image build --force")
	wantIn(t, refusal(noModule).Refusal, "module xlrd", "cofferdam image build --force")
}

func TestRTFThatPandocWouldMisread(t *testing.T) {
	const fonts = `{\rtf1\ansi\deff0{\fonttbl{\f0 A;}{\f1\fcharset2\fprq2{\*\panose 0505}Symbol;}{\f2\fcharset2 Wingdings;}}`
	for body, want := range map[string]string{
		`5 {\f1 m}g \f1\'b3\plain  4 {\f2\u-3842?}`:                                            "5 μg ≥ 4 ☑",
		`5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1\fs24}}g`:             "5 μg",
		`{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\ffres1\ffdefres0}}}{\fldrslt}} Smoker`: "[x] Smoker",
		`{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\ffres25\ffdefres0}}}{\fldrslt}} Ill`:   "[ ] Ill",
		`{\header\pard Draft 7\par}Body`:                                                       "Body\n\n[page header:]\n\nDraft 7",
		`{\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt\pard Net 30\par}}}Body`:                   "[text box:]\n\nNet 30",
		`\trowd\cellx99\intbl\itap2 12\nestcell 34\nestcell{\nonesttables\par}\cell\row`:       "12; 34",
	} {
		wantIn(t, accept(t, []byte(fonts+body+`\par}`), wire.Extract{}).Text, want)
	}
}

func TestOpenDocumentText(t *testing.T) {
	const styles = `<s><list-style name="L"><list-level-style-number level="1" num-format="1" num-suffix="." start-value="4"/>
		<list-level-style-number level="2" num-format="a" num-prefix="(" num-suffix=")"/></list-style>
		<outline-style><outline-level-style level="1" num-format="I"/><outline-level-style level="2" num-format="1" display-levels="2"/></outline-style>
		<master-page><header><p>Draft 7</p></header></master-page></s>`
	row := func(cells ...string) string {
		return "<table-row><table-cell>" + strings.Join(cells, "</table-cell><table-cell>") + "</table-cell></table-row>"
	}
	item := func(content string) string { return "<list-item>" + content + "</list-item>" }
	inner := "<table>" + row("<p>12</p>", "<p>34</p>") + row("<p>56</p>", "<table>"+row("<p>7</p>")+"</table>") + "</table>"
	for body, want := range map[string]string{
		"<table>" + row("<p>Site</p>", "<p>Rates</p>") + row("<p>North</p>", "<p>In €</p>"+inner) + "</table>": "| North | In €<br>12; 34<br>56; 7 |",
		`<h outline-level="1">Scope</h><h outline-level="2">Pumps</h>`:                                         "# I Scope\n\n## I.1 Pumps",
		`<list style-name="L">` + item("<p>Dig</p><list>"+item("<p>deep</p>")+"</list>") + `</list><p>Then</p>` +
			`<list style-name="L" continue-numbering="true">` + item("<p>Fill</p>") + `</list><list style-name="L">` + item("<p>Anew</p>") + "</list>": "4. Dig\n   (a) deep\n\nThen\n\n5. Fill\n4. Anew",
		`<tracked-changes><changed-region><p>60</p></changed-region></tracked-changes><p>1<change/>4 days</p>`: "14 days\n\n[page header: Draft 7]",
		`<section display="none"><p>Old</p></section><p>Table <sequence>2</sequence>: new</p>`:                 "Table 2: new",
		`<p><fieldmark type="FORMCHECKBOX"><param name="Checkbox_Checked" value="true"/></fieldmark>Paid</p>`:  "[x] Paid",
	} {
		text := accept(t, sample.Zip(t, sample.Parts{
			"mimetype": "application/vnd.oasis.opendocument.text", "styles.xml": styles, "content.xml": "<d><body><text>" + body + "</text></body></d>",
		}), wire.Extract{}).Text
		if wantIn(t, text, want); strings.Contains(text, "60") || strings.Contains(text, "Old") {
			t.Errorf("got %q", text)
		}
	}
}
