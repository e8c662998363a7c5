package settings

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/sts/accounts"
	"hansa/sts/directory"
	"hansa/sts/kerberos"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/trust"
	"hansa/sts/upstream"
)

const ldapType = "ldap"

// Provider is a directory or another token service, at which people sign in.
type Provider struct {
	Name       string      `yaml:"name"`
	Title      string      `yaml:"title,omitempty"`
	Type       string      `yaml:"type"`
	URL        config.List `yaml:"url,omitempty"`
	Domains    config.List `yaml:"domains,omitempty"`
	Groups     Groups      `yaml:"groups,omitempty"`
	Acceptance string      `yaml:"acceptance,omitempty"`
	Guests     bool        `yaml:"guests,omitempty"`

	Directory    `yaml:",inline"`
	TokenService `yaml:",inline"`
	OverXML      `yaml:",inline"`
	OverOIDC     `yaml:",inline"`
}

// Connection is how a directory is read.
type Connection struct {
	Base         string          `yaml:"base,omitempty"`
	BindDN       string          `yaml:"bind_dn,omitempty"`
	PasswordFile string          `yaml:"password_file,omitempty"`
	CA           string          `yaml:"ca,omitempty"`
	Timeout      config.Duration `yaml:"timeout,omitempty"`
}

// Directory is what only a provider of the type ldap has.
type Directory struct {
	Connection    `yaml:",inline"`
	Domain        string `yaml:"domain,omitempty"`
	GroupBase     string `yaml:"group_base,omitempty"`
	Filter        string `yaml:"filter,omitempty"`
	NameAttribute string `yaml:"name_attribute,omitempty"`
	IDAttribute   string `yaml:"id_attribute,omitempty"`
	LockoutAfter  *int   `yaml:"lockout_after,omitempty"`
	Keytab        string `yaml:"keytab,omitempty"`
}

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

// Groups gives the name here of each of a provider's groups that counts. YAML may also list those that keep theirs.
type Groups map[string]string

// UnmarshalYAML accepts either form.
func (g *Groups) UnmarshalYAML(unmarshal func(any) error) error {
	if unmarshal(new(map[string]any)) == nil {
		return unmarshal((*map[string]string)(g))
	}
	var names config.List
	err := unmarshal(&names)
	*g = Groups{}
	for _, name := range names {
		(*g)[name] = name
	}
	return err
}

