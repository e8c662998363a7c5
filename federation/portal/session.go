package portal

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"hansa/federation/api"
	"hansa/internal/database"
	"hansa/internal/signin"
)

const (
	sessionLife = 8 * time.Hour
	// renewEvery is how soon the portal learns of new groups, or of a sign-in that has ended.
	renewEvery = time.Minute
	maxNext    = 1000 // bytes of the address to come back to

	sessionCookie = "hansa-portal"
	// browserCookie ties a sign-in's end to the browser that started it.
	browserCookie = "hansa-portal-browser"
)

var errNoSession = errors.New("not signed in")

// tokens are what a session holds.
type tokens struct{ Access, Refresh, ID string }

// A departure is what the portal needs when a browser comes back from signing in.
type departure struct{ Verifier, Next string }

func (p *Portal) secure() bool { return strings.HasPrefix(p.URL, "https:") }

// cookieName keeps a neighbouring host from setting the cookie.
func (p *Portal) cookieName(name string) string {
	if p.secure() {
		return "__Host-" + name
	}
	return name
}

func (p *Portal) cookie(r *http.Request, name string) string {
	if c, err := r.Cookie(p.cookieName(name)); err == nil {
		return c.Value
	}
	return ""
}

// setCookie removes the cookie if value is empty.
func (p *Portal) setCookie(w http.ResponseWriter, name, value string) {
	c := &http.Cookie{Name: p.cookieName(name), Value: value, Path: "/", Secure: p.secure(), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if value == "" {
		c.MaxAge = -1
	}
	http.SetCookie(w, c)
}

func hash(cookie string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(cookie))) }

func (p *Portal) seal(label string, v any) []byte {
	text, _ := json.Marshal(v) // strings always encode
	return p.Box.Seal("portal "+label, text)
}

