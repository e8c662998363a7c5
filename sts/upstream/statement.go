package upstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/identity"
)

// A statement is what a provider has said of a person, in whichever protocol.
type statement struct {
	Issuer  string    `json:"issuer"`
	Title   string    `json:"title"`
	Subject string    `json:"subject"`
	Made    time.Time `json:"made"`
	// Values has every claim as it was named. Properties qualify a name identifier among them.
	Values     map[string][]string          `json:"values"`
	Properties map[string]map[string]string `json:"properties,omitempty"`
	// Resolved are the groups from a store, for someone who has too many for a token.
	Resolved []string `json:"resolved,omitempty"`

	SignedIn time.Time `json:"signed_in,omitzero"`
	Methods  []string  `json:"methods,omitempty"`

	Refresh  string `json:"refresh,omitempty"`
	Offline  bool   `json:"offline,omitempty"` // the refresh token is meant to outlive the person's session there
	Lapse    lapse  `json:"lapse,omitempty"`
	Userinfo bool   `json:"userinfo,omitempty"` // some Values came from there
}

// subject has the issuer in it, so that no provider can name another's person.
func (said *statement) subject() string {
	return strconv.Quote(said.Issuer) + " " + strconv.Quote(said.Subject)
}

func issuerOf(subject string) string {
	quoted, _ := strconv.QuotedPrefix(subject)
	issuer, _ := strconv.Unquote(quoted)
	return issuer
}

func (said *statement) method() string {
	if slices.ContainsFunc(said.Methods, func(m string) bool { return m == "pwd" || strings.Contains(strings.ToLower(m), "password") }) {
		return claims.Password
	}
	return claims.Unspecified
}

const (
	microsoft = "http://schemas.microsoft.com/identity/claims/"
	mace      = "urn:mace:dir:attribute-def:"
	eduPerson = "urn:oid:1.3.6.1.4.1.5923.1.1.1."
	objectID  = microsoft + "objectidentifier"
	// groupsLink stands in for the groups of someone who has too many. OpenID's way of saying so is given this name too.
	groupsLink = "http://schemas.microsoft.com/claims/groups.link"
)

// spellings are the names, in lower case, that providers give the usual claims, best first.
var spellings = map[string][]string{
	claims.Email:       {"email", "mail", "emailaddress", "urn:oid:0.9.2342.19200300.100.1.3", mace + "mail", "http://schemas.xmlsoap.org/claims/emailaddress"},
	claims.UPN:         {"upn", "userprincipalname", "edupersonprincipalname", eduPerson + "6", mace + "edupersonprincipalname", "http://schemas.xmlsoap.org/claims/upn"},
	claims.GivenName:   {"given_name", "givenname", "firstname", "urn:oid:2.5.4.42", mace + "givenname"},
	claims.Surname:     {"family_name", "sn", "surname", "lastname", "urn:oid:2.5.4.4", mace + "sn"},
	claims.DisplayName: {"name", "displayname", "urn:oid:2.16.840.1.113730.3.1.241", mace + "displayname", "cn", "urn:oid:2.5.4.3", strings.ToLower(claims.CommonName)},
	claims.Group: {"groups", "group", "memberof", "ismemberof", "urn:oid:1.3.6.1.4.1.5923.1.5.1.1", mace + "ismemberof",
		"http://schemas.microsoft.com/ws/2008/06/identity/claims/groups"},
}

// sources are the claim types that hold a directory's attributes.
var sources = map[string]string{
	"mail": claims.Email, "userprincipalname": claims.UPN, "givenname": claims.GivenName, "sn": claims.Surname,
	"displayname": claims.DisplayName, "tokengroups": claims.Group,
}

// get returns the values under the first of some names that has any, in whatever case.
func (said *statement) get(names ...string) []string {
	for _, name := range names {
		if values := said.Values[name]; len(values) > 0 {
			return values
		}
		var found string // of several spellings, always the same one
		for spelled, values := range said.Values {
			if len(values) > 0 && strings.EqualFold(spelled, name) && (found == "" || spelled < found) {
				found = spelled
			}
		}
		if found != "" {
			return said.Values[found]
		}
	}
	return nil
}

func (said *statement) first(names ...string) string {
	return append(slices.Clip(said.get(names...)), "")[0]
}

func (said *statement) usual(claimType string) []string {
	return said.get(append([]string{claimType}, spellings[claimType]...)...)
}

// lastingName returns the best identifier in a SAML token that is the same at every sign-in.
func (said *statement) lastingName() string {
	var persistent, other string
	switch name := said.first(claims.NameID); said.Properties[claims.NameID][claims.Format] {
	case assertion.Persistent:
		persistent = name
	case assertion.Transient:
	default:
		other = name
	}
	targeted := said.first(eduPerson+"10", "eduPersonTargetedID", mace+"eduPersonTargetedID")
	return cmp.Or(
		strings.ToLower(said.first("urn:oasis:names:tc:SAML:attribute:subject-id", "urn:oasis:names:tc:SAML:attribute:pairwise-id")),
		persistent, targeted[strings.LastIndex(targeted, "!")+1:], // which may come as ISSUER!AUDIENCE!VALUE
		said.first(eduPerson+"13", "eduPersonUniqueId", objectID, claims.PrimarySID), other,
		strings.ToLower(append(slices.Clip(said.usual(claims.UPN)), "")[0]))
}

const maxSubject = 1024

// complete works out who a statement is about, and fetches the groups that it leaves out.
func (s *Server) complete(ctx context.Context, p *Provider, said *statement) error {
	said.Made = s.Now()
	if p.SubjectClaim != "" {
		if said.Subject = said.first(p.SubjectClaim); len(said.get(p.SubjectClaim)) != 1 {
			return identity.Refuse("%s must send one value of %s", said.Title, p.SubjectClaim)
		}
	} else if p.Type != OIDC {
		said.Subject = said.lastingName()
	}
	switch {
	case said.Subject == "" || len(said.Subject) > maxSubject:
		return identity.Refuse("%s sent no lasting identifier, such as a persistent NameID, subject-id or eduPersonPrincipalName", said.Title)
	case strings.EqualFold(said.Issuer, claims.ADAuthority) || strings.EqualFold(said.Issuer, claims.LocalAuthority):
		return identity.Refuse("a provider cannot go by the name %s", said.Issuer)
	case said.get(groupsLink) == nil || len(p.Groups) == 0 && p.Acceptance == nil: // with none let through, none are missed
		return nil
	case p.GroupsStore == "":
		return identity.Refuse("%s left the groups out because there are too many; it must send only this application's, or the provider needs groups_from", said.Title)
	}
	params := []string{said.Subject, said.first(objectID, "oid"), append(slices.Clip(said.usual(claims.UPN)), "")[0]}
	columns, err := s.Pipeline.Common.Load().Stores[strings.ToLower(p.GroupsStore)].Query(ctx, p.GroupsQuery, params)
	if err != nil {
		return fmt.Errorf("groups_from of %s: %w", p.Name, err)
	} else if len(columns) != 1 || len(columns[0]) == 0 {
		return identity.Refuse("%s left the groups out because there are too many, and the store %s does not give them in one column", said.Title, p.GroupsStore)
	}
	said.Resolved = columns[0]
	return nil
}
