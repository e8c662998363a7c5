package settings

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/trust"
	"hansa/sts/upstream"
)

// TokenService is what every other provider has.
type TokenService struct {
	SubjectClaim string `yaml:"subject_claim,omitempty"`
	GroupsClaim  string `yaml:"groups_claim,omitempty"`
	GroupsFrom   struct {
		Store string `yaml:"store"`
		Query string `yaml:"query"`
	} `yaml:"groups_from,omitempty"`
	TrustSecondFactor config.List      `yaml:"trust_second_factor,omitempty"`
	TrustFor          config.Duration  `yaml:"trust_for,omitempty"`
	Skew              *config.Duration `yaml:"skew,omitempty"`
	SignOut           *bool            `yaml:"sign_out,omitempty"`
}

// OverXML is for SAML 2.0 and WS-Federation.
type OverXML struct {
	Metadata           string      `yaml:"metadata,omitempty"`
	Signer             config.List `yaml:"signer,omitempty"`
	Identifier         string      `yaml:"identifier,omitempty"`
	SigningCertificate config.List `yaml:"signing_certificate,omitempty"`
	SignRequests       bool        `yaml:"sign_requests,omitempty"`
	SHA1               bool        `yaml:"sha1,omitempty"`
	UnsignedCBC        bool        `yaml:"unsigned_cbc,omitempty"`
}

// OverOIDC is for OpenID Connect.
type OverOIDC struct {
	ClientID   string            `yaml:"client_id,omitempty"`
	SecretFile string            `yaml:"secret_file,omitempty"`
	Scopes     config.List       `yaml:"scopes,omitempty"`
	Resource   string            `yaml:"resource,omitempty"`
	Parameters map[string]string `yaml:"parameters,omitempty"`
	Userinfo   *bool             `yaml:"userinfo,omitempty"`
	Recheck    *bool             `yaml:"recheck,omitempty"`
}

func (l *loader) addUpstream(given Provider) (err error) {
	skew := config.Duration(upstream.DefaultSkew)
	p := &upstream.Provider{
		Name: given.Name, Title: given.Title, Type: given.Type, Domains: given.Domains, Groups: given.Groups,
		SubjectClaim: given.SubjectClaim, GroupsClaim: given.GroupsClaim, GroupsStore: given.GroupsFrom.Store, GroupsQuery: given.GroupsFrom.Query,
		SecondFactor: given.TrustSecondFactor, Skew: time.Duration(*cmp.Or(given.Skew, &skew)), TrustFor: cmp.Or(time.Duration(given.TrustFor), upstream.DefaultTrustFor),
		NoSignOut: given.SignOut != nil && !*given.SignOut,
	}
	switch {
	case p.Skew > once.Skew:
		return config.Errorf("skew", "can be 5m at most")
	case p.TrustFor < 5*time.Minute || p.TrustFor > 30*24*time.Hour:
		return config.Errorf("trust_for", "is between 5m and 720h")
	case given.Groups != nil && given.Acceptance != "":
		return config.Errorf("groups", "cannot stand beside acceptance rules")
	case given.Type == upstream.Federation && (given.Groups != nil || given.Domains != nil):
		return config.Errorf("type", "any member of a federation could assert its groups or domains; write acceptance rules that test the Issuer")
	case (p.GroupsStore != "" || p.GroupsQuery != "") && (p.GroupsQuery == "" || l.Config.Common.Stores[strings.ToLower(p.GroupsStore)] == nil):
		return config.Errorf("groups_from", "needs a query, and a store that is among attribute_stores")
	case slices.ContainsFunc(p.SecondFactor, func(name string) bool { return name == "" || name == "true" || name == "false" || name == "yes" }):
		return config.Errorf("trust_second_factor", "lists the values by which the provider reports one, such as mfa or https://refeds.org/profile/mfa")
	case len(given.URL) > 1:
		return config.Errorf("url", "is one address")
	}
	l.Config.Upstreams = append(l.Config.Upstreams, p)
	if p.Acceptance, err = l.ruleFile("acceptance", given.Acceptance); err != nil {
		return err
	}
	address := append(slices.Clip(given.URL), "")[0]
	if given.Type == upstream.OIDC {
		return l.overOIDC(p, address, given.OverOIDC)
	}
	return l.overXML(p, address, given.OverXML)
}

