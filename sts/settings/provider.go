package settings

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"hansa/internal/config"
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
