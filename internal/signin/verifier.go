package signin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// ErrUnavailable means that a token could not be checked, because the token
// service's keys could not be fetched. The token may well be good.
var ErrUnavailable = errors.New("cannot fetch the token service's keys")

// Claims is what an access token says.
type Claims struct {
	Subject  string // stable and opaque; for a service, its client id
	Name     string // for display only: it may change or be reused
	Provider string
	ClientID string
	ID       string // the token's own, as the audit trail has it
	Job      string // set if the token came from a job grant
	Groups   []string
	Scopes   []string
	Service  bool // the bearer is a program acting for itself, not a person
	Expires  time.Time
}

// Verifier checks access tokens for one audience. It is safe for concurrent use.
type Verifier struct {
	server   server
	audience string
	found    atomic.Pointer[discovery]
}

type discovery struct {
	AccessTokenIssuer string `json:"access_token_issuer"`
	KeysURL           string `json:"jwks_uri"`
	keys              *oidc.RemoteKeySet
}

// NewVerifier prepares a verifier. The server is first contacted by Verify.
func NewVerifier(hc *http.Client, serverURL, audience string) *Verifier {
	return &Verifier{server: newServer(hc, serverURL), audience: audience}
}

// Verify checks an access token's signature, issuer, audience and lifetime.
// Any error but ErrUnavailable means that the token is bad.
func (v *Verifier) Verify(ctx context.Context, raw string) (Claims, error) {
	claims, err := Inspect(raw)
	if err != nil {
		return Claims{}, err
	}
	found, err := v.discover(ctx)
	if err != nil {
		return Claims{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	keys := &watchedKeys{keys: found.keys}
	// The server has two issuer names and go-oidc takes one, so we compare below.
	token, err := oidc.NewVerifier("", keys, &oidc.Config{ClientID: v.audience, SkipIssuerCheck: true}).Verify(ctx, raw)
	switch {
	case keys.outage != nil:
		return Claims{}, fmt.Errorf("%w: %w", ErrUnavailable, keys.outage)
	case err != nil:
		return Claims{}, fmt.Errorf("invalid token: %w", err)
	case token.Issuer == "" || token.Issuer != v.server.issuer() && token.Issuer != found.AccessTokenIssuer:
		return Claims{}, fmt.Errorf("invalid token: issued by %q", token.Issuer)
	}
	return claims, nil
}

// discover remembers only success, so an outage heals by itself.
func (v *Verifier) discover(ctx context.Context) (*discovery, error) {
	if found := v.found.Load(); found != nil {
		return found, nil
	}
	provider, err := oidc.NewProvider(v.server.context(ctx), v.server.issuer())
	if err != nil {
		return nil, err
	}
	var found discovery
	if err := provider.Claims(&found); err != nil {
		return nil, err
	}
	found.keys = oidc.NewRemoteKeySet(v.server.context(context.WithoutCancel(ctx)), found.KeysURL)
	v.found.CompareAndSwap(nil, &found)
	return v.found.Load(), nil
}

// watchedKeys notices a failure to fetch keys, which go-oidc's verifier
// flattens into the same text as a bad signature.
type watchedKeys struct {
	keys   *oidc.RemoteKeySet
	outage error
}

func (w *watchedKeys) VerifySignature(ctx context.Context, raw string) ([]byte, error) {
	payload, err := w.keys.VerifySignature(ctx, raw)
	w.outage = errors.Unwrap(err) // only a failed fetch has a cause
	return payload, err
}

// Inspect reads an access token without checking it. It is for showing people
// their own token; never decide anything by it.
func Inspect(raw string) (Claims, error) {
	token, err := jwt.ParseSigned(raw, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return Claims{}, fmt.Errorf("invalid token: %w", err)
	}
	var body struct {
		Subject  string          `json:"sub"`
		Name     string          `json:"preferred_username"`
		Provider string          `json:"idp"`
		ClientID string          `json:"client_id"`
		ID       string          `json:"jti"`
		Job      string          `json:"job"`
		Groups   []string        `json:"groups"`
		Scope    string          `json:"scope"`
		Kind     string          `json:"apptype"`
		Expires  jwt.NumericDate `json:"exp"`
	}
	if err := token.UnsafeClaimsWithoutVerification(&body); err != nil {
		return Claims{}, fmt.Errorf("invalid token: %w", err)
	}
	// An ID token has the same signer but no apptype.
	if body.Subject == "" || body.Kind != "user" && body.Kind != "service" {
		return Claims{}, errors.New("invalid token: not an access token")
	}
	return Claims{
		Subject:  body.Subject,
		Name:     body.Name,
		Provider: body.Provider,
		ClientID: body.ClientID,
		ID:       body.ID,
		Job:      body.Job,
		Groups:   body.Groups,
		Scopes:   strings.FieldsFunc(body.Scope, func(r rune) bool { return r == ' ' }), // other spaces are part of a scope
		Service:  body.Kind == "service",
		Expires:  body.Expires.Time(),
	}, nil
}
