package extract

import (
	"fmt"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestPDFPagesAreMarked(t *testing.T) {
	doc := accept(t, sample.PDF("Pump      Litres\nP-40      40\nP-90      90", "", "The end"), wire.Extract{})
	want := "--- Page 1 --- Pump Litres P-40 40 P-90 90 --- Page 2 --- (no text) --- Page 3 --- The end"
	if strings.Join(strings.Fields(doc.Text), " ") != want || doc.Format != formatPDF || doc.TotalLines != 10 {
		t.Errorf("got %d lines of %s:\n%s", doc.TotalLines, doc.Format, doc.Text)
	}
	wantNote(t, doc, "no text that can be read: 1")
}

func TestPDFColumnsAreReadInOrder(t *testing.T) {
	var page strings.Builder
	for i := range 12 {
		fmt.Fprintf(&page, "the left column has line %02d of its text            the right column has line %02d of its text\n", i, i)
	}
	text := accept(t, sample.PDF("Title", page.String(), "Last"), wire.Extract{}).Text
	wantIn(t, text, "left column has line 00 of its text\nthe left column has line 01", "--- Page 3 ---\nLast")
}

func TestPDFsWithoutTextAreRefused(t *testing.T) {
	refuse(t, sample.PDF("", ""), wire.Extract{}, "", "scans")
	refuse(t, sample.PDF("cut off")[:60], wire.Extract{}, "", "damaged")
	key := strings.Repeat("ab", 32)
	locked := strings.Replace(string(sample.PDF("secret")), "/Root 1 0 R",
		"/Root 1 0 R /ID [<01> <01>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <"+key+"> /U <"+key+"> >>", 1)
	refuse(t, []byte(locked), wire.Extract{}, "", "password")
}
