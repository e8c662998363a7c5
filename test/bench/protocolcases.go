package main

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"hansa/sts/keys"
	"hansa/sts/pages"
	"hansa/sts/saml"
	"hansa/sts/xmldoc"
	"hansa/test/idp"
)

// A protocolCase is one exchange, whose answer must show that it did its work.
type protocolCase struct {
	name       string
	grows      bool // with the estate, since it tells of every group or looks at every provider
	signatures int
	prepare    func(context.Context, *estate) (call, error)
}

var protocolCases = []protocolCase{
	{"SAML", true, 1, signOn("plain", func(e *estate) string { return e.lastGroup() })},
	{"encrypted SAML", true, 1, signOn("sealed", func(*estate) string { return "EncryptedAssertion" })},
	{"SAML by artifact", true, 2, byArtifact},
	{"many rules over many claims", true, 1, signOn("ruled", func(e *estate) string { return fmt.Sprintf(">two%d<", 25*e.scale-1) })},
	{"WS-Federation", true, 1, page("/adfs/ls/?wa=wsignin1.0&wtrealm=https://passive.example", "RequestedSecurityToken")},
	{"WS-Trust, with its hash", false, 1, byWSTrust},
	{"code flow", true, 2, func(_ context.Context, e *estate) (call, error) {
		return func(ctx context.Context) error { _, err := e.codeFlow(ctx, "https://orders.example"); return err }, nil
	}},
	{"token exchange", true, 1, withToken("shop", "/adfs/oauth2/token", "subject_token", "access_token", "resource", "https://orders.example",
		"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token_type", "urn:ietf:params:oauth:token-type:access_token")},
	{"introspection", true, 0, withToken("shop", "/adfs/oauth2/introspect", "token", `"active":true`)},
	{"userinfo", true, 0, withToken("", "/adfs/userinfo", "access_token", idp.Email)},
	{"federation metadata", false, 0, page(idp.MetadataPath, "SignatureValue")},
	{"mex", false, 0, page("/adfs/services/trust/mex", "usernamemixed")},
	{"discovery", false, 0, page("/adfs/.well-known/openid-configuration", "jwks_uri")},
	{"keys", false, 0, page("/adfs/discovery/keys", "x5c")},
	{"the list of applications", true, 0, page("/adfs/ls/idpinitiatedsignon", "loginToRp")},
	{"the command line's sign-in page", false, 0, strangersPage("/adfs/oauth2/authorize?client_id=hansa-cli&response_type=code&resource=urn:hansa:broker"+
		"&redirect_uri=http://127.0.0.1/callback&code_challenge_method=S256&code_challenge="+strings.Repeat("a", 43), "loginForm")},
	{"a hint that names no provider", false, 0, strangersPage("/adfs/oauth2/authorize?client_id=shop&response_type=code&redirect_uri=https://shop.example/cb"+
		"&login_hint=ana@nowhere.example", "loginForm")},
	{"searching the providers", true, 0, searching},
	{"a sign-out to an unknown address", true, 0, strangersPage("/adfs/ls/?wa=wsignout1.0&wreply=https://nowhere.example/", "You are signed out")},
}

func (e *estate) lastGroup() string { return fmt.Sprintf("&gt; %d<", 100*e.scale-1) }

func (e *estate) initiate(party string) string {
	return e.URL + "/adfs/ls/idpinitiatedsignon?loginToRp=https://" + party + ".example"
}

func expect(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("there is no %q in %s", want, text[max(0, len(text)-600):])
	}
	return nil
}

// ask posts body if there is one, and returns the answer if that has some text in it.
func ask(ctx context.Context, hc *http.Client, address, body, want string) (string, error) {
	method, content := http.MethodGet, io.Reader(nil)
	if body != "" {
		method, content = http.MethodPost, strings.NewReader(body)
	}
	req, err := http.NewRequestWithContext(ctx, method, address, content)
	if err != nil {
		return "", err
	}
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); strings.HasPrefix(body, "<") {
		req.Header.Set("Content-Type", "text/xml")
	}
	answer, err := fetchBody(hc, req)
	if err != nil {
		return "", err
	}
	return string(answer), expect(string(answer), want)
}

func asking(hc *http.Client, address, body, want string) call {
	return func(ctx context.Context) error { _, err := ask(ctx, hc, address, body, want); return err }
}

func page(path, want string) func(context.Context, *estate) (call, error) {
	return func(_ context.Context, e *estate) (call, error) {
		return asking(e.browser.Client, e.URL+path, "", want), nil
	}
}

func strangersPage(path, want string) func(context.Context, *estate) (call, error) {
	return func(_ context.Context, e *estate) (call, error) { return asking(e.HTTP, e.URL+path, "", want), nil }
}

