package reply

import (
	"strings"
	"testing"
)

func TestPagesFitWhatAClientPassesOnAndSkipNothing(t *testing.T) {
	passes, p := Room{Bytes: 38_000, Lines: 1990}, Presenter{Scrub: func(s string) string { return s }}
	for name, text := range map[string]string{
		"long lines":      strings.Repeat(strings.Repeat("é§", 40)+"\n", 1000),
		"short lines":     strings.Repeat("§\n", 9000),
		"short then long": strings.Repeat("§\n", 2100) + strings.Repeat("§", 50_000),
	} {
		for _, asked := range []int64{0, MaxLength} {
			var shown int
			for start, more := int64(0), true; more; {
				got, _ := p.Present(Reply{Parts: []Part{TextFrom(text, start)}}, RoomFor(asked).Within(passes))
				if len(got.Text) > passes.Bytes || strings.Count(got.Text, "\n") >= passes.Lines || got.Meta.Truncated && got.Meta.NextStartIndex < start+1000 {
					t.Fatalf("%s: a page has %d bytes and %d lines", name, len(got.Text), strings.Count(got.Text, "\n"))
				}
				shown += strings.Count(got.Text, "§")
				start, more = got.Meta.NextStartIndex, got.Meta.Truncated
			}
			if want := strings.Count(text, "§"); shown != want {
				t.Errorf("%s: %d of %d marks were shown", name, shown, want)
			}
		}
	}
}
