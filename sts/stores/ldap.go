package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-ldap/ldap/v3"

	"hansa/sts/directory"
	"hansa/sts/identity"
	"hansa/sts/rules"
)

// LDAP is a directory.
type LDAP struct{ *directory.Directory }

// Query implements rules.Store, for "FILTER;ATTRIBUTES" and Active Directory's "FILTER;ATTRIBUTES;DOMAIN\USER".
func (l LDAP) Query(ctx context.Context, query string, params []string) ([][]string, error) {
	q, err := parseQuery(query, params)
	if err != nil {
		return nil, err
	}
	return q.ask(ctx, l.Directory)
}

// Domains is the store that AD FS calls Active Directory: whichever provider has the account in question.
type Domains struct {
	Directories []*directory.Directory
	Local       rules.Store
}

// Query implements rules.Store.
func (s *Domains) Query(ctx context.Context, query string, params []string) ([][]string, error) {
	if len(s.Directories) == 0 {
		return s.Local.Query(ctx, query, params)
	}
	q, err := parseQuery(query, params)
	if err != nil {
		return nil, err
	}
	person := identity.PersonOf(ctx)
	record, inDirectory := person.Record.(directory.Record)
	domain, _, qualified := strings.Cut(q.account, `\`)
	switch {
	case inDirectory && (!qualified || record.Is(q.account)):
		return q.ask(ctx, record.Directory)
	case !inDirectory && person.Record != nil && q.filter == "": // a local account must not be taken for its namesake
		return s.Local.Query(ctx, query, params)
	case !qualified:
		return q.ask(ctx, s.Directories[0])
	}
	var outage error
	for _, d := range s.Directories {
		is, err := d.IsDomain(ctx, domain)
		if outage = cmp.Or(outage, err); is {
			return q.ask(ctx, d)
		}
	}
	return nil, cmp.Or(outage, fmt.Errorf("no provider is the domain %.60q", domain))
}

type ldapQuery struct {
	filter, account string
	attributes      []string // in lower case
}

func (q ldapQuery) ask(ctx context.Context, d *directory.Directory) ([][]string, error) {
	person := identity.PersonOf(ctx)
	if record, ok := person.Record.(directory.Record); ok && record.Directory == d && q.filter == "" && record.Is(q.account) {
		return person.Attributes(ctx, q.attributes)
	}
	return d.Search(ctx, q.filter, q.account[strings.Index(q.account, `\`)+1:], q.attributes)
}

var attributeForm = regexp.MustCompile(`^(?:[a-z0-9][a-z0-9.-]*|tokengroups\((?:sid|(?:long)?domainqualifiedname)\))$`)

// parseQuery splits the query before it fills in any value.
func parseQuery(query string, params []string) (q ldapQuery, err error) {
	parts := strings.Split(query, ";")
	if last := len(parts) - 1; last == 2 && (placeholder.MatchString(parts[last]) || strings.Contains(parts[last], `\`)) {
		q.account, err = fill(strings.TrimSpace(parts[last]), params, func(value string) string { return value })
		parts = parts[:last]
	}
	filter, fillErr := fill(strings.TrimSpace(parts[0]), params, ldap.EscapeFilter)
	if q.filter = filter; filter != "" && !strings.HasPrefix(filter, "(") {
		q.filter = "(" + filter + ")"
	}
	q.attributes = splitAttributes(strings.Join(parts[1:], ","))
	for _, name := range q.attributes {
		if !attributeForm.MatchString(name) {
			return q, errors.New(`a query is FILTER;ATTRIBUTES or ;ATTRIBUTES;DOMAIN\USER`)
		}
	}
	return q, cmp.Or(err, fillErr)
}

func splitAttributes(list string) []string {
	names := strings.Split(strings.ToLower(list), ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	return names
}
