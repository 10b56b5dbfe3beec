package office

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"cofferdam/fixtures/sample"
)

func run(properties, text string) string {
	return "<w:r><w:rPr>" + properties + "</w:rPr><w:t>" + text + "</w:t></w:r>"
}

func complexField(form, instruction, result string) string {
	return `<w:r><w:fldChar w:fldCharType="begin"><w:ffData>` + form + `</w:ffData></w:fldChar></w:r><w:r><w:instrText>` + instruction +
		`</w:instrText></w:r><w:r><w:fldChar w:fldCharType="separate"/></w:r>` + result + `<w:r><w:fldChar w:fldCharType="end"/></w:r>`
}

func wantParts(t *testing.T, file []byte, parts ...string) {
	t.Helper()
	got, err := textOf(file)
	for _, part := range parts {
		if err != nil || !strings.Contains(got, part) {
			t.Errorf("got %v, and %q is not in:\n%s", err, part, got)
		}
	}
}

func TestWordKeepsMeaning(t *testing.T) {
	const up, down = `<w:vertAlign w:val="superscript"/>`, `<w:vertAlign w:val="subscript"/>`
	plain := func(text string) string { return run("", text) }
	control := func(properties, text string) string {
		return "<w:sdt><w:sdtPr>" + properties + "</w:sdtPr><w:sdtContent>" + plain(text) + "</w:sdtContent></w:sdt>"
	}
	styles := sample.Parts{"word/styles.xml": `<w:styles><w:style w:styleId="Void"><w:rPr><w:strike/></w:rPr></w:style>` +
		`<w:style w:styleId="Old"><w:basedOn w:val="Void"/></w:style></w:styles>`}
	for want, content := range map[string]string{
		"10^-12 m":                  plain("10") + run(up, "-1") + run(up, "2") + plain(" m"),
		"2^(3)4":                    plain("2") + run(up, "3") + plain("4"),
		"H_2O, 1st":                 plain("H") + run(down, "2") + plain("O, 1") + run(up, "st"),
		"m^2":                       plain("m") + run(`<w:position w:val="8"/>`, "2"),
		"~~10^6~~ 5":                run("<w:strike/>", "10") + run("<w:strike/>"+up, "6 ") + plain("5"),
		"~~80~~55":                  run(`<w:rStyle w:val="Old"/>`, "80") + plain("55"),
		"~~void~~ kept":             `<w:pPr><w:pStyle w:val="Old"/></w:pPr><w:r><w:t>void</w:t></w:r>` + run(`<w:strike w:val="0"/>`, " kept"),
		"5 μg ≤ ☑":                  plain("5 ") + run(`<w:rFonts w:ascii="Symbol"/>`, "m") + plain("g ") + `<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>` + run(`<w:rFonts w:ascii="Wingdings"/>`, " \uf0fe"),
		"[symbol: Webdings 0x21]":   `<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>`,
		"[x] yes":                   control(`<w14:checkbox><w14:checked w14:val="1"/></w14:checkbox>`, "☒") + plain(" yes"),
		"[selected: Large] size":    control(`<w:dropDownList/>`, "Large") + plain(" size"),
		"[x][ ]":                    complexField(`<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>`, "FORMCHECKBOX", "") + complexField(`<w:checkBox><w:default w:val="0"/></w:checkBox>`, "FORMCHECKBOX", ""),
		"[selected: b]":             complexField(`<w:ddList><w:result w:val="1"/><w:listEntry w:val="a"/><w:listEntry w:val="b"/></w:ddList>`, "FORMDROPDOWN", ""),
		"[field: 12]":               complexField("", "FORMTEXT", plain("12")),
		"[plan](https://a.example)": complexField("", ` HYPERLINK "https://a.example" `, plain("plan")),
		"yes":                       complexField("", "IF </w:instrText></w:r>"+complexField("", "REF a", plain("7"))+"<w:r><w:instrText>", plain("yes")),
		"1 2 3 4":                   plain("1") + "<x:new/>" + plain("2") + "<x:new>3</x:new>" + plain("4"),
		"1234":                      plain("12") + `<w:bookmarkStart/><w:proofErr/>` + plain("34"),
		"1 [image: pump] 2":         plain("1") + `<w:r><w:drawing><wp:posOffset>9</wp:posOffset><wp:docPr descr="pump"/><pic:cNvPr/><a:blip/></w:drawing></w:r>` + plain("2"),
		"1 [formula left out]":      plain("1") + `<w:r><w:object><o:OLEObject ProgID="Equation.3"/></w:object></w:r>`,
		"(かん)漢":                     `<w:r><w:ruby><w:rubyPr/><w:rt>` + plain("かん") + `</w:rt><w:rubyBase>` + plain("漢") + `</w:rubyBase></w:ruby></w:r>`,

		"[empty field, with the hint: Your name]":  control("<w:showingPlcHdr/>", "Your name"),
		`[formula in Word's EQ notation: \f(1,4)]`: complexField("", `EQ \f(1,4)`, ""),
	} {
		wantText(t, sample.Docx(t, "<w:p>"+content+"</w:p>", styles), want+"\n")
	}
}

