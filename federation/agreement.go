package federation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/internal/config"
)

// The things that an agreement can allow.
const (
	Read  = "read"
	Write = "write"
	Run   = "run"
	// Cluster is apart from Run because Hansa cannot confine programs there.
	Cluster = "cluster"
	// Credentials lets a person hold the site's credentials, which no residency rule can follow.
	Credentials = "credentials"
)

var verbs = []string{Read, Write, Run, Cluster, Credentials}

// An Agreement lets some people use a site. What none grants is refused.
type Agreement struct {
	Site   string         `yaml:"site"`
	Who    Who            `yaml:"who"`
	Allow  config.List    `yaml:"allow"`
	Stores []adapters.URL `yaml:"stores"` // narrows reading and writing; none means all of the site's
	Role   string         `yaml:"role"`   // the AWS role to assume

	Needs *Proof `yaml:"needs"`
	From  Moment `yaml:"from"`
	Until Moment `yaml:"until"` // a day is included
	Lease *Lease `yaml:"lease"`
}

func (a *Agreement) check(c *Config) error {
	site := c.Site(a.Site)
	switch {
	case site == nil:
		return config.Errorf("site", "there is no site %q", a.Site)
	case len(a.Allow) == 0 || slices.ContainsFunc(a.Allow, func(v string) bool { return !slices.Contains(verbs, v) }):
		return config.Errorf("allow", "should list some of read, write, run, cluster and credentials")
	case a.Stores != nil && len(a.Stores) == 0:
		return config.Errorf("stores", "is empty; list some, or leave it out for all of the site's")
	case site.Unfederated && (a.Role != "" || slices.Contains(a.Allow, Credentials)):
		return config.Errorf("site", "%s is unfederated, so it has no role to assume and no credentials to take", a.Site)
	case site.Unfederated, site.SAML() && a.Role == "" && a.onlyCredentials() && len(a.Stores) == 0: // a party's rules give the roles
	case site.Cloud == AWS && !strings.HasPrefix(a.Role, "arn:"):
		return config.Errorf("role", "should be the ARN of the AWS role that these people assume")
	case site.Cloud != AWS && a.Role != "":
		return config.Errorf("role", "is only for AWS sites")
	case slices.Contains(a.Allow, Credentials) && len(a.Stores) > 0 && !site.Narrows():
		return config.Errorf("stores", "cannot narrow the credentials of cloud %s; allow credentials in an agreement of its own", site.Cloud)
	}
	for _, u := range a.Stores {
		if at, _ := c.locate(u.Folder()); at != site {
			return config.Errorf("stores", "%s is in no store of site %s", u, a.Site)
		}
	}
	return cmp.Or(config.Within("who", a.Who.check()), a.checkGuests(c, site), a.checkTerms(c))
}

// checkGuests keeps an agreement from giving another organisation's people more than the stores do.
func (a *Agreement) checkGuests(c *Config, site *Site) error {
	guests, takes := cmp.Or(a.Who.Organisation, c.Organisation), slices.Contains(a.Allow, Credentials)
	switch {
	case a.Who.Group == "" && a.Who.Subject == "" && site.Cloud != Directory && site.Cloud != Hadoop && !site.Unfederated:
		return config.Errorf("who", "needs a group or a subject too, since that is what the site's cloud checks")
	case guests == c.Organisation, guests == site.Organisation, !takes && !slices.Contains(a.Allow, Read):
		return nil
	case takes && len(a.Stores) == 0:
		return config.Errorf("stores", "is missing; people of %s may take credentials only for stores that name it", guests)
	}
	for _, u := range c.StoresOf(*a) {
		if !c.Shares(u, guests) {
			return config.Errorf("stores", "%s does not name %s under export.organisations; add it there, or list here only the stores that do", u, guests)
		}
	}
	return nil
}

// Shares reports whether the store that holds u lets an organisation have its data.
func (c *Config) Shares(u adapters.URL, organisation string) bool {
	site, store := c.locate(u.Folder())
	return site != nil && Grant{Site: site, Store: store}.allowsOrganisation(Holder{Organisation: organisation})
}

// StoreOf returns the site and the URL of the store that holds u. If none does, it returns nil and u as a folder.
func (c *Config) StoreOf(u adapters.URL) (*Site, adapters.URL) {
	if site, store := c.locate(u.Folder()); site != nil {
		return site, store.URL
	}
	return nil, u.Folder()
}

func (a *Agreement) onlyCredentials() bool {
	return !slices.ContainsFunc(a.Allow, func(verb string) bool { return verb != Credentials })
}

// A Refusal is policy's answer to a request that it does not allow.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// locate returns the site and store that hold u, or nils.
func (c *Config) locate(u adapters.URL) (*Site, *Store) {
	for i := range c.Sites {
		site := &c.Sites[i]
		for j := range site.Stores {
			if site.Stores[j].URL.Contains(u) {
				return site, &site.Stores[j]
			}
		}
	}
	return nil, nil
}

