package trust

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/rules"
)

// The parties that need no configuration.
const (
	// AdminResource is the admin API, for clients marked Admin.
	AdminResource = "urn:hansa:admin"
	// UserinfoResource is the audience when a sign-in names no resource.
	UserinfoResource = "urn:microsoft:userinfo"
)

// BrokerResource is the party whose tokens can be exchanged for a job grant.
const BrokerResource = "urn:hansa:broker"

// AudiencePrefix makes a URI of a bare identifier.
const AudiencePrefix = "microsoft:identityserver:"

const maxIdentifier = 2048

// Party is something that accepts tokens: an application, a cloud, a site, the broker.
type Party struct {
	Name string
	// Identifier is the OAuth resource, SAML entity ID or WS-Federation realm. It also
	// covers those below it, by whole segments: https://a.example/hr covers /hr/pay but not /hrx.
	Identifier string
	// Aliases are more identifiers. A party that is looked up by one has that as its Identifier.
	Aliases []string
	// Audience is the aud claim; by default, Identifier.
	Audience string
	// PrefixAudience puts AudiencePrefix before an identifier that is not a URI, as AD FS does.
	PrefixAudience bool
	// Closed, if set, is why nobody gets a token.
	Closed string
	// Policy decides who gets a token and what it says. Only Hansa's own parties have none.
	Policy *Policy

	// Lifetime of a token; by default, an hour.
	Lifetime time.Duration
	// Backdate lets a party whose clock is behind use a token at once; by default, a minute.
	Backdate time.Duration
	// Key is the line that signs. By default JWTs roll, and XML tokens are pinned.
	Key keys.Line
	// Passwords opens the endpoints that take a password with no page and no second factor.
	Passwords bool

	// XML is set for a party that takes SAML tokens.
	XML *XML

	// DiscoveryIssuer makes iss the issuer of the discovery document, which
	// clouds need, in place of its access_token_issuer.
	DiscoveryIssuer bool
	// Clients holds the ids of the configured clients that may obtain JWTs.
	Clients []string
	// Scopes are those of the party's own that a client may ask for, by its id.
	Scopes map[string][]string
	// Agents lets clients registered through the admin API obtain JWTs too.
	Agents bool
	// Claims adds claims, each a copy of a usual one: {"amr": "groups"}.
	Claims map[string]string
	// Pinned is for a party that trusts one certificate, checks little else, and
	// takes sub for the name of one of its own accounts, as Hadoop does. Its tokens
	// are for people only, are signed by a key of its own, and tell it nothing more.
	Pinned bool
	// Accounts gives a pinned party's names for people, by ID. Anyone else's name
	// is their ID.
	Accounts map[string]string

	primary string
}

// Policy is a party's rules.
type Policy struct {
	Authorization, SecondFactor, Issuance *rules.Set
	IgnoreCase                            bool
	// Providers, if set, are the only ones whose people get in.
	Providers []string
	// Pairwise holds the pairwise identifiers that the party already knows, by account in lower case.
	Pairwise map[string]string
}

type partyKey struct{}

// WithParty tells the attribute stores whose rules are running.
func WithParty(ctx context.Context, p *Party) context.Context {
	return context.WithValue(ctx, partyKey{}, p)
}

// PartyOf returns what WithParty noted, or nil.
func PartyOf(ctx context.Context) *Party {
	p, _ := ctx.Value(partyKey{}).(*Party)
	return p
}

// XML is how a party takes SAML tokens.
type XML struct {
	metadata.Party           // as configured, and then what its metadata adds
	ValidUntil     time.Time // of that metadata, or zero
	// Source, if set, is where its metadata is fetched. A party with no
	// Identifier stands for every entity there.
	Source *Source

	SignResponse, SkipAssertion bool // what is signed in SAML 2.0; by default, the assertion alone
	Plain                       bool // do not encrypt, even with a certificate
	SHA1Requests                bool // accept requests that are signed with it
	PassiveSAML2                bool // in WS-Federation, in place of SAML 1.1
}

// With returns the settings together with what an entity's metadata says.
func (x XML) With(e *metadata.Entity) *XML {
	x.Replies, x.Logouts = slices.Concat(x.Replies, e.Replies), slices.Concat(x.Logouts, e.Logouts)
	x.PassiveReplies, x.Signing = slices.Concat(x.PassiveReplies, e.PassiveReplies), slices.Concat(x.Signing, e.Signing)
	x.SignsRequests, x.ValidUntil = x.SignsRequests || e.SignsRequests, e.ValidUntil
	if x.Encryption == nil {
		x.Encryption, x.Ciphers = e.Encryption, e.Ciphers
	}
	return &x
}

