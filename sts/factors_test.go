package sts_test

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pquerna/otp/totp"

	"hansa/sts/claims"
	"hansa/sts/secret"
	"hansa/sts/ststest"
)

func (r rig) appCode(key string) string {
	code, err := totp.GenerateCode(key, r.Now())
	check(r.t, err)
	return code
}

// enrolApp stops at the recovery codes, and returns the app's key.
func (b *tab) enrolApp() string {
	b.t.Helper()
	key := strings.ReplaceAll(b.wantForm("enrolForm").find(`id="appKey"[^>]*>([^<]*)`), " ", "")
	b.submit("VerificationCode", b.appCode(key)).wantForm("recoveryForm")
	return key
}

// outside has a tab come from the internet, and otherwise it is on the intranet 127.0.0.0/8.
func (b *tab) outside() *tab {
	b.header.Set("X-Forwarded-For", "192.0.2.1")
	return b
}

func TestAppsAndRecoveryCodesWorkOnce(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`identity: {second_factor_for: "group:Analysts"}`)
		signIn := func() *tab { return r.newTab().open(r.authorizeURL("scope", "openid")).signIn() }
		early, b := signIn(), signIn().submit("VerificationCode", "12345").wantError(http.StatusOK, "wrong")
		key := b.enrolApp()
		recovery := b.find(`<li>([^<]*)`)
		if id := r.claims(r.want("", r.exchange(b.submit().sentBack("code"))).ID); !reflect.DeepEqual(id["amr"], []any{"pwd", "mfa"}) {
			t.Errorf("the ID token has %v", id)
		}
		if dump := r.dump("sts_factors"); strings.Contains(dump, key) || strings.Contains(strings.ToLower(dump), recovery[:9]) {
			t.Error("the database holds a factor in the clear")
		}
		// A page from before cannot add a second app with the password alone.
		early.submit("VerificationCode", r.appCode(strings.ReplaceAll(early.find(`id="appKey"[^>]*>([^<]*)`), " ", ""))).wantRefusal("second factor that you have")

		r.Advance(time.Minute)
		code := r.appCode(key)
		signIn().wantForm("factorForm").submit("OathCode", code[:3]+" "+code[3:]).onward(callback)
		signIn().submit("VerificationCode", code).wantError(http.StatusOK, "already used")
		signIn().submit("VerificationCode", strings.ToUpper(recovery)).onward(callback)
		b = signIn()
		for range 5 {
			b.submit("VerificationCode", recovery).wantError(http.StatusOK, "already used")
		}
		r.Advance(time.Minute)
		b.submit("VerificationCode", r.appCode(key)).wantError(http.StatusTooManyRequests, "Too many")
		r.Advance(15 * time.Minute)
		tokens := r.want("", r.exchange(b.submit("VerificationCode", r.appCode(key)).sentBack("code")))

		reset, err := r.Nodes[0].ResetFactors(t.Context(), "ANA")
		check(t, err)
		r.want("invalid_grant", r.refresh(tokens.Refresh))
		r.Advance(time.Minute)
		b = signIn().wantForm("factorForm").submit("VerificationCode", r.appCode(key)).wantError(http.StatusOK, "wrong")
		b.submit("VerificationCode", reset).enrolApp()
	})
}

func TestPatientGuessingAtCodesEnds(t *testing.T) {
	t.Parallel()
	r := rig{ststest.New(t), t}
	r.configure(`identity: {second_factor_for: everyone}`)
	b := r.newTab().open(r.authorizeURL()).signIn()
	key, recovery := b.enrolApp(), b.find(`<li>([^<]*)`)
	b = r.newTab().open(r.authorizeURL()).signIn()
	for range 20 {
		b.open(r.authorizeURL())
		for range 5 {
			b.submit("VerificationCode", "wrong!x").wantError(http.StatusOK, "wrong") // six characters, and never a code
		}
		r.Advance(16 * time.Minute)
	}
	b.submit("VerificationCode", r.appCode(key)).wantError(http.StatusOK, "guessed at your app's codes")
	b.submit("VerificationCode", recovery).onward(callback)
}

