package extract

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestConversionStopsAtTheRangeAndStillMatchesIt(t *testing.T) {
	lines := []string{"## Sheet: Data\n"}
	var rows strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&rows, `<row><c><v>%d</v></c><c t="inlineStr"><is><t>größer</t></is></c></row>`, i)
		lines = append(lines, fmt.Sprintf("%d,größer\n", i))
	}
	file := sample.Xlsx(t, rows.String(), nil)
	for _, job := range []wire.Extract{
		{}, {MaxChars: 100}, {StartIndex: 40_000, MaxChars: 9000}, {Offset: 4000, Limit: 3},
		{Offset: 5000, MaxChars: 10}, {Offset: 7999, Limit: 9}, {Tail: 2},
	} {
		checkRange(t, lines, job, accept(t, file, job))
	}
	// The end is never reached, so its damage is not seen.
	damaged := sample.Xlsx(t, rows.String()+"<row <", nil)
	accept(t, damaged, wire.Extract{MaxChars: 100})
	refuse(t, damaged, wire.Extract{}, "", "damaged")
}

func TestUnfinishedConversions(t *testing.T) {
	slow := func(ctx context.Context, d *draft) error {
		io.WriteString(d, "first\n")
		<-ctx.Done()
		_, err := io.WriteString(d, "half of the sec")
		return err
	}
	doc, err := convert(t.Context(), wire.Extract{Budget: time.Millisecond}, formatPDF, slow)
	if err != nil || doc.Text != "first\n" || doc.TotalLines != 0 {
		t.Fatalf("got %+v, %v", doc, err)
	}
	wantNote(t, doc, "only the start")
	if _, err = convert(t.Context(), wire.Extract{Budget: time.Millisecond, Tail: 1}, formatPDF, slow); err == nil || refusal(err).Limit != wire.LimitTime {
		t.Errorf("the tail of half a file gave %v", err)
	}

	endless := func(_ context.Context, d *draft) (err error) {
		for line := []byte(strings.Repeat("x", 1<<20) + "\n"); err == nil; {
			_, err = d.Write(line)
		}
		return err
	}
	if _, err = convert(t.Context(), wire.Extract{Offset: 100}, formatPDF, endless); err == nil || refusal(err).Limit != wire.LimitOutput {
		t.Errorf("endless text gave %v", err)
	}
}

func TestZipBomb(t *testing.T) {
	padded := func(n int) []byte { return sample.Docx(t, strings.Repeat(" ", n)+sample.Paragraph("", "end"), nil) }
	wantIn(t, accept(t, padded(1<<20), wire.Extract{}).Text, "end")
	refuse(t, padded(20<<20), wire.Extract{}, wire.LimitMemory, "zip bomb")
}
