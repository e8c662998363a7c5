package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"hansa/internal/network"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/xmldoc"
)

const (
	requestTime    = 5 * time.Second
	discoveryFresh = time.Hour
	maxAnswer      = 1 << 20
)

func (s *Server) sendOIDC(w http.ResponseWriter, r *http.Request, p *Provider, t *trip, state string) error {
	d, err := s.discover(r.Context(), p)
	if err != nil {
		return err
	}
	var options []oauth2.AuthCodeOption
	set := func(name, value string) {
		if value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	for name, value := range p.Parameters {
		set(name, value)
	}
	set("login_hint", t.User)
	set("acr_values", p.wanted(t))
	age, limited := t.maxAge(s.Now())
	if limited {
		set("max_age", strconv.Itoa(int(age.Seconds())))
	}
	if limited && age < p.Skew && !strings.Contains(p.Parameters["prompt"], "login") {
		set("prompt", strings.TrimSpace("login "+p.Parameters["prompt"]))
	}
	http.Redirect(w, r, d.client.AuthCodeURL(state, append(options, oidc.Nonce(t.Nonce), oauth2.S256ChallengeOption(t.Verifier))...), http.StatusSeeOther)
	return nil
}

func (s *Server) receiveOIDC(r *http.Request, p *Provider, t *trip) (*statement, error) {
	ctx := s.withClient(r.Context())
	d, err := s.discover(ctx, p)
	switch {
	case err != nil:
		return nil, err
	case r.FormValue("error") != "":
		return nil, identity.Refuse("%s answered %.40q %.150q", p.Title, r.FormValue("error"), r.FormValue("error_description"))
	case cmp.Or(r.FormValue("iss"), d.Issuer) != d.Issuer:
		return nil, identity.Refuse("the answer is not from %s, to which the request went", p.Title)
	}
	options := []oauth2.AuthCodeOption{oauth2.VerifierOption(t.Verifier)}
	if resource := p.Parameters["resource"]; resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", resource))
	}
	token, err := d.client.Exchange(ctx, r.FormValue("code"), options...)
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode != "" && refused.Response.StatusCode < http.StatusInternalServerError {
		return nil, identity.Refuse("%s answered %.40q %.150q", p.Title, refused.ErrorCode, refused.ErrorDescription)
	} else if err != nil {
		return nil, p.unavailable(err)
	}
	said, err := s.readIDToken(ctx, p, d, token, t.Nonce)
	if err != nil {
		return nil, err
	}
	scopes := d.client.Scopes
	if granted, ok := token.Extra("scope").(string); ok {
		scopes = strings.Fields(granted)
	}
	said.Offline = slices.Contains(scopes, oidc.ScopeOfflineAccess) || p.Parameters["access_type"] == "offline" // as Google words it
	if t.Session.ID = said.first("sid"); network.CheckURL(d.Logout) == nil {
		t.Session.Logout = d.Logout
	}
	if raw, _ := token.Extra("id_token").(string); len(raw) <= maxHint {
		t.Session.Hint = raw
	}
	return said, s.addUserinfo(ctx, p, d, token, said)
}

// readIDToken checks the nonce unless that is empty, as it is in a refresh.
func (s *Server) readIDToken(ctx context.Context, p *Provider, d *discovery, token *oauth2.Token, nonce string) (*statement, error) {
	raw, _ := token.Extra("id_token").(string)
	id, err := d.verifier.Verify(ctx, raw)
	var body json.RawMessage
	if err == nil {
		err = id.Claims(&body)
	}
	said := &statement{Issuer: d.Issuer, Title: p.Title, Values: map[string][]string{}, Refresh: token.RefreshToken}
	if err == nil {
		said.Subject, err = id.Subject, said.addJSON(body)
	}
	switch {
	case err != nil:
		return nil, identity.Refuse("the ID token of %s is not valid: %s", p.Title, err)
	case nonce != "" && id.Nonce != nonce, cmp.Or(said.first("azp"), p.ClientID) != p.ClientID && len(id.Audience) > 1, id.Expiry.IsZero():
		return nil, identity.Refuse("the ID token of %s is not for this request", p.Title)
	}
	said.SignedIn, said.Methods = parseTime(said.first("auth_time")), slices.Concat(said.Values["amr"], said.Values["acr"])
	said.Values[claims.NameID] = []string{id.Subject}
	return said, p.within(parseTime(cmp.Or(said.first("nbf"), said.first("iat"))), id.Expiry, s.Now())
}

