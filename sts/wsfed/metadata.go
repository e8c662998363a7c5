package wsfed

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"hansa/sts/assertion"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/saml"
	"hansa/sts/secret"
	"hansa/sts/trust"
	"hansa/sts/wstrust"
	"hansa/sts/xmldoc"
)

// A description is the signed metadata, which is made again only when its basis changes.
type description struct {
	basis string
	text  []byte
}

func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	text, err := s.metadata(r.Context())
	if err != nil {
		s.Login.Problem(w, r, event(trust.Party{}), err)
		return
	}
	w.Header().Set("Content-Type", "application/samlmetadata+xml")
	_, _ = w.Write(text)
}

func (s *Server) metadata(ctx context.Context) ([]byte, error) {
	// Some APIs take the keys of their JWTs from here too.
	published, err := s.Pipeline.Keys.Published(ctx, keys.Pinned, keys.Rolling)
	if err != nil {
		return nil, err
	}
	decrypters, err := s.Upstream.Decrypters(ctx)
	if err != nil {
		return nil, err
	}
	active := s.Trust.TakesPasswords()
	ids := []string{strconv.FormatBool(active)}
	for _, key := range slices.Concat(published, decrypters) {
		ids = append(ids, key.ID)
	}
	basis := strings.Join(ids, " ")
	if d := s.described.Load(); d != nil && d.basis == basis {
		return d.text, nil
	}
	id := "_" + secret.Hash(basis)[:32]
	root := s.describe(id, published, decrypters, active)
	if err := xmldoc.Canonicalize(root); err != nil {
		return nil, err
	}
	if err := xmldoc.Sign(root, id, 0, published[0]); err != nil {
		return nil, err
	}
	// Exclusive canonical form drops a prefix that only an xsi:type names, and so ignores it here too.
	for _, role := range root.SelectElements("RoleDescriptor") {
		role.CreateAttr("xmlns:fed", xmldoc.Federation)
	}
	d := &description{basis, xmldoc.Bytes(root)}
	s.described.Store(d)
	return d.text, nil
}

// describe has AD FS's four roles, in its order.
func (s *Server) describe(id string, published, decrypters []*keys.Key, active bool) *etree.Element {
	root := xmldoc.New("EntityDescriptor", "xmlns", xmldoc.Metadata, "xmlns:ds", xmldoc.Signature, "xmlns:fed", xmldoc.Federation,
		"xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance", "ID", id, "entityID", s.Pipeline.Entity)
	role := func(tag, protocols string, attributes ...string) *etree.Element {
		e := xmldoc.Add(root, tag, append(attributes, "protocolSupportEnumeration", protocols)...)
		for _, key := range published {
			info := xmldoc.Add(xmldoc.Add(e, "KeyDescriptor", "use", "signing"), "ds:KeyInfo")
			xmldoc.AddCertificate(info, key)
		}
		return e
	}
	passive := s.URL + saml.Path
	const protocols = "http://docs.oasis-open.org/ws-sx/ws-trust/200512 http://schemas.xmlsoap.org/ws/2005/02/trust " + xmldoc.Federation

	application := role("RoleDescriptor", protocols, "xsi:type", "fed:ApplicationServiceType")
	xmldoc.AddAddress(xmldoc.Add(application, "fed:TargetScopes"), s.Pipeline.Entity)
	xmldoc.AddAddress(xmldoc.Add(application, "fed:ApplicationServiceEndpoint"), passive)
	xmldoc.AddAddress(xmldoc.Add(application, "fed:PassiveRequestorEndpoint"), passive)

	issuer := role("RoleDescriptor", protocols, "xsi:type", "fed:SecurityTokenServiceType")
	offered := xmldoc.Add(issuer, "fed:TokenTypesOffered")
	xmldoc.Add(offered, "fed:TokenType", "Uri", xmldoc.SAML2)
	xmldoc.Add(offered, "fed:TokenType", "Uri", xmldoc.SAML1)
	if endpoint := xmldoc.Add(issuer, "fed:SecurityTokenServiceEndpoint"); active {
		mex := xmldoc.Add(xmldoc.Add(xmldoc.AddAddress(endpoint, s.URL+wstrust.V2005.Path), "wsa:Metadata"),
			"wsx:Metadata", "xmlns:wsx", "http://schemas.xmlsoap.org/ws/2004/09/mex")
		xmldoc.Add(xmldoc.Add(xmldoc.Add(mex, "wsx:MetadataSection"), "wsx:MetadataReference"), "wsa:Address").SetText(s.URL + wstrust.MexPath)
	} else { // the schema wants one
		xmldoc.AddAddress(endpoint, passive)
	}
	xmldoc.AddAddress(xmldoc.Add(issuer, "fed:PassiveRequestorEndpoint"), passive)

	services := func(e *etree.Element, tag string) {
		xmldoc.Add(e, tag, "Binding", metadata.Redirect, "Location", passive)
		xmldoc.Add(e, tag, "Binding", metadata.Post, "Location", passive)
	}
	sp := role("SPSSODescriptor", xmldoc.SAML2P, "WantAssertionsSigned", "true")
	for _, key := range decrypters[:min(len(decrypters), 1)] {
		descriptor := xmldoc.Add(sp, "KeyDescriptor", "use", "encryption")
		xmldoc.AddCertificate(xmldoc.Add(descriptor, "ds:KeyInfo"), key)
		for _, cipher := range []string{"aes256-gcm", "aes128-gcm"} {
			xmldoc.Add(descriptor, "EncryptionMethod", "Algorithm", "http://www.w3.org/2009/xmlenc11#"+cipher)
		}
	}
	services(sp, "SingleLogoutService")
	xmldoc.Add(sp, "AssertionConsumerService", "Binding", metadata.Post, "Location", passive, "index", "0", "isDefault", "true")

	idp := role("IDPSSODescriptor", xmldoc.SAML2P)
	// Shibboleth uses SHA-1 unless it is told this.
	algorithms := xmldoc.New("Extensions", "xmlns:alg", "urn:oasis:names:tc:SAML:metadata:algsupport")
	xmldoc.Add(algorithms, "alg:DigestMethod", "Algorithm", xmldoc.SHA256)
	xmldoc.Add(algorithms, "alg:SigningMethod", "Algorithm", xmldoc.RSASHA256)
	idp.InsertChildAt(0, algorithms)
	xmldoc.Add(idp, "ArtifactResolutionService", "Binding", "urn:oasis:names:tc:SAML:2.0:bindings:SOAP", "Location", s.URL+saml.ResolvePath, "index", "0")
	services(idp, "SingleLogoutService")
	for _, format := range []string{assertion.Email, assertion.Persistent, assertion.Transient} {
		xmldoc.Add(idp, "NameIDFormat").SetText(format)
	}
	services(idp, "SingleSignOnService")
	return root
}
