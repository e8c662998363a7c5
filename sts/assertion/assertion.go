// Package assertion writes claims as signed SAML 2.0 and SAML 1.1 assertions.
package assertion

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/beevik/etree"
	"github.com/crewjam/saml/xmlenc"

	"hansa/sts/claims"
	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/xmldoc"
)

// Values that assertions and requests share.
const (
	Transient     = "urn:oasis:names:tc:SAML:2.0:nameid-format:transient"
	Persistent    = "urn:oasis:names:tc:SAML:2.0:nameid-format:persistent"
	Email         = "urn:oasis:names:tc:SAML:1.1:nameid-format:emailAddress"
	Unspecified   = "urn:oasis:names:tc:SAML:1.1:nameid-format:unspecified"
	ByPassword    = "urn:oasis:names:tc:SAML:2.0:ac:classes:PasswordProtectedTransport"
	ByWindows     = "urn:federation:authentication:windows"
	deliveryLimit = 5 * time.Minute
)

// A NameID is what a party knows a person by.
type NameID struct {
	Value           string `json:"value"`
	Format          string `json:"format,omitempty"`
	NameQualifier   string `json:"name_qualifier,omitempty"`
	SPNameQualifier string `json:"sp_name_qualifier,omitempty"`
}

// NameIn returns the NameID that claims give, which may be none.
func NameIn(list claims.List) (NameID, error) {
	c, _ := list.First(claims.NameID)
	if slices.ContainsFunc(list, func(other claims.Claim) bool { return other.Type == claims.NameID && other.Value != c.Value }) {
		return NameID{}, identity.Refuse("the rules issue two different name identifiers")
	}
	return NameID{c.Value, c.Properties[claims.Format], c.Properties[claims.NameQualifier], c.Properties[claims.SPNameQualifier]}, nil
}

// Element returns the name as a SAML 2.0 element, with any more attributes.
func (n NameID) Element(more ...string) *etree.Element {
	e := xmldoc.New("NameID", append(more, "Format", n.Format, "NameQualifier", n.NameQualifier, "SPNameQualifier", n.SPNameQualifier)...)
	e.SetText(n.Value)
	return e
}

// Content is what an assertion says.
type Content struct {
	ID, Issuer, Audience string
	Name                 NameID
	Claims               claims.List

	Issued, NotBefore, Expires time.Time
	SignedIn                   time.Time
	Method                     string // how the person signed in, as in claims.AuthMethod
	Class                      string // what the party has asked to have that called, if anything

	// For SAML 2.0 sign-on.
	Recipient, InResponseTo, Session string
}

// attributes returns the claims that have no place of their own in an assertion.
func (c *Content) attributes() (groups []claims.List, err error) {
	for i, claim := range c.Claims {
		fits := (i > 0 && claim.Type == c.Claims[i-1].Type || xmldoc.CanHold(claim.Type)) && xmldoc.CanHold(claim.Value)
		for _, text := range claim.Properties {
			fits = fits && xmldoc.CanHold(text)
		}
		if !fits {
			return nil, identity.Refuse("the claim %.200q holds a character that XML cannot carry", claim.Type)
		}
	}
	return slices.DeleteFunc(c.Claims.ByType(), func(group claims.List) bool {
		return group[0].Type == claims.NameID || group[0].Type == claims.AuthMethod || group[0].Type == claims.AuthInstant
	}), nil
}

// methods are the names of a sign-in in SAML 2.0 and SAML 1.1.
var methods = map[string][2]string{
	claims.Password:    {ByPassword, "urn:oasis:names:tc:SAML:1.0:am:password"},
	claims.Windows:     {ByWindows, ByWindows},
	claims.Unspecified: {"urn:oasis:names:tc:SAML:2.0:ac:classes:unspecified", "urn:oasis:names:tc:SAML:1.0:am:unspecified"},
}

// method prefers what the rules issue, and never calls another token service's unknown method a password.
func (c *Content) method(version int) string {
	claim, _ := c.Claims.First(claims.AuthMethod)
	if _, usual := methods[claim.Value]; !usual && claim.Value != "" {
		return claim.Value
	}
	if c.Class != "" && (c.Method != claims.Unspecified || claims.IsMultiFactor(c.Class)) {
		return c.Class
	}
	return methods[cmp.Or(c.Method, claims.Password)][version]
}

