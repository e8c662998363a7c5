// Package login finds out who is at a browser, for any protocol: by password, by Kerberos or at
// another token service, and with a second factor if one is needed. It guards forms against
// forgery, keeps the browser's session, and ends that everywhere.
package login

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/claims"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/kerberos"
	"hansa/sts/pages"
	"hansa/sts/passwords"
	"hansa/sts/people"
	"hansa/sts/pipeline"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

//go:embed migrations
var migrations embed.FS

// Login serves the sign-in pages. Set every field, then call Migrate and Mount.
type Login struct {
	DB        *database.DB
	Box       *seal.Box
	Passwords *passwords.Checker
	People    *people.Register
	Factors   *factors.Store
	Upstream  Upstream
	Pipeline  *pipeline.Pipeline
	Trail     *trail.Trail
	Now       func() time.Time
	HTTPS     bool // browsers reach the server by https
	Options   atomic.Pointer[Options]

	// How the protocols take part in a sign-out.
	Tellers map[string]Teller
	Tour    Tour
	SignIns SignIns
}

// Options are what the operator can change while the server runs.
type Options struct {
	Brand  pages.Brand
	Realms []*kerberos.Realm
	Enrol  Enrolment
}

// Migrate creates or updates the table of sessions.
func (l *Login) Migrate(ctx context.Context) error { return l.DB.Migrate(ctx, "sts/login", migrations) }

// Mount adds the routes that belong to no protocol.
func (l *Login) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+leavingPath, func(w http.ResponseWriter, r *http.Request) { l.resumeLeaving(w, r, r.FormValue("id")) })
	mux.HandleFunc("GET "+pages.AccountPath, l.accountPage)
	mux.HandleFunc("POST "+pages.AccountPath, l.accountPage)
	mux.HandleFunc("GET "+pages.LogoPath, func(w http.ResponseWriter, r *http.Request) { l.Options.Load().Brand.ServeLogo(w, r) })
}

// A Wish is what an application may ask of a sign-in, in any protocol.
type Wish struct {
	Since  time.Time `json:"since,omitzero"`   // a session that began before this does not count
	Method string    `json:"method,omitempty"` // claims.Password or claims.Windows, if the other will not do
	Factor bool      `json:"factor,omitempty"` // there must be a second
	Home   string    `json:"home,omitempty"`   // a hint at the provider
	User   string    `json:"user,omitempty"`   // a hint at the name
}

// Hints returns a Wish with the hints in a request's parameters.
func Hints(form url.Values) (wish Wish) {
	const maxHint = 1024
	if wish = (Wish{Home: cmp.Or(form.Get("whr"), form.Get("domain_hint")), User: form.Get("login_hint")}); len(wish.Home)+len(wish.User) > maxHint {
		return Wish{}
	}
	return wish
}

// Prompt says what a protocol needs of a sign-in.
type Prompt struct {
	Wish
	App    string       // who is asking, in words
	Party  *trust.Party // whose rules say which providers count, if that is known
	Onward string       // see pages.Page
	// Requests, if set, returns what will be asked of the pipeline, whose rules may demand a second factor.
	Requests func(*Session) []pipeline.Request
	// Confirm makes someone with a session press a button, for an application
	// that another program could pose as.
	Confirm bool
	// Action, if set, returns where the form posts in place of the request's own URL.
	Action func() string
	// Scripted accepts a password from a program that never fetched the form.
	Scripted bool
}

// A visit is one request on the way to a session. A method that returns false has answered it.
type visit struct {
	*Login
	Prompt
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	posted bool
}

func (l *Login) visit(w http.ResponseWriter, r *http.Request, prompt Prompt) *visit {
	return &visit{l, prompt, w, r, r.Context(), r.Method == http.MethodPost}
}

// Require returns the session of the person at the browser. If it cannot yet,
// it answers the request itself, with a page that leads back to the same URL,
// and returns false. When it returns true for a POST, that is not forged.
func (l *Login) Require(w http.ResponseWriter, r *http.Request, prompt Prompt) (Session, bool) {
	v := l.visit(w, r, prompt)
	session, ok := v.firstFactor()
	if ok && prompt.Method == claims.Windows && session.Method != claims.Windows {
		v.fail(identity.Refuse("%s takes only a Windows sign-in, which works on the intranet", prompt.App))
		return Session{}, false
	}
	if !ok || !v.answered(&session) || !v.secondFactor(&session) {
		return Session{}, false
	}
	if prompt.Confirm && !v.posted {
		v.show(http.StatusOK, pages.Page{Template: "continue", Title: "Welcome back", User: session.Name})
		return Session{}, false
	}
	return session, true
}

// RequireFactor is the second half of Require, for a protocol that learns its Requests only from a person.
func (l *Login) RequireFactor(w http.ResponseWriter, r *http.Request, prompt Prompt, session *Session) bool {
	return l.visit(w, r, prompt).secondFactor(session)
}

func (v *visit) firstFactor() (Session, bool) {
	switch {
	case v.posted && !v.Genuine(v.r) && (!v.Scripted || !isScripted(v.r)):
		v.signInForm(http.StatusForbidden, "The page had expired, or your browser blocks its cookies. Please try again.")
		return Session{}, false
	case v.field("SignOut") != "":
		v.SignOut(v.w, v.r, Leaving{Then: v.back()})
		return Session{}, false
	case v.r.PostForm.Has("Search"):
		v.search(v.field("Search"))
		return Session{}, false
	case v.r.PostForm.Has("Password") || v.r.PostForm.Has("UserName"):
		return v.byPassword()
	}
	session, err := v.Current(v.r, v.Wish)
	if errors.Is(err, ErrNoSession) {
		return v.signIn()
	} else if err != nil {
		v.fail(err)
	}
	return session, err == nil
}

func (v *visit) field(name string) string {
	if !v.posted {
		return ""
	}
	return v.r.PostFormValue(name)
}

// back returns the address at which the request goes on.
func (v *visit) back() string {
	if v.Action != nil {
		return v.Action()
	}
	target, query := *v.r.URL, v.r.URL.Query()
	if query.Has(homeParameter) {
		query.Del(homeParameter)
		target.RawQuery = query.Encode()
	}
	return target.RequestURI()
}

func (v *visit) show(status int, page pages.Page) {
	page.App, page.Onward, page.Action = v.App, v.Onward+v.Upstream.Onward(), v.back()
	v.Show(v.w, v.r, status, page)
}

func (v *visit) fail(err error) { v.Problem(v.w, v.r, audit.Event{Action: "session.begin"}, err) }

// meets reports whether a sign-in is of the kind that an application asked for. Another
// token service's is reported as it was, and left to the application.
func (w Wish) meets(who identity.Principal) bool {
	return !who.AuthTime.Before(w.Since) && (w.Method != claims.Password || who.Method != claims.Windows) && (w.Method != claims.Windows || who.Method == claims.Windows)
}
