package sts_test

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"hansa/sts/claims"
	"hansa/sts/ststest"
)

func (r rig) entity() string { return r.Nodes[0].Pipeline.Entity }

// carry has another server's tab make the request that this one has been sent off with.
func (b *tab) carry(to *tab) *tab {
	b.t.Helper()
	req := b.onward(to.URL)
	return to.do(req.Method, req.URL.String(), req.PostForm.Encode())
}

// trusting sets up a second server, home, whose ana may sign in here over a protocol.
func (r rig) trusting(protocol, provider, more string) (home rig) {
	home = rig{ststest.New(r.t), r.t}
	home.setAttribute("mail", "ana@partner.example")
	if protocol == "oidc" {
		home.configure(`clients: [{id: host, redirect: "` + r.URL + `/adfs/ls/oidc/partner", offline: true, attributes: [email, groups]}]`)
		provider += `, client_id: host, url: "` + home.URL + `/adfs"`
	}
	described := home.newTab().open(home.URL + metadataPath).body
	if protocol != "oidc" {
		provider += `, metadata: home.xml`
	}
	r.configure(`providers: [{name: partner, type: `+protocol+`, domains: partner.example, groups: {analysts: visitors}`+provider+"}]\n"+more, "home.xml", described)
	if protocol != "oidc" { // SAML's metadata has a key for encryption, and WS-Federation is given none
		party := map[string]string{"saml": `metadata: host.xml`, "wsfed": `identifier: "` + r.entity() + `", reply: "` + r.URL + `/adfs/ls/"`}[protocol]
		home.configure(`parties: [{name: host, type: `+protocol+`, attributes: [email, groups], `+party+`}]`, "host.xml", r.newTab().open(r.URL+metadataPath).body)
	}
	return home
}

// viaHome signs the command line in as home's ana, and returns the tab here and the tokens.
func (r rig) viaHome(home rig) (*tab, reply) {
	r.t.Helper()
	here, there := r.newTab(), home.newTab()
	here.open(r.authorizeURL()).submit("UserName", "Ana@Partner.example").carry(there).signIn().carry(here).wantForm("continueForm").submit()
	return here, r.want("", r.exchange(here.sentBack("code")))
}

func TestAnyProtocolInBecomesAnyProtocolOut(t *testing.T) {
	for _, protocol := range []string{"oidc", "saml", "wsfed"} {
		t.Run(protocol, func(t *testing.T) {
			each(t, func(t *testing.T, r rig) {
				home := r.trusting(protocol, "", `parties:
  - {name: wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs", allow: visitors, attributes: [email, groups, username]}
  - {name: staff, type: wsfed, identifier: "urn:staff", reply: "https://staff.example/", allow: [staff, analysts]}
  - {name: own, type: wsfed, identifier: "urn:own", reply: "https://own.example/", providers: local}`)
				many := []string{"analysts", "staff"}
				for i := range 998 {
					many = append(many, fmt.Sprint("group ", i))
				}
				check(t, home.Accounts.SetGroups(t.Context(), ststest.User, many))
				here, tokens := r.viaHome(home)
				got := r.claims(tokens.Access)
				if got["sub"] == r.Account.Subject || got["idp"] != "partner" || got["preferred_username"] != "ana@partner.example" || !reflect.DeepEqual(got["groups"], []any{"visitors"}) {
					t.Errorf("the broker is told %v", got)
				}
				wiki := r.provider("wiki")
				request := r.request(wiki)
				told := attributes(here.open(r.redirect(wiki, request)).accepted(wiki, request))
				if want := (map[string][]string{claims.Email: {"ana@partner.example"}, claims.Group: {"visitors"}, claims.AccountName: {"ana@partner.example"}}); !reflect.DeepEqual(told, want) {
					t.Errorf("the wiki is told %v", told)
				}
				here.open(r.passiveURL("wtrealm", "urn:staff")).wantRefusal("do not let")
				here.open(r.passiveURL("wtrealm", "urn:own")).wantRefusal("does not take people from the provider partner")

				home.setAttribute("mail", "boss@example.org")
				_, again := r.viaHome(home)
				if now := r.claims(again.Access); now["sub"] != got["sub"] || !strings.HasSuffix(now["preferred_username"].(string), "@partner") {
					t.Errorf("with an address in another's domain, the broker is told %v", now)
				}

				grant := r.want("", r.grant(again.Access)).Access
				check(t, r.Nodes[0].SetDisabled(t.Context(), got["sub"].(string), true))
				check(t, r.Nodes[0].SetDisabled(t.Context(), got["sub"].(string), false))
				r.want("invalid_grant", r.refresh(again.Refresh))
				r.want("invalid_grant", r.redeem(grant))
				r.viaHome(home)
			})
		})
	}
}

