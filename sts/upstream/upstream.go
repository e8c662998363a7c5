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
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/pipeline"
	"hansa/sts/rules"
	"hansa/sts/throttle"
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
