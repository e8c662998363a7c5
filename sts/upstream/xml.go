package upstream

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"
	"github.com/crewjam/saml/xmlenc"

	"hansa/sts/identity"
	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/pages"
	"hansa/sts/saml"
	"hansa/sts/xmldoc"
)

// issuer returns the identifier of the token service that a trip goes to.
func (t *trip) issuer(p *Provider) string {
	_, member, _ := strings.Cut(t.Home, " ")
	return cmp.Or(member, p.Identifier)
}

// described returns a provider, or a federation's member, as it is described now.
func (s *Server) described(p *Provider, issuer string) (*metadata.Provider, error) {
	if p.Type != Federation && issuer != p.Identifier {
		return nil, identity.Refuse("the provider %s is no longer %s", p.Name, issuer)
	} else if p.Source == nil {
		return &p.Configured, nil
	}
	entities, err := s.Trust.Entities(p.Source)
	switch e := entities[issuer]; {
	case err != nil:
		return nil, p.unavailable(err)
	case e == nil || e.Provider == nil:
		return nil, identity.Refuse("the metadata of %s does not describe the provider %s", p.Title, issuer)
	case !e.Provider.ValidAt(s.Now()): // more likely an outage than a revocation
		return nil, identity.Unavailable{Reason: "The metadata of " + p.Title + " has expired", Cause: errors.New(issuer)}
	default:
		return e.Provider, nil
	}
}

func (s *Server) sendXML(w http.ResponseWriter, r *http.Request, p *Provider, t *trip, state string) error {
	to, err := s.described(p, t.issuer(p))
	switch {
	case err != nil:
		return err
	case p.Type == WSFed && to.Passive != "":
		var fresh string
		if age, limited := t.maxAge(s.Now()); limited {
			fresh = strconv.Itoa(int(age.Minutes()))
		}
		http.Redirect(w, r, pages.WithQuery(to.Passive, "wa", "wsignin1.0", "wtrealm", s.Pipeline.Entity, "wreply", s.URL+saml.Path,
			"wctx", state, "wfresh", fresh, "wauth", p.wanted(t), "login_hint", t.User), http.StatusSeeOther)
		return nil
	case p.Type == WSFed || len(to.SignOn) == 0:
		return identity.Refuse("the metadata of %s has no address at which to sign in", p.Title)
	}
	endpoint := to.SignOn[max(slices.IndexFunc(to.SignOn, func(e metadata.Endpoint) bool { return e.Binding == metadata.Redirect }), 0)]
	// It asks for no format of name and no kind of sign-in that it can do without.
	request := saml.NewMessage(s.Pipeline.Entity, s.Now(), "AuthnRequest", "Destination", endpoint.URL, "ProtocolBinding", metadata.Post,
		"AssertionConsumerServiceURL", s.URL+saml.Path, "ForceAuthn", map[bool]string{true: "true"}[t.Again || !t.Since.IsZero()])
	request.CreateAttr("ID", t.Nonce)
	if class := p.wanted(t); class != "" {
		xmldoc.Add(xmldoc.Add(request, "samlp:RequestedAuthnContext"), "AuthnContextClassRef", "xmlns", xmldoc.SAML2).SetText(class)
	}
	var key *keys.Key
	if to.WantsSignature || p.SignRequests {
		if key, err = s.Pipeline.Keys.Signer(r.Context(), keys.Pinned); err != nil {
			return err
		}
	}
	return saml.Send(w, r, key, endpoint.Binding, "SAMLRequest", request, state)
}

// A reading is the check of one answer.
type reading struct {
	*Server
	p       *Provider
	from    *metadata.Provider
	said    *statement
	session *remoteSession

	requestID string // in SAML 2.0 sign-on
	covered   bool   // a signature that holds covers the token
	answers   bool   // and what it covers names the request
}

func (s *Server) receiveXML(r *http.Request, p *Provider, t *trip) (*statement, error) {
	from, err := s.described(p, t.issuer(p))
	if err != nil {
		return nil, err
	}
	c := &reading{Server: s, p: p, from: from, session: &t.Session, said: &statement{Issuer: t.issuer(p), Title: p.Title, Values: map[string][]string{}}}
	if p.Type == Federation {
		c.said.Title = cmp.Or(from.Name, c.said.Issuer)
	}
	var token *etree.Element
	if p.Type == WSFed {
		t.Session.Logout = from.Passive
		token, err = c.fromWSFed(r.Form.Get("wresult"))
	} else {
		if c.requestID = t.Nonce; len(from.Logouts) > 0 {
			t.Session.Logout = from.Logouts[0].URL
		}
		token, err = c.fromSAML(r.Form.Get("SAMLResponse"))
	}
	if err == nil {
		token, err = c.open(r.Context(), token)
	}
	if err != nil {
		return nil, err
	}
	id, expires, err := c.read(token)
	if err != nil {
		return nil, err
	}
	return c.said, once.Use(r.Context(), s.DB, once.Key{Kind: "token", Party: c.said.Issuer, ID: id}, expires.Add(p.Skew))
}

