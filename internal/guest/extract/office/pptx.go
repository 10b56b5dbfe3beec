package office

import (
	"fmt"
	"io"
)

// writePresentation writes each slide's text and tables, then its speaker's notes.
func writePresentation(f *File, w io.Writer) error {
	deck, err := f.prose(f.main, &styling{})
	if err != nil {
		return err
	}
	out := &blockWriter{w: w}
	number := 0
	for e := range deck.x.descendants() {
		// Sections list their slides again, without a relationship.
		if e.name == "sldId" && e.relationship() != "" {
			number++
			if err := f.writeSlide(out, number, deck.rels.byID[e.relationship()]); err != nil {
				return err
			}
		}
	}
	return deck.x.err
}

func (f *File) writeSlide(out *blockWriter, number int, part string) error {
	slide, err := f.prose(part, &styling{})
	if err != nil {
		return err
	}
	if err := out.write(block{text: fmt.Sprintf("## Slide %d", number)}); err != nil {
		return err
	}
	if err := out.writeAll(slide); err != nil {
		return err
	}
	if part = slide.rels.target("notesSlide", ""); part == "" {
		return nil
	}
	notes, err := f.prose(part, &styling{})
	if err != nil {
		return err
	}
	if text := notes.joined("\n"); text != "" && notes.x.err == nil {
		return out.write(block{text: "Notes: " + text})
	}
	return notes.x.err
}
