package sts_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	dsig "github.com/russellhaering/goxmldsig"

	"hansa/sts/keys"
	"hansa/sts/metadata"
	"hansa/sts/trust"
)

// describe returns the metadata of https://wiki.example, with a use for each of partyKeys.
func describe(validUntil time.Time, uses ...string) string {
	var text strings.Builder
	text.WriteString(`<EntityDescriptor xmlns="urn:oasis:names:tc:SAML:2.0:metadata" entityID="https://wiki.example" validUntil="` + validUntil.Format(time.RFC3339) + `">
<SPSSODescriptor AuthnRequestsSigned="true" protocolSupportEnumeration="urn:oasis:names:tc:SAML:2.0:protocol">`)
	for i, use := range uses {
		fmt.Fprintf(&text, `<KeyDescriptor use=%q><KeyInfo xmlns="http://www.w3.org/2000/09/xmldsig#"><X509Data><X509Certificate>%s</X509Certificate></X509Data></KeyInfo></KeyDescriptor>`,
			use, base64.StdEncoding.EncodeToString(partyKeys()[i].certificate.Raw))
	}
	return text.String() + `<AssertionConsumerService index="0" Binding="` + metadata.Post + `" Location="https://wiki.example/acs"/></SPSSODescriptor></EntityDescriptor>`
}

func TestMetadataIsKeptFreshAndAnyListedSigningKeyCounts(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		var served atomic.Value
		served.Store(describe(time.Now().Add(5*time.Hour), "encryption", "signing"))
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, served.Load()) }))
		defer origin.Close()
		r.configure(`parties: [{name: wiki, type: saml, identifier: "https://wiki.example", metadata: "` + origin.URL + `"}]`)
		// await runs the nodes, one after the other, until they know of some number of signing keys.
		await := func(count int) {
			t.Helper()
			for _, node := range r.Nodes {
				ctx, stop := context.WithTimeout(t.Context(), time.Minute)
				var running sync.WaitGroup
				running.Go(func() { node.Run(ctx) })
				for party := (trust.Party{}); (party.XML == nil || len(party.XML.Signing) != count) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					party, _ = node.Trust.XMLParty("https://wiki.example", r.Now())
				}
				check(t, ctx.Err())
				stop()
				running.Wait()
				served.Store("the second node must find it in the database")
			}
		}
		wiki, b := r.provider("wiki"), r.newTab()
		wiki.SignatureMethod = dsig.RSASHA256SignatureMethod
		signedWith := func(i int) *tab {
			wiki.Key, wiki.Certificate = partyKeys()[i].key, partyKeys()[i].certificate
			request := r.request(wiki)
			request.IssueInstant = r.Now()
			return b.open(r.redirect(wiki, request))
		}
		signedWith(1).wantError(http.StatusServiceUnavailable, "Try again")
		await(1)
		if !strings.Contains(signedWith(1).signIn().response(), "EncryptedAssertion") {
			t.Error("the assertion is not encrypted for the metadata's key")
		}
		signedWith(0).wantRefusal("does not hold")
		signedWith(2).wantRefusal("does not hold")

		served.Store(describe(time.Now().Add(5*time.Hour), "encryption", "signing", "signing"))
		r.Advance(trust.RefreshEvery)
		await(2)
		signedWith(2).onward("https://wiki.example/acs")
		r.Advance(5 * time.Hour)
		signedWith(2).wantRefusal("expired at")
	})
}

func TestOwnMetadataIsSignedAndShowsTheNextKey(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`parties: [{name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs"}]`)
		vault, wiki := r.Nodes[0].Pipeline.Keys, r.provider("wiki")
		first, err := vault.Signer(t.Context(), keys.Pinned)
		check(t, err)
		check(t, vault.Rotate(t.Context(), keys.Rolling, 2*keys.Lag))
		r.Advance(keys.Lag)
		b := r.newTab()
		entities, err := metadata.Read(strings.NewReader(b.open(r.URL+metadataPath).body), []*x509.Certificate{first.Certificate})
		check(t, err)
		if e := entities[0]; e.ID != r.Nodes[0].Pipeline.Entity || e.SigningCerts != 2 || len(e.Roles) != 2 || len(b.open(r.URL + "/adfs/discovery/keys").json()["keys"].([]any)) != 2 {
			t.Errorf("got %+v", e)
		}
		r.Advance(2 * keys.Lag)
		request := r.request(wiki) // which still holds only the first certificate
		b.open(r.redirect(wiki, request)).signIn().accepted(wiki, request)
		if err := keys.VerifyJWT([]*keys.Key{first}, r.SignIn(t).AccessToken); err == nil {
			t.Error("JWTs did not roll over")
		}
	})
}