func TestAProviderThatCanBeAskedIsAsked(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		home := r.trusting("oidc", "", "")
		_, tokens := r.viaHome(home)
		grant := r.want("", r.grant(tokens.Access)).Access
		pass := func(d time.Duration) { r.Advance(d); home.Advance(d) }
		check(t, home.Accounts.SetGroups(t.Context(), ststest.User, nil))
		pass(4 * time.Minute)
		if won := race(func() reply { return r.redeem(grant) }); len(won) != 8 || len(r.claims(won[0].Access)["groups"].([]any)) != 0 {
			t.Fatalf("after leaving the group, %d of 8 got a token: %v", len(won), won)
		}

		home.Down.Store(true)
		pass(3 * time.Minute)
		r.want("", r.redeem(grant))
		pass(time.Minute)
		if answer := r.want("server_error", r.redeem(grant)); !strings.Contains(answer.Description, "partner cannot be reached") {
			t.Errorf("during an outage: %s", answer.Description)
		}
		r.newTab().open(r.authorizeURL()).signIn().onward(callback)
		home.Down.Store(false)
		r.want("", r.redeem(grant))

		check(t, home.Accounts.SetDisabled(t.Context(), ststest.User, true))
		pass(2 * time.Minute)
		r.want("invalid_grant", r.redeem(grant))
		check(t, home.Accounts.SetDisabled(t.Context(), ststest.User, false))
		r.viaHome(home)
		r.want("invalid_grant", r.redeem(grant))
		r.want("invalid_grant", r.refresh(tokens.Refresh))
	})
}

func TestAProviderThatCannotBeAskedIsTrustedForATime(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		_, tokens := r.viaHome(r.trusting("saml", ", trust_for: 2h", ""))
		grant := r.want("", r.grant(tokens.Access)).Access
		r.Advance(119 * time.Minute)
		r.want("", r.redeem(grant))
		r.Advance(2 * time.Minute)
		r.want("invalid_grant", r.redeem(grant))
		r.want("invalid_grant", r.refresh(tokens.Refresh))
	})
}

func TestATripEndsInTheBrowserThatBeganIt(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		home := r.trusting("oidc", ", sign_out: false", "")
		begin := func(b *tab) *tab { return b.open(r.authorizeURL("whr", "partner")).carry(home.newTab()).signIn() }
		begin(r.newTab()).carry(r.newTab().open(r.authorizeURL())).wantRefusal("another browser")

		here := r.newTab()
		there := begin(here)
		there.carry(here).wantForm("continueForm")
		there.carry(here).wantRefusal("already used")
		here.open(r.authorizeURL("whr", "partner"))

		// After a sign-out here, the session at home is not enough.
		here.submit("SignOut", "yes").carry(there).wantForm("loginForm")

		here = r.newTab()
		answer, err := url.Parse(begin(here).reply.Get("Location"))
		check(t, err)
		here.open(r.URL + "/adfs/ls/oidc/other?" + answer.RawQuery).wantRefusal("is not from partner")
		if here.open(r.authorizeURL()).submit("UserName", "ana@partner.example", "Password", "a secret"); strings.Contains(here.reply.Get("Location"), "secret") || here.status != http.StatusSeeOther {
			t.Errorf("a typed password led to %d %s", here.status, here.reply.Get("Location"))
		}
	})
}

func TestAProvidersSecondFactorCountsOnlyIfTheOperatorSaysSo(t *testing.T) {
	for _, protocol := range []string{"oidc", "saml", "wsfed"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			const demand = "identity: {second_factor_for: everyone}"
			r := rig{ststest.New(t), t}
			home := r.trusting(protocol, `, trust_second_factor: "`+claims.MultiFactor+`"`, demand)
			here, there := r.newTab(), home.newTab()
			here.open(r.authorizeURL("whr", "partner")).carry(there).signIn().carry(here).carry(there).enrolApp()
			there.submit().carry(here).wantForm("continueForm").submit()
			r.want("", r.exchange(here.sentBack("code")))

			home = r.trusting(protocol, "", demand)
			here, there = r.newTab(), home.newTab()
			there.open(home.URL+"/adfs/account").signIn().submit("Add", "yes").enrolApp()
			here.open(r.authorizeURL("whr", "partner")).carry(there)
			if there.form() == "continueForm" {
				there.submit()
			}
			there.carry(here).wantForm("enrolForm")
		})
	}
}
