package accounts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"hansa/sts/claims"
	"hansa/sts/identity"
)

// Directory is the name under which rules query these accounts, as they would AD FS's own store.
const Directory = "Active Directory"

const maxAttributes = 64 << 10 // as JSON

// PoseAs makes the accounts look like those of a Windows domain, so that rules
// written for it work: they become DOMAIN\name, from AD AUTHORITY.
func (s *Store) PoseAs(domain string) { s.domain.Store(&domain) }

func (s *Store) withoutDomain(name string) string {
	if domain, rest, ok := strings.Cut(strings.TrimSpace(name), `\`); ok && domain != "" && strings.EqualFold(domain, *s.domain.Load()) {
		return rest
	}
	return name
}

func (s *Store) qualified(name string) string {
	if domain := *s.domain.Load(); domain != "" {
		return domain + `\` + name
	}
	return name
}

var sidForm = regexp.MustCompile(`^S-1(-\d+)+$`)

func isSID(group string) bool { return strings.HasPrefix(group, "S-1") && sidForm.MatchString(group) }

func (s *Store) claims(a Account) claims.List {
	issuer := claims.LocalAuthority
	if *s.domain.Load() != "" {
		issuer = claims.ADAuthority
	}
	list := make(claims.List, 0, len(a.Groups)+16)
	add := func(claimType string, values ...string) {
		for _, value := range values {
			list = append(list, claims.Claim{Type: claimType, Value: value, Issuer: issuer}.WithDefaults())
		}
	}
	add(claims.AccountName, s.qualified(a.Name))
	add(claims.Name, s.qualified(a.Name))
	add(claims.UPN, a.Attributes["userprincipalname"]...)
	add(claims.PrimarySID, a.Attributes["objectsid"]...)
	for _, group := range a.Groups {
		if isSID(group) {
			add(claims.GroupSID, group)
		} else {
			add(claims.Group, group)
		}
	}
	return list
}

var (
	attributeForm = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)
	ownQuery      = regexp.MustCompile(`(?i)^\s*(?:\(?samaccountname=\{(\d+)\}\)?)?;([^;]+);\s*\{(\d+)\}\s*$`)
)

// SetAttributes replaces the values of some attributes. One with no values goes.
func (s *Store) SetAttributes(ctx context.Context, name string, changes map[string][]string) error {
	folded, _ := foldName(name)
	found, err := s.find(ctx, "name", folded)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for attribute, values := range changes {
		key := strings.ToLower(attribute)
		switch {
		case !attributeForm.MatchString(key) || slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }):
			return fmt.Errorf("%q is not an attribute's name with text for its values", attribute)
		case key == "samaccountname" || key == "tokengroups":
			return fmt.Errorf("%s is worked out from the account's name or groups", attribute)
		case len(values) == 0:
			delete(found.Attributes, key)
		default:
			found.Attributes[key] = values
		}
	}
	text, err := json.Marshal(found.Attributes)
	if err != nil || len(text) > maxAttributes {
		return errors.Join(err, fmt.Errorf("an account's attributes can have %d KiB", maxAttributes>>10))
	}
	return s.change(ctx, "account.attributes", name, "", `UPDATE sts_accounts SET attributes = $2 WHERE name = $1`, string(text))
}

// Query implements rules.Store, for queries about one account.
func (s *Store) Query(ctx context.Context, query string, params []string) ([][]string, error) {
	m := ownQuery.FindStringSubmatch(query)
	if m == nil {
		return nil, errors.New(`local accounts answer only queries of the form ";ATTRIBUTES;{0}"`)
	}
	which := m[3]
	if m[1] != "" {
		which = m[1]
	}
	index, err := strconv.Atoi(which)
	if err != nil || index >= len(params) {
		return nil, fmt.Errorf("the query has no param %s", which)
	}
	attributes := strings.Split(strings.ToLower(m[2]), ",")
	found, known := identity.PersonOf(ctx).Record.(*row)
	if name := s.withoutDomain(params[index]); !known || found.Name != name {
		name, _ = foldName(name)
		found = new(row)
		*found, err = s.find(ctx, "name", name)
	}
	if errors.Is(err, ErrNotFound) {
		return make([][]string, len(attributes)), nil
	} else if err != nil {
		return nil, err
	}
	return s.attributes(found.Account, attributes)
}

func (s *Store) attributes(found Account, attributes []string) ([][]string, error) {
	columns := make([][]string, len(attributes))
	for i, attribute := range attributes {
		switch attribute = strings.TrimSpace(attribute); attribute {
		case "samaccountname":
			columns[i] = []string{found.Name}
		case "tokengroups", "tokengroups(domainqualifiedname)":
			for _, group := range slices.DeleteFunc(slices.Clone(found.Groups), isSID) {
				if attribute != "tokengroups" {
					group = s.qualified(group)
				}
				columns[i] = append(columns[i], group)
			}
		default:
			if !attributeForm.MatchString(attribute) {
				return nil, fmt.Errorf("local accounts have no %s", attribute)
			}
			columns[i] = slices.Clone(found.Attributes[attribute])
		}
	}
	return columns, nil
}
