package sts_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"hansa/sts/claims"
	"hansa/sts/secret"
	"hansa/sts/ststest"
)

var shopAndAPIs = `
clients:
  - {id: shop, redirect: "https://shop.example/cb", secret_sha256: ` + secret.Hash(shopSecret) + `, hybrid: true, allow: staff, attributes: [email, groups]}
  - {id: "https://orders.example", secret_sha256: ` + secret.Hash("orders") + `}
parties:
  - {name: orders, type: oauth, identifier: "https://orders.example", scopes: {shop: [read, write]}, attributes: email}
  - {name: stock, type: oauth, identifier: "api://stock", scopes: {"https://orders.example": count}, allow: analysts}
  - {name: legacy, type: oauth, identifier: "urn:legacy", clients: shop, passwords: true}`

func (r rig) asOrders(endpoint string, pairs ...string) reply {
	return r.asShop(endpoint, append([]string{"client_id", "https://orders.example", "client_secret", "orders"}, pairs...)...)
}

func (b *tab) json() (body map[string]any) {
	b.t.Helper()
	check(b.t, json.Unmarshal([]byte(b.body), &body))
	return body
}

func (r rig) userinfo(token string) *tab {
	b := r.newTab()
	b.header.Set("Authorization", "Bearer "+token)
	return b.open(r.URL + "/adfs/userinfo")
}

func (r rig) isActive(client, shared, token string) bool {
	b := r.newTab()
	b.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(client)+":"+url.QueryEscape(shared))))
	active, answered := b.do(http.MethodPost, r.URL+"/adfs/oauth2/introspect", fields("token", token).Encode()).json()["active"].(bool)
	if !answered {
		r.t.Fatalf("introspection: %d %s", b.status, b.body)
	}
	return active
}

func TestAnApplicationLearnsWhatItsRulesSay(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(shopAndAPIs)
		r.setAttribute("mail", "ana@example.org")
		b := r.newTab().open(r.shopURL()).signIn()
		r.want("invalid_client", r.shopExchange(b.sentBack("code"), "client_secret", "a guess"))
		r.want("invalid_client", r.shopExchange(b.sentBack("code"), "client_secret", ""))
		r.want("invalid_grant", r.shopExchange(b.sentBack("code"), "code_verifier", verifier))
		tokens := r.want("", r.shopExchange(b.sentBack("code")))
		want := map[string]any{"sub": r.Account.Subject, "preferred_username": "ana", "unique_name": "ana", "email": "ana@example.org", "groups": []any{"analysts", "staff"}}
		if got := r.userinfo(tokens.Access).json(); !reflect.DeepEqual(got, want) || r.claims(tokens.ID)["email"] != want["email"] {
			t.Errorf("userinfo %v, ID token %v", got, r.claims(tokens.ID))
		}

		form := b.open(r.shopURL("response_type", "id_token code", "response_mode", "form_post", "nonce", "n")).onward("https://shop.example/cb").Form
		sum := sha256.Sum256([]byte(form.Get("code")))
		if id := r.claims(form.Get("id_token")); id["nonce"] != "n" || id["c_hash"] != base64.RawURLEncoding.EncodeToString(sum[:16]) || form.Get("state") != "s t&=" {
			t.Errorf("hybrid flow: %v", id)
		}
		r.want("", r.shopExchange(form.Get("code")))
		b.open(r.shopURL("response_type", "id_token", "nonce", "n")).onward("https://shop.example/cb#id_token=")
		b.open(r.shopURL("response_type", "id_token")).onward("https://shop.example/cb#error=invalid_request")
		b.open(r.shopURL("response_type", "id_token", "nonce", "n", "response_mode", "query")).onward("https://shop.example/cb#error=invalid_request")
		b.open(r.authorizeURL("response_type", "id_token", "nonce", "n")).onward(callback + "#error=unauthorized_client")

		forOrders := r.want("", r.asShop("token", "grant_type", "refresh_token", "refresh_token", tokens.Refresh, "resource", "https://orders.example"))
		for name, token := range map[string]string{"another party's token": forOrders.Access, "an ID token": tokens.ID, "nothing": ""} {
			if got := r.userinfo(token); got.status != http.StatusUnauthorized {
				t.Errorf("%s: %d %s", name, got.status, got.body)
			}
		}
		check(t, r.Accounts.SetGroups(t.Context(), ststest.User, nil))
		if b.open(r.shopURL()).sentBack("error") != "access_denied" || r.userinfo(tokens.Access).status != http.StatusUnauthorized {
			t.Error("someone whom the client's rules refuse is let in")
		}
		r.wantRecorded(b.sentBack("error_description"), "do not let ana in")
	})
}

