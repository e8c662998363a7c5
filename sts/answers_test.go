package sts_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/beevik/etree"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/klauspost/compress/flate"
	dsig "github.com/russellhaering/goxmldsig"

	"hansa/internal/database"
	"hansa/sts/ststest"
	"hansa/sts/xmldoc"
)

// providerEntity has an encryption key, and then two signing keys.
func providerEntity(id, extensions string) string {
	var keys []string
	for i, use := range []string{"encryption", "signing", "signing"} {
		keys = append(keys, `<KeyDescriptor use="`+use+`"><KeyInfo xmlns="`+xmldoc.Signature+`"><X509Data><X509Certificate>`+
			base64.StdEncoding.EncodeToString(partyKeys()[i].certificate.Raw)+`</X509Certificate></X509Data></KeyInfo></KeyDescriptor>`)
	}
	return `<EntityDescriptor xmlns="` + xmldoc.Metadata + `" entityID="` + id + `"><IDPSSODescriptor protocolSupportEnumeration="` + xmldoc.SAML2P + `"><Extensions>` +
		extensions + `</Extensions>` + strings.Join(keys, "") + `<SingleSignOnService Binding="urn:oasis:names:tc:SAML:2.0:bindings:HTTP-Redirect" Location="` + id + `/sso"/></IDPSSODescriptor></EntityDescriptor>`
}

const (
	university  = "https://uni.example"
	persistent  = `<NameID Format="urn:oasis:names:tc:SAML:2.0:nameid-format:persistent">p1</NameID>`
	anAssertion = `<Assertion xmlns="` + xmldoc.SAML2 + `" ID="@ID" Version="2.0" IssueInstant="@NOW"><Issuer>` + university + `</Issuer><Subject>` + persistent +
		`<SubjectConfirmation Method="urn:oasis:names:tc:SAML:2.0:cm:bearer"><SubjectConfirmationData InResponseTo="@REQUEST" Recipient="@HERE" NotOnOrAfter="@LATER"/></SubjectConfirmation></Subject>` +
		`<Conditions NotBefore="@NOW" NotOnOrAfter="@LATER"><AudienceRestriction><Audience>@ENTITY</Audience></AudienceRestriction></Conditions>` +
		`<AuthnStatement AuthnInstant="@NOW"/><AttributeStatement><Attribute Name="Groups"><AttributeValue>
		physics </AttributeValue></Attribute></AttributeStatement></Assertion>`
)

// answer plays the provider to which a tab has been sent. It signs with one of partyKeys, after some
// replacements, and then alters the word "unsigned".
func (b *tab) answer(key int, changes ...string) *tab {
	b.t.Helper()
	form := b.onward("https://").Form
	request := etree.NewDocument()
	_, err := request.ReadFrom(flate.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(form.Get("SAMLRequest")))))
	check(b.t, err)
	document := etree.NewDocument()
	check(b.t, document.ReadFromString(strings.NewReplacer("@ID", xmldoc.NewID(), "@NOW", xmldoc.Time(b.Now()), "@LATER", xmldoc.Time(b.Now().Add(time.Hour)),
		"@REQUEST", xmldoc.Attr(request.Root(), "ID"), "@HERE", b.URL+"/adfs/ls/", "@ENTITY", b.entity()).Replace(strings.NewReplacer(changes...).Replace(anAssertion))))
	signer, err := dsig.NewSigningContext(partyKeys()[key].key, [][]byte{partyKeys()[key].certificate.Raw})
	check(b.t, err)
	signer.Canonicalizer = dsig.MakeC14N10ExclusiveCanonicalizerWithPrefixList("")
	signed, err := signer.SignEnveloped(document.Root())
	check(b.t, err)
	response := `<?xml version="1.0" encoding="utf-16"?><p:Response xmlns:p="` + xmldoc.SAML2P + `"><p:Status><p:StatusCode Value="urn:oasis:names:tc:SAML:2.0:status:Success"/></p:Status>` +
		strings.Replace(xmlText(signed), "unsigned", "altered", 1) + `</p:Response>`
	return b.do(http.MethodPost, b.URL+"/adfs/ls/", fields("SAMLResponse", base64.StdEncoding.EncodeToString([]byte(response)), "RelayState", form.Get("RelayState")).Encode())
}

