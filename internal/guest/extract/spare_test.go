package extract

import (
	"reflect"
	"strings"
	"testing"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestASpareReadsAsAnyOtherAndOnlyOnce(t *testing.T) {
	whole := sample.PDF("Pump      Litres\nP-40      40", "", "The end")
	for i, file := range [][]byte{
		whole, whole[:60], []byte(strings.Replace(string(whole), "xref", "lost", 1)), append([]byte("%PDF-1.4\n%"+strings.Repeat("x", 200<<10)+"\n"), whole...),
		sample.File(t, "form.pdf"), sample.File(t, "hebrew.pdf"),
	} {
		var spare Spare
		if err := spare.Start(); err != nil || spare.PID() == 0 {
			t.Fatal(err)
		}
		got, want := Document(spare.Offer(t.Context()), wire.Extract{}, newMetered(file)), Document(t.Context(), wire.Extract{}, newMetered(file))
		if !reflect.DeepEqual(got, want) || spare.PID() != 0 {
			t.Errorf("file %d: got %+v, want %+v; process %d still waits", i, got, want, spare.PID())
		}
	}
}
