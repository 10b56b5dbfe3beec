package extract

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestPDFPagesAreMarked(t *testing.T) {
	doc := accept(t, sample.PDF("Pump      Litres\nP-40      40\nP-90      90", "", "The end"), wire.Extract{})
	want := "--- Page 1 --- Pump Litres P-40 40 P-90 90 --- Page 2 --- (no text; for a picture of this page, read with offset=6 and limit=1) --- Page 3 --- The end"
	if strings.Join(strings.Fields(doc.Text), " ") != want || doc.Format != formatPDF || doc.TotalLines != 10 {
		t.Errorf("got %d lines of %s:\n%s", doc.TotalLines, doc.Format, doc.Text)
	}
	wantNote(t, doc, "no text that can be read: 2.")
}

func TestPDFColumnsAreReadInOrder(t *testing.T) {
	var page strings.Builder
	for i := range 12 {
		fmt.Fprintf(&page, "the left column has line %02d of its text            the right column has line %02d of its text\n", i, i)
	}
	text := accept(t, sample.PDF("Title", page.String(), "Last"), wire.Extract{}).Text
	wantIn(t, text, "left column has line 00 of its text\nthe left column has line 01", "--- Page 3 ---\nLast")
}

func TestDamagedAndLockedPDFsAreRefused(t *testing.T) {
	refuse(t, sample.PDF("cut off")[:60], wire.Extract{}, "", "damaged")
	key := strings.Repeat("ab", 32)
	locked := strings.Replace(string(sample.PDF("secret")), "/Root 1 0 R",
		"/Root 1 0 R /ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <"+key+"> /U <"+key+"> >>", 1)
	refuse(t, []byte(locked), wire.Extract{}, "", "password")
}

func TestScannedPagesComeBackAsPictures(t *testing.T) {
	scanned, mixed := sample.PDF("", "", ""), sample.PDF("Words", "")
	stamped := append(sample.PDF("Scanned with an app"), "% /Width 2480\n"...)
	fetch := func(fragment string) wire.Extract { return wire.Extract{Page: &wire.Page{Fragment: fragment}} }
	for _, c := range []struct {
		file []byte
		job  wire.Extract
		note string
	}{
		{scanned, wire.Extract{}, "page 1 of 3 as a picture. For the next, call again with offset=2."},
		{scanned, wire.Extract{Offset: 2}, "page 2 of 3"},
		{scanned, wire.Extract{Tail: 1}, "page 3 of 3"},
		{scanned, fetch("page=2"), "page 2 of 3 as a picture. For the next, add #page=3"},
		{sample.PDF(make([]string, 500)...), wire.Extract{Offset: 7, MaxChars: 1000}, "page 7 of 500"},
		{mixed, wire.Extract{Offset: 4, Limit: 1}, "page 2 as a picture"},
		{mixed, fetch("page=2"), "page 2 as a picture"},
		{stamped, wire.Extract{}, "page 1 of 1"},
	} {
		doc := accept(t, c.file, c.job)
		if wantNote(t, doc, c.note); doc.Picture == nil || doc.Picture.MIME != "image/jpeg" {
			t.Errorf("no picture came with %q", c.note)
		}
	}
	refuse(t, scanned, wire.Extract{Offset: 4}, "", "only 3")
	wantIn(t, accept(t, mixed, wire.Extract{}).Text, "Words", "offset=4 and limit=1")
	wantNote(t, accept(t, scanned, wire.Extract{TextOnly: true}), "can be read: 1-3.")
}

func TestPDFFormsAndComments(t *testing.T) {
	widget := func(name, rest string) string {
		return "<< /Subtype /Widget /Rect [0 0 9 9] /T (" + name + ") " + rest + " >>"
	}
	annotations := widget("Insured", "/FT /Btn /V /Yes /AS /Yes") + widget("Smoker", "/FT /Btn /AS /Off") +
		widget("Name", "/FT /Tx /V (Pump Ltd)") + widget("Phone", "/FT /Tx") + widget("Size", "/FT /Ch /V (l) /Opt [[(l) (Large)]]") +
		widget("Pay", "/FT /Btn /Ff 32768 /AS /Card /AP << /N << /Card null >> >>") +
		"<< /Subtype /StrikeOut /Rect [59 757 69 767] >> << /Subtype /Text /Rect [0 0 9 9] /Contents (Too short) >>"
	file := strings.Replace(string(sample.PDF("Pay 60 14 days")), "/Type /Page ", "/Type /Page /Annots ["+annotations+"] ", 1)
	wantIn(t, accept(t, []byte(file), wire.Extract{}).Text, "[x] Insured\n[ ] Smoker\nName: [field: Pump Ltd]\nPhone: [empty field]\n"+
		"Size: [selected: Large]\n(x) Pay: Card\n[struck out: 60]\n[comment: Too short]\n")
}

