package office

import (
	"cmp"
	"fmt"
	"io"
)

// writePresentation writes each slide's shapes, then its speaker's notes and comments.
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
	heading := fmt.Sprintf("## Slide %d", number)
	for root := range slide.x.descendants() {
		if root.attr("show") != "" && !root.flag("show") {
			heading += " (hidden)"
		}
		break
	}
	slide.shapes.onSlide = true
	if err := out.writeTexts(heading); err != nil {
		return err
	}
	if err := out.writeAll(slide); err != nil {
		return err
	}
	notes, err := f.speakerNotes(slide.rels.target("notesSlide", ""))
	if err != nil {
		return err
	}
	if err := out.writeTexts(slide.shapes.connections(), notes); err != nil {
		return err
	}
	comments, err := f.tree(slide.rels.target("comments", ""), false)
	if err != nil {
		return err
	}
	for comment := range comments.all("cm") {
		if err := out.writeTexts(labelled("comment", cmp.Or(comment.child("text").text(), drawnText(comment.child("txBody"))))); err != nil {
			return err
		}
		for reply := range comment.all("reply") {
			if err := out.writeTexts(labelled("reply", drawnText(reply))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *File) speakerNotes(part string) (string, error) {
	if part == "" {
		return "", nil
	}
	notes, err := f.prose(part, &styling{})
	if err != nil {
		return "", err
	}
	text := notes.joined("\n")
	return enclose(text, [2]string{"Notes: ", ""}), notes.x.err
}
