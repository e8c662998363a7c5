//go:build lab && linux

package signin

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"hansa/internal/network"
	"hansa/sts/claims"
	"hansa/sts/secret"
	"hansa/test/idp"
	"hansa/test/lab/browser"
)

func (w *world) entity() string { return "http://" + w.host + "/adfs/services/trust" }

func TestSignInAtSimpleSAMLphp(t *testing.T) {
	t.Parallel()
	w := prepare(t)
	at := w.address()
	w.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=uni", "-keyout", "idp.key", "-out", "idp.pem")
	for _, name := range []string{"config.php", "authsources.php", "saml20-idp-hosted.php", "adfs-idp-hosted.php", "adfs-sp-remote.php"} {
		w.fill(name, "@AT@", at, "@ENTITY@", w.entity())
	}
	w.serve(at, w.command("php", "-d", "display_errors=0", "-S", at, "-t", "/usr/share/simplesamlphp/www"))
	w.check(w.Write("trusts/uni.xml", w.open("http://"+at+"/saml2/idp/metadata.php").says("urn:uni").Body))
	w.start(`identity: {title: Northern Research, help: "mailto:help@example.org"}
clients: [{id: app, redirect: "https://app.example/", hybrid: true, rules: all.rules, providers: [local, uni, legacy, research]}]
providers:
  - {name: uni, title: The University, type: saml, metadata: "http://` + at + `/saml2/idp/metadata.php", identifier: "urn:uni", domains: uni.example, groups: {physics: uni-physics}}
  - {name: legacy, title: The Old Campus, type: wsfed, identifier: "urn:uni:wsfed", url: "http://` + at + `/module.php/adfs/idp/prp.php", signing_certificate: ../idp.pem}
  - {name: research, type: federation, metadata: uni.xml}`)
	w.check(w.Write("hansa.xml", w.open(w.URL+idp.MetadataPath).Body))
	signIn := func(hint string) told {
		var b *tab
		w.check(w.Await(t.Context(), func() bool { // until the metadata has been fetched
			b = w.open(w.authorize(hint))
			return !strings.Contains(b.Body, "cannot be reached")
		}))
		return b.says("AuthState").submit("username", "bea", "password", password).submit().told()
	}
	got := signIn("&login_hint=bea@uni.example")
	w.want("over SAML", []any{got["email"], got["group"], got[claims.DisplayName], got["sub"]}, []any{"[bea@uni.example]", "[uni-physics]", "[Béa <Ito> & Co]", signIn("&whr=urn:uni")["sub"]})
	if legacy := signIn("&whr=legacy"); legacy.one(claims.Provider) != "legacy" || legacy.one("sub") == got.one("sub") || legacy["group"] != nil {
		t.Errorf("over WS-Federation: %v", legacy)
	}

	// Only a real browser withholds cookies from another site's POST, and confines a form's redirects.
	b := browser.Start(t)
	b.Open(w.URL+"/adfs/account", "The University")
	b.Shot("providers")
	b.Phone()
	b.Await("Its name", browser.Click("#provider-search"))
	b.Await("urn:uni", browser.Type("#searchInput", "UNI\r"))
	b.Shot("search")
	b.Open(w.URL+"/adfs/account", "The University")
	b.Await("Enter your username", browser.Type("#userNameInput", "bea@uni.example\r"))
	b.Await("signed in as bea@uni.example", browser.Type("#username", "bea"), browser.Type("#password", password+"\r"))

	// That the provider asks for a password even when Hansa does not insist shows that its session has gone.
	own := "http://" + at + "/module.php/core/authenticate.php?as=people"
	for provider, signOut := range map[string]string{
		"uni":    "/saml2/idp/SingleLogoutService.php?ReturnTo=" + url.QueryEscape(w.URL+"/adfs/account"),
		"legacy": "/module.php/adfs/idp/prp.php?wa=wsignout1.0&wreply=" + url.QueryEscape(w.URL+"/adfs/account"),
	} {
		b := browser.Start(t)
		signIn := func() {
			b.Open(w.URL+"/adfs/account?provider="+provider, "Enter your username")
			b.Await("You are signed in as", browser.Type("#username", "bea"), browser.Type("#password", password+"\r"))
		}
		signIn()
		b.Open(own, "bea@uni.example")
		b.Open(w.URL+"/adfs/ls/?wa=wsignout1.0", "You can close this tab")
		b.Shot("signed-out")
		b.Open(own, "Enter your username")
		signIn()
		b.Open("http://"+at+signOut, "User name or mail address")
	}
}

