// Package claims holds the statements that rules work on and tokens carry, and
// the names that AD FS gives them.
package claims

import (
	"cmp"
	"slices"
)

// A Claim is one statement about a person or a request.
type Claim struct {
	Type           string            `json:"type"`
	Value          string            `json:"value"`
	Issuer         string            `json:"issuer"`
	OriginalIssuer string            `json:"originalIssuer,omitempty"`
	ValueType      string            `json:"valueType,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
}

// The issuers that stand for the token service itself and for its directory.
const (
	LocalAuthority = "LOCAL AUTHORITY"
	ADAuthority    = "AD AUTHORITY"
)

// Value types.
const (
	String  = "http://www.w3.org/2001/XMLSchema#string"
	Boolean = "http://www.w3.org/2001/XMLSchema#boolean"
	Integer = "http://www.w3.org/2001/XMLSchema#integer"
)

// New returns a claim of the token service's own.
func New(claimType, value string) Claim { return Claim{Type: claimType, Value: value}.WithDefaults() }

// WithDefaults fills in what a claim leaves out.
func (c Claim) WithDefaults() Claim {
	c.Issuer = cmp.Or(c.Issuer, LocalAuthority)
	c.OriginalIssuer, c.ValueType = cmp.Or(c.OriginalIssuer, c.Issuer), cmp.Or(c.ValueType, String)
	return c
}

// A List is claims in the order of their making.
type List []Claim

// First returns the first claim of a type.
func (l List) First(claimType string) (Claim, bool) {
	i := slices.IndexFunc(l, func(c Claim) bool { return c.Type == claimType })
	if i < 0 {
		return Claim{}, false
	}
	return l[i], true
}

// Has reports whether there is a claim with this type and value.
func (l List) Has(claimType, value string) bool {
	return slices.ContainsFunc(l, func(c Claim) bool { return c.Type == claimType && c.Value == value })
}

// ByType returns a list for each type, in order of first appearance, with no value twice.
func (l List) ByType() []List {
	var groups []List
	place, seen := make(map[string]int), make(map[[2]string]bool, len(l))
	for at, c := range l {
		if seen[[2]string{c.Type, c.Value}] {
			continue
		}
		seen[[2]string{c.Type, c.Value}] = true
		i, known := place[c.Type]
		if !known {
			run := slices.IndexFunc(l[at:], func(other Claim) bool { return other.Type != c.Type }) // a type's claims mostly stand together
			if run < 0 {
				run = len(l) - at
			}
			i, place[c.Type], groups = len(groups), len(groups), append(groups, make(List, 0, run))
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}
