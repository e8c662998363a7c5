package saml

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/beevik/etree"
	"github.com/klauspost/compress/flate"
	dsig "github.com/russellhaering/goxmldsig"

	"hansa/sts/identity"
	"hansa/sts/login"
	"hansa/sts/metadata"
	"hansa/sts/once"
	"hansa/sts/trust"
	"hansa/sts/xmldoc"
)

const (
	maxMessage = 64 << 10 // once decoded
	maxState   = 4 << 10
	maxID      = 256
)

// A message is a party's, and is recent and meant for this server.
type message struct {
	root   *etree.Element
	party  trust.Party
	issuer string // as the party spelled it
	id     string
	state  string
	signed bool
	// fromHome says that the party is one at which people sign in.
	fromHome bool
}

func (m *message) isLogout() bool { return m.root != nil && strings.HasPrefix(m.root.Tag, "Logout") }

// useBy is when any message has become too old, with the time that it may be parked.
const useBy = 2*once.Skew + login.ParkTime

func (m *message) key() once.Key {
	return once.Key{Kind: "message", Party: m.party.Identifier, ID: m.id}
}

// receive reads a message in the Redirect or the POST binding.
func (s *Server) receive(r *http.Request) (m message, err error) {
	form, name := r.Form, "SAMLRequest"
	if r.Method == http.MethodPost {
		form = r.PostForm
	}
	if !form.Has(name) {
		name = "SAMLResponse"
	}
	if m.state = form.Get("RelayState"); len(m.state) > maxState || len(form[name]) != 1 || len(form["RelayState"]) > 1 {
		return m, identity.Refuse("there must be one SAML message, and at most %d bytes of RelayState", maxState)
	}
	// Some parties leave a plus sign unescaped, which then reads as a space.
	text, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(form.Get(name), " ", "+"))
	if err == nil && r.Method != http.MethodPost {
		text, err = inflate(text)
	}
	if len(text) > maxMessage {
		return m, identity.Refuse("the SAML message is larger than %d KiB", maxMessage>>10)
	}
	if err == nil {
		m.root, err = xmldoc.Read(text)
	}
	if err != nil {
		return m, identity.Refuse("the SAML message cannot be read: %s", err)
	}
	var detached func(trust.Party) error
	if r.Method != http.MethodPost && form.Has("Signature") {
		detached = func(party trust.Party) error { return checkQuery(r.URL.RawQuery, name, party) }
	}
	err = s.check(&m, Path, detached)
	return m, err
}

var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

// inflate stops just past the largest message.
func inflate(packed []byte) ([]byte, error) {
	reader := inflaters.Get().(io.Reader)
	defer inflaters.Put(reader)
	if err := reader.(flate.Resetter).Reset(bytes.NewReader(packed), nil); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxMessage+1))
}

// check finds a message's party, and leaves in m only what its signature covers, if it has one.
func (s *Server) check(m *message, path string, detached func(trust.Party) error) (err error) {
	if m.root == nil || m.root.NamespaceURI() != xmldoc.SAML2P || xmldoc.Attr(m.root, "Version") != "2.0" {
		return identity.Refuse("the message is not SAML 2.0")
	}
	now := s.Now()
	m.issuer = xmldoc.Value(m.root, xmldoc.SAML2, "Issuer")
	whole := m.root
	if m.party, err = s.Trust.XMLParty(m.issuer, now); err == nil {
		err = m.verify(detached)
	}
	if m.isLogout() && (err != nil || m.party.Identifier != m.issuer) {
		if home, ok := s.Provider(m.issuer); ok {
			m.root, m.signed, m.party, m.fromHome = whole, false, home, true
			err = m.verify(detached)
		}
	}
	if err != nil {
		return err
	}
	m.id = xmldoc.Attr(m.root, "ID")
	destination := xmldoc.Attr(m.root, "Destination")
	issued, err := xmldoc.ParseTime(xmldoc.Attr(m.root, "IssueInstant"))
	switch {
	case m.id == "" || len(m.id) > maxID || err != nil:
		return identity.Refuse("the message needs an ID and an IssueInstant")
	case now.Sub(issued).Abs() > once.Skew:
		return identity.Refuse("the message is dated %s, and the time here is %s", xmldoc.Time(issued), xmldoc.Time(now))
	case destination != "" && !IsAddress(destination, s.URL+path), destination == "" && m.signed && path == Path:
		return identity.Refuse("the message is addressed to %.200q, and not to this server", destination)
	}
	return nil
}

func (m *message) verify(detached func(trust.Party) error) (err error) {
	covered := m.root
	switch {
	case len(m.party.XML.Signing) == 0 && !m.party.XML.SignsRequests: // as in AD FS, there is nothing to check it by
		return nil
	case detached != nil:
		err = detached(m.party)
	case m.root.FindElement(".//Signature") != nil:
		covered, err = xmldoc.Verify(m.root, metadata.Parse(m.party.XML.Signing...), m.party.XML.SHA1Requests)
	default:
		return nil
	}
	if err != nil {
		return identity.Refuse("the signature of %s does not hold: %s", m.party.Name, err)
	}
	m.root, m.signed = covered, true
	return nil
}

// IsAddress reports whether a message's destination is one of the ways to spell an address here.
func IsAddress(destination, here string) bool {
	plain := func(address string) string {
		address, _, _ = strings.Cut(address, "?")
		return strings.Replace(strings.TrimSuffix(address, "/"), ":443/", "/", 1)
	}
	return strings.EqualFold(plain(destination), plain(here))
}

var queryAlgorithms = map[string]x509.SignatureAlgorithm{
	dsig.RSASHA1SignatureMethod: x509.SHA1WithRSA, dsig.RSASHA256SignatureMethod: x509.SHA256WithRSA,
	dsig.RSASHA384SignatureMethod: x509.SHA384WithRSA, dsig.RSASHA512SignatureMethod: x509.SHA512WithRSA,
}

// checkQuery checks the Redirect binding's signature, which covers the parameters as they were escaped.
func checkQuery(query, name string, party trust.Party) error {
	pairs, values := map[string]string{}, map[string]string{}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		if _, repeated := pairs[key]; repeated {
			return errors.New("a parameter is repeated")
		}
		pairs[key] = pair
		values[key], _ = url.PathUnescape(value)
	}
	algorithm, known := queryAlgorithms[values["SigAlg"]]
	if !known {
		return errors.New("it needs RSA with SHA-256 or stronger")
	} else if algorithm == x509.SHA1WithRSA && !party.XML.SHA1Requests {
		return xmldoc.ErrSHA1
	}
	covered := slices.DeleteFunc([]string{pairs[name], pairs["RelayState"], pairs["SigAlg"]}, func(pair string) bool { return pair == "" })
	signature, _ := base64.StdEncoding.DecodeString(values["Signature"])
	if !slices.ContainsFunc(metadata.Parse(party.XML.Signing...), func(c *x509.Certificate) bool {
		return c.CheckSignature(algorithm, []byte(strings.Join(covered, "&")), signature) == nil
	}) {
		return errors.New("no registered certificate matches it")
	}
	return nil
}
