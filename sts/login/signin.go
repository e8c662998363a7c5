package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"hansa/internal/audit"
	"hansa/sts/claims"
	"hansa/sts/directory"
	"hansa/sts/factors"
	"hansa/sts/identity"
	"hansa/sts/kerberos"
	"hansa/sts/pages"
	"hansa/sts/passwords"
	"hansa/sts/throttle"
	"hansa/sts/trail"
)

// homeParameter carries a choice from the sign-in page: a Home's ID, or one of the two below.
const (
	homeParameter = "provider"
	bySearch      = ".search"
	byWindows     = ".windows"
)

// signIn starts whichever way of signing in fits best.
func (v *visit) signIn() (Session, bool) {
	chosen := v.r.URL.Query().Get(homeParameter)
	if chosen == bySearch {
		v.search("")
		return Session{}, false
	}
	for _, hint := range []string{chosen, v.Home, domainOf(v.User)} {
		if home, ok := v.Upstream.Match(hint, v.admits); ok && !v.posted {
			v.send(home, false)
			return Session{}, false
		}
	}
	asked := chosen == byWindows || v.Method == claims.Windows
	switch {
	case !v.takesTickets() || v.posted:
	case kerberos.Offered(v.r):
		return v.byTicket(asked)
	// A browser that has no ticket shows the form that comes with the challenge; other programs may give up.
	case asked || v.cookie(v.r, manualCookie) == "" && strings.HasPrefix(v.r.UserAgent(), "Mozilla/"):
		v.w.Header().Set("WWW-Authenticate", kerberos.Scheme)
		v.signInForm(http.StatusUnauthorized, "")
		return Session{}, false
	}
	if homes, more := v.Upstream.Homes(v.admits); len(homes) == 1 && !more && !v.takesPasswords() && !v.posted {
		v.send(homes[0], false)
		return Session{}, false
	}
	v.signInForm(http.StatusOK, "")
	return Session{}, false
}

// A ticket is hours old, and so no answer to an application that wants a fresh sign-in.
func (v *visit) takesTickets() bool {
	return len(v.Options.Load().Realms) > 0 && trail.OriginOf(v.ctx).Inside && v.Method != claims.Password && (v.Since.IsZero() || v.Method == claims.Windows)
}

func (v *visit) takesPasswords() bool {
	if v.Party != nil && v.Party.Policy != nil && v.Party.Policy.Providers != nil &&
		!slices.ContainsFunc(v.Party.Policy.Providers, func(name string) bool { return !v.Upstream.Has(name) }) {
		return false
	}
	found, err := v.Passwords.Any(v.ctx)
	return found || err != nil
}

func (v *visit) signInForm(status int, complaint string) {
	page := pages.Page{Template: "signin", Title: "Sign in", Error: complaint, User: cmp.Or(v.field("UserName"), v.User)}
	homes, more := v.Upstream.Homes(v.admits)
	if last, ok := v.Upstream.Match(v.device(v.r).Home, v.admits); ok && !slices.Contains(homes, last) {
		homes = slices.Insert(homes, 0, last)
	}
	page.Elsewhere = len(homes) > 0 || more
	page.NoPassword = page.Elsewhere && !v.takesPasswords()
	if more {
		homes = append(homes, Home{ID: bySearch, Title: "Find your organisation"})
	}
	if v.takesTickets() {
		homes = append(homes, Home{ID: byWindows, Title: "Your Windows account"})
	}
	page.Links = v.links(homes)
	v.show(status, page)
}

func (v *visit) byPassword() (Session, bool) {
	name := v.field("UserName")
	if home, ok := v.Upstream.Match(domainOf(name), v.admits); ok && !v.isLocal(name) { // whatever was typed as a password goes nowhere
		v.User = strings.TrimSpace(name)
		v.send(home, false)
		return Session{}, false
	}
	attempt := passwords.Attempt{Name: name, Password: v.field("Password"), NewPassword: v.field("NewPassword"), Familiar: v.device(v.r).knows}
	change := pages.Page{Template: "password", Title: "Choose a new password", User: name}
	switch {
	case attempt.Password == "":
		v.signInForm(http.StatusOK, "Enter your password.")
		return Session{}, false
	case attempt.NewPassword != v.field("Again"):
		change.Error = "The two new passwords differ."
		v.show(http.StatusOK, change)
		return Session{}, false
	}
	who, err := v.check(v.ctx, "session.begin", attempt)
	var session Session
	if err == nil {
		session, err = v.Begin(v.w, v.r, who, Arrival{})
	}
	switch {
	case err == nil:
		return session, true
	case errors.Is(err, identity.ErrMustChange):
		change.Error = "Your password has expired."
		v.show(http.StatusOK, change)
	case attempt.NewPassword != "":
		var status int
		status, change.Error = v.explain(err)
		v.show(status, change)
	default:
		v.signInForm(v.explain(err))
	}
	return Session{}, false
}

