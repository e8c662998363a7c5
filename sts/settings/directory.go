package settings

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"

	"hansa/internal/config"
	"hansa/sts/accounts"
	"hansa/sts/directory"
	"hansa/sts/kerberos"
)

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