func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return time.Unix(int64(seconds), 0)
	}
	t, _ := xmldoc.ParseTime(text)
	return t
}

// addUserinfo does without if the provider will not answer this token, as AD FS does not when
// a resource was named. An outage is another matter, since the claims might be there.
func (s *Server) addUserinfo(ctx context.Context, p *Provider, d *discovery, token *oauth2.Token, said *statement) error {
	if d.Userinfo == "" || p.NoUserinfo {
		return nil
	}
	status, contentType, body, err := s.get(ctx, d.Userinfo, token.AccessToken)
	if !said.Userinfo && slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed}, status) {
		return nil
	}
	if err == nil && contentType == "application/jwt" {
		body, err = d.keys.VerifySignature(ctx, strings.TrimSpace(string(body)))
	}
	more := &statement{Values: map[string][]string{}}
	if err == nil {
		err = more.addJSON(body)
	}
	if err != nil {
		return p.unavailable(err)
	} else if more.first("sub") != said.first(claims.NameID) {
		return identity.Refuse("the userinfo of %s is about someone else", p.Title)
	}
	for name, values := range more.Values {
		if _, signed := said.Values[name]; !signed {
			said.Values[name] = values
		}
	}
	said.Userinfo = true
	said.dropUnverified()
	return nil
}

func (said *statement) dropUnverified() {
	if strings.EqualFold(said.first("email_verified"), "false") {
		delete(said.Values, "email")
	}
}

// addJSON takes one value or a list, of any plain type. A member of an object is named OBJECT.MEMBER.
func (said *statement) addJSON(body []byte) error {
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil {
		return err
	}
	const maxDepth = 4
	var add func(name string, value any, depth int)
	add = func(name string, value any, depth int) {
		switch value := value.(type) {
		case nil:
		case []any:
			for _, member := range value {
				add(name, member, depth)
			}
		case map[string]any:
			for key, member := range value {
				if depth < maxDepth && len(name) < maxSubject {
					add(name+"."+key, member, depth+1)
				}
			}
		default:
			if text := strings.TrimSpace(fmt.Sprint(value)); text != "" {
				said.Values[name] = append(said.Values[name], text)
			}
		}
	}
	for name, value := range object {
		add(name, value, 0)
	}
	if said.get("_claim_names.groups") != nil || said.first("hasgroups") == "true" {
		said.Values[groupsLink] = []string{"elsewhere"}
	}
	said.dropUnverified()
	return nil
}

// errWithdrawn is a provider's definite no to a refresh token.
var errWithdrawn = errors.New("the refresh token was refused")

// refresh asks a provider what it says of a person now. It notes a new refresh token in said at once.
func (s *Server) refresh(ctx context.Context, p *Provider, said *statement) (*statement, error) {
	ctx = s.withClient(ctx)
	if _, err := s.domains(p, said.Issuer); err != nil { // the token must go only to where it came from
		return nil, err
	}
	d, err := s.discover(ctx, p)
	if err != nil {
		return nil, err
	}
	token, err := d.client.TokenSource(ctx, &oauth2.Token{RefreshToken: said.Refresh}).Token()
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.Response.StatusCode < http.StatusInternalServerError &&
		slices.Contains([]string{"invalid_grant", "access_denied", "interaction_required"}, refused.ErrorCode) {
		return nil, errWithdrawn
	} else if err != nil {
		return nil, p.unavailable(err)
	}
	said.Refresh = token.RefreshToken
	if token.Extra("id_token") == nil { // the account stands, and its claims are as old as they were
		return said, nil
	}
	fresh, err := s.readIDToken(ctx, p, d, token, "")
	if err == nil {
		fresh.Userinfo, fresh.Offline = said.Userinfo, said.Offline
		err = s.addUserinfo(ctx, p, d, token, fresh)
	}
	if err == nil {
		err = s.complete(ctx, p, fresh)
	}
	if err == nil && fresh.subject() != said.subject() {
		err = errors.New("its answer is about someone else")
	}
	return fresh, p.unavailable(err) // a faulty answer is no revocation
}
