package login

import (
	"cmp"
	"crypto/subtle"
	"net/http"
	"time"

	"hansa/sts/pages"
	"hansa/sts/secret"
)

const (
	sessionCookie = "hansa-session"
	formCookie    = "hansa-form"
	deviceCookie  = "hansa-device"
	// manualCookie is left by a sign-out, after which neither Kerberos nor a Home may sign the browser in again unasked.
	manualCookie = "hansa-manual"
	// leavingCookie names a sign-out whose browser is away at a Home.
	leavingCookie = "hansa-leaving"
	// framedCookie can only end a session. It alone is sent from another site's frame, where a Home may put its sign-out.
	framedCookie = "hansa-framed"
)

// Show sends a page whose form posts back to the request's URL, with the value
// by which Require knows that it came from here.
func (l *Login) Show(w http.ResponseWriter, r *http.Request, status int, page pages.Page) {
	page.Action = cmp.Or(page.Action, r.URL.RequestURI())
	page.FormKey = l.formKey(w, r)
	l.Page(w, status, page)
}

// Page sends a page with no form, under the operator's name.
func (l *Login) Page(w http.ResponseWriter, status int, page pages.Page) {
	page.Brand = &l.Options.Load().Brand
	pages.Show(w, status, page)
}

func (l *Login) formKey(w http.ResponseWriter, r *http.Request) string {
	key := l.cookie(r, formCookie)
	if key == "" {
		key = secret.New()
		l.setCookie(w, formCookie, key, 0)
	}
	return key
}

// Genuine reports whether a POST came from a page of this server. The origin
// check covers what the cookie cannot: another port of this host can set it.
func (l *Login) Genuine(r *http.Request) bool {
	key := l.cookie(r, formCookie)
	return new(http.CrossOriginProtection).Check(r) == nil && key != "" &&
		subtle.ConstantTimeCompare([]byte(key), []byte(r.PostFormValue("FormKey"))) == 1
}

// isScripted reports whether a program posted a form. A browser names
// the origin of every POST, so another site cannot sign its visitor in this way.
func isScripted(r *http.Request) bool {
	return r.Header.Get("Origin") == "" && r.Header.Get("Sec-Fetch-Site") == "" && r.ParseForm() == nil
}

// cookieName adds the prefix that stops a sibling domain from setting the cookie.
func (l *Login) cookieName(name string) string {
	if l.HTTPS {
		return "__Host-" + name
	}
	return name
}

func (l *Login) cookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(l.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie sets one that lasts for life, or for 0 until the browser closes.
func (l *Login) setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	cookie := &http.Cookie{
		Name: l.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		Secure: l.HTTPS, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
	if name == framedCookie && l.HTTPS {
		cookie.SameSite = http.SameSiteNoneMode
	}
	http.SetCookie(w, cookie)
}
