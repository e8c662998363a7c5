// Package xmldoc builds, signs and checks the XML of tokens and their messages.
//
// What Hansa signs for each request it builds in exclusive canonical form to begin
// with, as canonicalising would cost more than the signature. For that, declare a
// namespace exactly on the outermost elements that use it.
package xmldoc

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/beevik/etree"
)

// Namespaces that several protocols use.
const (
	SAML2      = "urn:oasis:names:tc:SAML:2.0:assertion"
	SAML2P     = "urn:oasis:names:tc:SAML:2.0:protocol"
	SAML1      = "urn:oasis:names:tc:SAML:1.0:assertion"
	Metadata   = "urn:oasis:names:tc:SAML:2.0:metadata"
	Signature  = "http://www.w3.org/2000/09/xmldsig#"
	Addressing = "http://www.w3.org/2005/08/addressing"
	Federation = "http://docs.oasis-open.org/wsfed/federation/200706"
)

// New returns an element. Attributes come as names and values, and an empty one is left out.
func New(tag string, attributes ...string) *etree.Element {
	e := etree.NewElement(tag)
	if len(attributes) == 0 {
		return e
	}
	e.Attr = make([]etree.Attr, 0, len(attributes)/2)
	for i := 0; i < len(attributes); i += 2 {
		if attributes[i+1] != "" {
			e.CreateAttr(attributes[i], attributes[i+1])
		}
	}
	rank := func(a etree.Attr) int {
		if a.Space == "xmlns" || a.Key == "xmlns" {
			return 0
		}
		return 1
	}
	slices.SortFunc(e.Attr, func(a, b etree.Attr) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Space, b.Space), strings.Compare(a.Key, b.Key))
	})
	return e
}

// Add appends a New element to parent, and returns it.
func Add(parent *etree.Element, tag string, attributes ...string) *etree.Element {
	e := New(tag, attributes...)
	parent.AddChild(e)
	return e
}

// CanHold reports whether XML can carry text unchanged.
func CanHold(text string) bool {
	for i, r := range text {
		if r >= ' ' && r < utf8.RuneError {
			continue
		}
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return false
		}
	}
	return true
}

// NewID returns a value for an ID attribute.
func NewID() string { return "_" + rand.Text() }

// Time writes a time as AD FS does.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// AddAddress appends a WS-Addressing reference to parent, and returns it.
func AddAddress(parent *etree.Element, address string) *etree.Element {
	reference := Add(parent, "wsa:EndpointReference", "xmlns:wsa", Addressing)
	Add(reference, "wsa:Address").SetText(address)
	return reference
}
