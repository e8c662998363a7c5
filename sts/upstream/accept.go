package upstream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/rules"
	"hansa/sts/secret"
)

// domains returns those in which a provider may give out names.
func (s *Server) domains(p *Provider, issuer string) ([]string, error) {
	if p.Type == OIDC {
		if strings.TrimSuffix(issuer, "/") != p.URL {
			return nil, identity.Refuse("the provider %s is no longer %s", p.Name, issuer)
		}
		return p.Domains, nil
	}
	described, err := s.described(p, issuer)
	if err != nil || p.Type != Federation {
		return p.Domains, err
	}
	taken := s.current.Load().taken
	return slices.DeleteFunc(slices.Clone(described.Scopes), func(scope string) bool { return slices.Contains(taken, scope) }), nil
}

// accept keeps of a statement what its provider may assert.
func (s *Server) accept(ctx context.Context, p *Provider, said *statement) (identity.Person, error) {
	domains, err := s.domains(p, said.Issuer)
	if err != nil {
		return identity.Person{}, err
	}
	own := func(name string) bool {
		user, domain, _ := strings.Cut(name, "@")
		return user != "" && !strings.ContainsFunc(user, func(r rune) bool {
			return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`,;<>"\`, r)
		}) &&
			slices.ContainsFunc(domains, func(d string) bool { return len(d) == len(domain) && strings.EqualFold(d, domain) })
	}
	var list claims.List
	add := func(claimType string, values []string) {
		for _, value := range values {
			if !isAddress(claimType) || own(value) {
				list = append(list, claims.Claim{Type: claimType, Value: value, Issuer: said.Issuer, Properties: said.Properties[claimType]}.WithDefaults())
			}
		}
	}
	for _, claimType := range []string{claims.UPN, claims.Email, claims.GivenName, claims.Surname, claims.DisplayName} {
		add(claimType, said.usual(claimType))
	}
	person := identity.Person{Name: said.name(p, list)}
	groups := said.usual(claims.Group)
	if p.GroupsClaim != "" {
		groups = said.get(p.GroupsClaim)
	}
	groups = slices.Concat(groups, said.Resolved)
	if p.Acceptance == nil {
		for _, group := range groups {
			if here := p.Groups[group]; here != "" {
				add(claims.Group, []string{here})
			}
		}
	} else {
		add(claims.Group, groups)
		for _, claimType := range slices.Sorted(maps.Keys(said.Values)) {
			if spellings[claimType] == nil {
				add(claimType, said.Values[claimType])
			}
		}
		if list, err = p.Acceptance.Run(ctx, list, rules.Options{Stores: s.Pipeline.Common.Load().Stores}); err != nil {
			return identity.Person{}, fmt.Errorf("the acceptance rules of %s: %w", p.Name, err)
		}
	}
	valuesOf := func(claimType string) (values []string) {
		for _, c := range list {
			if strings.EqualFold(c.Type, claimType) {
				values = append(values, c.Value)
			}
		}
		return values
	}
	person.Groups, person.Claims = slices.Compact(slices.Sorted(slices.Values(valuesOf(claims.Group)))), func() claims.List { return slices.Clone(list) }
	person.Attributes = func(_ context.Context, names []string) (columns [][]string, _ error) {
		for _, name := range names {
			columns = append(columns, valuesOf(cmp.Or(sources[name], name)))
		}
		return columns, nil
	}
	return person, nil
}

// isAddress reports whether a claim, under any spelling, is a name within a domain.
func isAddress(claimType string) bool {
	claimType = strings.ToLower(claimType)
	return claimType == claims.Email || claimType == claims.UPN || slices.Contains(spellings[claims.Email], claimType) || slices.Contains(spellings[claims.UPN], claimType)
}

// name is an address in the provider's own domains, or else ends in its name, and so is nobody else's.
func (said *statement) name(p *Provider, accepted claims.List) string {
	for _, claimType := range []string{claims.UPN, claims.Email} {
		if c, ok := accepted.First(claimType); ok {
			return c.Value
		}
	}
	name := said.first("preferred_username", "uid")
	plain := func(r rune) bool {
		return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-", r))
	}
	if p.Type == Federation || name == "" || len(name) > 64 || strings.ContainsFunc(name, func(r rune) bool { return !plain(r) }) {
		name = secret.Hash(said.subject())[:20]
	}
	return name + "@" + p.Name
}
