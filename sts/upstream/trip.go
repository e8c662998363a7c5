package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/once"
	"hansa/sts/secret"
	"hansa/sts/throttle"
	"hansa/sts/trail"
)

// A trip waits in the database, since an answer by POST comes without the browser's cookies.
type trip struct {
	login.Trip
	Home     string `json:"home"`
	Nonce    string `json:"nonce"` // or the ID of the SAML request
	Verifier string `json:"verifier"`
	// Once it is back:
	Statement *statement    `json:"statement,omitempty"`
	Session   remoteSession `json:"session,omitzero"`
}

// maxAge returns how old a sign-in at the provider may be.
func (t *trip) maxAge(now time.Time) (age time.Duration, limited bool) {
	if t.Again || t.Since.IsZero() {
		return 0, t.Again
	}
	return max(now.Sub(t.Since), 0), true
}

func (s *Server) keep(ctx context.Context, kind string, t *trip, life time.Duration) (id string, err error) {
	plain, err := json.Marshal(t)
	if id = statePrefix + secret.New(); err != nil {
		return "", err
	}
	return id, s.DB.Together(ctx, func(tx *database.Tx) error {
		return once.Put(ctx, tx, once.Key{Kind: kind, ID: id}, s.Box.Seal(kind, plain), s.Now().Add(life))
	})
}

func (s *Server) take(ctx context.Context, kind, id string) (t *trip, p *Provider, err error) {
	var sealed, plain []byte
	if err = once.Take(ctx, s.DB, once.Key{Kind: kind, ID: id}, s.Now(), &sealed); err == nil {
		plain, err = s.Box.Open(kind, sealed)
	}
	if err == nil {
		err = json.Unmarshal(plain, &t)
	}
	if err != nil {
		return nil, nil, err
	}
	name, _, _ := strings.Cut(t.Home, " ")
	if p = s.provider(name); p == nil {
		return nil, nil, identity.Refuse("the provider %s is no longer trusted", name)
	}
	return t, p, nil
}

const outward, homeward = "request to the provider", "provider's answer"

func tripLimit(ctx context.Context) throttle.Limit {
	return throttle.Limit{Key: "trips from " + throttle.Source(trail.Address(ctx)), Max: tripsPerAddress}
}

// Send implements login.Upstream.
func (s *Server) Send(w http.ResponseWriter, r *http.Request, home login.Home, asked login.Trip) error {
	ctx, t := r.Context(), &trip{Trip: asked, Home: home.ID, Nonce: "_" + secret.Hash(secret.New())[:40], Verifier: secret.New()}
	name, _, _ := strings.Cut(home.ID, " ")
	p := s.provider(name)
	if p == nil {
		return errors.New("the settings have just changed")
	}
	if err := s.Throttle.Take(ctx, tripLimit(ctx)); errors.Is(err, throttle.ErrTooMany) {
		return throttle.ErrBusy
	} else if err != nil {
		return err
	}
	state, err := s.keep(ctx, outward, t, login.ParkTime)
	if err != nil {
		return err
	} else if p.Type == OIDC {
		return s.sendOIDC(w, r, p, t, state)
	}
	return s.sendXML(w, r, p, t, state)
}

// wanted returns the name by which to ask a provider for a second factor, if a trip is for one.
func (p *Provider) wanted(t *trip) string {
	if i := slices.IndexFunc(p.SecondFactor, func(name string) bool { return strings.Contains(name, ":") }); t.Factor && i >= 0 {
		return p.SecondFactor[i]
	}
	return ""
}

func event(p *Provider) audit.Event {
	e := audit.Event{Action: "session.begin"}
	if p != nil {
		e.Detail = map[string]string{"provider": p.Name}
	}
	return e
}

// receive checks a provider's answer, and sends the browser to where its cookies can be seen.
func (s *Server) receive(w http.ResponseWriter, r *http.Request, state string) {
	ctx := r.Context()
	t, p, err := s.take(ctx, outward, state)
	switch {
	case err != nil:
	case (p.Type == OIDC) != (r.PathValue("name") != "") || p.Type == OIDC && r.PathValue("name") != p.Name:
		err = identity.Refuse("the answer is not from %s, to which the request went", p.Title)
	case p.Type == OIDC:
		t.Statement, err = s.receiveOIDC(r, p, t)
	default:
		t.Statement, err = s.receiveXML(r, p, t)
	}
	if err == nil {
		err = s.complete(ctx, p, t.Statement)
	}
	if err == nil {
		state, err = s.keep(ctx, homeward, t, time.Minute)
	}
	if err != nil {
		s.Login.Problem(w, r, event(p), err)
		return
	}
	http.Redirect(w, r, arrivePath+"?id="+state, http.StatusSeeOther)
}

func (s *Server) arrive(w http.ResponseWriter, r *http.Request) {
	t, p, err := s.take(r.Context(), homeward, r.FormValue("id"))
	if err == nil && t.Browser != s.Login.Browser(r) {
		err = identity.Refuse("the sign-in began in another browser, or this one blocks cookies")
	}
	var who identity.Principal
	if err == nil {
		who, err = s.admit(r.Context(), p, t)
	}
	if err == nil {
		_, err = s.Login.Begin(w, r, who, s.arrival(r.Context(), p, t, who))
	}
	if err != nil {
		s.Login.Problem(w, r, event(p), err)
		return
	}
	http.Redirect(w, r, t.Back, http.StatusSeeOther)
}

// admit keeps a trip's statement, and returns whom it is about.
func (s *Server) admit(ctx context.Context, p *Provider, t *trip) (identity.Principal, error) {
	said, now := t.Statement, s.Now()
	who := identity.Principal{Provider: p.Name, Subject: said.subject(), AuthTime: now, Method: said.method(), FactorAsked: t.Factor, Until: t.Session.Ends}
	if !t.Since.IsZero() && said.SignedIn.Add(p.Skew).Before(t.Since) {
		return who, identity.Refuse("the application needs a fresh sign-in, and %s did not make one", said.Title)
	}
	if !said.SignedIn.IsZero() && said.SignedIn.Before(now) && !said.SignedIn.Before(t.Since) {
		who.AuthTime = said.SignedIn
	}
	if slices.ContainsFunc(said.Methods, func(method string) bool { return slices.Contains(p.SecondFactor, method) }) {
		who.Factor = who.AuthTime
	}
	person, err := s.accept(ctx, p, said)
	if err == nil {
		err = s.store(ctx, p, who.ID(), said)
	}
	if err == nil {
		err = s.Login.People.Note(ctx, &who, person.Name)
	}
	if err == nil {
		err = s.Throttle.Refund(ctx, tripLimit(ctx))
	}
	return who, err
}