func TestSignInAtAnOpenIDProvider(t *testing.T) {
	t.Parallel()
	w := prepare(t)
	at := w.address()
	w.check(w.Write("people.json", `{"bea": {"email": "bea@op.example", "name": "Bea", "groups": ["physics", "admins"]}, "cy": {"groups": "physics"}, "dee": {}}`))
	node := w.command("node", w.fill("oidc-provider.cjs", "@AT@", at))
	node.Env = append(node.Env, "NODE_EXTRA_CA_CERTS="+w.CAFile)
	w.serve(at, node)
	w.start(`
providers: [{name: op, type: oidc, url: "http://` + at + `", client_id: hansa, secret_file: secret, parameters: {prompt: consent}, domains: op.example, groups: physics}]
parties: [{name: wiki, type: saml, identifier: wiki, reply: "https://wiki.example/", allow: physics, attributes: [email, name]}]`)
	wiki := w.URL + "/adfs/ls/idpinitiatedsignon?loginToRp=wiki"
	signIn := func(name string) *tab {
		return w.open(wiki+"&whr=op").submit("login", name, "password", password).submit().says("SAMLResponse")
	}
	bea, cy := signIn("bea"), signIn("cy")
	if token, _ := base64.StdEncoding.DecodeString(bea.Fields.Get("SAMLResponse")); !bytes.Contains(token, []byte(">bea@op.example<")) || !bytes.Contains(token, []byte(">Bea<")) {
		t.Errorf("the wiki is told %s", token)
	}

	b := browser.Start(t)
	signInAsDee := func() {
		b.Open(w.URL+"/adfs/account?provider=op", "Sign-in")
		b.Await("Continue", browser.Type("[name=login]", "dee"), browser.Type("[name=password]", password+"\r"))
		browser.Eval[int](b, "setTimeout(() => document.forms[0].submit())")
		b.Await("You are signed in as")
	}
	signInAsDee()
	b.Open(w.URL+"/adfs/ls/?wa=wsignout1.0", "Do you want to sign-out")
	b.Await("You can close this tab", browser.Click("[name=logout]"))
	signInAsDee()
	b.Open("http://"+at+"/session/end", "Do you want to sign-out")
	b.Await("was successful", browser.Click("[name=logout]"))
	b.Open(w.URL+"/adfs/account", "User name or mail address")
	bea.open(wiki).says("SAMLResponse")

	if testing.Short() {
		return
	}
	w.check(w.Write("people.json", `{"cy": {"groups": []}}`))
	time.Sleep(2*time.Minute + time.Second)
	bea.open(wiki).says("loginForm")
	cy.open(wiki).says("do not let")
}

func TestSignInAtAnotherHansa(t *testing.T) {
	t.Parallel()
	w, home := prepare(t), prepare(t)
	home.moveTo("127.0.0.1")
	home.start(`clients: [{id: host, secret_sha256: ` + secret.Hash(password) + `, redirect: "` + w.URL + `/adfs/ls/oidc/partner", front_logout: "` + w.URL + `/adfs/ls/oidc/partner/logout",
  offline: true, attributes: [email, groups]}]
parties: [{name: host, type: wsfed, identifier: "` + w.entity() + `", reply: "` + w.URL + `/adfs/ls/"}]`)
	w.check(w.Write("trusts/home.xml", home.open(home.URL+idp.MetadataPath).Body))
	w.check(w.Write("cert.pem", w.run("cat", w.CAFile, home.CAFile)))
	w.start(app + `providers: [{name: partner, type: oidc, url: "` + home.URL + `/adfs", client_id: host, secret_file: secret, domains: example.org, groups: {analysts: visitors}},
  {name: legacy, type: wsfed, metadata: home.xml}]`)
	var err error
	w.HTTP, err = network.Loopback(w.CAFile)
	w.check(err)
	got := w.open(w.authorize("&whr=partner")).submit().told()
	w.want("the partner's person", []any{got["email"], got["group"], got[claims.Provider]}, "[[ana@example.org] [visitors] [partner]]")

	// The partner is another site, so a browser sends the session's cookie to neither of its frames.
	// OpenID's sid does without any, and WS-Federation needs third-party cookies to be allowed.
	for provider, blocking := range map[string]string{"partner": "1", "legacy": "0"} {
		profile, err := os.MkdirTemp("", "hansa-profile") //nolint:usetesting // Chromium may still be writing there when the test ends
		t.Cleanup(func() { _ = os.RemoveAll(profile) })
		w.check(err, os.Mkdir(profile+"/Default", 0o700), os.WriteFile(profile+"/Default/Preferences", []byte(`{"profile": {"cookie_controls_mode": `+blocking+`}}`), 0o600))
		b := browser.Start(t, chromedp.UserDataDir(profile))
		b.Open(w.URL+"/adfs/account?provider="+provider, "Password")
		b.Await("You are signed in as", browser.SignIn(idp.User, idp.Password))
		b.Open(home.URL+"/adfs/ls/?wa=wsignout1.0", "You can close this tab")
		b.Open(w.URL+"/adfs/account", "User name or mail address")
	}
}
