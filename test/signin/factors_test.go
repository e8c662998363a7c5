//go:build lab && linux

package signin

import (
	"strings"
	"testing"
	"time"

	"github.com/pquerna/otp/totp"

	"hansa/test/idp"
	"hansa/test/lab/browser"
)

const logo = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 40" width="40" height="40"><circle cx="20" cy="20" r="18" fill="#1b7f6b"/><path d="M20 8l8 22-8-6-8 6z" fill="#fff"/></svg>`

func TestSignInThroughTheProxyWithSecondFactors(t *testing.T) {
	t.Parallel()
	w := prepare(t)
	w.check(w.Write("trusts/logo.svg", logo))
	w.start(`identity: {intranet: 127.0.0.0/8, second_factor_for: outside, title: Northern Research, logo: logo.svg, help: "mailto:help@example.org"}
parties: [{name: wiki, title: The wiki, type: saml, identifier: wiki, reply: "https://wiki.example/"}]`)
	dmz, outside := w.dmz()
	w.open(w.URL + "/adfs/ls/idpinitiatedsignon?loginToRp=wiki").submit().says("SAMLResponse")

	// The wiki's address does not resolve, so reaching it shows as the browser's own error page.
	const reached = "wiki.example"
	wiki, account, signIn := w.URL+"/adfs/ls/idpinitiatedsignon?loginToRp=wiki", w.URL+"/adfs/account", browser.SignIn(idp.User, idp.Password)
	b := browser.Start(t, browser.Detour(w.host, dmz))
	b.AddAuthenticator()
	step := func(name, text string, actions ...browser.Action) {
		t.Helper()
		b.Await(text, actions...)
		b.Shot(name)
	}
	again := func() {
		t.Helper()
		b.Open(w.URL+"/adfs/ls/?wa=wsignout1.0", "signed out")
		b.Open(wiki, "User name")
		b.Await("Confirm that it is you", signIn)
	}
	b.Open(wiki, "Northern Research")
	b.Shot("sign-in")
	step("no-factor", "no second factor yet", signIn)
	code := w.operate("users", "reset-factors", idp.User)
	again()
	b.Shot("administrator's-code")
	step("enrol", "Set up a second factor", browser.Type("#verificationCodeInput", strings.TrimSpace(code)+"\r"))
	step("recovery-codes", "Save your recovery codes", browser.Click("#passkeyButton"))
	recovery := browser.Eval[string](b, `document.querySelector("#recoveryCodes li").textContent`)
	b.Await(reached, browser.Click("#continueButton"))
	again()
	b.Shot("passkey")
	b.Await(reached, browser.Click("#passkeyButton"))

	b.Phone()
	b.Open(account, "Passkey from Chrome on Linux")
	b.Await("Set up a second factor", browser.Click("#addButton"))
	step("enrol-phone", "already has a passkey", browser.Click("#passkeyButton"))
	key := strings.ReplaceAll(browser.Eval[string](b, `appKey.textContent`), " ", "")
	appCode := func(ahead time.Duration) browser.Action {
		code, err := totp.GenerateCode(key, time.Now().Add(ahead))
		w.check(err)
		return browser.Type("input[name=VerificationCode]", code+"\r")
	}
	step("account-phone", "Authenticator app", appCode(0))
	b.Dark()
	again()
	step("wrong-code-dark", "That code is wrong", browser.Type("#verificationCodeInput", "000\r"))
	b.Await(reached, appCode(30*time.Second))
	b.Open(w.URL+"/adfs/ls/idpinitiatedsignon", "The wiki")
	b.Shot("applications-dark")

	// A browser without script gets in with a code.
	outside.open(wiki).submit().says("factorForm").submit("VerificationCode", recovery).says("SAMLResponse")
}
