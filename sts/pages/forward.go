package pages

import (
	"encoding/base64"
	"html"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

const submit = "document.forms[0].submit()"

// An application may renew its sign-in in a frame, and may redirect anywhere after the
// POST. The page has nothing to click but the way to a registered address.
var forwardPolicy = "default-src 'none'; base-uri 'none'; script-src " + source(submit)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Post has the browser post names and values to a registered address. An empty value is
// left out. This page carries every XML token, so it is written without a template.
func Post(w http.ResponseWriter, target string, fields ...string) {
	PostEncoded(w, target, "", nil, fields...)
}

// PostEncoded is Post with one more field in front, whose value goes in base64.
func PostEncoded(w http.ResponseWriter, target, name string, value []byte, fields ...string) {
	buffer := buffers.Get().(*[]byte)
	page := (*buffer)[:0]
	defer func() { *buffer = page; buffers.Put(buffer) }()
	add := func(parts ...string) {
		for _, part := range parts {
			page = append(page, part...)
		}
	}
	add(`<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Working...</title></head><body>`,
		`<form id="hiddenform" name="hiddenform" method="POST" action="`, html.EscapeString(target), `">`)
	if len(value) > 0 {
		add(`<input type="hidden" name="`, name, `" value="`)
		page = base64.StdEncoding.AppendEncode(page, value)
		add(`" />`)
	}
	for i := 0; i < len(fields); i += 2 {
		if fields[i+1] != "" {
			add(`<input type="hidden" name="`, fields[i], `" value="`, html.EscapeString(fields[i+1]), `" />`)
		}
	}
	add(`<noscript><button>Continue</button></noscript></form><script>`, submit, `</script></body></html>`)
	w.Header().Set("Referrer-Policy", "strict-origin")
	send(w, http.StatusOK, forwardPolicy, page)
}

// WithQuery adds names and values, in order, to whatever query target has. An empty value is left out.
func WithQuery(target string, fields ...string) string {
	query := Query(fields...)
	switch {
	case query == "":
		return target
	case strings.Contains(target, "?"):
		return target + "&" + query
	}
	return target + "?" + query
}

// Query encodes names and values, in order. An empty value is left out.
func Query(fields ...string) string {
	var pairs []string
	for i := 0; i < len(fields); i += 2 {
		if fields[i+1] != "" {
			pairs = append(pairs, fields[i]+"="+url.QueryEscape(fields[i+1]))
		}
	}
	return strings.Join(pairs, "&")
}