func TestRightToLeftTextIsInReadingOrder(t *testing.T) {
	backwards := func(s string) string {
		r := []rune(s)
		slices.Reverse(r)
		return string(r)
	}
	for _, c := range [][2]string{
		{backwards("שקל") + " 12.50 ," + backwards("מחיר"), "מחיר, 12.50 שקל"},
		{"." + backwards("היום") + " Acme Pumps " + backwards("של"), "של Acme Pumps היום."},
		{"30 20 10% " + backwards("הנחה"), "הנחה 10% 20 30"},
		{"It says " + backwards("שלום עולם") + " twice", "It says שלום עולם twice"},
		{"(" + backwards("מס") + ") " + backwards("מחיר"), "מחיר (מס)"},
		{"«" + backwards("מס") + "» " + backwards("מחיר"), "מחיר «מס»"},
		{"\ufee1\ufefc\ufeb3", "سلام"},
	} {
		if got := asRead([]rune(c[0])); got != c[1] {
			t.Errorf("got %q, want %q", got, c[1])
		}
	}
}

func TestTicksStandByTheirLabels(t *testing.T) {
	form := sample.File(t, "form.pdf")
	for _, file := range [][]byte{form, append([]byte("\r\n\r\n"), form...)} {
		doc := accept(t, file, wire.Extract{})
		wantIn(t, strings.Join(strings.Fields(doc.Text), " "),
			"[ ] Smoker [x] Diabetic [ ] Allergic to nuts", "Married? ( ) Yes (x) No", "Yes [ ] No [x]", "Income: 4200")
		wantNote(t, doc, "Drawings and pictures are not in the text")
	}
}

func TestValuesOfAnXFAFormAreListed(t *testing.T) {
	const data = `<xfa:datasets xmlns:xfa="http://www.xfa.org/schema/xfa-data/1.0/"><xfa:data><form><Income>4200</Income></form></xfa:data></xfa:datasets>`
	file := sample.PDFWith([]string{data}, "/Type /Catalog", "/Type /Catalog /AcroForm << /Fields [] /XFA [(datasets) 6 0 R] >>", "Please wait")
	wantIn(t, accept(t, file, wire.Extract{}).Text, "Income: [field: 4200]")
}

func TestLigaturesAreReadAsWritten(t *testing.T) {
	// From left to right, the glyphs of: لآل الأول خلال
	const drawn = "LxK LWyA Lz"
	for _, ligatures := range []string{
		"3 beginbfchar <78> <06440627> <79> <06440623> <7a> <06440622> endbfchar",
		"1 beginbfchar <78> <06440627> endbfchar 1 beginbfrange <79> <7a> [<06440623> <06440622>] endbfrange",
		"3 beginbfchar <78> <06270644> <79> <fef7> <7a> <06440622> endbfchar",
		"2 beginbfrange <77> <78> <06440626> <79> <79> <06440623> endbfrange 1 beginbfchar <7a> <06440622> endbfchar",
	} {
		letters := "1 begincodespacerange <00> <ff> endcodespacerange 4 beginbfchar <4c> <0644> <4b> <062e> <41> <0627> <57> <0648> endbfchar " + ligatures
		file := sample.PDFWith([]string{letters}, "/BaseFont", "/ToUnicode 8 0 R /BaseFont", "123", drawn)
		wantIn(t, accept(t, file, wire.Extract{}).Text, "--- Page 1 ---\n123\n\n--- Page 2 ---\nلآل الأول خلال\n")
	}
	const drawing = "BT /F 8 Tf 40 700 Td /Span << /ActualText <feff0644> >> BDC (a) Tj EMC /Span << /ActualText (\\376\\377\\006D\\006') >> BDC (b) Tj EMC " +
		"/Span << /ActualText <feff062e> >> BDC (c) Tj EMC ET"
	wantIn(t, accept(t, sample.PDFWith([]string{drawing}, "/Contents 4", "/Contents 6", ""), wire.Extract{}).Text, "\nخلال\n")
}

func TestAnyPageCanBeSeen(t *testing.T) {
	file := sample.PDF("One", "Two", "Three")
	for _, job := range []wire.Extract{{}, response("text/html", "")} {
		job.PDFPage = 2
		doc := accept(t, file, job)
		if wantNote(t, doc, "page 2 of 3 as a picture"); doc.Picture == nil || doc.Text != "" {
			t.Errorf("got no picture, or the text %q", doc.Text)
		}
		job.PDFPage = 3
		if other := accept(t, file, job); bytes.Equal(other.Picture.Data, doc.Picture.Data) {
			t.Error("two pages look the same")
		}
		for _, other := range [][]byte{[]byte("<p>Plain"), nil, sample.Docx(t, "", nil), sample.PNG(t, sample.Flag(4, 3))} {
			refuse(t, other, job, "", "not a PDF")
		}
		refuse(t, file[:60], job, "", "damaged")
		job.PDFPage = 4
		refuse(t, file, job, "", "from 1 to 3")
	}
}