func (l *loader) overOIDC(p *upstream.Provider, address string, given OverOIDC) (err error) {
	p.URL, p.ClientID = strings.TrimSuffix(strings.TrimSuffix(address, upstream.DiscoveryPath), "/"), given.ClientID
	p.NoUserinfo, p.NoRecheck = given.Userinfo != nil && !*given.Userinfo, given.Recheck != nil && !*given.Recheck
	p.Parameters = map[string]string{"resource": given.Resource}
	maps.Copy(p.Parameters, given.Parameters)
	if given.Scopes != nil {
		p.Scopes = append(strings.Fields(strings.Join(given.Scopes, " ")), "openid")
	}
	for name := range strings.FieldsSeq("client_id redirect_uri response_type scope state nonce code_challenge code_challenge_method") {
		if _, set := given.Parameters[name]; set {
			return config.Errorf("parameters", "%s is Hansa's to set", name)
		}
	}
	if given.ClientID == "" {
		return config.Errorf("client_id", "is missing")
	} else if given.SecretFile != "" {
		p.Secret, err = l.secret("secret_file", given.SecretFile)
	}
	return cmp.Or(config.Within("url", network.CheckURL(address)), err)
}

func (l *loader) overXML(p *upstream.Provider, address string, given OverXML) error {
	p.Identifier, p.SignRequests, p.SHA1, p.UnsignedCBC = given.Identifier, given.SignRequests, given.SHA1, given.UnsignedCBC
	signers, err := l.certificates("signer", given.Signer...)
	switch federation := p.Type == upstream.Federation; {
	case err != nil:
		return err
	case federation && (given.Metadata == "" || given.Identifier != ""):
		return config.Errorf("type", "a federation has metadata, and no identifier")
	case given.Metadata == "":
		return l.withoutMetadata(p, address, given)
	case address != "" || given.SigningCertificate != nil:
		return config.Errorf("metadata", "cannot stand beside url or signing_certificate")
	case IsURL(given.Metadata) && federation && len(signers) == 0:
		return config.Errorf("signer", "is missing: a federation's metadata is trusted by its signature")
	case IsURL(given.Metadata) && !federation && given.Identifier == "":
		return config.Errorf("identifier", "is missing; `hansa metadata inspect %s` shows it", given.Metadata)
	case IsURL(given.Metadata):
		p.Source = &trust.Source{URL: given.Metadata, Signers: signers}
		return config.Within("metadata", metadata.CheckURL(given.Metadata, signers))
	}
	file, err := l.file(given.Metadata)
	var entities []*metadata.Entity
	if err == nil {
		entities, err = metadata.Read(bytes.NewReader(file), signers)
	}
	entities = slices.DeleteFunc(entities, func(e *metadata.Entity) bool { return e.Provider == nil || e.ID != cmp.Or(given.Identifier, e.ID) })
	switch p.Source = trust.FileSource(entities); {
	case err != nil:
		return config.Within("metadata", err)
	case len(entities) == 0:
		return config.Errorf("metadata", "describes no provider %swith a signing key and an https address", strings.TrimLeft(given.Identifier+" ", " "))
	case p.Type == upstream.Federation:
	case len(entities) > 1:
		return config.Errorf("metadata", "describes %d providers: name one by its identifier, or trust them all as a federation", len(entities))
	default:
		p.Identifier = entities[0].ID
	}
	return nil
}

func (l *loader) withoutMetadata(p *upstream.Provider, address string, given OverXML) error {
	if address == "" || given.Identifier == "" || given.SigningCertificate == nil {
		return config.Errorf("metadata", "is missing; or give identifier, url and signing_certificate")
	}
	certificates, err := l.certificates("signing_certificate", given.SigningCertificate...)
	p.Configured = metadata.Provider{SignOn: []metadata.Endpoint{{Binding: metadata.Redirect, URL: address}}, Passive: address}
	for _, certificate := range certificates {
		p.Configured.Signing = append(p.Configured.Signing, certificate.Raw)
	}
	return cmp.Or(err, config.Within("url", network.CheckURL(address)))
}
