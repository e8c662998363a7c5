package adapters

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Access is the right to read and list the object at URL and everything below URL as a folder,
// never a sibling that only shares the string prefix. Write adds create and delete.
type Access struct {
	URL   URL  `json:"url"`
	Write bool `json:"write,omitempty"`
}

// Identity is what a cloud is shown in exchange for a Credential. It prints without its token.
type Identity struct {
	Token   string // Hansa's JWT, with the cloud's audience
	Role    string // the AWS role's ARN
	Session string // any name; the cloud's logs show a valid session name derived from it
}

// Format keeps the token out of every fmt verb.
func (id Identity) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "identity %q", id.Session) }

// LogValue keeps the token out of logs.
func (id Identity) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(id)) }

// Credential is a short-lived key to one cloud's stores. JSON carries its secrets; printing and
// logging do not.
type Credential struct {
	Token    string    `json:"token,omitempty"`    // a bearer token, or AWS's session token
	KeyID    string    `json:"key_id,omitempty"`   // AWS only
	Secret   string    `json:"secret,omitempty"`   // AWS only
	Endpoint string    `json:"endpoint,omitempty"` // OpenStack only: the Swift account's URL
	AuditID  string    `json:"audit_id,omitempty"` // OpenStack only: what its logs call the token
	Subject  string    `json:"subject,omitempty"`  // whom Token names, if it is Hansa's own
	Expires  time.Time `json:"expires,omitzero"`   // if zero, it is used until a store refuses it
}

// Bearer returns the credential of a store that takes Hansa's token as it is. The store verifies
// the token; its claims only say when to renew it and whom it names.
func Bearer(token string) Credential {
	var claims jwt.Claims
	if parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256}); err == nil {
		_ = parsed.UnsafeClaimsWithoutVerification(&claims) // the store will refuse it
	}
	return Credential{Token: token, Subject: claims.Subject, Expires: claims.Expiry.Time()}
}

// Format keeps the secrets out of every fmt verb.
func (c Credential) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "credential until %s", c.Expires.Format(time.RFC3339))
}

// LogValue keeps the secrets out of logs.
func (c Credential) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }

// CredentialSource returns a fresh credential. A Session caches the result, and calls again, one
// call at a time, shortly before it expires and once when a store says that it has.
type CredentialSource func(ctx context.Context) (Credential, error)

type credentialKey struct{}

// CurrentCredential returns the credential that a Session chose for a call. It travels
// in the context because that is all the SDKs pass to their signing hooks.
func CurrentCredential(ctx context.Context) Credential {
	if held, ok := ctx.Value(credentialKey{}).(*heldCredential); ok {
		return held.value
	}
	return Credential{}
}

const (
	renewalMargin = 5 * time.Minute
	// renewalPause keeps a fast clock or a failing source from costing a call for each object.
	renewalPause = time.Second
)

type heldCredential struct {
	value   Credential
	renewAt time.Time
}

func (h *heldCredential) fresh() bool {
	return h != nil && (h.value.Expires.IsZero() || time.Now().Before(h.renewAt))
}

// A Session makes calls with one source's credentials. A nil Session makes them with none.
type Session struct {
	source CredentialSource
	turn   chan struct{} // a lock that a cancelled caller can stop waiting for
	held   atomic.Pointer[heldCredential]
}

// NewSession returns a Session that is safe for concurrent use. It does not call source yet.
func NewSession(source CredentialSource) *Session {
	return &Session{source: source, turn: make(chan struct{}, 1)}
}

func (s *Session) get(ctx context.Context) (*heldCredential, error) {
	if held := s.held.Load(); held.fresh() {
		return held, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := s.held.Load()
	if old.fresh() {
		return old, nil
	}
	value, err := s.source(ctx)
	if err != nil {
		// An outage of the source need not stop work that the old credential still covers.
		if old == nil || !Temporary(err) || time.Now().After(old.value.Expires) {
			return nil, Errorf(ErrNoCredential, "get a credential: %w", err)
		}
		value = old.value
	}
	life := time.Until(value.Expires)
	held := &heldCredential{value, time.Now().Add(max(life-renewalMargin, life/2, renewalPause))}
	s.held.Store(held)
	return held, nil
}

// drop forgets a refused credential, unless another caller has already replaced it.
func (s *Session) drop(held *heldCredential) { s.held.CompareAndSwap(held, nil) }
