package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/http"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/pages"
	"hansa/sts/saml"
	"hansa/sts/secret"
	"hansa/sts/trust"
)

// maxHint keeps a sign-out's address within what web servers take. A longer ID token is left out.
const maxHint = 6 << 10

// A remoteSession is a browser's session at a provider.
type remoteSession struct {
	ID     string    `json:"id,omitempty"`     // SAML's SessionIndex, or OpenID's sid
	Ends   time.Time `json:"ends,omitzero"`    // when the provider wants the session here to end
	Logout string    `json:"logout,omitempty"` // where it can be ended
	Hint   string    `json:"hint,omitempty"`   // the ID token
}

// handle returns what a sid or a sub is stored as.
func (p *Provider) handle(value string) string { return secret.Hash(p.Name + "\x00" + value) }

func hintLabel(id string) string { return "the ID token of " + id }

// arrival makes the provider that a trip comes back from a participant in the session.
func (s *Server) arrival(ctx context.Context, p *Provider, t *trip, who identity.Principal) login.Arrival {
	said := t.Statement
	a := login.Arrival{
		Participant: login.Participant{Home: t.Home, Protocol: p.Type, Party: said.Issuer},
		Framed:      p.Type == OIDC || p.Type == WSFed, Keep: func(*database.Tx, string) error { return nil },
	}
	if !p.NoSignOut {
		a.Reply = t.Session.Logout
	}
	switch p.Type {
	case SAML, Federation:
		qualities := said.Properties[claims.NameID]
		a.Protocol, a.Index = saml.Protocol, t.Session.ID
		a.Name = assertion.NameID{Value: said.first(claims.NameID), Format: qualities[claims.Format],
			NameQualifier: qualities[claims.NameQualifier], SPNameQualifier: qualities[claims.SPNameQualifier]}
	case OIDC:
		a.Index = rand.Text()
		a.Keep = func(tx *database.Tx, key string) error {
			_, err := tx.Exec(ctx, `INSERT INTO sts_provider_sessions VALUES ($1, $2, $3, $4, $5, $6, $7)`, a.Index, key, who.ID(), p.handle(t.Session.ID),
				p.handle(said.first(claims.NameID)), s.Box.Seal(hintLabel(a.Index), []byte(t.Session.Hint)), s.Now().Add(login.SessionLifetime).UnixMilli())
			return err
		}
	}
	return a
}

// SignOut implements login.Upstream.
func (s *Server) SignOut(w http.ResponseWriter, r *http.Request, home login.Participant, leaving login.Leaving) (err error) {
	name, _, _ := strings.Cut(home.Home, " ")
	p, fields := s.provider(name), []string{"wa", "wsignout1.0", "wtrealm", s.Pipeline.Entity, "wreply", s.URL + saml.Path}
	switch {
	case p == nil:
		return errors.New("it is no longer trusted")
	case home.Protocol == saml.Protocol:
		return s.SAML.Visit(w, r, home, leaving)
	case home.Protocol == OIDC:
		var hint string
		hint, err = s.takeHint(r.Context(), home.Index)
		// Most providers take an address for sign-in as one for after a sign-out too.
		fields = []string{"client_id", p.ClientID, "id_token_hint", hint, "post_logout_redirect_uri", s.URL + oidcPath + p.Name}
	}
	if err == nil {
		err = s.Login.Await(w, r, leaving)
	}
	if err == nil {
		http.Redirect(w, r, pages.WithQuery(home.Reply, fields...), http.StatusSeeOther)
	}
	return err
}

// takeHint returns the ID token of a session that is about to be ended at its provider.
func (s *Server) takeHint(ctx context.Context, id string) (string, error) {
	var sealed []byte
	if err := s.DB.QueryRow(ctx, `SELECT hint FROM sts_provider_sessions WHERE id = $1`, id).Scan(&sealed); errors.Is(err, sql.ErrNoRows) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	hint, err := s.Box.Open(hintLabel(id), sealed)
	return string(hint), errors.Join(err, s.noteSignOut(ctx, "id", id))
}

