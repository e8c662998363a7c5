package metadata

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/internal/network"
	"hansa/sts/xmldoc"
)

// The SAML bindings that Hansa speaks.
const (
	Post     = "urn:oasis:names:tc:SAML:2.0:bindings:HTTP-POST"
	Redirect = "urn:oasis:names:tc:SAML:2.0:bindings:HTTP-Redirect"
	Artifact = "urn:oasis:names:tc:SAML:2.0:bindings:HTTP-Artifact"
)

// An Entity is what Hansa needs of one EntityDescriptor.
type Entity struct {
	ID         string
	Name       string    // for people, if it gives one
	Roles      []string  // "idp" and "sp", in whichever version of SAML
	ValidUntil time.Time // or zero
	// SigningCerts counts the distinct signing certificates of those two roles.
	SigningCerts int

	Party
	// Problem says why it cannot be a relying party.
	Problem string
	// Provider is set if it can sign people in.
	Provider *Provider
}

// A Party is where and how a relying party takes XML tokens.
type Party struct {
	Replies       []Endpoint // for SAML 2.0
	Logouts       []Endpoint
	SignsRequests bool

	Realms         []string // its identifiers in WS-Federation
	PassiveReplies []string

	Signing    []Certificate
	Encryption Certificate // or nil
	Ciphers    []string    // those that it names
}

// An Endpoint is a SAML party's address.
type Endpoint struct {
	Binding, URL string
	ResponseURL  string
	Index        int
	Default      bool
}

// A Certificate is DER, which is parsed only when it is needed.
type Certificate []byte

// Parse returns those of the certificates that can be read.
func Parse(certificates ...Certificate) (parsed []*x509.Certificate) {
	for _, der := range certificates {
		if c, err := x509.ParseCertificate(der); err == nil {
			parsed = append(parsed, c)
		}
	}
	return parsed
}

type descriptor struct {
	ID           string      `xml:"entityID,attr"`
	ValidUntil   string      `xml:"validUntil,attr"`
	IDP          []role      `xml:"urn:oasis:names:tc:SAML:2.0:metadata IDPSSODescriptor"`
	SP           []role      `xml:"urn:oasis:names:tc:SAML:2.0:metadata SPSSODescriptor"`
	Other        []role      `xml:"urn:oasis:names:tc:SAML:2.0:metadata RoleDescriptor"`
	Organisation []localised `xml:"Organization>OrganizationDisplayName"`
	Scopes       []scope     `xml:"Extensions>Scope"`
	Categories   []string    `xml:"Extensions>EntityAttributes>Attribute>AttributeValue"`
}

type role struct {
	Type           string      `xml:"type,attr"`
	Protocols      string      `xml:"protocolSupportEnumeration,attr"`
	ValidUntil     string      `xml:"validUntil,attr"`
	SignsRequests  string      `xml:"AuthnRequestsSigned,attr"`
	WantsSignature string      `xml:"WantAuthnRequestsSigned,attr"`
	Names          []localised `xml:"Extensions>UIInfo>DisplayName"`
	Keywords       []string    `xml:"Extensions>UIInfo>Keywords"`
	Scopes         []scope     `xml:"Extensions>Scope"`
	Keys           []struct {
		Use          string   `xml:"use,attr"`
		Certificates []string `xml:"KeyInfo>X509Data>X509Certificate"`
		Methods      []method `xml:"EncryptionMethod"`
	} `xml:"KeyDescriptor"`
	Replies []service `xml:"AssertionConsumerService"`
	SignOn  []service `xml:"SingleSignOnService"`
	Logouts []service `xml:"SingleLogoutService"`
	Realms  []string  `xml:"TargetScopes>EndpointReference>Address"`
	Passive []string  `xml:"PassiveRequestorEndpoint>EndpointReference>Address"`
}

type method struct {
	Algorithm string `xml:",attr"`
}

type service struct {
	Binding          string `xml:",attr"`
	Location         string `xml:",attr"`
	ResponseLocation string `xml:",attr"`
	Index            string `xml:"index,attr"`
	Default          string `xml:"isDefault,attr"`
}

func (d *descriptor) entity(groupEnds time.Time) *Entity {
	e := &Entity{ID: strings.TrimSpace(d.ID), Roles: []string{}, ValidUntil: groupEnds, Provider: d.provider(groupEnds)}
	e.limit(d.ValidUntil)
	var all Party
	for i, roles := range [][]role{d.IDP, d.SP} {
		if len(roles) > 0 {
			e.Roles = append(e.Roles, []string{"idp", "sp"}[i])
		}
		for _, r := range roles {
			all.addKeys(r)
		}
	}
	e.SigningCerts = len(all.Signing)
	for _, r := range d.SP {
		if slices.Contains(strings.Fields(r.Protocols), xmldoc.SAML2P) {
			e.add(r)
			e.Replies = append(e.Replies, endpoints(r.Replies, Post, Artifact)...)
			e.Logouts = append(e.Logouts, endpoints(r.Logouts, Redirect, Post)...)
			e.SignsRequests = e.SignsRequests || xmldoc.IsTrue(r.SignsRequests)
		}
	}
	for _, r := range d.Other {
		if strings.HasSuffix(r.Type, "ApplicationServiceType") {
			e.add(r)
			for _, realm := range r.Realms {
				e.Realms = append(e.Realms, strings.TrimSpace(realm))
			}
			for _, address := range r.Passive {
				if address = strings.TrimSpace(address); network.CheckURL(address) == nil {
					e.PassiveReplies = append(e.PassiveReplies, address)
				}
			}
		}
	}
	e.Name = cmp.Or(e.Name, english(d.Organisation))
	if e.ID == "" || len(e.Replies)+len(e.PassiveReplies) == 0 {
		e.Problem = cmp.Or(e.Problem, "it has no https address that takes SAML 2.0 or WS-Federation tokens")
	}
	return e
}

func (e *Entity) limit(validUntil string) {
	var err error
	if e.ValidUntil, err = sooner(e.ValidUntil, validUntil); err != nil {
		e.Problem = err.Error()
	}
}

func (e *Entity) add(r role) {
	e.limit(r.ValidUntil)
	e.addKeys(r)
	e.Name = cmp.Or(e.Name, english(r.Names))
}

func (p *Party) addKeys(r role) {
	for _, key := range r.Keys {
		for _, text := range key.Certificates {
			// One that cannot be read is kept, so that its party is refused and not sent plain text.
			der := decodeBase64(text)
			if key.Use != "encryption" && !slices.ContainsFunc(p.Signing, func(c Certificate) bool { return bytes.Equal(c, der) }) {
				p.Signing = append(p.Signing, der)
			}
			if key.Use != "signing" && p.Encryption == nil {
				p.Encryption = der
				for _, m := range key.Methods {
					p.Ciphers = append(p.Ciphers, m.Algorithm)
				}
			}
		}
	}
}

func endpoints(services []service, bindings ...string) (usable []Endpoint) {
	for _, s := range services {
		e := Endpoint{URL: strings.TrimSpace(s.Location), ResponseURL: strings.TrimSpace(s.ResponseLocation), Default: xmldoc.IsTrue(s.Default)}
		e.Index, _ = strconv.Atoi(strings.TrimSpace(s.Index))
		i := slices.Index(bindings, strings.TrimSpace(s.Binding))
		if i >= 0 && network.CheckURL(e.URL) == nil && (e.ResponseURL == "" || network.CheckURL(e.ResponseURL) == nil) {
			e.Binding = bindings[i]
			usable = append(usable, e)
		}
	}
	return usable
}
