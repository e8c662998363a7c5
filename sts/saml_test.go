package sts_test

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/crewjam/saml"
	dsig "github.com/russellhaering/goxmldsig"

	"hansa/sts/claims"
	"hansa/sts/ststest"
)

// awkward must come out of every format as it went in.
const awkward = "a<b>&\"'</AttributeValue>]]>\r\n\tñ😀 <!--x-->"

func TestSAMLSignOn(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.setAttribute("displayName", awkward)
		awkward := strings.ReplaceAll(awkward, "\r", "") // which this library drops once it has checked the signature
		r.configure(`parties:
  - {name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs", attributes: [name, groups]}
  - {name: both, type: saml, identifier: "https://both.example", reply: "https://both.example/acs", attributes: name, sign: both}
  - {name: outer, type: saml, identifier: "https://outer.example", reply: "https://outer.example/acs", attributes: name, sign: response, encryption_certificate: party.pem}
  - {name: secret, type: saml, identifier: "https://secret.example", reply: "https://secret.example/acs", attributes: name, encryption_certificate: party.pem}
  - {name: far, type: saml, identifier: "https://far.example", reply: {url: "https://far.example/acs", binding: artifact}, attributes: name, signing_certificate: party.pem, sign: both}`)
		wiki := r.provider("wiki")
		request := r.request(wiki)
		b := r.newTab().open(r.redirect(wiki, request)).wantForm("loginForm").submit("UserName", "ana", "Password", "wrong").wantForm("loginForm").signIn()
		assertion := b.accepted(wiki, request)
		if got, want := attributes(assertion), (map[string][]string{claims.Name: {awkward}, claims.Group: {"analysts", "staff"}}); !reflect.DeepEqual(got, want) {
			t.Errorf("attributes\n got %q\nwant %q", got, want)
		}
		if name := assertion.Subject.NameID; name.Value != r.Account.Subject || b.onward("").Form.Get("RelayState") != relayState {
			t.Errorf("name %+v, state %q", name, b.onward("").Form.Get("RelayState"))
		}

		indexes := map[string]bool{}
		for _, name := range []string{"both", "outer", "secret", "far"} {
			sp := r.provider(name)
			if request = r.request(sp); name == "far" {
				sp.SignatureMethod = dsig.RSASHA256SignatureMethod
			}
			assertion = b.postMessage(xmlText(request.Element())).accepted(sp, request)
			indexes[assertion.AuthnStatements[0].SessionIndex] = true
			if attributes(assertion)[claims.Name][0] != awkward || (name == "outer" || name == "secret") && strings.Contains(b.response(), r.Account.Subject) {
				t.Errorf("%s: %q", name, attributes(assertion))
			}
		}
		if len(indexes) != 4 {
			t.Errorf("parties share a session index: %v", indexes)
		}
	})
}

func TestArtifactGoesOnceToItsOwnParty(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`parties:
  - {name: far, type: saml, identifier: "https://far.example", reply: {url: "https://far.example/acs", binding: artifact}, signing_certificate: party.pem}
  - {name: other, type: saml, identifier: "https://other.example", reply: "https://other.example/acs", signing_certificate: party.pem}`)
		far, other := r.provider("far"), r.provider("other")
		request := r.request(far)
		b := r.newTab().open(r.redirect(far, request)).signIn()
		refused := func(sp *saml.ServiceProvider, reason string) {
			t.Helper()
			before := r.count("audit WHERE detail LIKE '%" + reason + "%'")
			if _, err := sp.ParseResponse(b.onward(""), []string{request.ID}); err == nil || r.count("audit WHERE detail LIKE '%"+reason+"%'") != before+1 {
				t.Fatalf("want a refusal for %q, got %v", reason, err)
			}
		}
		refused(far, "must send a signed")
		far.SignatureMethod, other.SignatureMethod = dsig.RSASHA256SignatureMethod, dsig.RSASHA256SignatureMethod
		refused(other, "artifact is unknown")
		if strings.Contains(r.dump("sts_once"), r.Account.Subject) {
			t.Error("the waiting assertion can be read in the database")
		}
		b.accepted(far, request)
		refused(far, "artifact is unknown")
		b.open(r.redirect(far, request))
		r.Advance(3 * time.Minute)
		refused(far, "artifact is unknown")
	})
}