func (c *reading) refuse(format string, args ...any) error {
	return identity.Refuse("the answer of %s "+format, append([]any{c.said.Title}, args...)...)
}

func (c *reading) verify(e *etree.Element) (*etree.Element, error) {
	signed, err := xmldoc.Verify(e, metadata.Parse(c.from.Signing...), c.p.SHA1)
	if errors.Is(err, xmldoc.ErrSHA1) {
		return nil, c.refuse("is signed with SHA-1, which needs `sha1: true`")
	} else if err != nil {
		return nil, c.refuse("has no signature that holds: %s", err)
	}
	return signed, nil
}

// fromSAML returns a response's one token, which may be encrypted.
func (c *reading) fromSAML(encoded string) (*etree.Element, error) {
	text, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	var response *etree.Element
	if err == nil {
		response, err = xmldoc.ReadFile(text)
	}
	if err != nil || !xmldoc.Is(response, xmldoc.SAML2P, "Response") {
		return nil, c.refuse("is not a SAML 2.0 response")
	}
	status := xmldoc.Child(response, xmldoc.SAML2P, "Status")
	if code := xmldoc.Child(status, xmldoc.SAML2P, "StatusCode"); strings.TrimSpace(xmldoc.Attr(code, "Value")) != saml.Success {
		name := cmp.Or(xmldoc.Attr(xmldoc.Child(code, xmldoc.SAML2P, "StatusCode"), "Value"), xmldoc.Attr(code, "Value"))
		return nil, c.refuse("is %.40q %.150q", name[strings.LastIndex(name, ":")+1:], xmldoc.Value(status, xmldoc.SAML2P, "StatusMessage"))
	}
	if c.covered = response.SelectElement("Signature") != nil; c.covered {
		if response, err = c.verify(response); err != nil {
			return nil, err
		}
	}
	answers, destination := xmldoc.Attr(response, "InResponseTo"), xmldoc.Attr(response, "Destination")
	if c.answers = c.covered && answers != ""; cmp.Or(answers, c.requestID) != c.requestID || destination != "" && !saml.IsAddress(destination, c.URL+saml.Path) {
		return nil, c.refuse("is for another request or server")
	}
	tokens := slices.Concat(response.SelectElements("Assertion"), response.SelectElements("EncryptedAssertion"))
	if len(tokens) != 1 {
		return nil, c.refuse("has %d assertions, and must have one", len(tokens))
	}
	return tokens[0], nil
}

// fromWSFed is fromSAML for either version of WS-Trust's wrapping.
func (c *reading) fromWSFed(result string) (*etree.Element, error) {
	root, err := xmldoc.ReadFile([]byte(result))
	if err != nil {
		return nil, c.refuse("cannot be read: %s", err)
	}
	tokens := root.FindElements(".//RequestedSecurityToken/*")
	if len(tokens) != 1 {
		return nil, c.refuse("must have one SAML token")
	}
	return tokens[0], nil
}

// open decrypts a token if need be, and returns what a signature covers of it.
func (c *reading) open(ctx context.Context, token *etree.Element) (*etree.Element, error) {
	if token.Tag == "Assertion" {
		if c.covered {
			return token, nil
		}
		return c.verify(token)
	}
	data := cmp.Or(token.SelectElement("EncryptedData"), token)
	// Without integrity, how long a refusal takes can give away what a copied token says.
	if strings.HasSuffix(xmldoc.Attr(data.SelectElement("EncryptionMethod"), "Algorithm"), "-cbc") && !c.covered && !c.p.UnsignedCBC {
		return nil, c.refuse("is encrypted with CBC and not signed as a whole; have it sign the response or use GCM, or set `unsigned_cbc: true`")
	}
	decrypters, err := c.Decrypters(ctx)
	if err != nil {
		return nil, err
	}
	plain := decrypt(token, data, decrypters)
	if plain != nil && !c.covered {
		plain, _ = c.verify(plain)
	}
	if plain == nil { // one answer, whichever step failed
		return nil, c.refuse("cannot be decrypted, or has no signature that holds")
	}
	return plain, nil
}

func decrypt(holder, data *etree.Element, decrypters []*keys.Key) *etree.Element {
	const maxKeys = 4
	wrapped := holder.FindElements(".//EncryptedKey")
	bare := data.Copy()
	if info := bare.SelectElement("KeyInfo"); info != nil {
		bare.RemoveChild(info)
	}
	for _, encryptedKey := range wrapped[:min(len(wrapped), maxKeys)] {
		encryptedKey = encryptedKey.Copy()
		if info := encryptedKey.SelectElement("KeyInfo"); info != nil { // providers name the certificate in too many ways
			encryptedKey.RemoveChild(info)
		}
		for _, key := range decrypters {
			secret, err := xmlenc.Decrypt(key.Private(), encryptedKey)
			var text []byte
			if err == nil {
				text, err = xmlenc.Decrypt(secret, bare)
			}
			if err != nil {
				continue
			}
			if plain, err := xmldoc.Read(text); err == nil {
				holder.AddChild(plain) // whose namespaces it may use
				return plain
			}
		}
	}
	return nil
}