// told finishes the command line's sign-in, and returns what the broker is told.
func (b *tab) told() map[string]any {
	b.t.Helper()
	return b.claims(b.want("", b.exchange(b.wantForm("continueForm").submit().sentBack("code"))).Access)
}

func TestSAMLAnswers(t *testing.T) {
	t.Parallel()
	r := rig{ststest.New(t), t}
	r.configure(`providers: [{name: uni, type: saml, metadata: uni.xml, groups: [physics], skew: 10s}]`, "uni.xml", providerEntity(university, ""))
	answer := func(key int, changes ...string) *tab {
		return r.newTab().open(r.authorizeURL("whr", university)).answer(key, changes...)
	}
	first := answer(1).told()
	if !reflect.DeepEqual(first["groups"], []any{"physics"}) || answer(2).told()["sub"] != first["sub"] || answer(1, ">p1<", ">p2<").told()["sub"] == first["sub"] {
		t.Errorf("got %v, and another subject by the second key or the same for another name", first)
	}
	answer(0).wantRefusal("no signature that holds")

	notBefore := func(d time.Duration) string { return `NotBefore="` + xmldoc.Time(r.Now().Add(d)) + `"` }
	answer(1, `NotBefore="@NOW"`, notBefore(2417*time.Millisecond)).told()
	if late := answer(1, `NotBefore="@NOW"`, notBefore(time.Minute)).errorText(); strings.Count(late, r.Now().UTC().Format("2006-")) != 2 {
		t.Errorf("a token from the future does not show both times: %s", late)
	}

	const transient = `<NameID Format="urn:oasis:names:tc:SAML:2.0:nameid-format:transient">@ID</NameID>`
	for _, value := range []string{"\n <NameID NameQualifier=\"" + university + "\">p1</NameID>\n", university + "!sp!p1"} {
		targeted := `<AttributeStatement><Attribute Name="urn:oid:1.3.6.1.4.1.5923.1.1.1.10"><AttributeValue>` + value + `</AttributeValue></Attribute>`
		if got := answer(1, persistent, transient, "<AttributeStatement>", targeted).told(); got["sub"] != first["sub"] {
			t.Errorf("the eduPersonTargetedID %q is another person", value)
		}
	}
	answer(1, "@ID", "_same").told()
	for reason, change := range map[string][]string{
		"already used":            {"@ID", "_same"},
		"no lasting identifier":   {persistent, transient},
		"no signature that holds": {">p1<", ">unsigned<"},
		"is not for":              {"@ENTITY", "https://other.example"},
		"names no audience":       {"<AudienceRestriction><Audience>@ENTITY</Audience></AudienceRestriction>", ""},
		"and not from":            {university, "https://other.example"},
		"for this request and":    {"@REQUEST", "_other"},
		"no bearer token for":     {"@HERE", "https://other.example/acs"},
		"has no bearer token":     {`InResponseTo="@REQUEST"`, ""},
		"expired at":              {"@LATER", xmldoc.Time(r.Now().Add(-time.Minute))},
		"never expires":           {`NotOnOrAfter="@LATER"`, ""},
		"cannot meet":             {"</Conditions>", `<ProxyRestriction Count="0"/></Conditions>`},
		"left the groups out":     {`Name="Groups"`, `Name="http://schemas.microsoft.com/claims/groups.link"`},
	} {
		answer(1, change...).wantRefusal(reason)
	}
	brief := answer(1, "<AuthnStatement ", `<AuthnStatement SessionNotOnOrAfter="@LATER" `).wantForm("continueForm")
	answer(1).told() // in another browser, and with no such limit
	r.Advance(61 * time.Minute)
	brief.open(r.authorizeURL()).wantForm("loginForm")
	r.newTab().open(r.authorizeURL("whr", "uni", "prompt", "login")).answer(1, `AuthnInstant="@NOW"`, `AuthnInstant="2020-01-01T00:00:00Z"`).wantRefusal("fresh sign-in")
}

