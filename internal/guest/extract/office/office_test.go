package office

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"cofferdam/fixtures/sample"
)

func textOf(file []byte) (string, error) {
	f, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = f.WriteText(&text)
	return text.String(), err
}

func wantText(t *testing.T, file []byte, want string) {
	t.Helper()
	if got, err := textOf(file); got != want || err != nil {
		t.Errorf("got %v:\n%s\nwant:\n%s", err, got, want)
	}
}

func links(kindsAndTargets ...string) string {
	var s strings.Builder
	for _, pair := range kindsAndTargets {
		id, rest, _ := strings.Cut(pair, " ")
		kind, target, _ := strings.Cut(rest, " ")
		mode := ""
		if kind == "hyperlink" {
			mode = "External"
		}
		s.WriteString(`<Relationship Id="` + id + `" Type="x/` + kind + `" Target="` + target + `" TargetMode="` + mode + `"/>`)
	}
	return "<Relationships>" + s.String() + "</Relationships>"
}

func TestDocx(t *testing.T) {
	p := sample.Paragraph
	item := func(list, level, text string) string {
		return p(`<w:numPr><w:ilvl w:val="`+level+`"/><w:numId w:val="`+list+`"/></w:numPr>`, text)
	}
	body := p(`<w:pStyle w:val="berschrift2"/>`, "Works") +
		`<w:p><w:pPr><w:tabs><w:tab/></w:tabs><w:rPr><w:vanish/></w:rPr></w:pPr><w:r><w:t>Dry by </w:t></w:r>` +
		`<w:del><w:r><w:delText>May</w:delText></w:r></w:del><w:ins><w:r><w:t>June</w:t><w:tab/></w:r></w:ins>` +
		`<w:r><w:rPr><w:vanish/></w:rPr><w:t>HIDDEN</w:t></w:r><w:r><w:instrText>PAGE</w:instrText></w:r>` +
		`<w:hyperlink r:id="a"><w:r><w:t>plan</w:t></w:r></w:hyperlink><w:r><w:footnoteReference w:id="2"/></w:r></w:p><w:p/>` +
		item("1", "0", "Piles") + item("1", "1", "drive") + item("1", "1", "seal") + item("1", "0", "Pumps") + item("1", "1", "hire") +
		item("2", "0", "Again") + p(`<w:pStyle w:val="Dot"/>`, "loose") +
		`<w:tbl><w:tr><w:tc><w:tcPr><w:gridSpan w:val="2"/></w:tcPr>` + p("", "wide") + `</w:tc><w:tc>` + p("", "c") + `</w:tc></w:tr>` +
		`<w:tr><w:tc>` + p("", "a|1") + p("", "more") + `</w:tc><w:tc>` + p("", "b") + `</w:tc><w:tc><w:p/></w:tc></w:tr></w:tbl>`
	wantText(t, sample.Docx(t, body, sample.Parts{
		"word/_rels/document.xml.rels": links("a hyperlink https://example.com/plan", "b footnotes footnotes.xml", "c header h.xml", "d header h.xml"),
		"word/footnotes.xml":           `<w:footnotes><w:footnote w:id="0"><w:p/></w:footnote><w:footnote w:id="2">` + p("", "If dry.") + `</w:footnote></w:footnotes>`,
		"word/h.xml":                   "<w:hdr>" + p("", "Draft") + "</w:hdr>",
		"word/styles.xml": `<w:styles><w:style w:styleId="berschrift2"><w:name w:val="heading 2"/><w:basedOn w:val="berschrift2"/></w:style>` +
			`<w:style w:styleId="Dot"><w:pPr><w:numPr><w:numId w:val="9"/></w:numPr></w:pPr></w:style></w:styles>`,
		"word/numbering.xml": `<w:numbering><w:abstractNum w:abstractNumId="0">` +
			`<w:lvl w:ilvl="0"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl>` +
			`<w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="lowerRoman"/><w:lvlText w:val="%1(%2)"/></w:lvl></w:abstractNum>` +
			`<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>` +
			`<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride></w:num></w:numbering>`,
	}), "## Works\n\nDry by June\t[plan](https://example.com/plan)[^footnote-2]\n\n"+
		"1. Piles\n   1(i) drive\n   1(ii) seal\n2. Pumps\n   2(i) hire\n7. Again\n- loose\n\n"+
		"| wide | ← | c |\n| --- | --- | --- |\n| a\\|1<br>more | b | |\n\n[^footnote-2]: If dry.\n\n[page header: Draft]\n")
}

func TestPptx(t *testing.T) {
	text := func(s string) string { return "<p:sp><a:p><a:r><a:t>" + s + "</a:t></a:r></a:p></p:sp>" }
	wantText(t, sample.Zip(t, sample.Parts{
		"ppt/presentation.xml":            `<p:presentation><p:sldId id="9" r:id="b"/><p:sldId id="8" r:id="a"/><p14:sldId id="9"/></p:presentation>`,
		"ppt/_rels/presentation.xml.rels": links("a slide slides/1.xml", "b slide /ppt/slides/2.xml"),
		"ppt/slides/2.xml":                "<p:sld>" + text("Opening") + text("Why dry") + "</p:sld>",
		"ppt/slides/1.xml":                "<p:sld>" + text("Close") + "</p:sld>",
		"ppt/slides/_rels/1.xml.rels":     links("n notesSlide ../notes/1.xml"),
		"ppt/notes/1.xml":                 "<p:notes>" + text("Thank them") + `<a:p><a:fld type="slidenum"><a:t>2</a:t></a:fld></a:p></p:notes>`,
	}), "## Slide 1\n\nOpening\n\nWhy dry\n\n## Slide 2\n\nClose\n\nNotes: Thank them\n")
}