func TestScopesExchangeAndIntrospection(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(shopAndAPIs)
		r.setAttribute("mail", "ana@example.org")
		b := r.newTab().open(r.shopURL("scope", "https://orders.example/read https://orders.example/admin api://stock/count openid")).signIn()
		tokens := r.want("", r.shopExchange(b.sentBack("code")))
		if got := r.claims(tokens.Access); got["aud"] != "https://orders.example" || got["scp"] != "openid read" || got["email"] != "ana@example.org" ||
			got["appid"] != "shop" || !strings.HasSuffix(got["iss"].(string), "/adfs/services/trust") || got["groups"] != nil {
			t.Errorf("claims %v", got)
		}
		service := r.want("", r.asShop("token", "grant_type", "client_credentials", "scope", "https://orders.example/.default")).Access
		if got := r.claims(service); got["scp"] != "read write" || got["sub"] != "shop" {
			t.Errorf("a service's claims %v", got)
		}
		r.want("invalid_target", r.asShop("token", "grant_type", "client_credentials", "scope", "api://stock/.default"))

		behalf := func(token string, more ...string) reply {
			return r.asOrders("token", append([]string{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer", "requested_token_use", "on_behalf_of",
				"assertion", token, "scope", "api://stock/count"}, more...)...)
		}
		for _, answer := range []reply{behalf(tokens.Access), r.asOrders("token", exchangeFields(tokens.Access, "requested_token_type", "", "audience", "api://stock", "scope", "count")...)} {
			if got := r.claims(r.want("", answer).Access); got["aud"] != "api://stock" || got["sub"] != r.Account.Subject || got["scp"] != "count" ||
				!reflect.DeepEqual(got["act"], map[string]any{"sub": "https://orders.example"}) {
				t.Errorf("delegated claims %v", got)
			}
		}
		forged := tokens.Access[:strings.LastIndex(tokens.Access, ".")] + service[strings.LastIndex(service, "."):]
		unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(tokens.Access, ".")[1] + "."
		forBroker := r.SignIn(t).AccessToken
		for _, token := range []string{forBroker, tokens.ID, forged, unsigned} {
			if r.want("invalid_grant", behalf(token)); r.isActive("https://orders.example", "orders", token) {
				t.Errorf("active: %s", token)
			}
		}
		r.want("invalid_grant", behalf(service))
		r.want("invalid_target", behalf(tokens.Access, "resource", "urn:hansa:broker"))
		r.want("invalid_client", r.post("introspect", fields("client_id", "hansa-cli", "token", forBroker)))

		if !r.isActive("https://orders.example", "orders", tokens.Access) || !r.isActive("https://orders.example", "orders", service) ||
			!r.isActive("shop", shopSecret, tokens.Refresh) || r.isActive("https://orders.example", "orders", tokens.Refresh) {
			t.Error("introspection is wrong before the revocation")
		}
		r.want("", r.asOrders("revoke", "token", tokens.Access)) // which is not its own to end
		r.want("", behalf(tokens.Access))
		r.want("", r.asShop("revoke", "token", tokens.Access))
		r.want("invalid_grant", behalf(tokens.Access))
		r.Advance(61 * time.Minute)
		if r.isActive("shop", shopSecret, tokens.Refresh) || r.isActive("https://orders.example", "orders", service) {
			t.Error("a revoked or expired token is active")
		}
	})
}

func TestABareIdentifierCanHaveADFSsPrefix(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(`
clients: [{id: shop, secret_sha256: ` + secret.Hash(shopSecret) + `}, {id: orders, secret_sha256: ` + secret.Hash("orders") + `}]
parties: [{name: orders, type: oauth, identifier: ["api://orders", orders], clients: shop, prefix_audience: true}]`)
		for resource, want := range map[string]string{"orders": "microsoft:identityserver:orders", "api://orders": "api://orders"} {
			token := r.want("", r.asShop("token", "grant_type", "client_credentials", "resource", resource)).Access
			if got := r.claims(token)["aud"]; got != want || !r.isActive("orders", "orders", token) {
				t.Errorf("the token for %s has the audience %s, or is not active", resource, got)
			}
		}
	})
}

