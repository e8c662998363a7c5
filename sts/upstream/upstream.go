// Package upstream lets people sign in at other token services, over SAML 2.0, WS-Federation or
// OpenID Connect. Each protocol ends in a statement, from which on all are treated alike, so any
// protocol in can become any protocol out.
//
// SAML is checked by goxmldsig and decrypted by crewjam's xmlenc. crewjam's service provider is not used: its
// clock skew is a process global, where each provider needs its own, and it cannot read SAML 1.1 or a token that
// comes by WS-Federation, so a second reader of assertions would stand beside it.
package upstream

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/pipeline"
	"hansa/sts/rules"
	"hansa/sts/secret"
	"hansa/sts/throttle"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

//go:embed migrations
var migrations embed.FS

// The types of provider.
const (
	SAML       = "saml"
	WSFed      = "wsfed"
	OIDC       = "oidc"
	Federation = "federation" // every SAML provider in some metadata
)

// The defaults of a Provider.
const (
	DefaultSkew     = 3 * time.Minute
	DefaultTrustFor = 24 * time.Hour
)

// A Provider is another token service, or a federation of them.
type Provider struct {
	Name, Title, Type string
	// Domains are the mail domains that are its own. A federation's members have theirs in its metadata.
	Domains []string
	// Groups renames the groups that count, and drops the rest, unless there are Acceptance rules.
	Groups     map[string]string
	Acceptance *rules.Set
	// SubjectClaim and GroupsClaim replace the usual names.
	SubjectClaim, GroupsClaim string
	// GroupsStore and GroupsQuery give the groups of someone who has too many for a token.
	GroupsStore, GroupsQuery string
	// SecondFactor holds the names by which it reports a second factor that counts here.
	SecondFactor   []string
	Skew, TrustFor time.Duration
	// NoSignOut leaves people's sessions there when they sign out here.
	NoSignOut bool

	Identifier                      string
	Source                          *trust.Source     // its metadata
	Configured                      metadata.Provider // in place of that
	SignRequests, SHA1, UnsignedCBC bool

	URL, ClientID, Secret string
	Scopes                []string
	Parameters            map[string]string
	NoUserinfo, NoRecheck bool

	discovered atomic.Pointer[discovery]
}

// Server takes browsers to the providers and back. Set every exported field, then call Migrate, Use and Mount.
type Server struct {
	URL      string // of the host
	DB       *database.DB
	Box      *seal.Box
	Trust    *trust.Registry
	Pipeline *pipeline.Pipeline
	Login    *login.Login
	SAML     login.Tour
	Throttle *throttle.Throttle
	HTTP     *http.Client
	Now      func() time.Time

	current atomic.Pointer[setup]
}

type setup struct {
	providers []*Provider
	taken     []string // the domains of all providers, which no federation's member can claim
}

// Migrate creates or updates the table.
func (s *Server) Migrate(ctx context.Context) error {
	return s.DB.Migrate(ctx, "sts/upstream", migrations)
}

// Use replaces the providers. otherDomains belong to those that are no token services.
func (s *Server) Use(providers []*Provider, otherDomains []string) {
	for _, p := range providers {
		otherDomains = slices.Concat(otherDomains, p.Domains)
	}
	s.current.Store(&setup{providers, otherDomains})
}

func (s *Server) provider(name string) *Provider {
	for _, p := range s.current.Load().providers {
		if p.Name == name {
			return p
		}
	}
	return nil
}

const (
	// Each OpenID provider has an address of its own, so that one cannot have another's code sent to it.
	oidcPath   = "/adfs/ls/oidc/"
	arrivePath = "/adfs/ls/arrive"
	// statePrefix tells a provider's answer from a party's request, which come to one address.
	statePrefix = "trip."
	// tripsPerAddress bounds the unfinished trips from one address in a throttle window.
	tripsPerAddress = 1000
)

// decryptionLine is a key that does nothing else.
var decryptionLine = keys.Own("urn:hansa:decryption")

// Decrypters returns the keys for which providers may encrypt, the current one first.
func (s *Server) Decrypters(ctx context.Context) ([]*keys.Key, error) {
	if !slices.ContainsFunc(s.current.Load().providers, func(p *Provider) bool { return p.Type != OIDC }) {
		return nil, nil
	}
	if _, err := s.Pipeline.Keys.Signer(ctx, decryptionLine); err != nil { // which makes the first
		return nil, err
	}
	return s.Pipeline.Keys.Published(ctx, decryptionLine)
}

// Mount adds the routes other than the one that SAML and WS-Federation share.
func (s *Server) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+arrivePath, s.arrive)
	for _, method := range []string{"GET ", "POST "} {
		mux.HandleFunc(method+oidcPath+"{name}", func(w http.ResponseWriter, r *http.Request) {
			if !s.Login.Returned(w, r) {
				s.receive(w, r, r.FormValue("state"))
			}
		})
	}
	mux.HandleFunc("GET "+oidcPath+"{name}/logout", s.frontChannel)
	mux.HandleFunc("POST "+oidcPath+"{name}/logout", s.backChannel)
}

// Takes answers a request to the shared address if it is a provider's answer. Its form has been parsed.
func (s *Server) Takes(w http.ResponseWriter, r *http.Request) bool {
	switch state := r.Form.Get("RelayState"); {
	case r.Form.Has("wresult"):
		s.receive(w, r, r.Form.Get("wctx"))
	case r.Form.Has("SAMLResponse") && strings.HasPrefix(state, statePrefix):
		s.receive(w, r, state)
	default:
		return s.Login.Returned(w, r)
	}
	return true
}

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

// within refuses a token outside its time, and shows both clocks. Either bound may be missing.
func (p *Provider) within(notBefore, expires, now time.Time) error {
	const layout = "2006-01-02T15:04:05.999Z"
	switch {
	case notBefore.After(now.Add(p.Skew)):
		return identity.Refuse("the token is valid from %s, and the time here is %s; check both clocks", notBefore.UTC().Format(layout), now.UTC().Format(layout))
	case !expires.IsZero() && !now.Add(-p.Skew).Before(expires):
		return identity.Refuse("the token expired at %s, and the time here is %s; check both clocks", expires.UTC().Format(layout), now.UTC().Format(layout))
	}
	return nil
}
