package federation

import (
	"fmt"
	"slices"
)

// Proof is how far a partner is known to be who it says. Each level includes those before it.
type Proof int

// The levels.
const (
	NoPartner  Proof = iota // never approved, or the partnership has ended
	Permissive              // not proven at all, so it can only ask
	Verified                // it controls its domain
	Encrypted               // and shows a pinned key there over TLS
	Trusted                 // and an accepted authority vouches for that key
)

var proofNames = []string{"none", "permissive", "verified", "encrypted", "trusted"}

func (p Proof) String() string { return proofNames[p] }

// MarshalText gives the level's name.
func (p Proof) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a level's name.
func (p *Proof) UnmarshalText(text []byte) error {
	i := slices.Index(proofNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a level of proof: verified, encrypted or trusted", text)
	}
	*p = Proof(i)
	return nil
}

func (c *Config) own(organisation string) bool {
	return organisation == c.Organisation || c.Declared(organisation).Internal
}

// ProofOf returns how far an organisation is proven now.
func (c *Config) ProofOf(organisation string) Proof {
	if c.own(organisation) {
		return Trusted
	}
	return c.Partners[organisation]
}

// Admit refuses someone whose organisation may do nothing here.
func (c *Config) Admit(p Person) error {
	if why := c.unproven(c.OrganisationOf(p), Verified); why != "" {
		return Refuse("%s belongs to an organisation that has no standing here: %s", p.Name, why)
	}
	return nil
}

// Cut reports whether a site's organisation may do nothing here, or the site is gone.
func (c *Config) Cut(site string) bool {
	s := c.Site(site)
	return s == nil || c.ProofOf(s.Organisation) < Verified
}

// unproven says how an organisation falls short of a level, or returns "".
func (c *Config) unproven(organisation string, needs Proof) string {
	_, ever := c.Partners[organisation]
	switch proof := c.ProofOf(organisation); {
	case proof >= needs:
		return ""
	case proof > NoPartner:
		return fmt.Sprintf("%s is only %s, and must be %s", organisation, proof, needs)
	case ever:
		return fmt.Sprintf("the partnership with %s has ended", organisation)
	}
	return fmt.Sprintf("%s is not a partner; it can ask with `hansa partners ask`", organisation)
}
