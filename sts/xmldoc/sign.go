package xmldoc

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/beevik/etree"
	dsig "github.com/russellhaering/goxmldsig"
	"github.com/russellhaering/goxmldsig/etreeutils"

	"hansa/sts/keys"
)

// The algorithms of Hansa's signatures.
const (
	ExclusiveC14N = "http://www.w3.org/2001/10/xml-exc-c14n#"
	Enveloped     = Signature + "enveloped-signature"
	SHA256        = "http://www.w3.org/2001/04/xmlenc#sha256"
	RSASHA256     = dsig.RSASHA256SignatureMethod
)

// Canonicalize puts an element that was built elsewhere into the form that Sign needs.
func Canonicalize(e *etree.Element) error { return etreeutils.TransformExcC14n(e, "", false) }

// What stands in every SignedInfo before the reference's URI, and between that and the digest.
const (
	beforeURI = `<ds:CanonicalizationMethod Algorithm="` + ExclusiveC14N + `"></ds:CanonicalizationMethod>` +
		`<ds:SignatureMethod Algorithm="` + RSASHA256 + `"></ds:SignatureMethod><ds:Reference`
	beforeDigest = `><ds:Transforms><ds:Transform Algorithm="` + Enveloped + `"></ds:Transform><ds:Transform Algorithm="` + ExclusiveC14N + `"></ds:Transform>` +
		`</ds:Transforms><ds:DigestMethod Algorithm="` + SHA256 + `"></ds:DigestMethod><ds:DigestValue>`
)

// Sign adds an enveloped signature to a canonical element, as its child at index.
func Sign(e *etree.Element, id string, index int, key *keys.Key) (err error) {
	var digest [sha256.Size]byte
	WithBytes(e, func(text []byte) { digest = sha256.Sum256(text) })
	info := New("ds:SignedInfo", "xmlns:ds", Signature)
	addMarkup(info, beforeURI+string(AppendAttribute(nil, "", "URI", "#"+id))+beforeDigest+
		base64.StdEncoding.EncodeToString(digest[:])+`</ds:DigestValue></ds:Reference>`)
	var value string
	WithBytes(info, func(text []byte) { value, err = SignBytes(text, key) })
	if err != nil {
		return err
	}
	info.Attr = nil // its parent declares the namespace
	signature := New("ds:Signature", "xmlns:ds", Signature)
	signature.AddChild(info)
	Add(signature, "ds:SignatureValue").SetText(value)
	AddCertificate(Add(signature, "ds:KeyInfo"), key)
	e.InsertChildAt(index, signature)
	return nil
}

// SignBytes returns the RSASHA256 signature of text, in base64.
func SignBytes(text []byte, key *keys.Key) (string, error) {
	digest := sha256.Sum256(text)
	value, err := key.Sign(rand.Reader, digest[:], crypto.SHA256)
	return base64.StdEncoding.EncodeToString(value), err
}

// AddCertificate puts a key's certificate into a ds:KeyInfo.
func AddCertificate(keyInfo *etree.Element, key *keys.Key) {
	Add(Add(keyInfo, "ds:X509Data"), "ds:X509Certificate").SetText(key.Encoded)
}

// ErrSHA1 refuses a party's signature.
var ErrSHA1 = errors.New("it uses SHA-1, which needs `sha1_requests: true`")

// Verify checks that the holder of one of some certificates signed an element, and
// returns what the signature covers. Read nothing from the element itself.
func Verify(e *etree.Element, certificates []*x509.Certificate, allowSHA1 bool) (*etree.Element, error) {
	if Child(e, Signature, "Signature") == nil || len(e.SelectElements("Signature")) != 1 {
		return nil, errors.New("it must have one signature, on the message itself")
	}
	for _, method := range e.FindElements("./Signature/SignedInfo//[@Algorithm]") {
		if a := method.SelectAttrValue("Algorithm", ""); !allowSHA1 && strings.HasSuffix(a, "sha1") {
			return nil, ErrSHA1
		}
	}
	namespaces, err := namespacesAround(e)
	if err == nil {
		e, err = etreeutils.NSDetatch(namespaces, e)
	}
	if err != nil {
		return nil, err
	}
	// The library takes the first signature, however deep, and looks at only a thousand elements.
	e.InsertChildAt(0, e.SelectElement("Signature"))
	// Only the given certificates count, so the message's own word on its key is dropped.
	if keyInfo := e.FindElement("./Signature/KeyInfo"); keyInfo != nil {
		keyInfo.Parent().RemoveChild(keyInfo)
	}
	err = errors.New("no signing certificate is registered")
	for _, certificate := range certificates {
		holder := *certificate // in metadata a certificate only carries a key, and does not expire
		holder.NotBefore, holder.NotAfter = time.Time{}, time.Now().Add(time.Hour)
		var signed *etree.Element
		validation := dsig.NewDefaultValidationContext(&dsig.MemoryX509CertificateStore{Roots: []*x509.Certificate{&holder}})
		if e.NamespaceURI() == SAML1 {
			validation.IdAttribute = "AssertionID"
		}
		if signed, err = validation.Validate(e); err == nil {
			return signed, nil
		}
	}
	return nil, err
}

// namespacesAround has no bound on elements, unlike the library's own, which a person's groups would pass.
func namespacesAround(e *etree.Element) (etreeutils.NSContext, error) {
	if e.Parent() == nil {
		return etreeutils.EmptyNSContext, nil
	}
	outer, err := namespacesAround(e.Parent())
	if err != nil {
		return outer, err
	}
	return outer.SubContext(e.Parent())
}