func TestAFederationOfThousands(t *testing.T) {
	t.Parallel()
	r := rig{ststest.New(t), t}
	member := func(id, name, scope string) string {
		return providerEntity(id, `<Scope>`+scope+`</Scope><UIInfo><DisplayName xml:lang="en">`+name+`</DisplayName></UIInfo>`)
	}
	members := []string{member(university, "Universität Zürich", "uni.example"), member("https://sly.example", "Sly", "corp.example"), `<EntityDescriptor entityID="broken"/>`}
	for i := range 2000 {
		members = append(members, member(fmt.Sprintf("https://u%d.example", i), fmt.Sprint("College ", i), fmt.Sprintf("u%d.example", i)))
	}
	r.configure(`
providers:
  - {name: corp, type: oidc, url: "https://127.0.0.1:9", client_id: a, domains: corp.example}
  - {name: research, type: federation, metadata: all.xml}
parties:
  - {name: closed, type: wsfed, identifier: "urn:closed", reply: "https://closed.example/"}
  - {name: open, type: wsfed, identifier: "urn:open", reply: "https://open.example/", providers: [local, research]}`,
		"all.xml", `<EntitiesDescriptor xmlns="`+xmldoc.Metadata+`">`+strings.Join(members, "")+`</EntitiesDescriptor>`)
	b := r.newTab().open(r.authorizeURL())
	if len(b.body) > 20_000 {
		t.Errorf("the sign-in page has %d bytes", len(b.body))
	}
	if b.open(r.URL+b.find(`id="provider-search" href="([^"]*)"`)).submit("Search", "college"); !strings.Contains(b.body, "The first 20 of 2000") {
		t.Errorf("a wide search: %s", b.find(`role="status">([^<]*)`))
	}
	mail := func(address string) []string {
		return []string{"<AttributeStatement>", `<AttributeStatement><Attribute Name="urn:oid:0.9.2342.19200300.100.1.3"><AttributeValue>` + address + `</AttributeValue></Attribute>`}
	}
	got := b.submit("Search", " ZURICH  uni").open(r.URL+b.find(`id="provider-research" href="([^"]*)"`)).answer(1, mail("ana@uni.example")...).told()
	if got["preferred_username"] != "ana@uni.example" || len(got["groups"].([]any)) != 0 {
		t.Errorf("got %v", got)
	}
	b.open(r.passiveURL("wtrealm", "urn:open")).onward("https://open.example")
	b.open(r.passiveURL("wtrealm", "urn:closed")).wantRefusal("does not take people from")

	// Another member, with the same name identifier, claims that person's address and then another provider's domain.
	for _, address := range []string{"ana@uni.example", "boss@corp.example"} {
		other := r.newTab().open(r.authorizeURL("whr", "https://sly.example")).answer(1, append(mail(address), university, "https://sly.example")...).told()
		if other["sub"] == got["sub"] || !strings.HasSuffix(other["preferred_username"].(string), "@research") {
			t.Errorf("claiming %s gave %v", address, other)
		}
	}
	r.newTab().open(r.authorizeURL("login_hint", "bob@U7.example")).answer(1).wantRefusal("and not from https://u7.example")
	r.newTab().open(r.authorizeURL("whr", "corp")).wantError(http.StatusServiceUnavailable, "corp cannot be reached")
}

