// Package picture makes an image fit to send to a model: upright, no larger than
// models look at, and encoded afresh, so that nothing but pixels survives. It
// trusts nothing in the image, and checks the size before it decodes.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	_ "image/gif" // registers the format
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"strings"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/bmp"  // registers the format
	_ "golang.org/x/image/tiff" // registers the format
	_ "golang.org/x/image/webp" // registers the format
)

const (
	// maxSide is the longest side that vision models take without scaling it themselves.
	maxSide = 1568
	// minSide is where shrinking to fit a byte budget gives up.
	minSide = 16
	// maxFile and maxDecoded together leave room in a box of 512 MiB.
	maxFile    = 64 << 20
	maxDecoded = 200 << 20
	// maxLength bounds a side, for each pixel of which scaling keeps a weight.
	maxLength = 1 << 20

	jpegQuality = 80
)

// ErrTooLarge is wrapped by the error for an image that would not fit in memory.
var ErrTooLarge = errors.New("the image is too large")

// Fitted is an image after Fit.
type Fitted struct {
	MIME string
	Data []byte

	format       string
	before, size image.Point
}

// Summary says what the image was, and what was done to it.
func (f Fitted) Summary() string {
	s := fmt.Sprintf("%s image, %d×%d pixels", strings.ToUpper(f.format), f.before.X, f.before.Y)
	if f.size != f.before {
		s += fmt.Sprintf(", scaled to %d×%d", f.size.X, f.size.Y)
	}
	return s
}

// Fit reads a PNG, JPEG, GIF, WebP, BMP or TIFF image, and returns its first
// frame as a PNG or JPEG of at most maxBytes.
func Fit(r io.Reader, maxBytes int) (Fitted, error) {
	file, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return Fitted{}, fmt.Errorf("the image could not be read: %w", err)
	}
	img, format, err := decode(file)
	if err != nil {
		return Fitted{}, err
	}
	turn := orientationOf(file, format)
	fitted := Fitted{format: format, before: turn.size(img.Bounds().Size())}

	// PNG keeps the text in a plot or screenshot sharp; a photograph is too big for it.
	lossless := format != "jpeg"
	img = turn.apply(shrink(img, maxSide))
	for {
		var out bytes.Buffer
		if lossless {
			fitted.MIME = "image/png"
			err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(capped{&out, maxBytes}, img)
		} else {
			fitted.MIME = "image/jpeg"
			err = jpeg.Encode(&out, onWhite(img), &jpeg.Options{Quality: jpegQuality})
		}
		fitted.Data, fitted.size = out.Bytes(), img.Bounds().Size()
		side := max(fitted.size.X, fitted.size.Y)
		switch {
		case err == nil && out.Len() <= maxBytes:
			return fitted, nil
		case lossless:
			lossless = false
		case err != nil:
			return Fitted{}, fmt.Errorf("the image could not be encoded: %w", err)
		case side <= minSide:
			return Fitted{}, fmt.Errorf("the image does not fit in the %d bytes that are left for pictures", maxBytes)
		default:
			// Bytes go with area; aim a little low so that one more try is enough.
			factor := 0.9 * math.Sqrt(float64(max(maxBytes, 0))/float64(out.Len()))
			img = shrink(img, max(int(float64(side)*factor), minSide))
		}
	}
}

func decode(file []byte) (image.Image, string, error) {
	if len(file) > maxFile {
		return nil, "", fmt.Errorf("%w: the file is over %d MiB; scale it down first", ErrTooLarge, maxFile>>20)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(file))
	if errors.Is(err, image.ErrFormat) {
		return nil, "", errors.New("this is not a PNG, JPEG, GIF, WebP, BMP or TIFF image")
	} else if err != nil {
		return nil, "", fmt.Errorf("the image is damaged, or of a rare variety: %w", err)
	}
	if config.Width <= 0 || config.Height <= 0 {
		return nil, "", errors.New("the image has no pixels")
	}
	if float64(config.Width)*float64(config.Height)*bytesPerPixel(file, config) > maxDecoded || max(config.Width, config.Height) > maxLength {
		return nil, "", fmt.Errorf("%w: its %d×%d pixels would take too much memory once decompressed; scale it down first",
			ErrTooLarge, config.Width, config.Height)
	}
	img, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, "", fmt.Errorf("the %s image is damaged or cut short: %w", strings.ToUpper(format), err)
	}
	if p, ok := img.(*image.Paletted); ok {
		// imaging would panic at an index past the palette, on a goroutine of its own.
		for len(p.Palette) <= math.MaxUint8 {
			p.Palette = append(p.Palette, color.Black)
		}
	}
	return img, format, nil
}

// bytesPerPixel is the memory that decoding takes. It is never below four, so
// that the same cap bounds the time too.
func bytesPerPixel(file []byte, config image.Config) float64 {
	for _, components := range []byte{1, 3, 4} {
		// The frame header of a progressive JPEG, which keeps every coefficient until its last scan.
		w, h := config.Width, config.Height
		if bytes.Contains(file, []byte{0xff, 0xc2, 0, 8 + 3*components, 8, byte(h >> 8), byte(h), byte(w >> 8), byte(w)}) {
			return 10
		}
	}
	if config.ColorModel == color.RGBA64Model || config.ColorModel == color.NRGBA64Model {
		return 8
	}
	return 4
}

// shrink scales img so that no side is longer than side. Each new pixel is the
// mean of those that it covers, which keeps thin lines.
func shrink(img image.Image, side int) image.Image {
	size := img.Bounds().Size()
	longest := max(size.X, size.Y)
	if longest <= side {
		return img
	}
	return imaging.Resize(img, max(size.X*side/longest, 1), max(size.Y*side/longest, 1), imaging.Box)
}

// onWhite returns img without transparency, which JPEG would show as black.
func onWhite(img image.Image) image.Image {
	if o, ok := img.(interface{ Opaque() bool }); ok && o.Opaque() {
		return img
	}
	flat := image.NewRGBA(img.Bounds())
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, img, flat.Rect.Min, draw.Over)
	return flat
}

// capped stops an encoder as soon as its output is known to be too long.
type capped struct {
	buf   *bytes.Buffer
	limit int
}

func (c capped) Write(p []byte) (int, error) {
	if c.buf.Len()+len(p) > c.limit {
		return 0, io.ErrShortWrite
	}
	return c.buf.Write(p)
}
