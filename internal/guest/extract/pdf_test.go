package extract

import (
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
		{"\ufee1\ufefc\ufeb3", "سلام"},
	} {
		if got := asRead([]rune(c[0])); got != c[1] {
			t.Errorf("got %q, want %q", got, c[1])
		}
	}
}