func TestPasswordGrantIsOnlyForPartiesThatAsk(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		r.configure(shopAndAPIs)
		ask := func(more ...string) reply {
			return r.asShop("token", append([]string{"grant_type", "password", "username", ststest.User, "password", ststest.Password, "resource", "urn:legacy"}, more...)...)
		}
		r.want("invalid_grant", ask("password", "a guess"))
		r.want("unauthorized_client", ask("resource", "https://orders.example"))
		r.want("unauthorized_client", ask("resource", ""))
		r.want("unauthorized_client", ask("client_id", "hansa-cli", "client_secret", "", "resource", "urn:hansa:broker"))
		refresh := r.want("", ask()).Refresh
		r.want("invalid_target", r.asShop("token", "grant_type", "refresh_token", "refresh_token", refresh, "resource", "https://orders.example"))
		r.want("", r.asShop("token", "grant_type", "refresh_token", "refresh_token", refresh))
	})
}

func TestEveryStageOfRulesRuns(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		const issue = ` => issue(Type = "`
		r.configure(`
identity: {domain: CORP, intranet: 10.0.0.0/8, acceptance: accept.rules}
parties:
  - {name: a, type: wsfed, identifier: "urn:a", reply: "https://a.example/", rules: issue.rules, authorization: deny.rules, pairwise_ids: known.csv}
  - {name: b, type: wsfed, identifier: ["urn:b", "urn:b2"], reply: "https://b.example/", rules: issue.rules}
  - {name: c, type: wsfed, identifier: "urn:c", reply: "https://c.example/", rules: issue.rules, second_factor: mfa.rules}`,
			"accept.rules", `c:[Issuer == "AD AUTHORITY", Value != "staff"] => issue(claim = c);`+issue+claims.Inside+`", Value = "true");`,
			"deny.rules", issue+claims.Permit+`"); EXISTS([Value == "suspended"])`+issue+claims.Deny+`");`,
			"mfa.rules", `EXISTS([Type == "`+claims.Inside+`", Value == "false"])`+issue+claims.AuthMethod+`", Value = "`+claims.MultiFactor+`");`,
			"issue.rules", `c:[Type == "`+claims.Group+`"] => issue(claim = c); c:[Type == "`+claims.Inside+`"] => issue(claim = c);
				c:[Type == "`+claims.AccountName+`"] => issue(store = "_OpaqueIdStore", types = ("x/ppid"), query = "{0};{1};{2}", param = "ppid", param = c.Value, param = c.OriginalIssuer);`,
			"known.csv", "\ufeffAccount;ID\r\n\r\ncorp\\ANA;from-adfs=\r\n")
		b := r.newTab().open(r.passiveURL("wtrealm", "urn:a")).submit("UserName", `corp\ana`, "Password", ststest.Password)
		told := func(realm string) (values []string) {
			for _, value := range r.verified(b.open(r.passiveURL("wtrealm", realm)).onward("https://").Form.Get("wresult")).FindElements("//AttributeValue") {
				values = append(values, value.Text())
			}
			return values
		}
		if got := told("urn:a"); !reflect.DeepEqual(got, []string{"analysts", "false", "from-adfs="}) {
			t.Errorf("got %q", got)
		}
		b.open(r.passiveURL("wtrealm", "urn:c")).wantRefusal("no second factor yet")
		r.Config.BehindProxy = true
		pairwise := told("urn:b")[2]
		if len(pairwise) < 32 || told("urn:b2")[2] != pairwise {
			t.Errorf("a pairwise identifier %q differs between nodes or aliases", pairwise)
		}
		check(t, r.Accounts.SetGroups(t.Context(), ststest.User, []string{"suspended"}))
		b.open(r.passiveURL("wtrealm", "urn:a")).wantRefusal("do not let ana in")

		r.configure(`{identity: {domain: CORP, intranet: 10.0.0.0/8}, parties: [{name: c, type: wsfed, identifier: "urn:c", reply: "https://c.example/", name_id: pairwise, second_factor: mfa.rules}]}`,
			"mfa.rules", `EXISTS([Type == "`+claims.Inside+`", Value == "false"])`+issue+claims.AuthMethod+`", Value = "`+claims.MultiFactor+`");`)
		b.header.Set("X-Forwarded-For", "10.1.2.3")
		name := r.verified(b.open(r.passiveURL("wtrealm", "urn:c")).onward("https://c.example").Form.Get("wresult")).FindElement("//NameIdentifier").Text()
		if name == pairwise || name == r.Account.Subject {
			t.Errorf("two parties know a person as %s", name)
		}
	})
}
