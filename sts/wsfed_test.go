package sts_test

import (
	"fmt"
	"html"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/beevik/etree"
	dsig "github.com/russellhaering/goxmldsig"

	"hansa/sts/keys"
	"hansa/sts/ststest"
	"hansa/sts/xmldoc"
)

func (r rig) passiveURL(more ...string) string {
	return r.URL + "/adfs/ls/?" + fields(append([]string{"wa", "wsignin1.0", "wtrealm", "https://portal.example/hr", "wctx", relayState}, more...)...).Encode()
}

// verified returns the assertion in a document, if goxmldsig finds it signed by the server.
func (r rig) verified(text string) *etree.Element {
	r.t.Helper()
	document := etree.NewDocument()
	check(r.t, document.ReadFromString(text))
	key, err := r.Nodes[0].Pipeline.Keys.Signer(r.t.Context(), keys.Pinned)
	check(r.t, err)
	store := new(dsig.MemoryX509CertificateStore)
	store.Roots = append(store.Roots, key.Certificate)
	validator, assertion := dsig.NewDefaultValidationContext(store), document.FindElement("//Assertion")
	if assertion == nil {
		r.t.Fatalf("no assertion in %s", text)
	} else if assertion.Space == "saml" {
		validator.IdAttribute = "AssertionID"
	}
	signed, err := validator.Validate(assertion.Copy())
	check(r.t, err)
	return signed
}

func TestWSFederation(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.setAttribute("displayName", awkward)
		r.configure(`parties:
  - {name: portal, type: wsfed, identifier: "https://portal.example/hr", reply: ["https://portal.example/", "https://portal.example/2"], attributes: name}
  - {name: newer, type: wsfed, identifier: "urn:newer", reply: "https://newer.example/", attributes: {plain: name}, token: saml2}`)
		b := r.newTab().open(r.passiveURL("wtrealm", "https://PORTAL.example/hr/pay")).wantForm("loginForm").signIn()
		form := b.onward("https://portal.example/").Form
		token := r.verified(form.Get("wresult"))
		attribute := token.FindElement("//Attribute")
		if form.Get("wa") != "wsignin1.0" || form.Get("wctx") != relayState || token.NamespaceURI() != xmldoc.SAML1 ||
			token.FindElement("//Audience").Text() != "https://PORTAL.example/hr/pay" ||
			attribute.SelectAttrValue("AttributeName", "") != "name" || attribute.SelectElement("AttributeValue").Text() != awkward {
			t.Errorf("got %v", form)
		}
		if strings.ContainsAny(form.Get("wresult"), "\r\n") {
			t.Error("a browser would change the token's line ends, and so break its signature")
		}
		b.do(http.MethodPost, r.URL+"/ADFS/LS", fields("wa", "wsignin1.0", "wtrealm", "urn:newer").Encode())
		if token = r.verified(b.onward("https://newer.example/").Form.Get("wresult")); token.NamespaceURI() != xmldoc.SAML2 {
			t.Errorf("got a token of %s", token.NamespaceURI())
		}
		b.open(r.passiveURL("wreply", "https://portal.example/2")).onward("https://portal.example/2")
		b.open(r.passiveURL("wreply", "https://portal.example/3")).wantRefusal("is not registered")
		b.open(r.passiveURL("wreply", "https://newer.example/")).wantRefusal("is not registered")
		b.open(r.passiveURL("wtrealm", "https://portal.example/hrx")).wantRefusal("no relying party")
		b.open(r.passiveURL("wauth", "http://schemas.microsoft.com/claims/multipleauthn")).wantForm("enrolForm")
		b.open(r.passiveURL("wauth", "urn:ietf:rfc:2246")).wantRefusal("a kind of sign-in")
		b.open(r.passiveURL("wctx", strings.Repeat("x", 9000))).wantRefusal("8 KiB")
		b.open(r.passiveURL("wfresh", "5")).onward("https://portal.example/")
		b.open(r.passiveURL("wfresh", "0")).wantForm("loginForm")

		r.setAttribute("displayName", "bell\a")
		b.open(r.passiveURL()).wantRefusal("XML cannot carry")
	})
}