func TestOpenIDAnswers(t *testing.T) {
	t.Parallel()
	r, key := rig{ststest.New(t), t}, jose.JSONWebKey{Key: partyKeys()[0].key, KeyID: "k"}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	check(t, err)
	// The code is the ID token, and the access token is userinfo's status.
	var provider *httptest.Server
	provider = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		status, token, _ := strings.Cut(req.FormValue("code"), " ")
		var code int
		if _, err := fmt.Sscanf(req.Header.Get("Authorization"), "Bearer %d", &code); err == nil {
			w.WriteHeader(code)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{
			"issuer": provider.URL + "/", "authorization_endpoint": "https://op.example/", "token_endpoint": provider.URL, "jwks_uri": provider.URL, "userinfo_endpoint": provider.URL,
			"keys": []any{key.Public()}, "access_token": status, "id_token": token, "sub": "s1", "email": "ana@op.example",
		})
	}))
	defer provider.Close()
	source := t.TempDir() + "/groups.db"
	db, err := database.Open(t.Context(), source)
	check(t, err)
	defer db.Close()
	_, err = db.Exec(t.Context(), `CREATE TABLE members (oid TEXT, name TEXT); INSERT INTO members VALUES ('o1', 'physics')`)
	check(t, err)
	configure := func(more string) {
		r.configure(`{attribute_stores: [{name: graph, type: sql, url: "` + source + `"}], providers: [{name: op, type: oidc, url: "` + provider.URL +
			`", client_id: hansa, resource: "urn:api", domains: op.example, groups: [physics]` + more + `}]}`)
	}
	answer := func(status string, more map[string]any) *tab {
		b := r.newTab().open(r.authorizeURL("domain_hint", "op.example"))
		body := map[string]any{"iss": provider.URL + "/", "aud": []string{"hansa"}, "sub": "s1", "exp": r.Now().Unix() + 60, "nonce": b.sentBack("nonce"), "groups": "physics"}
		maps.Copy(body, more)
		token, err := jwt.Signed(signer).Claims(body).Serialize()
		if check(t, err); b.sentBack("resource") != "urn:api" {
			t.Errorf("sent to %s", b.reply.Get("Location"))
		}
		return b.open(r.URL + "/adfs/ls/oidc/op?" + fields("state", b.sentBack("state"), "code", status+" "+token).Encode())
	}
	configure("")
	if got := answer("401", map[string]any{"upn": "a.b@OP.example"}).told(); got["preferred_username"] != "a.b@OP.example" || !reflect.DeepEqual(got["groups"], []any{"physics"}) {
		t.Errorf("without userinfo: %v", got)
	}
	if got := answer("200", nil).told()["preferred_username"]; got != "ana@op.example" {
		t.Errorf("with userinfo: %v", got)
	}
	if got := answer("200", map[string]any{"email_verified": "false", "preferred_username": "ana"}).told()["preferred_username"]; got != "ana@op" {
		t.Errorf("with an address that is not verified: %v", got)
	}
	answer("503", nil).wantError(http.StatusServiceUnavailable, "op cannot be reached")
	overage := map[string]any{"groups": nil, "oid": "o1", "_claim_names": map[string]string{"groups": "src1"}, "_claim_sources": map[string]any{"src1": map[string]string{"endpoint": "https://graph.example"}}}
	for reason, more := range map[string]map[string]any{
		"not for this request": {"nonce": "other"}, "expected audience": {"aud": "other"}, "different provider": {"iss": "https://other.example"},
		"expired at": {"exp": r.Now().Unix() - 600}, "about someone else": {"sub": "s2"}, "left the groups out": overage,
	} {
		answer("200", more).wantRefusal(reason)
	}
	configure(`, groups_from: {store: graph, query: "SELECT name FROM members WHERE oid = {1}"}`)
	if got := answer("401", overage).told()["groups"]; !reflect.DeepEqual(got, []any{"physics"}) {
		t.Errorf("from the store: %v", got)
	}
}
