package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/draw"
)

// The JPEG markers that matter here.
const (
	markerProgressive = 0xc2
	markerScan        = 0xda
	markerExif        = 0xe1
)

// jpegSegment returns what follows prefix in the first such segment of a JPEG
// file, or nil.
func jpegSegment(file []byte, marker byte, prefix string) []byte {
	rest, ok := bytes.CutPrefix(file, []byte("\xff\xd8"))
	for ok && len(rest) >= 4 && rest[0] == 0xff && rest[1] != markerScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if body, found := bytes.CutPrefix(rest[4:end], []byte(prefix)); found && rest[1] == marker {
			return body
		}
		rest = rest[end:]
	}
	return nil
}

// A turn takes stored pixels to upright ones: the flips first, then the transposition.
type turn struct{ flipX, flipY, transpose bool }

// orientation reads the Exif tag by which cameras say how they were held. It has
// to be applied, since encoding again drops it.
func orientation(file []byte) turn {
	const tag, entryBytes = 0x0112, 12
	tiff := jpegSegment(file, markerExif, "Exif\x00\x00")
	if len(tiff) < 8 {
		return turn{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(int64(order.Uint32(tiff[4:])), int64(len(tiff)-2)):]
	entries := directory[2:]
	for n := order.Uint16(directory); n > 0 && len(entries) >= entryBytes; n, entries = n-1, entries[entryBytes:] {
		if order.Uint16(entries) != tag {
			continue
		}
		if v := order.Uint16(entries[8:]); v <= 8 {
			return turn{
				flipX:     v == 2 || v == 3 || v == 7 || v == 8,
				flipY:     v == 3 || v == 4 || v == 6 || v == 7,
				transpose: v >= 5,
			}
		}
	}
	return turn{}
}

func (t turn) size(stored image.Point) image.Point {
	if t.transpose {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

func (t turn) apply(img image.Image) image.Image {
	if t == (turn{}) {
		return img
	}
	size := img.Bounds().Size()
	in := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(in, in.Rect, img, img.Bounds().Min, draw.Src)
	out := image.NewRGBA(image.Rectangle{Max: t.size(size)})
	for y := range size.Y {
		for x := range size.X {
			to := image.Pt(x, y)
			if t.flipX {
				to.X = size.X - 1 - x
			}
			if t.flipY {
				to.Y = size.Y - 1 - y
			}
			to = t.size(to)
			copy(out.Pix[out.PixOffset(to.X, to.Y):][:4], in.Pix[in.PixOffset(x, y):])
		}
	}
	return out
}