func TestWhatWordDoesNotShowIsNoted(t *testing.T) {
	cell := func(properties, text string) string {
		return "<w:tc><w:tcPr>" + properties + "</w:tcPr>" + sample.Paragraph("", text) + "</w:tc>"
	}
	file := sample.Docx(t, "<w:p>"+run("<w:vanish/>", "secret")+"</w:p><w:tbl><w:tr>"+cell(`<w:vMerge w:val="restart"/>`, "North")+cell("", "1")+
		"</w:tr><w:tr>"+cell("<w:vMerge/>", "")+cell("", "2")+"</w:tr><w:tr><w:trPr><w:del/></w:trPr>"+cell("", "gone")+"</w:tr></w:tbl>", nil)
	wantText(t, file, "| North | 1 |\n| --- | --- |\n| North | 2 |\n")
	f, _ := Open(bytes.NewReader(file), int64(len(file)))
	if f.WriteText(io.Discard); !slices.Equal(f.Notes, []string{noteHidden, noteTracked}) {
		t.Errorf("got the notes %q", f.Notes)
	}
}

func TestSlidesKeepMeaning(t *testing.T) {
	shape := func(properties, paragraphs string) string {
		return "<p:sp><p:nvSpPr>" + properties + "</p:nvSpPr><p:txBody>" + paragraphs + "</p:txBody></p:sp>"
	}
	p := func(properties, text string) string {
		return "<a:p>" + properties + "<a:r><a:t>" + text + "</a:t></a:r></a:p>"
	}
	const lettered = `<a:pPr><a:buAutoNum type="alphaLcParenR" startAt="2"/></a:pPr>`
	point := func(id, text string) string {
		return `<dgm:pt modelId="` + id + `"><dgm:t>` + p("", text) + "</dgm:t></dgm:pt>"
	}
	wantText(t, sample.Zip(t, sample.Parts{
		"ppt/presentation.xml":            `<p:presentation><p:sldId r:id="a"/></p:presentation>`,
		"ppt/_rels/presentation.xml.rels": links("a slide 1.xml"),
		"ppt/_rels/1.xml.rels":            links("d diagramData d.xml", "c comments c.xml"),
		"ppt/c.xml":                       "<p:cmLst><p:cm><p:text>Check</p:text></p:cm></p:cmLst>",
		"ppt/d.xml":                       "<dgm:dataModel>" + point("2", "Crew") + point("1", "Chief") + `<dgm:cxn srcId="1" destId="2"/></dgm:dataModel>`,
		"ppt/1.xml": `<p:sld show="0">` + shape(`<p:cNvPr id="1"/><p:ph idx="1"/>`, p("", "Dig")+p(`<a:pPr lvl="1"/>`, "deep")) +
			shape(`<p:cNvPr id="2"/>`, p(lettered, "Fill")+p(lettered, "Seal")) + shape(`<p:cNvPr id="3" hidden="1"/>`, p("", "unseen")) +
			shape(`<p:cNvPr id="4"/>`, `<a:p><a:r><a:rPr strike="sngStrike"/><a:t>9</a:t></a:r><a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>3</a:t></a:r></a:p>`) +
			`<p:pic><p:cNvPr descr="site"/><a:blip/></p:pic><dgm:relIds r:dm="d"/>` +
			`<p:cxnSp><a:stCxn id="1"/><a:endCxn id="2"/><a:tailEnd type="arrow"/></p:cxnSp></p:sld>`,
	}), "## Slide 1 (hidden)\n\n- Dig\n   - deep\nb) Fill\nc) Seal\n\n~~9~~10^3\n\n[image: site]\n\n[diagram]\n- Chief\n   - Crew\n\n"+
		"[connector: Dig → Fill]\n\n[comment: Check]\n")
}

