package picture

import (
	"bytes"
	"image"

	"github.com/bep/imagemeta"
	"github.com/disintegration/imaging"
)

// An orientation is the Exif tag by which cameras say how they were held. It has
// to be applied, since encoding again drops it.
type orientation uint16

func orientationOf(file []byte, format string) (o orientation) {
	container, hasExif := map[string]imagemeta.ImageFormat{
		"jpeg": imagemeta.JPEG, "tiff": imagemeta.TIFF, "png": imagemeta.PNG, "webp": imagemeta.WebP,
	}[format]
	if !hasExif {
		return 0
	}
	// A picture whose metadata is damaged is shown as it is stored.
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(file), ImageFormat: container, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			value, _ := tag.Value.(uint16)
			o = orientation(value)
			return imagemeta.ErrStopWalking
		},
	})
	return o
}

func (o orientation) size(stored image.Point) image.Point {
	if 5 <= o && o <= 8 {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// apply comes after scaling. imaging's own AutoOrientation would copy the
// picture at its full size, for which a box has no room.
func (o orientation) apply(img image.Image) image.Image {
	turn, turned := map[orientation]func(image.Image) *image.NRGBA{
		2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
		5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
	}[o]
	if !turned {
		return img
	}
	return turn(img)
}
