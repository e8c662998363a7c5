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

// ByType returns a list for each type, in order of first appearance, with no value twice. They may share l's memory.
func (l List) ByType() []List {
	var groups []List
	place := map[string]int{}
	for len(l) > 0 {
		n := 1 // a type's claims mostly stand together
		for n < len(l) && l[n].Type == l[0].Type {
			n++
		}
		if i, known := place[l[0].Type]; known {
			groups[i] = append(groups[i], l[:n]...)
		} else {
			place[l[0].Type], groups = len(groups), append(groups, l[:n:n])
		}
		l = l[n:]
	}
	for i, group := range groups {
		groups[i] = group.distinct()
	}
	return groups
}

func (l List) distinct() List {
	sorted := true // as groups mostly are
	for i := 1; i < len(l) && sorted; i++ {
		sorted = l[i-1].Value < l[i].Value
	}
	if sorted {
		return l
	}
	seen := make(map[string]bool, len(l))
	return slices.DeleteFunc(slices.Clone(l), func(c Claim) bool {
		again := seen[c.Value]
		seen[c.Value] = true
		return again
	})
}
