// Package pages draws what people see of the token service. All but passkeys work
// without script, and their content security policy allows only what each needs.
package pages

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
)

var (
	//go:embed templates
	files embed.FS
	//go:embed style.css
	styleFile string
	//go:embed passkey.js
	scriptFile string

	// A browser hashes these after turning a Windows checkout's line ends into LF.
	style  = strings.ReplaceAll(styleFile, "\r\n", "\n")
	script = strings.ReplaceAll(scriptFile, "\r\n", "\n")
	policy = "default-src 'none'; base-uri 'none'; img-src 'self'; style-src " + source(style)

	templates = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(template.FuncMap{
			"style": func() template.CSS { return template.CSS(style) }, "script": func() template.JS { return template.JS(script) },
			"draw": draw, "inFours": inFours,
		}).ParseFS(files, "templates/*.html"))
	})
)

func source(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Page is one of the templates, with what it may show.
type Page struct {
	Brand    *Brand
	Template string
	Title    string
	Text     string
	Error    string

	Action  string // where the form posts
	FormKey string // its anti-forgery value
	// Onward holds the sources, as in a content security policy, that a form
	// may be redirected to after this server has handled it.
	Onward string

	App     string // who is asking
	User    string // who is signed in, or the name last typed
	Code    string // a device's user code, an app's key, or what was searched for
	Address string // where the device is, or what an app scans

	Elsewhere, NoPassword bool   // people may sign in at other token services, or only there
	Question              string // what a page about a second factor has asked, sealed
	Passkey               string // the browser's options, as JSON
	HasApp                bool
	Codes                 []string
	Sessions, Factors     []Item

	Framed bool     // another site may show it in a frame, as it has nothing to be tricked into pressing
	Frames []string // addresses to load unseen
	Links  []Link
}

// A Link is one choice on a page.
type Link struct{ ID, Text, Detail, URL string }

// An Item is a line with a button, which posts Name and Value.
type Item struct{ Text, Detail, Name, Value string }

// Show sends a page.
func Show(w http.ResponseWriter, status int, page Page) {
	var body bytes.Buffer
	page.Brand = cmp.Or(page.Brand, new(Brand))
	if err := templates().ExecuteTemplate(&body, page.Template+".html", page); err != nil {
		panic(err) // the templates and their data are fixed at build time
	}
	allowed := strings.TrimSpace("form-action 'self' " + page.Onward)
	if !page.Framed {
		allowed = "frame-ancestors 'none'; " + allowed
		w.Header().Set("X-Frame-Options", "DENY")
	}
	if page.Passkey != "" {
		allowed += "; script-src " + source(script)
	}
	if len(page.Frames) > 0 {
		allowed += "; frame-src https: http:"
	}
	w.Header().Set("Referrer-Policy", "same-origin")
	send(w, status, policy+"; "+allowed, body.Bytes())
}

func send(w http.ResponseWriter, status int, policy string, body []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// Onward returns the Onward of a page whose form leads to target. Browsers apply the
// policy to every redirect after a form, and an application may redirect again itself.
func Onward(target string) string {
	switch u, err := url.Parse(target); {
	case err != nil || u.Scheme == "https":
		return "https:"
	case u.Scheme == "http" && !strings.HasPrefix(u.Host, "["): // a policy cannot name an IPv6 address
		return "https: http://" + u.Host
	default:
		return "https: " + u.Scheme + ":"
	}
}
