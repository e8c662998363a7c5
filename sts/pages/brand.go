package pages

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"strings"
)

// The paths that every page may name.
const (
	LogoPath    = "/adfs/portal/logo"
	AccountPath = "/adfs/account"
)

const maxLogo = 512 << 10

// A Brand is the operator's part of every page. The zero Brand is Hansa's.
type Brand struct {
	Title string
	Help  string // an address for people who cannot sign in

	logo     []byte
	logoType string
}

// Name returns what the pages call the service.
func (b *Brand) Name() string { return cmp.Or(b.Title, "Hansa") }

// HasLogo reports whether SetLogo has been called.
func (b *Brand) HasLogo() bool { return b.logo != nil }

// SetLogo takes an image file.
func (b *Brand) SetLogo(file []byte) error {
	kind := http.DetectContentType(file)
	if strings.HasPrefix(kind, "text/") && bytes.Contains(file, []byte("<svg")) {
		kind = "image/svg+xml"
	}
	if !strings.HasPrefix(kind, "image/") || len(file) > maxLogo {
		return errors.New("must be a PNG, JPEG, WebP or SVG image of at most 512 KiB")
	}
	b.logo, b.logoType = file, kind
	return nil
}

// ServeLogo keeps any script in an SVG file from running.
func (b *Brand) ServeLogo(w http.ResponseWriter, r *http.Request) {
	if b.logo == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", b.logoType)
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
	w.Header().Set("Cache-Control", "max-age=300")
	_, _ = w.Write(b.logo)
}