// isLocal keeps a local account usable whose name looks like another provider's.
func (v *visit) isLocal(name string) bool {
	_, err := v.Passwords.Local.Find(v.ctx, name)
	return err == nil && v.field("Password") != ""
}

func domainOf(name string) string {
	if at := strings.LastIndex(name, "@"); at >= 0 {
		return strings.TrimSpace(name[at+1:])
	}
	return ""
}

// byTicket falls back on the form, and says why only if the ticket was asked for.
func (v *visit) byTicket(asked bool) (Session, bool) {
	who, err := v.CheckTicket(v.r, "session.begin")
	if err != nil && identity.IsRefusal(err) && !asked {
		v.signInForm(http.StatusOK, "")
		return Session{}, false
	}
	var session Session
	if err == nil {
		session, err = v.Begin(v.w, v.r, who, Arrival{})
	}
	if err != nil {
		v.signInForm(v.explain(err))
	}
	return session, err == nil
}

// Check authenticates by password alone. A refusal has been audited under action.
func (l *Login) Check(ctx context.Context, action, name, password string) (identity.Principal, error) {
	return l.check(ctx, action, passwords.Attempt{Name: name, Password: password})
}

func (l *Login) check(ctx context.Context, action string, attempt passwords.Attempt) (identity.Principal, error) {
	attempt.From = trail.OriginOf(ctx).Place
	who, err := l.Passwords.Check(ctx, attempt)
	return l.authenticated(ctx, action, who, err)
}

// CheckTicket is Check for a request's Kerberos ticket.
func (l *Login) CheckTicket(r *http.Request, action string) (identity.Principal, error) {
	who, err := kerberos.Check(r.Context(), l.DB, l.Options.Load().Realms, r)
	return l.authenticated(r.Context(), action, who, err)
}

func (l *Login) authenticated(ctx context.Context, action string, who identity.Principal, err error) (identity.Principal, error) {
	// The typed name stays out: people do type their password there.
	event := audit.Event{Action: action}
	if who.Subject != "" {
		event.Actor = who.ID()
	}
	who.AuthTime, who.From = l.Now(), trail.OriginOf(ctx).Place
	for _, d := range *l.Passwords.Directories.Load() {
		if err == nil && d.Name == who.Provider {
			var person identity.Person
			if person, err = d.Lookup(ctx, who, false); err == nil {
				err = l.People.Note(ctx, &who, person.Name)
			}
		}
	}
	return who, l.Trail.Record(ctx, event, err)
}

// explain returns what a form says of an attempt that failed.
func (v *visit) explain(err error) (status int, text string) {
	switch {
	case errors.Is(err, identity.ErrWrongPassword):
		return http.StatusOK, "The user name or password is wrong."
	case errors.Is(err, directory.ErrWeakPassword):
		return http.StatusOK, "Your organisation's rules do not allow that password. Try one that is longer, more varied and not used before."
	case errors.Is(err, factors.ErrWrong):
		return http.StatusOK, "That code is wrong or was already used."
	case errors.Is(err, passwords.ErrTooMany):
		return http.StatusTooManyRequests, fmt.Sprintf("Too many wrong passwords. Wait at least %.0f minutes, then try again.", throttle.Window.Minutes())
	case errors.Is(err, factors.ErrTooMany):
		return http.StatusTooManyRequests, fmt.Sprintf("Too many wrong codes. Wait %.0f minutes, then try again.", throttle.Window.Minutes())
	case identity.IsRefusal(err):
		return http.StatusOK, fmt.Sprintf("You cannot sign in: %s. Ask your administrator.", err)
	case errors.Is(err, throttle.ErrBusy):
		return http.StatusServiceUnavailable, "The server is busy. Try again in a moment."
	}
	return http.StatusServiceUnavailable, v.Trail.Failed(v.ctx, err)
}