// noteSignOut is for the people of the sessions that have a value in a column. It explains why their refresh tokens may now be refused.
func (s *Server) noteSignOut(ctx context.Context, column, value string) error {
	_, err := s.DB.Exec(ctx, `UPDATE sts_statements SET signed_out = $2 WHERE person IN (SELECT person FROM sts_provider_sessions WHERE `+column+` = $1)`,
		value, s.Now().UnixMilli())
	return err
}

// endedThere returns the keys of the live sessions that a provider means. Anyone can ask, so it writes only if there are some.
func (s *Server) endedThere(ctx context.Context, column, value string) ([]string, error) {
	keys, err := database.All(ctx, s.DB, database.Column[string],
		`SELECT DISTINCT session FROM sts_provider_sessions WHERE `+column+` = $1 AND `+login.Lasts("session", "$2"), value, s.Now().UnixMilli())
	if len(keys) > 0 {
		err = s.noteSignOut(ctx, column, value)
	}
	return keys, err
}

// AsParty describes a SAML provider as a party to its people's sign-out.
func (s *Server) AsParty(identifier string) (trust.Party, bool) {
	for _, p := range s.current.Load().providers {
		if p.Type != SAML && p.Type != Federation {
			continue
		}
		if described, err := s.described(p, identifier); err == nil {
			return trust.Party{Name: p.Title, Identifier: identifier, XML: &trust.XML{
				Party: metadata.Party{Logouts: described.Logouts, Signing: described.Signing}, SHA1Requests: p.SHA1}}, true
		}
	}
	return trust.Party{}, false
}

func (s *Server) namedInPath(r *http.Request) (*Provider, error) {
	if p := s.provider(r.PathValue("name")); p != nil && p.Type == OIDC {
		return p, nil
	}
	return nil, identity.Refuse("there is no such OpenID provider")
}

var signOutEvent = audit.Event{Action: "session.end"}

// frontChannel is loaded in a frame of an OpenID provider's. A browser may send no cookie from there, so sid comes first.
func (s *Server) frontChannel(w http.ResponseWriter, r *http.Request) {
	var keys []string
	p, err := s.namedInPath(r)
	if sid := r.FormValue("sid"); err == nil && sid != "" {
		keys, err = s.endedThere(r.Context(), "sid", p.handle(sid))
	}
	if err != nil {
		s.Login.Problem(w, r, signOutEvent, err)
		return
	}
	s.Login.CleanUp(w, r, cmp.Or(keys...), login.Leaving{})
}

// backChannel takes an OpenID provider's logout token.
func (s *Server) backChannel(w http.ResponseWriter, r *http.Request) {
	p, err := s.namedInPath(r)
	if err == nil {
		err = s.endByToken(s.withClient(r.Context()), p, r.PostFormValue("logout_token"))
	}
	if err != nil { // the standard has one status for any failure
		http.Error(w, s.Login.Trail.Explain(r.Context(), signOutEvent, err), http.StatusBadRequest)
	}
}

func (s *Server) endByToken(ctx context.Context, p *Provider, raw string) error {
	d, err := s.discover(ctx, p)
	if err != nil {
		return err
	}
	token, err := d.verifier.VerifyLogout(ctx, raw)
	if err != nil {
		return identity.Refuse("the logout token of %s is not valid: %s", p.Title, err)
	} else if err := p.within(token.IssuedAt, token.Expiry, s.Now()); err != nil {
		return err
	}
	// Sent again, one that names only a person would end their next session.
	ctx = context.WithoutCancel(ctx)
	if err := once.Use(ctx, s.DB, once.Key{Kind: "logout token", Party: p.Name, ID: token.TokenID}, token.Expiry.Add(p.Skew)); err != nil {
		return err
	}
	column, value := "sid", p.handle(token.SessionID)
	if token.SessionID == "" {
		column, value = "sub", p.handle(token.Subject)
	}
	keys, err := s.endedThere(ctx, column, value)
	for _, key := range keys {
		err = errors.Join(err, s.Login.EndUnseen(ctx, key, nil))
	}
	return err
}
