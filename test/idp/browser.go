package idp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"golang.org/x/net/html"
)

// A Browser follows redirects and submits forms, and runs no script.
type Browser struct {
	*http.Client
	// Passwords counts the sign-in forms that it has filled in.
	Passwords int
}

// NewBrowser returns a browser with no cookies. It stops at a redirect to a host under .example.
func NewBrowser(hc *http.Client) *Browser {
	jar, _ := cookiejar.New(nil)
	return &Browser{Client: &http.Client{Transport: hc.Transport, Jar: jar, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if isExample(next.URL) || len(via) > 20 {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
}

func isExample(u *url.URL) bool { return strings.HasSuffix(u.Hostname(), ".example") }

// A Page is where a browser came to rest.
type Page struct {
	Status int
	Body   string
	// Next and Fields are what it would send to a host under .example.
	Next   *url.URL
	Fields url.Values
}

// Visit opens an address, and goes on through sign-in forms as User and through forms that only carry a token.
func (b *Browser) Visit(ctx context.Context, address string) (page Page, err error) {
	page, err = b.Open(ctx, address)
	for range 7 {
		if err != nil || page.Next == nil || isExample(page.Next) {
			return page, err
		}
		page, err = b.Submit(ctx, page)
	}
	return page, fmt.Errorf("the browser goes round in circles at %s: %s", page.Next, page.Body)
}

// Open opens an address, and stops at the first page.
func (b *Browser) Open(ctx context.Context, address string) (Page, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Page{}, err
	}
	return b.load(req)
}

// Submit posts a page's form, with some names and values in place of its own.
func (b *Browser) Submit(ctx context.Context, page Page, fields ...string) (Page, error) {
	if page.Next == nil {
		return page, fmt.Errorf("there is no form in %s", page.Body)
	}
	for i := 0; i < len(fields); i += 2 {
		page.Fields.Set(fields[i], fields[i+1])
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, page.Next.String(), strings.NewReader(page.Fields.Encode()))
	if err != nil {
		return page, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return b.load(req)
}

func (b *Browser) load(req *http.Request) (Page, error) {
	resp, err := b.Do(req)
	if err != nil {
		return Page{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	page := Page{Status: resp.StatusCode, Body: string(body), Fields: url.Values{}}
	if err != nil {
		return page, err
	}
	if page.Next, _ = resp.Location(); page.Next != nil {
		page.Fields = page.Next.Query()
		return page, nil
	}
	root, err := html.Parse(strings.NewReader(page.Body))
	if err != nil {
		return page, err
	}
	for node := range root.Descendants() {
		attributes := map[string]string{}
		for _, a := range node.Attr {
			attributes[a.Key] = a.Val
		}
		switch name := attributes["name"]; {
		case node.Type != html.ElementNode:
		case node.Data == "form":
			page.Next, err = resp.Request.URL.Parse(attributes["action"])
		case node.Data != "input" || name == "":
		case strings.EqualFold(name, "username"):
			page.Fields.Set(name, User)
		case attributes["type"] == "password":
			page.Fields.Set(name, Password)
			b.Passwords++
		default:
			page.Fields.Set(name, attributes["value"])
		}
	}
	return page, err
}