// The workbook is written by another implementation of the format.
func TestXlsx(t *testing.T) {
	for _, from1904 := range []bool{false, true} {
		book := excelize.NewFile()
		book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &from1904})
		set := func(cell string, value any, format string) {
			book.SetCellValue("Sheet1", cell, value)
			if format != "" {
				style, _ := book.NewStyle(&excelize.Style{CustomNumFmt: &format})
				book.SetCellStyle("Sheet1", cell, cell, style)
			}
		}
		tenth := 0.1
		set("A1", "Sales, \"net\"\nof tax", "")
		set("A4", time.Date(2024, 2, 1, 0, 0, 0, 0, time.UTC), "dd/mm/yy")
		set("B4", time.Date(2024, 2, 1, 13, 30, 5, 0, time.UTC), "")
		set("D4", 1234567.891, `#,##0.00 "days";[Red]-0`)
		set("E4", tenth+0.2, "")
		set("A5", 0.075, "0.0%")
		set("B5", 501, "00000")
		set("C5", true, "")
		set("D5", 0.75, "h:mm AM/PM")
		set("E5", 1.5, "[h]:mm")
		book.SetCellFormula("Sheet1", "F5", "SUM(D4:E4)")
		book.NewSheet("Old")
		book.SetCellValue("Old", "B1", "größer")
		book.SetSheetVisible("Old", false)
		file, err := book.WriteToBuffer()
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, file.Bytes(), "## Sheet: Sheet1\n\"Sales, \"\"net\"\"\nof tax\"\n\n"+
			"2024-02-01,2024-02-01 13:30:05,,1234567.891 days,0.3\n7.5%,00501,TRUE,18:00:00,36:00:00,=SUM(D4:E4)\n\n## Sheet: Old (hidden)\n,größer\n")
	}
}

func TestFarCellsCostLittle(t *testing.T) {
	wantText(t, sample.Xlsx(t, `<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>`, nil),
		"## Sheet: Data\n1\n\n"+strings.Repeat(",", sheetColumns-1)+"2\n")
}

func TestDamageIsNamed(t *testing.T) {
	whole := sample.Docx(t, sample.Paragraph("", "text"), nil)
	for want, file := range map[string][]byte{
		"cut short":         whole[:len(whole)-30],
		"cannot be read":    sample.Zip(t, sample.Parts{"word/document.xml": "<w:document><w:p>"}),
		"entity &lol;":      sample.Docx(t, `<!DOCTYPE a [<!ENTITY lol "lol">]>`+sample.Paragraph("", "&lol;"), nil),
		"nested too deeply": sample.Docx(t, "<w:p>"+strings.Repeat("<w:r>", 100_000), nil),
		`string "4"`:        sample.Xlsx(t, `<row><c t="s"><v>4</v></c></row>`, nil),
		"is missing":        sample.Zip(t, sample.Parts{"xl/workbook.xml": `<workbook><sheet name="a"/></workbook>`}),
	} {
		if _, err := textOf(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPartsThatAreReadAgainCountAgain(t *testing.T) {
	file := sample.Xlsx(t, "", sample.Parts{"xl/workbook.xml": `<workbook><sheet r:id="a"/><sheet r:id="a"/></workbook>`,
		"xl/_rels/workbook.xml.rels": links("a worksheet worksheets/sheet1.xml"), "xl/worksheets/sheet1.xml": strings.Repeat(" ", 1000)})
	for room, want := range map[uint64]error{2500: nil, 1500: ErrTooLarge} {
		f, err := Open(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			t.Fatal(err)
		}
		f.unpacked = maxUnpacked - room
		if err := f.WriteText(io.Discard); !errors.Is(err, want) {
			t.Errorf("with room for %d bytes, got %v", room, err)
		}
	}
}

func TestElementsInAnyOrderGiveTextOrNameTheDamage(t *testing.T) {
	names := strings.Fields("p pPr r rPr t vanish hyperlink tbl tr tc gridSpan gridBefore txbxContent numId ilvl pStyle " +
		"sdt sdtPr checkbox fldChar fldSimple instrText oMath sSup nary sym drawing cNvPr chart vMerge del strike position " +
		"style name abstractNum num abstractNumId lvl lvlOverride lvlText start row c v f is si cellXfs xf numFmt")
	values := []string{"", "0", "1", "-1", "99999999999", "1e300", "s", "B2", "%1", "[h", "yy\\"}
	random := rand.New(rand.NewPCG(1, 2))
	var soup func(depth int) string
	soup = func(depth int) (s string) {
		for range random.IntN(depth + 1) {
			name, value := names[random.IntN(len(names))], values[random.IntN(len(values))]
			s += "<" + name
			for _, key := range []string{"val", "r", "s", "t", "ilvl", "numId", "abstractNumId", "formatCode"} {
				s += " " + key + `="` + value + `"`
			}
			s += ">" + value + soup(depth-1) + "</" + name + ">"
		}
		return s
	}
	for range 100 {
		for _, file := range [][]byte{
			sample.Docx(t, "<p>"+soup(5)+"</p><tbl><tr><tc>"+soup(5)+"</tc></tr></tbl>", sample.Parts{"word/styles.xml": soup(5), "word/numbering.xml": soup(5)}),
			sample.Xlsx(t, "<row>"+soup(5)+"</row>", sample.Parts{"xl/styles.xml": soup(5), "xl/sharedStrings.xml": soup(5)}),
		} {
			if _, err := textOf(file); err != nil && !strings.Contains(err.Error(), "damaged") {
				t.Fatal(err)
			}
		}
	}
}