func TestNumbersKeepTheirUnits(t *testing.T) {
	const accounting = `_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)`
	for _, c := range [][3]string{
		{`"$"#,##0.00`, "1234.567", "$1234.567"},
		{`#,##0.00\ [$€-407];[Red]\-#,##0.00\ [$€-407]`, "-3.5", "-3.5 €"},
		{`[$CHF]\ 0`, "7", "CHF 7"},
		{accounting, "-12", "-$12"},
		{accounting, "0", "$0"},
		{`0;[Red]0`, "-4", "-4"},
		{`0.0,,"M"`, "1234567", "1.234567M"},
		{`[>=1000000]0.0,,"M";[>=1000]0.0,"k";0`, "2500", "2.5k"},
		{`0"%"`, "5", "5%"},
		{`0.0%`, "-0.075", "-7.5%"},
		{`General" m/s"`, "3.5", "3.5 m/s"},
		{`0.0 m`, "2", "2 m"},
		{`0.00E+00`, "12345", "12345"},
		{`# ?/4" in"`, "1.25", "1.25 in"},
		{`000\-00\-0000`, "12345678", "012-34-5678"},
		{`#,##0`, "1234567", "1234567"},
		{`"Yes";;"No"`, "0", "0 (shown as No)"},
		{`mm:ss.00`, "0.000717592592592593", "00:01:02"},
		{`mm:ss.00`, "0.000720486111111111", "00:01:02.25"},
		{`[$-409]d\-mmm\-yy;@`, "45323", "2024-02-01"},
		{`yyyy"年"m"月"`, "45323", "2024-02-01"},
		{`@`, "12", "12"},
	} {
		if got := parseNumberFormat(c[0]).show(c[1], false); got != c[2] {
			t.Errorf("%s in the format %s gave %q, want %q", c[1], c[0], got, c[2])
		}
	}
}

func TestSheetsKeepMeaning(t *testing.T) {
	const sheet = "Sheet1"
	book := excelize.NewFile()
	book.SetCellRichText(sheet, "A2", []excelize.RichTextRun{{Text: "10"}, {Text: "6", Font: &excelize.Font{VertAlign: "superscript"}}})
	book.SetSheetRow(sheet, "A3", &[]any{80, "ü", 3})
	struck, _ := book.NewStyle(&excelize.Style{Font: &excelize.Font{Strike: true}})
	ticks, _ := book.NewStyle(&excelize.Style{Font: &excelize.Font{Family: "Wingdings"}})
	book.SetCellStyle(sheet, "A3", "A3", struck)
	book.SetCellStyle(sheet, "B3", "B3", ticks)
	book.SetRowVisible(sheet, 3, false)
	book.SetColVisible(sheet, "C", false)
	book.MergeCell(sheet, "A2", "B2")
	book.SetCellHyperLink(sheet, "A2", "https://example.com/", "External")
	book.AddComment(sheet, excelize.Comment{Cell: "A3", Text: "Was 90"})
	book.AddChart(sheet, "E1", &excelize.Chart{Type: excelize.Pie, Series: []excelize.ChartSeries{{Values: "Sheet1!$A$3:$C$3"}}})
	file, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	wantParts(t, file.Bytes(), "[hidden columns: C]\n10^6\n~~80~~,✓,3,[hidden row]\n\n[the rows above: 2-3]\n[merged cells: A2:B2]\n"+
		"[link in A2: https://example.com/]\n[comment on A3: Was 90]\n\n[pie chart")

	// XlsxWriter saves a zero for each formula, and asks for all to be calculated on opening.
	const rows = `<row><c><f t="shared">B1*2</f><v>0</v></c><c><f t="shared"/><v>0</v></c></row>`
	wantText(t, sample.Xlsx(t, rows, nil), "## Sheet: Data\n0,0\n")
	wantParts(t, sample.Xlsx(t, rows, sample.Parts{"xl/workbook.xml": `<workbook><sheet/><calcPr fullCalcOnLoad="1"/></workbook>`}), `=B1*2,"=[the formula`)
}
