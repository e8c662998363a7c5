package federation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/internal/config"
)

// A Lease is the part of a site that an agreement gives, and its price. It covers all
// that the agreement's people do there.
type Lease struct {
	// Name is what its use is counted under. Agreements at a site that share one share the quota.
	Name   string      `yaml:"name" json:"name"`
	Share  Share       `yaml:"share" json:"share,omitempty" doc:"Of the tasks that the site's agents can run at once"`
	Prices LeasePrices `yaml:"prices" json:"prices"`
	Quota  Quota       `yaml:"quota" json:"quota"`
}

// LeasePrices replace the site's. Those that are nil stay as they are.
type LeasePrices struct {
	Egress  *float64 `yaml:"egress" json:"egress,omitempty"`
	Compute *float64 `yaml:"compute" json:"compute,omitempty"`
	Start   *float64 `yaml:"start" json:"start,omitempty"`
}

// A Quota is what may be used in a calendar month. nil is no limit.
type Quota struct {
	USD     *float64      `yaml:"usd" json:"usd,omitempty"`
	Compute *config.Bytes `yaml:"compute" json:"compute,omitempty" doc:"Bytes mapped, compressed or reduced"`
}

// A Share is a fraction, which YAML gives as a percentage. Zero stands for the whole.
type Share float64

// UnmarshalYAML refuses a bare number, which could mean either.
func (s *Share) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	err := unmarshal(&text)
	number, marked := strings.CutSuffix(text, "%")
	percent, parseErr := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || parseErr != nil || !marked || !(percent > 0 && percent <= 100) {
		return fmt.Errorf("%q is not a share above 0%% and up to 100%%, such as 25%%", text)
	}
	*s = Share(percent / 100)
	return nil
}

// Of returns how many of a site's slots the share is. It is never none.
func (s Share) Of(slots int) int { return max(int(float64(cmp.Or(s, 1))*float64(slots)+1e-9), 1) }

func (s Share) String() string {
	return strconv.FormatFloat(100*float64(cmp.Or(s, 1)), 'g', 4, 64) + "%"
}

// A Moment is an instant, or a whole day in UTC. The zero value is no bound.
type Moment struct{ First, End time.Time }

// UnmarshalText reads a date, or a time with its zone.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	if m.First, err = time.Parse(time.DateOnly, string(text)); err == nil {
		m.End = m.First.AddDate(0, 0, 1)
	} else if m.First, err = time.Parse(time.RFC3339, string(text)); err == nil {
		m.End = m.First
	} else {
		return fmt.Errorf("%q is not a date such as 2027-06-30, or a time such as 2027-06-30T18:00:00Z", text)
	}
	return nil
}

func (m Moment) String() string {
	switch {
	case m.First.IsZero():
		return ""
	case m.First.Equal(m.End):
		return m.First.Format(time.RFC3339)
	}
	return m.First.Format(time.DateOnly)
}

// Lapse says why an agreement does not hold at present, or returns "".
func (c *Config) Lapse(a *Agreement) string {
	switch now := time.Now(); {
	case now.Before(a.From.First):
		return "it starts on " + a.From.String()
	case !a.Until.End.IsZero() && !now.Before(a.Until.End):
		return "it ended on " + a.Until.String()
	}
	return cmp.Or(c.unproven(cmp.Or(a.Who.Organisation, c.Organisation), a.Level()), c.unproven(c.Site(a.Site).Organisation, a.Level()))
}

// CanLapse reports whether an agreement depends on the time, or on a partnership.
func (c *Config) CanLapse(a *Agreement) bool {
	return a.From != Moment{} || a.Until != Moment{} || !c.own(cmp.Or(a.Who.Organisation, c.Organisation)) || !c.own(c.Site(a.Site).Organisation)
}

// Level returns the proof that the agreement needs of its people's organisation, and of its site's.
func (a *Agreement) Level() Proof {
	if a.Needs == nil {
		return Trusted
	}
	return *a.Needs
}

// LeaseOf returns the first lease that covers p at a site, or nil.
func (c *Config) LeaseOf(p Person, site string) *Lease {
	for _, a := range c.AgreementsOf(p) {
		if a.Site == site && a.Lease != nil {
			return a.Lease
		}
	}
	return nil
}

// FindLease returns the lease with a name that holds at a site now, or nil.
func (c *Config) FindLease(site, name string) *Lease {
	for i := range c.Agreements {
		if a := &c.Agreements[i]; a.Site == site && a.Lease != nil && a.Lease.Name == name && c.Lapse(a) == "" {
			return a.Lease
		}
	}
	return nil
}

// Priced returns the settings with the prices that p pays.
func (c *Config) Priced(p Person) *Config {
	priced := *c
	priced.Sites = slices.Clone(c.Sites)
	for i, site := range priced.Sites {
		if lease := c.LeaseOf(p, site.Name); lease != nil {
			priced.Sites[i].Prices = lease.over(site.Prices)
		}
	}
	return &priced
}

func (l *Lease) over(p Prices) Prices {
	if l.Prices.Egress != nil {
		p.Egress, p.EgressTo = l.Prices.Egress, nil
	}
	if l.Prices.Start != nil {
		p.Start = *l.Prices.Start
	}
	p.Compute = cmp.Or(l.Prices.Compute, p.Compute)
	return p
}

func (a *Agreement) checkTerms(c *Config) error {
	switch {
	case a.Level() < Verified:
		return config.Errorf("needs", "should be verified, encrypted or trusted; a permissive partner can only ask")
	case !a.Until.End.IsZero() && !a.From.First.Before(a.Until.End):
		return config.Errorf("until", "is not after from")
	case a.Lease == nil:
		return nil
	case slices.Contains(a.Allow, Credentials):
		return config.Errorf("lease", "cannot count what people do with credentials of their own; allow those in an agreement of its own")
	}
	l := a.Lease
	l.Name = cmp.Or(l.Name, a.Who.String())
	for path, amount := range map[string]*float64{"prices.egress": l.Prices.Egress, "prices.compute": l.Prices.Compute, "prices.start": l.Prices.Start, "quota.usd": l.Quota.USD} {
		if amount != nil {
			if err := CheckAmount("lease."+path, *amount); err != nil {
				return err
			}
		}
	}
	for i := range c.Agreements {
		other := &c.Agreements[i]
		if other == a {
			break
		}
		if other.Site == a.Site && other.Lease != nil && other.Lease.Name == l.Name && other.overlaps(a) && !other.Lease.sameLimits(l) {
			return config.Within("lease", errors.New("has the name of another at this site and time, but not its share and quota"))
		}
	}
	return nil
}

func (a *Agreement) overlaps(b *Agreement) bool {
	before := func(a, b *Agreement) bool { return !a.Until.End.IsZero() && !b.From.First.Before(a.Until.End) }
	return !before(a, b) && !before(b, a)
}

func (l *Lease) sameLimits(m *Lease) bool {
	return l.Share == m.Share && same(l.Quota.USD, m.Quota.USD) && same(l.Quota.Compute, m.Quota.Compute)
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }
