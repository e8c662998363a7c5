package directory

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-ldap/ldap/v3"
)

const (
	// MaxValues bounds the entries or values of one answer, and a person's groups.
	MaxValues = 10_000
	pageSize  = 1000
)

var errTooMany = fmt.Errorf("the answer has more than %d values", MaxValues)

// search returns all that matches, with all the values of each attribute.
func (d *Directory) search(ctx context.Context, base string, scope int, filter string, attributes ...string) (entries []*ldap.Entry, err error) {
	var seen strings.Builder
	for narrowed := filter; ; narrowed = "(&" + filter + "(!(|" + seen.String() + ")))" {
		var found []*ldap.Entry
		err := d.do(ctx, reading, func(conn *connection) (err error) {
			found, err = readPages(conn, &ldap.SearchRequest{BaseDN: base, Scope: scope, Filter: narrowed, Attributes: attributes})
			for i := 0; i < len(found) && isAnswer(err); i++ {
				err = cmp.Or(readRanges(conn, found[i]), err)
			}
			return err
		})
		// OpenLDAP limits a search as a whole, however it is paged, so the rest is asked for by leaving out what came.
		cut := ldap.IsErrorWithCode(err, ldap.LDAPResultSizeLimitExceeded)
		switch entries = append(entries, found...); {
		case len(entries) > MaxValues:
			return nil, d.fault(errTooMany)
		case err != nil && !cut:
			return nil, err
		case len(found) == 0 && (cut || seen.Len() > 0):
			return nil, d.fault(errors.New("the server's size limit cut the answer short"))
		case !cut:
			return entries, nil
		}
		for _, e := range found {
			seen.WriteString(equals("entryDN", e.DN))
		}
	}
}

func readPages(conn *connection, request *ldap.SearchRequest) (entries []*ldap.Entry, err error) {
	paging := ldap.NewControlPaging(pageSize)
	if request.Scope != ldap.ScopeBaseObject {
		request.Controls = []ldap.Control{paging}
	}
	for len(entries) <= MaxValues {
		page, controls, err := conn.search(request)
		entries = append(entries, page...)
		// A server may refuse a page that is larger than its own limit, or paging altogether.
		if ldap.IsErrorWithCode(err, ldap.LDAPResultAdminLimitExceeded) && len(entries) == 0 && request.Controls != nil {
			if paging.PagingSize /= 10; paging.PagingSize < 10 {
				request.Controls = nil
			}
			continue
		} else if err != nil {
			return entries, err
		}
		more, _ := ldap.FindControl(controls, ldap.ControlTypePaging).(*ldap.ControlPaging)
		if more == nil || len(more.Cookie) == 0 {
			break
		}
		paging.SetCookie(more.Cookie)
	}
	return entries, nil
}

// readRanges fetches the rest of an attribute that Active Directory sent as "member;range=0-1499".
func readRanges(conn *connection, e *ldap.Entry) error {
	e.Attributes = slices.DeleteFunc(e.Attributes, func(a *ldap.EntryAttribute) bool { return len(a.Values) == 0 })
	for _, a := range e.Attributes {
		name, span, ranged := strings.Cut(a.Name, ";range=")
		for a.Name = name; ranged && !strings.HasSuffix(span, "*"); {
			found, _, err := conn.search(&ldap.SearchRequest{
				BaseDN: e.DN, Filter: "(objectClass=*)", Attributes: []string{name + ";range=" + strconv.Itoa(len(a.Values)) + "-*"}})
			if err != nil {
				return err
			}
			if len(found) != 1 || len(found[0].Attributes) != 1 || len(found[0].Attributes[0].Values) == 0 || len(a.Values) > MaxValues {
				return ldap.NewError(ldap.LDAPResultOther, fmt.Errorf("%s has more than %d values, or only some came", name, MaxValues))
			}
			more := found[0].Attributes[0]
			a.Values = append(a.Values, more.Values...)
			_, span, ranged = strings.Cut(more.Name, ";range=")
		}
	}
	return nil
}

// opaque are the attributes of Active Directory that may happen to look like text.
var opaque = []string{"objectguid", "objectsid", "ms-ds-consistencyguid", "sidhistory"}

// values gives what is not text in base64, as AD FS does.
func values(e *ldap.Entry, attribute string) []string {
	all := slices.Clone(e.GetEqualFoldAttributeValues(attribute))
	for i, value := range all {
		if !utf8.ValidString(value) || slices.Contains(opaque, strings.ToLower(attribute)) {
			all[i] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	return all
}

// Search returns the values of each attribute, which are named in lower case, for all that a filter
// matches. With no filter, that is the person with the account name.
func (d *Directory) Search(ctx context.Context, filter, account string, attributes []string) ([][]string, error) {
	p, err := d.profile(ctx)
	if err != nil {
		return nil, err
	}
	if filter == "" {
		filter = "(&" + p.filter + equals(p.name, account) + ")"
	}
	grouped := slices.ContainsFunc(attributes, isGroups)
	wanted := append(slices.DeleteFunc(slices.Clone(attributes), isGroups), p.name)
	if grouped {
		wanted = append(wanted, "memberOf", "gidNumber", "uid")
	}
	entries, err := d.search(ctx, p.base, ldap.ScopeWholeSubtree, filter, wanted...)
	if err != nil {
		return nil, d.fault(err)
	}
	columns, count := make([][]string, len(attributes)), 0
	for _, e := range entries {
		who := &person{directory: d, profile: p, entry: e}
		if grouped {
			if err := who.loadGroups(ctx); err != nil {
				return nil, err
			}
		}
		for i, attribute := range attributes {
			more := who.values(attribute)
			if columns[i], count = append(columns[i], more...), count+len(more); count > MaxValues {
				return nil, d.fault(errTooMany)
			}
		}
	}
	return columns, nil
}

func isGroups(attribute string) bool { return strings.HasPrefix(attribute, "tokengroups") }