func signOn(party string, want func(*estate) string) func(context.Context, *estate) (call, error) {
	return func(_ context.Context, e *estate) (call, error) {
		return func(ctx context.Context) error {
			const field = `"SAMLResponse" value="`
			answer, err := ask(ctx, e.browser.Client, e.initiate(party), "", field)
			if err != nil {
				return err
			}
			_, encoded, _ := strings.Cut(answer, field)
			response, _ := base64.StdEncoding.DecodeString(encoded[:strings.IndexByte(encoded, '"')])
			return expect(string(response), want(e))
		}, nil
	}
}

func envelope(namespace, header, body string) string {
	return `<s:Envelope xmlns:s="` + namespace + `"><s:Header>` + header + `</s:Header><s:Body>` + body + `</s:Body></s:Envelope>`
}

func byArtifact(_ context.Context, e *estate) (call, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(e.Dir, "party.pem"), filepath.Join(e.Dir, "party.key"))
	if err != nil {
		return nil, err
	}
	key, err := keys.NewKey(pair.PrivateKey, pair.Leaf)
	return func(ctx context.Context) error {
		sent, err := e.browser.Open(ctx, e.initiate("fetcher"))
		request := saml.NewMessage("https://fetcher.example", time.Now(), "ArtifactResolve")
		if xmldoc.Add(request, "samlp:Artifact").SetText(sent.Fields.Get("SAMLart")); err == nil {
			err = xmldoc.Sign(request, xmldoc.Attr(request, "ID"), 1, key)
		}
		if err == nil {
			_, err = ask(ctx, e.HTTP, e.URL+saml.ResolvePath, envelope("http://schemas.xmlsoap.org/soap/envelope/", "", string(xmldoc.Bytes(request))), e.lastGroup())
		}
		return err
	}, err
}

func byWSTrust(_ context.Context, e *estate) (call, error) {
	const trust = "http://docs.oasis-open.org/ws-sx/ws-trust/200512"
	return asking(e.HTTP, e.URL+"/adfs/services/trust/13/usernamemixed", envelope("http://www.w3.org/2003/05/soap-envelope",
		`<Security xmlns="http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"><UsernameToken>`+
			`<Username>`+idp.User+`</Username><Password>`+idp.Password+`</Password></UsernameToken></Security>`,
		`<RequestSecurityToken xmlns="`+trust+`"><RequestType>`+trust+`/Issue</RequestType><AppliesTo xmlns="http://schemas.xmlsoap.org/ws/2004/09/policy">`+
			`<EndpointReference xmlns="`+xmldoc.Addressing+`"><Address>https://passive.example</Address></EndpointReference></AppliesTo></RequestSecurityToken>`), e.lastGroup()), nil
}

func asShop(fields ...string) string {
	return pages.Query(append(fields, "client_id", "shop", "client_secret", clientSecret)...)
}

func (e *estate) codeFlow(ctx context.Context, resource string) (accessToken string, err error) {
	const redirect = "https://shop.example/cb"
	sent, err := e.browser.Open(ctx, pages.WithQuery(e.URL+"/adfs/oauth2/authorize",
		"client_id", "shop", "response_type", "code", "scope", "openid", "redirect_uri", redirect, "resource", resource))
	if err != nil {
		return "", err
	}
	answer, err := ask(ctx, e.HTTP, e.URL+"/adfs/oauth2/token", asShop("grant_type", "authorization_code", "code", sent.Fields.Get("code"), "redirect_uri", redirect), "id_token")
	var reply struct {
		Access string `json:"access_token"`
	}
	if err == nil {
		err = json.Unmarshal([]byte(answer), &reply)
	}
	return reply.Access, err
}

// withToken posts a token for a resource as one field, beside any more.
func withToken(resource, path, field, want string, more ...string) func(context.Context, *estate) (call, error) {
	return func(ctx context.Context, e *estate) (call, error) {
		token, err := e.codeFlow(ctx, resource)
		return asking(e.HTTP, e.URL+path, asShop(append([]string{field, token}, more...)...), want), err
	}
}

func searching(ctx context.Context, e *estate) (call, error) {
	browser := idp.NewBrowser(e.HTTP)
	form, err := browser.Open(ctx, e.URL+"/adfs/account?provider=.search")
	if err != nil {
		return nil, err
	}
	fields := url.Values{"FormKey": form.Fields["FormKey"], "Search": {"universitat"}}
	return asking(browser.Client, form.Next.String(), fields.Encode(), fmt.Sprint("The first 20 of ", 500*e.scale)), nil
}