// A Grant is the answer to a request that policy allows.
type Grant struct {
	Site  *Site
	Store *Store
	Role  string
	URL   adapters.URL // what was asked for, as a folder if only that is allowed
}

// Permit decides whether p may Read or Write all that is below u.
func (c *Config) Permit(p Person, verb string, u adapters.URL) (Grant, error) {
	site, store := c.locate(u.Folder())
	if site == nil {
		return Grant{}, Refuse("%s is in no site's store; `hansa whoami` lists the stores that you may use", u)
	}
	// People leave off the last slash, but "logs" is also an object outside "logs/".
	for _, u := range []adapters.URL{u, u.Folder()} {
		holds := func(s adapters.URL) bool { return s.Contains(u) }
		for _, a := range c.AgreementsOf(p) {
			if a.Site == site.Name && slices.Contains(a.Allow, verb) && holds(store.URL) && (len(a.Stores) == 0 || slices.ContainsFunc(a.Stores, holds)) {
				return Grant{Site: site, Store: store, Role: a.Role, URL: u}, nil
			}
		}
	}
	return Grant{}, Refuse("no agreement lets %s %s %s; %s", p.Name, verb, u, c.Missing(p, site.Name, verb))
}

// Missing names the grant that p lacks at a site.
func (c *Config) Missing(p Person, site, verb string) string {
	for _, a := range c.Covering(p) {
		if why := c.Lapse(&a); why != "" && a.Site == site && slices.Contains(a.Allow, verb) {
			return fmt.Sprintf("one at site %s would allow %q, but %s", site, verb, why)
		}
	}
	return fmt.Sprintf("ask the operator of site %s to allow %q for one of your groups (%s)", site, verb, p.groupsInWords())
}

// Standing is a person's footing at a site. Any agreement about data or programs
// lets their jobs use its scratch space, since even reading data needs somewhere to list it.
type Standing struct {
	Known bool // some agreement covers them
	Run   bool
	Role  string // for scratch

	Cluster     bool
	ClusterRole string
}

// Uses reports whether the person's jobs reach scratch in a role.
func (s Standing) Uses(role string) bool {
	return s.Known && s.Role == role || s.Cluster && s.ClusterRole == role
}

// Standing returns p's footing at a site.
func (c *Config) Standing(p Person, site string) Standing { return standing(c.AgreementsOf(p), site) }

// NeedsScratch reports whether jobs could ever reach a site's scratch in an agreement's role.
func (c *Config) NeedsScratch(a Agreement) bool {
	// Those that can lapse may leave this one to stand alone.
	lasting := slices.DeleteFunc(slices.Clone(c.Agreements), func(b Agreement) bool { return b.Who != a.Who || c.CanLapse(&b) })
	return standing(lasting, a.Site).Uses(a.Role) || c.CanLapse(&a) && !a.onlyCredentials()
}

// ScratchIsOpen reports whether someone may take credentials that are not cut down, and that can reach a site's scratch.
func (c *Config) ScratchIsOpen(site *Site) bool {
	return slices.ContainsFunc(c.Agreements, func(a Agreement) bool {
		switch {
		case a.Site != site.Name || !slices.Contains(a.Allow, Credentials) || len(a.Stores) > 0:
			return false
		case site.Cloud == AWS:
			return slices.ContainsFunc(c.Agreements, func(b Agreement) bool { return b.Site == a.Site && b.Role == a.Role && c.NeedsScratch(b) })
		}
		return site.Cloud != Directory && site.Cloud != Hadoop // whose tokens name only stores, or only one's own files
	})
}

func standing(agreements []Agreement, site string) (s Standing) {
	for _, a := range agreements {
		if a.Site != site || a.onlyCredentials() {
			continue
		}
		if run := slices.Contains(a.Allow, Run); !s.Known || run && !s.Run {
			s.Known, s.Run, s.Role = true, run, a.Role
		}
		if !s.Cluster && slices.Contains(a.Allow, Cluster) {
			s.Cluster, s.ClusterRole = true, a.Role
		}
	}
	return s
}

// AgreementsOf returns the agreements that cover p and hold now.
func (c *Config) AgreementsOf(p Person) []Agreement {
	return slices.DeleteFunc(c.Covering(p), func(a Agreement) bool { return c.Lapse(&a) != "" })
}

// Covering returns the agreements that cover p, whether or not they hold.
func (c *Config) Covering(p Person) (covering []Agreement) {
	for _, a := range c.Agreements {
		if c.covers(a.Who, c.Organisation, p) {
			covering = append(covering, a)
		}
	}
	return covering
}

// StoresOf returns the prefixes whose reading or writing an agreement allows.
func (c *Config) StoresOf(a Agreement) []adapters.URL {
	stores := append([]adapters.URL{}, a.Stores...)
	if len(stores) == 0 {
		for _, store := range c.Site(a.Site).Stores {
			stores = append(stores, store.URL)
		}
	}
	return stores
}