const trustRequest = `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing">
<s:Header><a:MessageID>urn:uuid:1</a:MessageID>
<Security xmlns="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd">
<Timestamp xmlns="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd"><Expires>%s</Expires></Timestamp>
<UsernameToken><Username>ana</Username><Password>%s</Password></UsernameToken></Security></s:Header>
<s:Body><RequestSecurityToken xmlns="%s"><RequestType>%[3]s/Issue</RequestType>
<AppliesTo xmlns="http://schemas.xmlsoap.org/ws/2004/09/policy"><a:EndpointReference><a:Address>urn:cloud</a:Address></a:EndpointReference></AppliesTo>
</RequestSecurityToken></s:Body></s:Envelope>`

func TestWSTrust(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		const v13, v2005 = "http://docs.oasis-open.org/ws-sx/ws-trust/200512", "http://schemas.xmlsoap.org/ws/2005/02/trust"
		b := r.newTab()
		ask := func(version, namespace string, replacements ...string) *tab {
			text := fmt.Sprintf(trustRequest, xmldoc.Time(time.Now().Add(time.Minute)), ststest.Password, namespace)
			return b.do(http.MethodPost, r.URL+"/adfs/services/trust/"+version+"/UsernameMixed", strings.NewReplacer(replacements...).Replace(text))
		}
		const portal = "parties:\n- {name: portal, type: wsfed, identifier: 'urn:portal', reply: 'https://portal.example/'}\n"
		r.configure(portal)
		if ask("13", v13).status != http.StatusNotFound || b.open(r.URL+"/adfs/services/trust/mex").status != http.StatusNotFound ||
			strings.Contains(b.open(r.URL+metadataPath).body, "usernamemixed") {
			t.Fatal("WS-Trust is on although no party asks for it")
		}
		r.configure(portal + "- {name: cloud, type: wsfed, identifier: 'urn:cloud', passwords: true}")
		if !strings.Contains(b.open(r.URL+metadataPath).body, "usernamemixed") {
			t.Error("the metadata does not offer WS-Trust")
		}
		// keystoneauth passes the reply on as WS-Federation's, by changing its text.
		if r.verified(strings.ReplaceAll(ask("13", v13).body, v13, v2005)).NamespaceURI() != xmldoc.SAML1 ||
			!strings.Contains(b.body, "RequestSecurityTokenResponseCollection") || !strings.Contains(b.body, "<a:RelatesTo>urn:uuid:1<") {
			t.Errorf("got %s", b.body)
		}
		if r.verified(ask("2005", v2005, "<RequestType>", "<TokenType>"+xmldoc.SAML2+"</TokenType><RequestType>").body).NamespaceURI() != xmldoc.SAML2 ||
			strings.Contains(b.body, "Collection") {
			t.Errorf("got %s", b.body)
		}
		refused := func(subcode, reason string, replacements ...string) {
			t.Helper()
			if ask("13", v13, replacements...).status != http.StatusInternalServerError || !strings.Contains(b.body, ">a:"+subcode+"<") || strings.Contains(b.body, "Assertion") {
				t.Fatalf("%s: got %d %s", reason, b.status, b.body)
			}
			r.wantRecorded(html.UnescapeString(b.body), reason)
		}
		refused("FailedAuthentication", "wrong user name or password", ststest.Password, "a guess")
		refused("InvalidRequest", "does not take passwords", "urn:cloud", "urn:portal")
		refused("InvalidRequest", "no relying party", "urn:cloud", "urn:cloudy")
		refused("InvalidRequest", "only an Issue request", v13, v2005)
		refused("InvalidRequest", "one UsernameToken", "</UsernameToken>", "</UsernameToken><UsernameToken/>")
		refused("InvalidRequest", "only bearer tokens", "<RequestType>", "<KeyType>"+v13+"/SymmetricKey</KeyType><RequestType>")
		refused("InvalidRequest", "someone else", "<RequestType>", "<OnBehalfOf/><RequestType>")
		refused("InvalidRequest", "too large", "urn:uuid:1", strings.Repeat("x", 300<<10))
		r.Advance(7 * time.Minute)
		refused("InvalidRequest", "the time here is")
	})
}