func TestNoGrantIsAWayAroundASecondFactor(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.Config.BehindProxy = true
		const parties = `
clients:
  - {id: shop, redirect: "https://shop.example/cb", secret_sha256: SHOP}
  - {id: "https://orders.example", secret_sha256: ORDERS}
parties:
  - {name: orders, type: oauth, identifier: "https://orders.example", clients: shop}
  - {name: pay, type: oauth, identifier: "urn:pay", clients: [shop, "https://orders.example"], second_factor_for: outside}
  - {name: legacy, type: oauth, identifier: "urn:legacy", clients: shop, passwords: true, second_factor_for: everyone}`
		configure := func(identity string, files ...string) {
			r.configure("identity: {intranet: 127.0.0.0/8"+identity+"}"+strings.NewReplacer("SHOP", secret.Hash(shopSecret), "ORDERS", secret.Hash("orders")).Replace(parties), files...)
		}
		refused := func(answer reply) {
			t.Helper()
			if r.want("invalid_grant", answer); !strings.Contains(answer.Description, "needs a second factor") {
				t.Errorf("refused for another reason: %s", answer.Description)
			}
		}
		configure("")
		refused(r.asShop("token", "grant_type", "password", "username", ststest.User, "password", ststest.Password, "resource", "urn:legacy"))

		// The applications are on the intranet, and the person is not.
		b := r.newTab().outside().open(r.shopURL("resource", "https://orders.example")).signIn()
		tokens := r.want("", r.shopExchange(b.sentBack("code")))
		refused(r.asShop("token", "grant_type", "refresh_token", "refresh_token", tokens.Refresh, "resource", "urn:pay"))
		refused(r.asOrders("token", "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer", "requested_token_use", "on_behalf_of", "assertion", tokens.Access, "resource", "urn:pay"))
		if got := b.open(r.shopURL("resource", "urn:pay", "prompt", "none")).sentBack("error"); got != "interaction_required" {
			t.Errorf("a silent request got %q", got)
		}
		b.open(r.shopURL("resource", "urn:pay")).wantRefusal("no second factor yet")
		r.want("", r.shopExchange(r.newTab().open(r.shopURL("resource", "urn:pay")).signIn().sentBack("code")))

		// A laptop signs in on the intranet, leaves, and submits a job to a site that needs a factor from outside.
		configure(", second_factor: site.rules", "site.rules", `EXISTS([Type == "`+claims.RelyingParty+`", Value == "`+ststest.Site+`"]) && EXISTS([Type == "`+claims.Inside+`", Value == "false"])
			=> issue(Type = "`+claims.AuthMethod+`", Value = "`+claims.MultiFactor+`");`)
		laptop := r.SignIn(t)
		r.want("", r.redeem(r.want("", r.grant(laptop.AccessToken)).Access))
		away := r.newTab().outside().do(http.MethodPost, r.URL+"/adfs/oauth2/token", fields("client_id", "hansa-cli", "grant_type", "refresh_token", "refresh_token", laptop.RefreshToken).Encode())
		refused(r.redeem(r.want("", r.grant(away.json()["access_token"].(string))).Access))

		// A device outside is approved from a browser inside.
		started := r.newTab().outside().do(http.MethodPost, r.URL+"/adfs/oauth2/devicecode", fields("client_id", "hansa-cli", "resource", "urn:hansa:broker").Encode()).json()
		b = r.newTab().open(started["verification_uri_complete"].(string)).signIn().wantForm("enrolForm").submit("Decision", "approve")
		r.want("authorization_pending", r.poll(reply{DeviceCode: started["device_code"].(string)}))
		b.enrolApp()
		b.submit().wantForm("approveForm").submit("Decision", "approve")
		r.want("", r.redeem(r.want("", r.grant(r.want("", r.poll(reply{DeviceCode: started["device_code"].(string)})).Access)).Access))
	})
}

func TestPeopleEndTheirOwnSessionsOneAtATime(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`identity: {second_factor_for: new-device}`)
		const account = "/adfs/account"
		desk, phone := r.newTab(), r.newTab()
		phone.header.Set("User-Agent", "Mozilla/5.0 (iPhone) Safari/605")
		key := desk.open(r.authorizeURL()).signIn().enrolApp()
		first := r.want("", r.exchange(desk.submit().sentBack("code")))
		r.Advance(time.Minute)
		second := r.want("", r.exchange(desk.open(r.authorizeURL()).submit("SignOut", "yes").signIn().sentBack("code")))
		phone.open(r.authorizeURL()).signIn().wantForm("factorForm").submit("VerificationCode", r.appCode(key)).onward(callback)

		r.Advance(time.Minute)
		desk.open(r.URL+account).wantForm("factorForm").submit("VerificationCode", r.appCode(key)).wantForm("accountForm")
		if !strings.Contains(desk.body, "Safari on iPhone") || strings.Count(desk.body, `name="EndSignIn"`) != 2 {
			t.Fatalf("the account page: %s", desk.body)
		}
		theirs, newest := desk.find(`name="EndSession" value="([^"]*)"`), desk.find(`name="EndSignIn" value="([^"]*)"`)
		_, err := r.Accounts.Add(t.Context(), "bob", ststest.Password, nil)
		check(t, err)
		r.newTab().open(r.URL+account).submit("UserName", "bob", "Password", ststest.Password).submit("EndSession", theirs).submit("EndSignIn", newest)
		phone.open(r.authorizeURL()).wantForm("continueForm")
		second = r.want("", r.refresh(second.Refresh))

		desk.submit("EndSession", theirs).submit("EndSignIn", newest).wantForm("accountForm")
		phone.open(r.authorizeURL()).signIn().wantForm("factorForm")
		r.want("invalid_grant", r.refresh(second.Refresh))
		r.want("", r.refresh(first.Refresh))
	})
}
