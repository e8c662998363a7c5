package pages

import (
	"fmt"
	"image/color"
	"strings"

	"github.com/boombuler/barcode/qr"
)

// A drawing is a QR code as the size and path of an SVG image.
type drawing struct {
	Size int
	Path string
}

// draw returns nil for a text that is too long.
func draw(text string) *drawing {
	const margin = 4
	code, err := qr.Encode(text, qr.M, qr.Auto)
	if err != nil {
		return nil
	}
	var path strings.Builder
	size := code.Bounds().Dx()
	for y := range size {
		for x := range size {
			if color.GrayModel.Convert(code.At(x, y)).(color.Gray).Y == 0 {
				fmt.Fprintf(&path, "M%d %dh1v1h-1z", x+margin, y+margin)
			}
		}
	}
	return &drawing{size + 2*margin, path.String()}
}

// inFours spaces a key out for typing.
func inFours(key string) string {
	if len(key) <= 4 {
		return key
	}
	return key[:4] + " " + inFours(key[4:])
}