// SAML2 returns the content as a SAML 2.0 assertion, signed unless key is nil.
func (c *Content) SAML2(key *keys.Key) (*etree.Element, error) {
	attributes, err := c.attributes()
	if err != nil {
		return nil, err
	}
	a := xmldoc.New("Assertion", "xmlns", xmldoc.SAML2, "ID", c.ID, "IssueInstant", xmldoc.Time(c.Issued), "Version", "2.0")
	xmldoc.Add(a, "Issuer").SetText(c.Issuer)
	subject := xmldoc.Add(a, "Subject")
	if c.Name.Value != "" {
		subject.AddChild(c.Name.Element())
	}
	xmldoc.Add(xmldoc.Add(subject, "SubjectConfirmation", "Method", "urn:oasis:names:tc:SAML:2.0:cm:bearer"), "SubjectConfirmationData",
		"InResponseTo", c.InResponseTo, "Recipient", c.Recipient, "NotOnOrAfter", xmldoc.Time(c.Issued.Add(min(deliveryLimit, c.Expires.Sub(c.Issued)))))
	conditions := xmldoc.Add(a, "Conditions", "NotBefore", xmldoc.Time(c.NotBefore), "NotOnOrAfter", xmldoc.Time(c.Expires))
	xmldoc.Add(xmldoc.Add(conditions, "AudienceRestriction"), "Audience").SetText(c.Audience)
	if len(attributes) > 0 {
		statement := xmldoc.Add(a, "AttributeStatement")
		for _, group := range attributes {
			attribute := xmldoc.Add(statement, "Attribute", "Name", group[0].Type, "NameFormat", group[0].Properties[claims.AttributeFormat])
			addValues(attribute, "AttributeValue", group)
		}
	}
	statement := xmldoc.Add(a, "AuthnStatement", "AuthnInstant", xmldoc.Time(c.SignedIn), "SessionIndex", c.Session)
	xmldoc.Add(xmldoc.Add(statement, "AuthnContext"), "AuthnContextClassRef").SetText(c.method(0))
	if key == nil {
		return a, nil
	}
	return a, xmldoc.Sign(a, c.ID, 1, key)
}

func addValues(attribute *etree.Element, tag string, group claims.List) {
	xmldoc.AddEach(attribute, tag, len(group), func(i int) string { return group[i].Value })
}

// SplitType cuts a claim type into SAML 1.1's namespace and name.
func SplitType(claimType string) (namespace, name string, err error) {
	i := strings.LastIndexByte(claimType, '/')
	if i <= 0 || i == len(claimType)-1 {
		return "", "", fmt.Errorf("SAML 1.1 cannot carry the claim type %.200q, which needs the form NAMESPACE/NAME", claimType)
	}
	return claimType[:i], claimType[i+1:], nil
}

// SAML1 returns the content as a signed SAML 1.1 assertion.
func (c *Content) SAML1(key *keys.Key) (*etree.Element, error) {
	attributes, err := c.attributes()
	if err != nil {
		return nil, err
	}
	a := xmldoc.New("saml:Assertion", "xmlns:saml", xmldoc.SAML1, "MajorVersion", "1", "MinorVersion", "1",
		"AssertionID", c.ID, "Issuer", c.Issuer, "IssueInstant", xmldoc.Time(c.Issued))
	conditions := xmldoc.Add(a, "saml:Conditions", "NotBefore", xmldoc.Time(c.NotBefore), "NotOnOrAfter", xmldoc.Time(c.Expires))
	xmldoc.Add(xmldoc.Add(conditions, "saml:AudienceRestrictionCondition"), "saml:Audience").SetText(c.Audience)
	about := func(statement *etree.Element) *etree.Element {
		subject := xmldoc.Add(statement, "saml:Subject")
		if c.Name.Value != "" {
			xmldoc.Add(subject, "saml:NameIdentifier", "Format", c.Name.Format, "NameQualifier", c.Name.NameQualifier).SetText(c.Name.Value)
		}
		xmldoc.Add(xmldoc.Add(subject, "saml:SubjectConfirmation"), "saml:ConfirmationMethod").SetText("urn:oasis:names:tc:SAML:1.0:cm:bearer")
		return statement
	}
	if len(attributes) > 0 {
		statement := about(xmldoc.Add(a, "saml:AttributeStatement"))
		for _, group := range attributes {
			namespace, name, err := SplitType(group[0].Type)
			if err != nil {
				return nil, identity.Refuse("%s", err)
			}
			addValues(xmldoc.Add(statement, "saml:Attribute", "AttributeName", name, "AttributeNamespace", namespace), "saml:AttributeValue", group)
		}
	}
	about(xmldoc.Add(a, "saml:AuthenticationStatement",
		"AuthenticationMethod", c.method(1), "AuthenticationInstant", xmldoc.Time(c.SignedIn)))
	return a, xmldoc.Sign(a, c.ID, len(a.Child), key)
}

// ciphers are in order of preference. A party that names none gets the last, as from AD FS.
var ciphers = []xmlenc.BlockCipher{xmlenc.AES256GCM, xmlenc.AES128GCM, xmlenc.AES128CBC, xmlenc.AES256CBC}

// Encrypt returns an assertion as only the holder of a party's certificate can read it.
func Encrypt(a *etree.Element, to metadata.Party) (*etree.Element, error) {
	certificates := metadata.Parse(to.Encryption)
	if len(certificates) == 0 {
		return nil, identity.Refuse("the party's encryption certificate cannot be read")
	}
	encrypter := xmlenc.OAEP()
	encrypter.DigestMethod = &xmlenc.SHA1 // the only one that all parties read, and sound in OAEP
	for _, encrypter.BlockCipher = range ciphers {
		if slices.Contains(to.Ciphers, encrypter.BlockCipher.Algorithm()) {
			break
		}
	}
	data, err := encrypter.Encrypt(certificates[0], xmldoc.Bytes(a), nil)
	if err != nil {
		return nil, identity.Refuse("cannot encrypt for the party's certificate: %s", err)
	}
	data.CreateAttr("Type", "http://www.w3.org/2001/04/xmlenc#Element")
	if a.Space == "" {
		wrapper := xmldoc.New("EncryptedAssertion", "xmlns", xmldoc.SAML2)
		wrapper.AddChild(data)
		data = wrapper
	}
	return data, xmldoc.Canonicalize(data)
}
