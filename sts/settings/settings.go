// Package settings reads the token service's part of hansa.yaml, and the files in
// the folder trusts beside it, which have the same form.
package settings

import (
	"hansa/internal/config"
)

// Folder is where the commands write, beside hansa.yaml.
const Folder = "trusts"

// File is the token service's settings in one file. Paths start from that file's folder.
type File struct {
	Identity  *Identity  `yaml:"identity,omitempty"`
	Providers []Provider `yaml:"providers,omitempty"`
	Proxies   []Proxy    `yaml:"proxies,omitempty"`
	Parties   []Party    `yaml:"parties,omitempty"`
	Clients   []Client   `yaml:"clients,omitempty"`
	Stores    []Store    `yaml:"attribute_stores,omitempty"`
}

// Identity is what holds for every party. Only one file may have it.
type Identity struct {
	EntityID   string      `yaml:"entity_id,omitempty"`
	Domain     string      `yaml:"domain,omitempty"`
	Intranet   config.List `yaml:"intranet,omitempty"`
	Acceptance string      `yaml:"acceptance,omitempty"`
	Demand     `yaml:",inline"`
	Enrol      string `yaml:"enrol,omitempty"`

	Title string `yaml:"title,omitempty"`
	Logo  string `yaml:"logo,omitempty"`
	Help  string `yaml:"help,omitempty"`
}

// Demand says who needs a second factor, in a rule file or in short.
type Demand struct {
	SecondFactor    string      `yaml:"second_factor,omitempty"`
	SecondFactorFor config.List `yaml:"second_factor_for,omitempty"`
}

// Proxy is a proxy in the DMZ.
type Proxy struct {
	Name         string `yaml:"name"`
	SecretSHA256 string `yaml:"secret_sha256"`
}

// The types of party.
const (
	SAML       = "saml"
	WSFed      = "wsfed"
	OAuth      = "oauth"
	Federation = "federation" // every entity in some metadata
)

// Party is a relying party.
type Party struct {
	Name       string      `yaml:"name"`
	Title      string      `yaml:"title,omitempty"`
	Type       string      `yaml:"type"`
	Closed     string      `yaml:"closed,omitempty"`
	Identifier config.List `yaml:"identifier,omitempty"`
	XML        `yaml:",inline"`
	Policy     `yaml:",inline"`

	Clients         config.List            `yaml:"clients,omitempty"`
	Scopes          map[string]config.List `yaml:"scopes,omitempty"`
	DiscoveryIssuer bool                   `yaml:"discovery_issuer,omitempty"`
	PrefixAudience  bool                   `yaml:"prefix_audience,omitempty"`

	Lifetime config.Duration `yaml:"lifetime,omitempty"`
	Backdate config.Duration `yaml:"backdate,omitempty"`
	Key      string          `yaml:"key,omitempty"`
}

// XML is how a party takes SAML tokens.
type XML struct {
	Metadata     string      `yaml:"metadata,omitempty"` // a file or a URL
	Signer       config.List `yaml:"signer,omitempty"`
	Reply        Endpoints   `yaml:"reply,omitempty"`
	PassiveReply config.List `yaml:"wsfed_reply,omitempty"`
	Logout       Endpoints   `yaml:"logout,omitempty"`

	SigningCertificate    config.List `yaml:"signing_certificate,omitempty"`
	EncryptionCertificate string      `yaml:"encryption_certificate,omitempty"`

	Sign           string `yaml:"sign,omitempty"`
	Token          string `yaml:"token,omitempty"`
	Unencrypted    bool   `yaml:"unencrypted,omitempty"`
	SignedRequests bool   `yaml:"signed_requests,omitempty"`
	SHA1Requests   bool   `yaml:"sha1_requests,omitempty"`
}

// Policy says who gets a token and what it says, in rule files or in short.
type Policy struct {
	Allow         config.List `yaml:"allow,omitempty"`
	Authorization string      `yaml:"authorization,omitempty"`
	Providers     config.List `yaml:"providers,omitempty"`
	Demand        `yaml:",inline"`

	NameID     string     `yaml:"name_id,omitempty"`
	Attributes Attributes `yaml:"attributes,omitempty"`
	Rules      string     `yaml:"rules,omitempty"`

	IgnoreCase  bool   `yaml:"ignore_case,omitempty"`
	PairwiseIDs string `yaml:"pairwise_ids,omitempty"`
	Passwords   bool   `yaml:"passwords,omitempty"`
}

// Client is an OAuth client. With any of Policy, it is also a party of its own.
type Client struct {
	ID       string      `yaml:"id"`
	Title    string      `yaml:"title,omitempty"`
	Closed   string      `yaml:"closed,omitempty"`
	Redirect config.List `yaml:"redirect,omitempty"`

	Key          config.List `yaml:"key,omitempty"`
	SecretSHA256 string      `yaml:"secret_sha256,omitempty"`

	FrontLogout string      `yaml:"front_logout,omitempty"`
	BackLogout  string      `yaml:"back_logout,omitempty"`
	AfterLogout config.List `yaml:"after_logout,omitempty"`

	NoPKCE           bool `yaml:"no_pkce,omitempty"`
	Hybrid           bool `yaml:"hybrid,omitempty"`
	Offline          bool `yaml:"offline,omitempty"`
	ReusesAssertions bool `yaml:"reuses_assertions,omitempty"`
	Policy           `yaml:",inline"`
}

// Store is an attribute store, which rules query by its name.
type Store struct {
	Name       string      `yaml:"name"`
	Type       string      `yaml:"type"` // sql or ldap
	URL        config.List `yaml:"url"`
	Connection `yaml:",inline"`
}

// An Endpoint is a SAML address. YAML may give just its URL.
type Endpoint struct {
	URL         string `yaml:"url"`
	Binding     string `yaml:"binding,omitempty"`
	ResponseURL string `yaml:"response_url,omitempty"`
	Index       *int   `yaml:"index,omitempty"`
	Default     bool   `yaml:"default,omitempty"`
}

// UnmarshalYAML accepts either form.
func (e *Endpoint) UnmarshalYAML(unmarshal func(any) error) error {
	if unmarshal(&e.URL) == nil {
		return nil
	}
	type plain Endpoint
	return unmarshal((*plain)(e))
}

// Endpoints is a list, which YAML may also give as its one member.
type Endpoints []Endpoint

// UnmarshalYAML accepts either form.
func (e *Endpoints) UnmarshalYAML(unmarshal func(any) error) error {
	if unmarshal(new([]any)) == nil {
		return unmarshal((*[]Endpoint)(e))
	}
	*e = make(Endpoints, 1)
	return unmarshal(&(*e)[0])
}

// Attributes are what a party is told: a list of usual ones, or sources by claim type.
type Attributes struct {
	Usual config.List
	Named map[string]string
}

// UnmarshalYAML accepts either form.
func (a *Attributes) UnmarshalYAML(unmarshal func(any) error) error {
	if unmarshal(new(map[string]any)) == nil {
		return unmarshal(&a.Named)
	}
	return unmarshal(&a.Usual)
}

// MarshalYAML gives the form that was read.
func (a Attributes) MarshalYAML() (any, error) {
	if a.Named != nil {
		return a.Named, nil
	}
	return a.Usual, nil
}

// IsZero reports whether there are none.
func (a Attributes) IsZero() bool { return len(a.Usual)+len(a.Named) == 0 }
