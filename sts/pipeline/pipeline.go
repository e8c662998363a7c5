// Package pipeline is the one way to a token. A protocol authenticates the
// caller and hands over a Request; the pipeline then runs acceptance (what the
// provider says of the person now), authorization (whether this party may have
// it) and issuance (what the party is told), signs, and writes the audit row.
package pipeline

import (
	"context"
	"crypto/rand"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/beevik/etree"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/sts/assertion"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/rules"
	"hansa/sts/trail"
	"hansa/sts/trust"
)

// Pipeline issues tokens. Set every field; it is then safe for concurrent use.
type Pipeline struct {
	Issuer string // of ID tokens, and in discovery
	Entity string // of SAML tokens, and of most access tokens
	Common atomic.Pointer[Common]
	Keys   *keys.Vault
	Trail  *trail.Trail
	Now    func() time.Time
}

// Common is the policy that holds for every party.
type Common struct {
	Providers map[string]identity.Provider
	// Guests are the providers whose people get in only where a party names them.
	Guests       []string
	Acceptance   map[string]*rules.Set // by provider; one with none has all its claims accepted
	SecondFactor *rules.Set
	Intranet     []netip.Prefix
	Stores       map[string]rules.Store // by name in lower case
}

// Place returns the place of an address that reaches the server by no proxy.
func (c *Common) Place(address netip.Addr) identity.Place {
	return identity.Place{Address: address, Inside: slices.ContainsFunc(c.Intranet, func(p netip.Prefix) bool { return p.Contains(address) })}
}

// Admits reports whether a party takes a provider's people at all. Hansa's own leave that to the agreements.
func (c *Common) Admits(party trust.Party, provider string) bool {
	if party.Policy != nil && party.Policy.Providers != nil {
		return slices.Contains(party.Policy.Providers, provider)
	}
	return !slices.Contains(c.Guests, provider) || party.Policy == nil && party.Identifier != trust.UserinfoResource
}

// A Format is a kind of token.
type Format int

// The formats.
const (
	JWT Format = iota
	SAML2
	SAML1
)

// Request asks for a token on behalf of an authenticated caller.
type Request struct {
	Flow   string // how the caller got here, for the audit trail
	Format Format
	Party  trust.Party
	Person *identity.Principal // nil if the client acts for itself
	Known  *identity.Person    // what Accept has just said of them, if it was asked
	Factor bool                // the party itself has asked for a second factor
	// From, if set, is where the person is, in place of where the request comes from.
	From    *identity.Place
	Session string // what the party knows the browser's session by, if there is one

	Client    trust.Client // none for a browser that carries a SAML token
	Scope     string
	SignIn    string // the sign-in that the token comes from, if any
	Job       string // the job that it is for, if it comes from a job grant
	Delegated bool   // the client was given the person's token, not their consent

	// ID, if set, also tells the client who signed in.
	ID *IDRequest
	// SAML shapes an assertion.
	SAML SAMLRequest

	// Commit, if set, runs in the transaction that records the token. It is
	// where a code is used up, so that nothing is lost if no token results.
	Commit func(*database.Tx, Tokens) error
	// Changes, if set, reports whether Commit has anything to do. The audit row alone is cheaper to write.
	Changes func(Tokens) bool
}

// Tokens is the answer to a Request.
type Tokens struct {
	Access, ID string
	Subject    string // of the ID token

	Assertion *etree.Element // encrypted, if the party wants that
	Name      assertion.NameID

	Issued   time.Time
	Lifetime time.Duration
}

// Issue runs the pipeline. An identity.Refusal is a definite no, and has been
// audited; any other error means that the pipeline could not decide.
func (p *Pipeline) Issue(ctx context.Context, req Request) (Tokens, error) {
	event := audit.Event{Action: "token.issue", Actor: req.Client.ID, Target: req.Party.Identifier, Job: req.Job,
		Detail: map[string]string{"flow": req.Flow, "client": req.Client.ID, "sid": req.SignIn}}
	if req.Person != nil {
		event.Actor = req.Person.ID()
	}
	var tokens Tokens
	d, err := p.decide(ctx, &req, nil)
	if event.Detail["name"] = d.person.Name; err == nil {
		tokens, err = p.write(ctx, &req, d, event)
	}
	if err != nil {
		delete(event.Detail, "jti")
		return Tokens{}, p.Trail.Record(ctx, event, err)
	}
	return tokens, nil
}

// write signs the tokens, and returns them once they are recorded.
func (p *Pipeline) write(ctx context.Context, req *Request, d *decision, event audit.Event) (tokens Tokens, err error) {
	defer p.Trail.Expect()()
	event.Detail["jti"] = rand.Text()
	tokens = Tokens{Issued: p.Now(), Lifetime: req.Party.Lifetime}
	if req.Format == JWT {
		err = p.writeJWTs(ctx, req, d, event.Detail, &tokens)
	} else {
		err = p.writeAssertion(ctx, req, d, event.Detail, &tokens)
	}
	if err != nil {
		return tokens, err
	}
	if req.Commit == nil || req.Changes != nil && !req.Changes(tokens) {
		return tokens, p.Trail.Done(ctx, event, nil)
	}
	return tokens, p.Trail.Done(ctx, event, func(tx *database.Tx) error { return req.Commit(tx, tokens) })
}

// Key returns the key that signs a party's tokens of a format, and its messages.
func (p *Pipeline) Key(ctx context.Context, party trust.Party, format Format) (*keys.Key, error) {
	line := party.Key
	switch {
	case party.Pinned:
		line = keys.Own(party.Identifier)
	case line == "" && format == JWT:
		line = keys.Rolling
	case line == "":
		line = keys.Pinned
	}
	return p.Keys.Signer(ctx, line)
}

// Accept is the acceptance stage: it asks the person's provider about them now.
func (p *Pipeline) Accept(ctx context.Context, who identity.Principal, forJob bool) (identity.Person, error) {
	provider, ok := p.Common.Load().Providers[who.Provider]
	if !ok {
		return identity.Person{}, identity.Refuse("the provider %s is no longer trusted", who.Provider)
	}
	person, err := provider.Lookup(ctx, who, forJob)
	if err != nil {
		return identity.Person{}, err
	}
	// Keystone would read "x;admins" as two groups. Leaving it out instead
	// could lift a rule that denies by that group.
	if slices.ContainsFunc(person.Groups, func(group string) bool { return strings.Contains(group, ";") }) {
		return identity.Person{}, identity.Refuse("a group of %s has a semicolon in its name", person.Name)
	}
	return person, nil
}

// Authorize is the part of authorization that needs no claims. A protocol may also
// call it early, to spare someone a sign-in that would lead nowhere.
func Authorize(client trust.Client, party trust.Party, forPerson bool) error {
	if err := party.CheckOpen(); err != nil {
		return err
	}
	if client.Closed != "" {
		return identity.Refuse("client %s is closed: %s", client.ID, client.Closed)
	}
	if client.ID == "" && party.XML != nil {
		return nil
	}
	if !party.Allows(client) || forPerson && party.Identifier == trust.AdminResource || !forPerson && party.Pinned {
		return identity.Refuse("client %s may not obtain this token for %s", client.ID, party.Name)
	}
	return nil
}