var (
	domainForm        = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)+$`)
	windowsDomainForm = regexp.MustCompile(`^[^\\/@;\s]*$`)
)

func (l *loader) addProvider(given Provider) error {
	if err := cmp.Or(config.Within("name", config.CheckName(given.Name)),
		oneOf("type", cmp.Or(given.Type, "nothing"), ldapType, upstream.SAML, upstream.WSFed, upstream.OIDC, upstream.Federation)); err != nil {
		return err
	}
	if slices.Contains(l.Providers, given.Name) {
		return config.Errorf("name", "another provider is called %s", given.Name)
	}
	for _, part := range []struct {
		fits     bool
		settings any
	}{
		{given.Type == ldapType, given.Directory}, {given.Type != ldapType, given.TokenService},
		{given.Type != ldapType && given.Type != upstream.OIDC, given.OverXML}, {given.Type == upstream.OIDC, given.OverOIDC},
	} {
		if stray := firstSet(reflect.ValueOf(part.settings)); !part.fits && stray != "" {
			return config.Errorf(stray, "is not for a provider of the type %s", given.Type)
		}
	}
	given.Title, given.Domains = cmp.Or(given.Title, given.Name), slices.Clone(given.Domains)
	for i, domain := range given.Domains {
		if domain = strings.ToLower(strings.TrimPrefix(strings.TrimSpace(domain), "@")); !domainForm.MatchString(domain) {
			return config.Errorf("domains", "%q is not a domain such as example.org", domain)
		} else if slices.Contains(l.domains, domain) {
			return config.Errorf("domains", "%s already belongs to a provider", domain)
		}
		given.Domains[i], l.domains = domain, append(l.domains, domain)
	}
	for theirs, ours := range given.Groups {
		if ours == "" || strings.Contains(ours, ";") {
			return config.Errorf("groups", "%q needs a name here, without a semicolon", theirs)
		}
	}
	if l.Providers = append(l.Providers, given.Name); given.Guests || given.Type == upstream.Federation {
		l.Config.Common.Guests = append(l.Config.Common.Guests, given.Name)
	}
	if given.Type == ldapType {
		return l.addDirectory(given)
	}
	return l.addUpstream(given)
}

// firstSet returns the name of a setting in a struct that has a value.
func firstSet(settings reflect.Value) string {
	for field, value := range settings.Fields() {
		if field.Anonymous && !value.IsZero() {
			return firstSet(value)
		} else if !value.IsZero() {
			return strings.Split(field.Tag.Get("yaml"), ",")[0]
		}
	}
	return ""
}

func (l *loader) secret(setting, name string) (string, error) {
	l.Secrets = append(l.Secrets, l.path(name))
	text, err := l.text(name)
	if text = strings.TrimRight(text, "\r\n"); name == "" || err == nil && text == "" {
		return "", config.Errorf(setting, "is missing, or names an empty file")
	}
	return text, config.Within(setting, err)
}

func (l *loader) connection(name string, urls []string, given Connection) (cfg directory.Config, err error) {
	cfg = directory.Config{Name: name, Base: given.Base, BindDN: given.BindDN, Timeout: time.Duration(given.Timeout),
		TLS: &tls.Config{MinVersion: tls.VersionTLS12}, StartTLS: given.CA != "", Now: l.Config.Now}
	if cfg.URLs = urls; len(urls) == 0 {
		return cfg, config.Errorf("url", "is missing")
	}
	for _, address := range urls {
		if u, err := url.Parse(address); err != nil || u.Scheme != "ldaps" && u.Scheme != "ldap" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
			return cfg, config.Errorf("url", "must look like ldaps://HOST, or ldap://HOST for StartTLS")
		}
	}
	if _, err := ldap.ParseDN(given.Base); err != nil {
		return cfg, config.Errorf("base", "is not a name such as dc=example,dc=org")
	}
	if given.BindDN != "" || given.PasswordFile != "" {
		if cfg.Password, err = l.secret("password_file", given.PasswordFile); err != nil || given.BindDN == "" {
			return cfg, cmp.Or(err, config.Errorf("bind_dn", "is missing"))
		}
	}
	if given.CA != "" {
		var authorities []*x509.Certificate
		authorities, err = l.certificates("ca", given.CA)
		cfg.TLS.RootCAs = x509.NewCertPool()
		for _, authority := range authorities {
			cfg.TLS.RootCAs.AddCert(authority)
		}
	}
	return cfg, err
}

func (l *loader) addDirectory(given Provider) error {
	cfg, err := l.connection(given.Name, given.URL, given.Connection)
	if err != nil {
		return err
	}
	if cfg.Filter = strings.TrimSpace(given.Filter); cfg.Filter != "" && cfg.Filter[0] != '(' {
		cfg.Filter = "(" + cfg.Filter + ")"
	}
	_, badFilter := ldap.CompileFilter(cmp.Or(cfg.Filter, "(a=b)"))
	_, badBase := ldap.ParseDN(given.GroupBase)
	switch {
	case badFilter != nil:
		return config.Errorf("filter", "is not an LDAP filter: %w", badFilter)
	case badBase != nil:
		return config.Errorf("group_base", "is not a name such as ou=groups,dc=example,dc=org")
	case !sourceForm.MatchString(cmp.Or(given.NameAttribute, "a")) || !sourceForm.MatchString(cmp.Or(given.IDAttribute, "a")):
		return config.Errorf("name_attribute", "and id_attribute are each the name of one attribute")
	case !windowsDomainForm.MatchString(given.Domain):
		return config.Errorf("domain", `is the short name in DOMAIN\user`)
	case given.LockoutAfter != nil && *given.LockoutAfter < 0:
		return config.Errorf("lockout_after", "is a number of wrong passwords, or 0 if none lock an account")
	case given.Keytab != "" && len(l.Config.Common.Intranet) == 0:
		return config.Errorf("keytab", "needs identity.intranet, since Kerberos is only for that")
	}
	cfg.Title, cfg.Domain, cfg.Domains, cfg.Qualify = given.Title, given.Domain, given.Domains, len(l.Config.Directories) > 0
	cfg.GroupBase, cfg.NameAttribute, cfg.IDAttribute, cfg.LockoutAfter = given.GroupBase, given.NameAttribute, given.IDAttribute, given.LockoutAfter
	if given.Groups != nil {
		cfg.Groups = map[string]string{}
	}
	for theirs, ours := range given.Groups {
		cfg.Groups[strings.ToLower(theirs)] = ours
	}
	d := directory.New(cfg)
	l.Config.Directories = append(l.Config.Directories, d)
	acceptance, err := l.ruleFile("acceptance", given.Acceptance)
	if l.Config.Common.Acceptance[given.Name] = cmp.Or(acceptance, l.Config.Common.Acceptance[accounts.Provider]); err != nil || given.Keytab == "" {
		return err
	}
	l.Secrets = append(l.Secrets, l.path(given.Keytab))
	file, err := l.file(given.Keytab)
	if err == nil {
		var realm *kerberos.Realm
		realm, err = kerberos.NewRealm(d, file)
		l.Config.Login.Realms = append(l.Config.Login.Realms, realm)
	}
	return config.Within("keytab", err)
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