func TestSAMLRefusals(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`parties:
  - {name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs"}
  - {name: strict, type: saml, identifier: "https://strict.example", reply: ["https://strict.example/acs", "https://strict.example/2"], signed_requests: true, signing_certificate: party.pem}
  - {name: board, type: saml, identifier: "https://board.example", reply: "https://board.example/acs", allow: directors}
  - {name: old, type: saml, identifier: "https://old.example", closed: "it is being moved"}`)
		wiki, strict := r.provider("wiki"), r.provider("strict")
		b := r.newTab().open(r.redirect(wiki, r.request(wiki))).signIn()
		for reason, change := range map[string]func(*saml.AuthnRequest){
			"is not registered":   func(a *saml.AuthnRequest) { a.AssertionConsumerServiceURL = "https://wiki.example/acs/../<script>" },
			"not registered for":  func(a *saml.AuthnRequest) { a.AssertionConsumerServiceIndex = "7" },
			"the time here is":    func(a *saml.AuthnRequest) { a.IssueInstant = time.Now().Add(-6 * time.Minute) },
			"is dated":            func(a *saml.AuthnRequest) { a.IssueInstant = time.Now().Add(6 * time.Minute) },
			"not to this server":  func(a *saml.AuthnRequest) { a.Destination = "https://elsewhere.example/adfs/ls/" },
			"no relying party":    func(a *saml.AuthnRequest) { a.Issuer.Value = "https://wiki.example.org" },
			"does not take SAML":  func(a *saml.AuthnRequest) { a.Issuer.Value = ststest.Site },
			"larger than 64 KiB":  func(a *saml.AuthnRequest) { a.ProviderName = strings.Repeat("x", 8<<20) },
			"is not SAML 2.0":     func(a *saml.AuthnRequest) { a.Version = "1.1" },
			"needs an ID and an ": func(a *saml.AuthnRequest) { a.ID = "" },
		} {
			if b.open(r.redirect(wiki, r.request(wiki, change))).wantRefusal(reason); strings.Contains(b.body, "<script>") {
				t.Errorf("the page has the request's markup: %s", b.body)
			}
		}
		b.postMessage(`<!DOCTYPE a [<!ENTITY b "c">]><a/>`).wantRefusal("document type")
		b.postMessage(strings.Repeat("<a>", 100)).wantRefusal("nested more than")
		b.postMessage(strings.Repeat("x", 300<<10)).wantRefusal("too large")
		b.open(r.URL + "/adfs/ls/IdpInitiatedSignOn.aspx?loginToRp=https://board.example").wantRefusal("do not let ana in")
		b.open(r.URL + "/adfs/ls/IdpInitiatedSignOn.aspx?loginToRp=https://old.example").wantRefusal("it is being moved")

		b.open(r.redirect(strict, r.request(strict))).wantRefusal("must sign its requests")
		strict.SignatureMethod = dsig.RSASHA1SignatureMethod
		b.open(r.redirect(strict, r.request(strict))).wantRefusal("uses SHA-1")
		strict.SignatureMethod = dsig.RSASHA256SignatureMethod
		request := r.request(strict)
		signed := r.redirect(strict, request)
		b.open(strings.Replace(signed, "RelayState=", "RelayState=x", 1)).wantRefusal("no registered certificate")
		b.open(signed + "&Relay%53tate=x").wantRefusal("one SAML message")
		b.open(signed).accepted(strict, request)
		b.open(signed).wantRefusal("was already used")

		request = r.request(strict)
		check(t, strict.SignAuthnRequest(request))
		genuine := xmlText(request.Element())
		b.postMessage(strings.Replace(genuine, "/acs", "/2", 1)).wantRefusal("does not hold")
		// The signed request rides inside another, with its signature left in place or moved out to the wrapper.
		for _, moved := range []bool{false, true} {
			wrapper, inner := r.request(strict).Element(), request.Element()
			wrapper.CreateAttr("AssertionConsumerServiceURL", "https://strict.example/2")
			if moved {
				wrapper.AddChild(inner.SelectElement("Signature").Copy())
				inner.RemoveChild(inner.SelectElement("Signature"))
			}
			wrapper.CreateElement("samlp:Extensions").AddChild(inner)
			b.postMessage(xmlText(wrapper)).wantRefusal("does not hold")
		}
		b.postMessage(genuine).accepted(strict, request)
		b.postMessage(genuine).wantRefusal("was already used")
	})
}

