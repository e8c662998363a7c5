package keys

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// A Key is an RSA key with its certificate. It is safe for concurrent use.
type Key struct {
	crypto.Signer
	Certificate *x509.Certificate
	// ID is the certificate's thumbprint, as in AD FS, so kid equals x5t.
	ID string
	// Encoded is the certificate in base64.
	Encoded string

	private *rsa.PrivateKey
	header  string // of its JWTs, with the dot
}

// NewKey checks that a private key is fit to sign with, and belongs to a certificate.
func NewKey(private any, certificate *x509.Certificate) (*Key, error) {
	rsaKey, ok := private.(*rsa.PrivateKey)
	if !ok || rsaKey.N.BitLen() < 2048 {
		return nil, errors.New("a signing key must be RSA, of at least 2048 bits")
	}
	if !rsaKey.PublicKey.Equal(certificate.PublicKey) {
		return nil, errors.New("the certificate is not that of the key")
	}
	k := &Key{Certificate: certificate, Encoded: base64.StdEncoding.EncodeToString(certificate.Raw), private: rsaKey}
	k.ID = base64.RawURLEncoding.EncodeToString(k.Thumbprint())
	var err error
	if k.Signer, err = newSigner(rsaKey); err != nil {
		return nil, err
	}
	k.header = base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":"RS256","kid":%q,"typ":"JWT","x5t":%[1]q}`, k.ID)) + "."
	return k, nil
}

func generate(host string, now time.Time) (*Key, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("%.64s", "Hansa Signing - "+host)},
		NotBefore: now.Add(-time.Hour),
		NotAfter:  now.AddDate(10, 0, 0),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	return parseKey(private, der)
}

func parseKey(private any, der []byte) (*Key, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return NewKey(private, certificate)
}

// Private returns the key itself, for decrypting.
func (k *Key) Private() *rsa.PrivateKey { return k.private }

// Thumbprint returns the SHA-1 of the certificate, by which Windows and most parties name it.
func (k *Key) Thumbprint() []byte {
	sum := sha1.Sum(k.Certificate.Raw)
	return sum[:]
}

// SignJWT returns claims as an RS256 JWT.
func (k *Key) SignJWT(claims map[string]any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	token := base64.RawURLEncoding.AppendEncode(append(make([]byte, 0, 2048), k.header...), payload)
	digest := sha256.Sum256(token)
	signature, err := k.Sign(rand.Reader, digest[:], crypto.SHA256)
	if err != nil {
		return "", err
	}
	return string(base64.RawURLEncoding.AppendEncode(append(token, '.'), signature)), nil
}

// JWKS returns the public halves of keys.
func JWKS(keys []*Key) (set jose.JSONWebKeySet) {
	for _, k := range keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{
			Key: k.Certificate.PublicKey, KeyID: k.ID, Algorithm: string(jose.RS256), Use: "sig",
			Certificates: []*x509.Certificate{k.Certificate}, CertificateThumbprintSHA1: k.Thumbprint(),
		})
	}
	return set
}

// VerifyJWT checks only that one of keys signed a JWT, and decodes it into claims.
func VerifyJWT(keys []*Key, raw string, claims ...any) error {
	token, err := jwt.ParseSigned(raw, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return err
	}
	return token.Claims(JWKS(keys), claims...)
}