// Allows reports whether client may obtain the party's JWTs.
func (p Party) Allows(client Client) bool {
	if client.registered {
		return p.Agents
	}
	return slices.Contains(p.Clients, client.ID)
}

// Is reports whether id is exactly one of the party's identifiers.
func (p Party) Is(id string) bool { return id == p.Identifier || slices.Contains(p.Aliases, id) }

// CheckOpen refuses a party that is closed.
func (p Party) CheckOpen() error {
	if p.Closed != "" {
		return identity.Refuse("%s is closed: %s", p.Name, p.Closed)
	}
	return nil
}

// Primary returns the identifier that the party was configured with first.
func (p Party) Primary() string { return cmp.Or(p.primary, p.Identifier) }

// as returns the party as it is called by one of its identifiers.
func (p Party) as(identifier string) Party {
	if identifier != p.Identifier {
		p.Aliases, p.primary = append(slices.Clip(p.Aliases), p.Identifier), p.Identifier
	}
	if p.PrefixAudience && !strings.Contains(identifier, ":") {
		p.Audience = AudiencePrefix + identifier
	}
	p.Identifier, p.Audience = identifier, cmp.Or(p.Audience, identifier)
	return p
}

var (
	copyableClaims = []string{"sub", "preferred_username", "idp", "groups", "client_id", "apptype", "scope", "job"}
	protocolClaims = []string{"", "iss", "aud", "azp", "exp", "iat", "nbf", "jti", "sid"}
)

func (p Party) check(clients map[string]Client) error {
	if p.Lifetime < time.Second || p.Lifetime > 24*time.Hour {
		return fmt.Errorf("a lifetime of %v is not between 1s and 24h", p.Lifetime)
	}
	if p.Backdate < 0 || p.Backdate > time.Hour {
		return errors.New("a token cannot be backdated by more than an hour")
	}
	if p.XML != nil && p.Policy == nil {
		return errors.New("a party that takes SAML tokens needs rules")
	}
	if p.Audience == AdminResource {
		return errors.New("the audience " + AdminResource + " is reserved")
	}
	for _, id := range p.Clients {
		if _, ok := clients[id]; !ok {
			return fmt.Errorf("there is no client %q", id)
		}
	}
	for name, source := range p.Claims {
		if slices.Contains(copyableClaims, name) || slices.Contains(protocolClaims, name) {
			return fmt.Errorf("the claim %q is the token service's own and cannot be set", name)
		}
		if !slices.Contains(copyableClaims, source) {
			return fmt.Errorf("the claim %q copies %q, which is not one of %s", name, source, strings.Join(copyableClaims, ", "))
		}
	}
	return p.checkAccounts()
}

// checkAccounts makes sure that no two people can have one name.
func (p Party) checkAccounts() error {
	owners := map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(p.Accounts)) {
		name := p.Accounts[id]
		folded := strings.ToLower(name) // a directory behind the party may ignore case
		switch {
		case !identity.IsID(id) || id != strings.ToLower(id):
			return fmt.Errorf("%q is not a person's subject; `hansa whoami` and `hansa users list` show those", id)
		case name == "" || identity.IsID(name):
			return fmt.Errorf("%q cannot be the user name of %s, as it could be another person's", name, id)
		case owners[folded] != "":
			return fmt.Errorf("%s and %s cannot share the user name %s", owners[folded], id, name)
		}
		owners[folded] = id
	}
	return nil
}

// canonical reduces an identifier to what counts in a match, and returns the
// delimiter of its segments. Case in scheme and host, the query and trailing
// delimiters do not count. It returns "" for what cannot be an identifier.
func canonical(identifier string) (key, delimiter string) {
	if len(identifier) > maxIdentifier {
		return "", "/"
	}
	u, err := url.Parse(identifier)
	if err != nil || u.User != nil {
		return "", "/"
	}
	if u.Scheme == "" { // a bare name, as many SAML parties and every AD FS client have
		return identifier, "\x00"
	}
	if u.Opaque != "" {
		return u.Scheme + ":" + strings.TrimRight(u.Opaque, ":/"), ":"
	}
	plain := url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path, RawPath: u.RawPath}
	return strings.TrimRight(plain.String(), "/"), "/"
}
