package vmpool

import (
	"slices"
	"time"

	"cofferdam/internal/box/rehearse"
)

const (
	// historyLength is enough calls to grow a shelf to its largest.
	historyLength = mostWarm
	// A call keeps one more box waiting for sizeMemory, and its kind rehearsed,
	// and its shape on a shelf, for kindMemory.
	sizeMemory = time.Minute
	kindMemory = 10 * time.Minute
)

// demand is the latest calls for one shape, newest first.
type demand []pastCall

type pastCall struct {
	kind rehearse.Kind
	at   time.Time
}

func (d *demand) note(kind rehearse.Kind, now time.Time) {
	*d = slices.Insert((*d)[:min(len(*d), historyLength-1)], 0, pastCall{kind, now})
}

func (d demand) since(t time.Time) demand {
	for i, call := range d {
		if call.at.Before(t) {
			return d[:i]
		}
	}
	return d
}

// A want is how many of a shelf's boxes should have rehearsed a kind.
type want struct {
	kind  rehearse.Kind
	boxes int
}

// wants gives each kind its share of the boxes and one to spare, newest first.
func (d demand) wants(boxes int) []want {
	var wants []want
	for _, call := range d {
		i := slices.IndexFunc(wants, func(w want) bool { return w.kind == call.kind })
		if i < 0 {
			i, wants = len(wants), append(wants, want{kind: call.kind})
		}
		wants[i].boxes += boxes
	}
	for i := range wants {
		wants[i].boxes = wants[i].boxes/len(d) + 1
	}
	return wants
}