func (p *Portal) open(label string, sealed []byte, v any) error {
	text, err := p.Box.Open("portal "+label, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}

// signIn sends the browser to the token service. Nothing is stored until it comes back.
func (v *visit) signIn() {
	// A form cannot be sent again after the detour, and a script cannot take it.
	if v.r.Method != http.MethodGet || v.r.Header.Get("Sec-Fetch-Dest") == "empty" {
		v.me = api.Me{}
		v.problem(&api.Error{Status: http.StatusUnauthorized, Message: "Your sign-in has ended, so nothing was done. Sign in again, in another tab if you want to keep what you typed."})
		return
	}
	browser, d := cmp.Or(v.cookie(v.r, browserCookie), rand.Text()), departure{oauth2.GenerateVerifier(), Path}
	if next := v.r.URL.RequestURI(); len(next) <= maxNext {
		d.Next = strings.ReplaceAll(next, "&", " ") // JSON would spell each in six bytes
	}
	v.setCookie(v.w, browserCookie, browser)
	state := base64.RawURLEncoding.EncodeToString(v.seal("departure "+browser, d))
	http.Redirect(v.w, v.r, v.Tokens.SignInURL(v.URL+CallbackPath, state, d.Verifier), http.StatusSeeOther)
}

func (p *Portal) callback(w http.ResponseWriter, r *http.Request) {
	v := &visit{Portal: p, w: w, r: r, ctx: r.Context()}
	if err := v.arrive(); errors.Is(err, signin.ErrRefused) {
		v.problem(&api.Error{Status: http.StatusForbidden, Message: err.Error()})
	} else if err != nil {
		v.problem(err)
	}
}

func (v *visit) arrive() error {
	query := v.r.URL.Query()
	var d departure
	state, err := base64.RawURLEncoding.DecodeString(query.Get("state"))
	if err != nil || v.open("departure "+v.cookie(v.r, browserCookie), state, &d) != nil {
		return &api.Error{Status: http.StatusUnauthorized, Message: "This sign-in was not started in this browser, or its cookies are turned off."}
	} else if query.Has("error") {
		return fmt.Errorf("%w: %s", signin.ErrRefused, cmp.Or(query.Get("error_description"), query.Get("error")))
	}
	token, err := v.Tokens.Exchange(v.ctx, v.URL+CallbackPath, query.Get("code"), d.Verifier)
	if err != nil {
		return err
	}
	// A token that the broker will not take would send the browser round for ever.
	if _, err := (api.Client{Server: v.URL, HTTP: &http.Client{Transport: inProcess{v.API, token.AccessToken}}}).Me(v.ctx); api.Status(err) == http.StatusUnauthorized {
		return err
	}
	id, _ := token.Extra("id_token").(string)
	cookie, now := rand.Text(), time.Now()
	if err := v.DB.Tx(v.ctx, func(tx *database.Tx) error {
		if _, err := tx.Exec(v.ctx, `DELETE FROM portal_sessions WHERE expires < $1 OR hash = $2`, now.UnixMilli(), hash(v.cookie(v.r, sessionCookie))); err != nil {
			return err
		}
		_, err := tx.Exec(v.ctx, `INSERT INTO portal_sessions VALUES ($1, $2, $3, $4)`,
			hash(cookie), v.seal(hash(cookie), tokens{token.AccessToken, token.RefreshToken, id}), now.UnixMilli(), now.Add(sessionLife).UnixMilli())
		return err
	}); err != nil {
		return err
	}
	v.setCookie(v.w, sessionCookie, cookie)
	http.Redirect(v.w, v.r, strings.ReplaceAll(d.Next, " ", "&"), http.StatusSeeOther)
	return nil
}

// accessToken returns the token of the request's session.
func (p *Portal) accessToken(r *http.Request) (string, error) {
	ctx, key, now := r.Context(), hash(p.cookie(r, sessionCookie)), time.Now().UnixMilli()
	var sealed []byte
	var renewed int64
	var t tokens
	err := p.DB.QueryRow(ctx, `SELECT sealed, renewed FROM portal_sessions WHERE hash = $1 AND expires > $2`, key, now).Scan(&sealed, &renewed)
	if errors.Is(err, sql.ErrNoRows) || err == nil && p.open(key, sealed, &t) != nil { // as after a change of master key
		return "", errNoSession
	} else if err != nil || now-renewed < renewEvery.Milliseconds() {
		return t.Access, err
	}
	// A refresh token works once, so one request on one server gets to use it, and finishes even if its browser leaves.
	ctx = context.WithoutCancel(ctx)
	if mine, err := database.Changed(ctx, p.DB, `UPDATE portal_sessions SET renewed = $1 WHERE hash = $2 AND renewed = $3`, now, key, renewed); err != nil || !mine {
		return t.Access, err
	}
	fresh, err := p.Tokens.Refresh(ctx, t.Refresh)
	if errors.Is(err, signin.ErrRefused) {
		_, err = p.endSession(ctx, r)
		return "", cmp.Or(err, errNoSession)
	} else if err != nil {
		p.Log.WarnContext(ctx, "cannot renew a portal session, which goes on until its token expires", "error", err)
		return t.Access, nil
	}
	t.Access, t.Refresh = fresh.AccessToken, fresh.RefreshToken
	_, err = p.DB.Exec(ctx, `UPDATE portal_sessions SET sealed = $1 WHERE hash = $2`, p.seal(key, t), key)
	return t.Access, err
}

func (p *Portal) endSession(ctx context.Context, r *http.Request) (t tokens, err error) {
	key := hash(p.cookie(r, sessionCookie))
	var sealed []byte
	if err := p.DB.QueryRow(ctx, `DELETE FROM portal_sessions WHERE hash = $1 RETURNING sealed`, key).Scan(&sealed); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return t, err
	}
	_ = p.open(key, sealed, &t) // with no ID token the token service asks before it signs out
	return t, nil
}

// signOut goes on by a page, not a redirect: the form's policy would hold for every party that the sign-out visits.
func (p *Portal) signOut(w http.ResponseWriter, r *http.Request) {
	v := &visit{Portal: p, w: w, r: r, ctx: r.Context()}
	t, err := p.endSession(v.ctx, r)
	if p.setCookie(w, sessionCookie, ""); err == nil {
		next := p.Tokens.SignOutURL(t.ID)
		w.Header().Set("Refresh", "0; url="+next)
		err = v.show(page{Template: "leaving", Title: "Signing you out", Data: next})
	}
	if err != nil {
		v.problem(err)
	}
}

// signedOut is loaded in a frame by the token service, when a sign-out starts elsewhere.
func (p *Portal) signedOut(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		http.Error(w, "only the token service signs people out", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Security-Policy", policy+"'self'")
	if _, err := p.endSession(r.Context(), r); err != nil {
		http.Error(w, "the server cannot answer just now", http.StatusServiceUnavailable)
		return
	}
	p.setCookie(w, sessionCookie, "")
	fmt.Fprintln(w, "Signed out.")
}
