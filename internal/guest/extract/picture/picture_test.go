package picture

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"cofferdam/fixtures/sample"
)

func fit(t *testing.T, file []byte, maxBytes int) (Fitted, image.Image) {
	t.Helper()
	fitted, err := Fit(bytes.NewReader(file), maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	img, format, err := image.Decode(bytes.NewReader(fitted.Data))
	if err != nil || "image/"+format != fitted.MIME || len(fitted.Data) > maxBytes {
		t.Fatalf("got %d bytes of %s, called %s: %v", len(fitted.Data), format, fitted.MIME, err)
	}
	return fitted, img
}

// redQuarter says where a sample.Flag's red quarter is.
func redQuarter(img image.Image) (found string) {
	size := img.Bounds().Size()
	for name, at := range map[string]image.Point{"top left": {1, 1}, "top right": {3, 1}, "bottom left": {1, 3}, "bottom right": {3, 3}} {
		if r, _, b, _ := img.At(size.X*at.X/4, size.Y*at.Y/4).RGBA(); r > 0xe000 && b < 0x2000 {
			found += name
		}
	}
	return found
}

func TestFormatsAreScaledAndStripped(t *testing.T) {
	for name, encode := range map[string]func(io.Writer, image.Image) error{
		"jpeg": func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, nil) },
		"gif":  func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) },
		"tiff": func(w io.Writer, m image.Image) error { return tiff.Encode(w, m, nil) },
		"bmp":  bmp.Encode,
	} {
		var file bytes.Buffer
		if err := encode(&file, sample.Flag(2000, 40)); err != nil {
			t.Fatal(err)
		}
		file.WriteString("PAYLOAD")
		fitted, img := fit(t, file.Bytes(), 1<<20)
		if img.Bounds().Size() != image.Pt(maxSide, 31) || redQuarter(img) != "top left" || bytes.Contains(fitted.Data, []byte("PAYLOAD")) {
			t.Errorf("%s: got %v, red at %q", name, img.Bounds(), redQuarter(img))
		}
	}
}

func TestThinLinesSurviveScaling(t *testing.T) {
	img := image.NewGray(image.Rect(0, 0, 4*maxSide, 8))
	for y := range 8 {
		img.SetGray(400, y, color.Gray{Y: 200})
	}
	if _, small := fit(t, sample.PNG(t, img), 1<<20); color.GrayModel.Convert(small.At(100, 0)) != (color.Gray{Y: 50}) {
		t.Errorf("got %v", small.At(100, 0))
	}
}

func TestWhatWouldNotFitInMemoryIsRefused(t *testing.T) {
	var file bytes.Buffer
	jpeg.Encode(&file, sample.Flag(16, 16), nil)
	for frame, tooLarge := range map[string]bool{"\xff\xc0": false, "\xff\xc2": true} {
		// 5,120 pixels square fit unless the JPEG is progressive.
		claimed := bytes.Replace(file.Bytes(), []byte("\xff\xc0\x00\x11\x08\x00\x10\x00\x10"), []byte(frame+"\x00\x11\x08\x14\x00\x14\x00"), 1)
		if _, err := Fit(bytes.NewReader(claimed), 1<<20); errors.Is(err, ErrTooLarge) != tooLarge {
			t.Errorf("%q gave %v", frame, err)
		}
	}
	if _, err := Fit(bytes.NewReader(sample.PNG(t, image.NewGray(image.Rect(0, 0, maxLength+1, 1)))), 1<<20); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one long row gave %v", err)
	}
}

func TestPhotographsAreTurnedUpright(t *testing.T) {
	var plain bytes.Buffer
	jpeg.Encode(&plain, sample.Flag(64, 32), nil)
	for i, want := range []string{"top left", "top right", "bottom right", "bottom left", "top left", "top right", "bottom right", "bottom left"} {
		exif := slices.Concat([]byte("\xff\xd8\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00"),
			[]byte{byte(i + 1), 0, 0, 0, 0, 0, 0}, plain.Bytes()[2:])
		if _, img := fit(t, exif, 1<<20); redQuarter(img) != want || (img.Bounds().Dx() == 32) != (i >= 4) {
			t.Errorf("orientation %d: got %v, red at %q", i+1, img.Bounds(), redQuarter(img))
		}
	}
}

func TestByteBudget(t *testing.T) {
	noisy := image.NewNRGBA(image.Rect(0, 0, 400, 400))
	rand.NewChaCha8([32]byte{}).Read(noisy.Pix[len(noisy.Pix)/2:]) // the top half stays transparent
	file := sample.PNG(t, noisy)
	if fitted, _ := fit(t, file, 1<<20); fitted.MIME != "image/png" {
		t.Errorf("with room it became %s", fitted.MIME)
	}
	_, img := fit(t, file, 10_000)
	if r, _, _, _ := img.At(1, 1).RGBA(); r < 0xf000 || img.Bounds().Dx() >= 400 {
		t.Errorf("without room it is %v, with %v for transparency", img.Bounds(), img.At(1, 1))
	}
	if _, err := Fit(bytes.NewReader(file), 100); err == nil {
		t.Error("it fitted in 100 bytes")
	}
	if _, err := Fit(bytes.NewReader(sample.PNGBomb(t)), 1<<20); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a bomb gave %v", err)
	}
}
