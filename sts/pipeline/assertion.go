package pipeline

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"hansa/sts/assertion"
	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/secret"
)

// A SAMLRequest is what a party has asked of an assertion.
type SAMLRequest struct {
	// Audience is the party's identifier as it spelled it; by default, as configured.
	Audience     string `json:"audience,omitempty"`
	Recipient    string `json:"recipient,omitempty"`
	InResponseTo string `json:"in_response_to,omitempty"`
	NameFormat   string `json:"name_format,omitempty"`
	Name         string `json:"name,omitempty"` // whom it must be about
	Method       string `json:"method,omitempty"`
	// Role, if set, is the one AWS role to tell of: STS takes a response of limited size.
	Role string `json:"-"`
	// InResponse says that a SAML 2.0 response will carry it, and may be signed in its place.
	InResponse bool `json:"in_response,omitempty"`
}

// The refusals that SAML 2.0 has a status for.
var (
	ErrNameFormat  = identity.Refuse("the party asks for a name identifier in a format that its rules do not issue")
	ErrOtherPerson = identity.Refuse("the party asks about another person than the one who is signed in")
)

func (p *Pipeline) writeAssertion(ctx context.Context, req *Request, d *decision, detail map[string]string, t *Tokens) (err error) {
	party, asked := req.Party, req.SAML
	if party.XML == nil || req.Person == nil {
		return identity.Refuse("%s takes no SAML token from this caller", party.Name)
	}
	if t.Name, err = assertion.NameIn(d.issued); err != nil {
		return err
	}
	if asked.NameFormat == assertion.Transient && t.Name.Format != assertion.Transient { // which anyone can be given
		t.Name = assertion.NameID{Value: "_" + secret.Hash("transient " + req.Session)[:40], Format: assertion.Transient}
	}
	switch {
	case asked.NameFormat != "" && asked.NameFormat != assertion.Unspecified && asked.NameFormat != t.Name.Format:
		return ErrNameFormat
	case asked.Name != "" && asked.Name != t.Name.Value:
		return ErrOtherPerson
	}
	content := &assertion.Content{
		ID: "_" + detail["jti"], Issuer: p.Entity, Audience: cmp.Or(asked.Audience, party.Audience), Name: t.Name, Claims: tidyRoles(d.issued),
		Issued: t.Issued, NotBefore: t.Issued.Add(-party.Backdate), Expires: t.Issued.Add(t.Lifetime),
		SignedIn: req.Person.AuthTime, Method: req.Person.Method, Class: asked.Method,
		Recipient: asked.Recipient, InResponseTo: asked.InResponseTo, Session: req.Session,
	}
	if asked.Role != "" {
		content.Claims = slices.DeleteFunc(content.Claims, func(c claims.Claim) bool { return c.Type == awsRole && !strings.HasPrefix(c.Value, asked.Role+",arn:") })
	}
	key, err := p.Key(ctx, party, req.Format)
	switch {
	case err != nil:
	case req.Format == SAML1:
		t.Assertion, err = content.SAML1(key)
	case asked.InResponse && party.XML.SkipAssertion:
		t.Assertion, err = content.SAML2(nil)
	default:
		t.Assertion, err = content.SAML2(key)
	}
	if err == nil && party.XML.Encryption != nil && !party.XML.Plain {
		t.Assertion, err = assertion.Encrypt(t.Assertion, party.XML.Party)
	}
	return err
}

const awsRole = "https://aws.amazon.com/SAML/Attributes/Role"

// tidyRoles writes each AWS role as ROLE,PROVIDER. Rules give the pair in either
// order and with spaces, which some of the tools that read it cannot take.
func tidyRoles(issued claims.List) claims.List {
	for i, c := range issued {
		if c.Type != awsRole {
			continue
		}
		// A role's own name can hold a comma.
		if cut := strings.LastIndex(c.Value, "arn:"); cut > 0 {
			role, provider := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(c.Value[:cut]), ",")), strings.TrimSpace(c.Value[cut:])
			if strings.Contains(role, ":saml-provider/") {
				role, provider = provider, role
			}
			if strings.Contains(role, ":role/") && strings.Contains(provider, ":saml-provider/") {
				issued[i].Value = role + "," + provider
			}
		}
	}
	return issued
}