func TestSAMLDemands(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`parties: [{name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs"}]`)
		wiki, b := r.provider("wiki"), r.newTab()
		declined := func(status string, change func(*saml.AuthnRequest)) {
			t.Helper()
			if got := b.open(r.redirect(wiki, r.request(wiki, change))).response(); !strings.Contains(got, status) || strings.Contains(got, "<Assertion") {
				t.Errorf("want %s, got %s", status, got)
			}
		}
		passive := func(a *saml.AuthnRequest) { a.IsPassive = new(true) }
		class := func(name string) func(*saml.AuthnRequest) {
			return func(a *saml.AuthnRequest) {
				a.RequestedAuthnContext = &saml.RequestedAuthnContext{Comparison: "exact", AuthnContextClassRef: name}
			}
		}
		declined(saml.StatusNoPassive, passive)
		b.open(r.redirect(wiki, r.request(wiki))).signIn()
		declined(saml.StatusNoAuthnContext, class("urn:oasis:names:tc:SAML:2.0:ac:classes:Smartcard"))
		declined(saml.StatusNoPassive, func(a *saml.AuthnRequest) { passive(a); class(claims.MultiFactor)(a) })
		declined(saml.StatusInvalidNameIDPolicy, func(a *saml.AuthnRequest) { a.NameIDPolicy.Format = new(string(saml.EmailAddressNameIDFormat)) })
		declined(saml.StatusUnknownPrincipal, func(a *saml.AuthnRequest) { a.Subject = &saml.Subject{NameID: &saml.NameID{Value: "someone"}} })

		const password = "urn:oasis:names:tc:SAML:2.0:ac:classes:Password"
		request := r.request(wiki, passive, class(password), func(a *saml.AuthnRequest) { a.NameIDPolicy.Format = new(string(saml.TransientNameIDFormat)) })
		got := b.open(r.redirect(wiki, request)).accepted(wiki, request)
		if got.Subject.NameID.Value == r.Account.Subject || got.AuthnStatements[0].AuthnContext.AuthnContextClassRef.Value != password {
			t.Errorf("got %+v by %+v", got.Subject.NameID, got.AuthnStatements[0].AuthnContext)
		}
		request = r.request(wiki, func(a *saml.AuthnRequest) { a.ForceAuthn = new(true) })
		b.open(r.redirect(wiki, request)).wantForm("loginForm").submit().wantForm("loginForm").signIn().accepted(wiki, request)
	})
}

func TestSignOnFromALink(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		const role, provider = "arn:aws:iam::111122223333:role/A,B", "arn:aws:iam::111122223333:saml-provider/Hansa"
		const roleType = "https://aws.amazon.com/SAML/Attributes/Role"
		roles := `=> issue(Type = "` + claims.NameID + `", Value = "ana");`
		roles += fmt.Sprintf(strings.Repeat(`=> issue(Type = "`+roleType+`", Value = "%s");`, 3), role+","+provider, provider+","+role, role+", "+provider)
		r.configure(`parties:
  - {name: aws, title: "Amazon <AWS>", type: saml, identifier: "urn:amazon:webservices", reply: "https://aws.example/acs", rules: aws.rules, passwords: true}
  - {name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs"}`, "aws.rules", roles)
		aws := r.provider("aws")
		aws.EntityID, aws.AllowIDPInitiated = "urn:amazon:webservices", true
		page := r.URL + "/adfs/ls/IdpInitiatedSignOn.aspx"

		b := r.newTab().open(page).wantForm("loginForm").signIn()
		if !strings.Contains(b.body, "Amazon &lt;AWS&gt;") {
			t.Fatalf("the list of applications: %s", b.body)
		}
		got := attributes(b.open(r.URL+b.find(`<li><a href="([^"]*)"`)).accepted(aws, new(saml.AuthnRequest)))[roleType]
		if !reflect.DeepEqual(got, []string{role + "," + provider}) {
			t.Errorf("three spellings of one role gave %q", got)
		}
		nested := fields("RPID", "https://wiki.example", "RelayState", "/page?a=b&c").Encode()
		if state := b.open(page + "?RelayState=" + url.QueryEscape(nested)).onward("https://wiki.example/acs").Form.Get("RelayState"); state != "/page?a=b&c" {
			t.Errorf("RelayState %q", state)
		}

		password := fields("UserName", ststest.User, "Password", ststest.Password, "AuthMethod", "FormsAuthentication").Encode()
		r.newTab().do(http.MethodPost, page+"?loginToRp=urn:amazon:webservices", password).accepted(aws, new(saml.AuthnRequest))
		r.newTab().do(http.MethodPost, page+"?loginToRp=https://wiki.example", password).wantError(http.StatusForbidden, "expired")
		forged := r.newTab()
		forged.header.Set("Origin", "https://elsewhere.example")
		forged.do(http.MethodPost, page+"?loginToRp=urn:amazon:webservices", password).wantError(http.StatusForbidden, "expired")
	})
}
