package picture

import (
	"encoding/binary"
	"image"
	"image/draw"
)

// shrink scales img so that no side is longer than side. Each new pixel is the
// mean of those that it covers, which keeps thin lines and costs one pass, with
// no more than a row of the source converted at a time.
func shrink(img image.Image, side int) image.Image {
	from := img.Bounds()
	w, h := from.Dx(), from.Dy()
	longest := max(w, h)
	if longest <= side {
		return img
	}
	out := image.NewRGBA(image.Rect(0, 0, max(w*side/longest, 1), max(h*side/longest, 1)))
	outW, outH := out.Rect.Dx(), out.Rect.Dy()

	edges := make([]int, outW+1)
	for x := range edges {
		edges[x] = x * w / outW
	}
	row := image.NewRGBA(image.Rect(0, 0, w, 1))
	// Two channels share a word, 32 bits each: red with blue, and green with alpha.
	sums := make([][2]uint64, outW)
	for y := range outH {
		top, bottom := y*h/outH, (y+1)*h/outH
		clear(sums)
		for line := top; line < bottom; line++ {
			draw.Draw(row, row.Rect, img, from.Min.Add(image.Pt(0, line)), draw.Src)
			for x := range sums {
				sum := sums[x]
				for run := row.Pix[4*edges[x] : 4*edges[x+1]]; len(run) >= 4; run = run[4:] {
					pixel := uint64(binary.LittleEndian.Uint32(run))
					pixel |= pixel << 16 &^ 0xffffffff
					sum[0] += pixel & 0xff000000ff
					sum[1] += pixel >> 8 & 0xff000000ff
				}
				sums[x] = sum
			}
		}
		for x, sum := range sums {
			area := uint64((edges[x+1] - edges[x]) * (bottom - top))
			pixel := out.Pix[y*out.Stride+4*x:][:4]
			pixel[0], pixel[2] = byte(sum[0]&0xffffffff/area), byte(sum[0]>>32/area)
			pixel[1], pixel[3] = byte(sum[1]&0xffffffff/area), byte(sum[1]>>32/area)
		}
	}
	return out
}
