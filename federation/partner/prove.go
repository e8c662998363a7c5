package partner

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/internal/database"
	"hansa/internal/network"
)

// WellKnown is followed by a Challenge's id.
const WellKnown = "/.well-known/hansa-partner/"

const (
	checkEvery = time.Hour
	// retryEvery is for a partner that can do nothing, which a passing fault may have caused.
	retryEvery = 5 * time.Minute
	// outageGrace is how long a partner that cannot be reached keeps its level.
	outageGrace  = 72 * time.Hour
	checkTimeout = 10 * time.Second
)

// Pin returns the form in which a certificate's key is pinned.
func Pin(c *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(c.RawSubjectPublicKeyInfo))
}

// Authorities reads the file of those that may vouch for a partner.
func Authorities(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, err
}

// A sighting is what a host answered, and the certificates that it showed.
type sighting struct {
	status int
	body   string
	host   string
	chain  []*x509.Certificate
}

// visit takes any certificate, since the levels differ in what is then made of it. It sends nothing
// secret, and follows no redirect.
func visit(ctx context.Context, hc *http.Client, address string) (s sighting, err error) {
	transport := network.Base(hc).Clone()
	transport.TLSClientConfig, transport.DisableKeepAlives = &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}, true
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return s, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 256))
	s = sighting{status: resp.StatusCode, body: strings.TrimSpace(strings.TrimPrefix(string(body), "\uFEFF")), host: req.URL.Hostname()}
	if resp.TLS != nil {
		s.chain = resp.TLS.PeerCertificates
	}
	if err == nil && (s.status >= http.StatusInternalServerError || s.status == http.StatusTooManyRequests) {
		err = fmt.Errorf("it answered with status %d", s.status)
	}
	return s, err
}

// judge returns the level that a sighting proves, and why not the next.
func (p Partner) judge(s sighting, roots *x509.CertPool) (federation.Proof, string) {
	switch {
	case s.status != http.StatusOK || s.body != p.answer:
		return federation.Permissive, "its host does not serve the answer at " + WellKnown + p.ID
	case len(s.chain) == 0:
		return federation.Verified, "its host has no TLS"
	case !slices.Contains(p.Pins, Pin(s.chain[0])):
		return federation.Verified, "its host shows the key " + Pin(s.chain[0]) + ", which its request did not pin; it can ask again"
	}
	options := x509.VerifyOptions{DNSName: s.host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, c := range s.chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := s.chain[0].Verify(options); err != nil {
		return federation.Encrypted, "no accepted authority vouches for it: " + adapters.Words(err.Error())
	}
	return federation.Trusted, ""
}

// Check establishes a partner's level anew. A wrong answer lowers it at once, and an outage only after three days.
func (r Registry) Check(ctx context.Context, key string) (Partner, error) {
	p, err := r.Find(ctx, key, Asked, Approved)
	roots := network.Base(r.HTTP).TLSClientConfig.RootCAs
	if err == nil && r.Config.PartnerCA != "" {
		roots, err = Authorities(r.Config.PartnerCA)
	}
	if err != nil {
		return p, err
	}
	before := p.Proof
	seen, outage := visit(ctx, r.HTTP, p.URL+WellKnown+p.ID)
	if p.Checked = time.Now().UTC(); outage == nil {
		p.Proof, p.Why = p.judge(seen, roots)
		p.answered = p.Checked
	} else if p.Why = "its host cannot be reached: " + adapters.Words(outage.Error()); p.State == Asked || time.Since(p.answered) > outageGrace {
		p.Proof = federation.Permissive
	}
	store := func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE partners SET proof = $1, why = $2, checked = $3, answered = $4 WHERE id = $5`,
			p.Proof.String(), p.Why, p.Checked.UnixMilli(), p.answered.UnixMilli(), p.ID)
		return err
	}
	if p.Proof == before {
		return p, r.DB.Tx(ctx, store)
	}
	return p, r.change(ctx, "partner.prove", p, store)
}

// CheckDue checks the partners whose turn it is. Of several servers, one gets each turn.
func (r Registry) CheckDue(ctx context.Context) error {
	now := time.Now()
	due, err := database.All(ctx, r.DB, database.Column[string], `UPDATE partners SET checked = $1 WHERE state = 'approved'
		AND (checked < $2 OR proof = 'permissive' AND checked < $3) RETURNING id`, now.UnixMilli(), now.Add(-checkEvery).UnixMilli(), now.Add(-retryEvery).UnixMilli())
	for _, id := range due {
		_, failed := r.Check(ctx, id)
		err = errors.Join(err, failed)
	}
	return err
}
