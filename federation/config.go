// Package federation says who may use what, and where data may go. It holds
// types and policy only. Below it, job carries a job through its steps, broker
// makes that durable, and agent does the work at a site.
package federation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"hansa/federation/prices"
	"hansa/internal/config"
)

// Config is the federation's part of the server's configuration. Call Prepare
// before any other method.
type Config struct {
	// Organisation runs this server, and owns the sites and projects that name no other.
	Organisation string `yaml:"organisation"`
	// Jurisdiction is where the server stands. Task logs are raw data, so they
	// reach it only from stores whose raw data may go there.
	Jurisdiction string      `yaml:"jurisdiction"`
	Sites        []Site      `yaml:"sites"`
	Agreements   []Agreement `yaml:"agreements"`

	Organisations []Organisation `yaml:"organisations"`
	Projects      []Project      `yaml:"projects"`
	// Lease is how long a silent agent keeps a task.
	Lease config.Duration `yaml:"lease"`

	// Webhooks are the starts of the URLs that feeds may have the server call.
	Webhooks config.List `yaml:"webhooks"`

	// PartnerCA is a file of the only authorities that make a partner trusted. Without it, those that the server trusts do.
	PartnerCA string `yaml:"partner_ca"`
	// AuditDays is how long the audit trail is kept. 0 is for ever.
	AuditDays int `yaml:"audit_days"`

	// Partners has each organisation that was ever approved, as it stands now. The broker fills it in.
	Partners map[string]Proof `yaml:"-"`

	providers map[string]string // their organisations
	// Table holds the prices that sites do not give. Nil is the built-in one.
	Table prices.Table `yaml:"-"`
}

// Site returns the site with a name, or nil.
func (c *Config) Site(name string) *Site {
	if i := slices.IndexFunc(c.Sites, func(s Site) bool { return s.Name == name }); i >= 0 {
		return &c.Sites[i]
	}
	return nil
}

// Prepare fills in defaults and reports the first mistake.
func (c *Config) Prepare() error {
	c.Organisation = cmp.Or(c.Organisation, "home")
	c.Lease = cmp.Or(c.Lease, config.Duration(30*time.Second))
	if err := config.CheckName(c.Organisation); err != nil {
		return config.Within("organisation", err)
	}
	if time.Duration(c.Lease) < time.Second {
		return config.Errorf("lease", "must be at least 1s")
	}
	if c.AuditDays < 0 || c.AuditDays > 36_500 {
		return config.Errorf("audit_days", "should be from 1 to 36500, or 0 to keep everything")
	}
	for i := range c.Sites {
		if err := c.Sites[i].prepare(c); err != nil {
			return config.Within(fmt.Sprintf("sites[%d]", i), err)
		}
	}
	if err := c.checkOverlaps(); err != nil {
		return err
	}
	for i := range c.Agreements {
		if err := c.Agreements[i].check(c); err != nil {
			return config.Within(fmt.Sprintf("agreements[%d]", i), err)
		}
	}
	return c.prepareOrganisations()
}

// checkOverlaps makes sure that each URL has one set of rules, and that no job
// can name another's scratch data as its input.
func (c *Config) checkOverlaps() error {
	var seen []Store
	for i, site := range c.Sites {
		for j, store := range append(slices.Clone(site.Stores), Store{URL: site.Scratch}) {
			if store.URL.Scheme == "" {
				continue // a site with no scratch
			}
			for _, other := range seen {
				if other.URL.Contains(store.URL) || store.URL.Contains(other.URL) {
					path := fmt.Sprintf("sites[%d].stores[%d].url", i, j)
					if j == len(site.Stores) {
						path = fmt.Sprintf("sites[%d].scratch", i)
					}
					return config.Errorf(path, "%s overlaps %s; give each store and scratch a prefix of its own", store.URL, other.URL)
				}
			}
			seen = append(seen, store)
		}
	}
	return nil
}

// CheckAmount accepts a finite number that is not negative.
func CheckAmount(path string, amount float64) error {
	if !(amount >= 0) || math.IsInf(amount, 0) {
		return config.Errorf(path, "must be a number that is not negative")
	}
	return nil
}
