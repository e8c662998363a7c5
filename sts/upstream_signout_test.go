package sts_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"hansa/sts/ststest"
)

const staff = `parties: [{name: staff, type: wsfed, identifier: "urn:staff", reply: "https://staff.example/"}]`

// atBoth signs one browser in here by way of home, and returns its tab at each.
func (r rig) atBoth(home rig) (here, there *tab) {
	r.t.Helper()
	here, there = r.newTab(), home.newTab()
	here.open(r.passiveURL("wtrealm", "urn:staff", "whr", "partner")).carry(there).signIn().carry(here).onward("https://staff.example")
	return here, there
}

func (b *tab) frame() string { return b.find(`<iframe[^>]* src="([^"]*)"`) }

func (b *tab) goOn() *tab { return b.open(b.URL + b.find(`id="continueLink" href="([^"]*)"`)) }

func (b *tab) wantSession(want bool) {
	b.t.Helper()
	if got := b.open(b.URL+"/adfs/account").form() == "accountForm"; got != want {
		b.t.Errorf("signed in at %s: %v, want %v", b.URL, got, want)
	}
}

func TestASignOutGoesOnToTheProvider(t *testing.T) {
	for _, protocol := range []string{"oidc", "saml", "wsfed"} {
		t.Run(protocol, func(t *testing.T) {
			each(t, func(t *testing.T, r rig) {
				here, there := r.atBoth(r.trusting(protocol, "", staff))
				if here.open(r.passiveURL("wa", "wsignout1.0", "wreply", "https://staff.example/bye")); !strings.HasPrefix(here.frame(), "https://staff.example/") {
					t.Errorf("the application is not told: %q", here.frame())
				}
				if here.goOn().carry(there); there.frame() != "" {
					there.goOn()
				}
				there.carry(here).onward("https://staff.example/bye")
				here.wantSession(false)
				there.wantSession(false)

				here, there = r.atBoth(r.trusting(protocol, ", sign_out: false", staff))
				here.open(r.passiveURL("wa", "wsignout1.0", "wreply", "https://staff.example/bye")).goOn().onward("https://staff.example/bye")
				there.wantSession(true)
			})
		})
	}
}

func TestAProvidersSignOutEndsTheSessionHere(t *testing.T) {
	for _, way := range []string{"saml", "wsfed", "front_logout", "back_logout"} {
		t.Run(way, func(t *testing.T) {
			each(t, func(t *testing.T, r rig) {
				var home rig
				if strings.HasSuffix(way, "_logout") {
					home = r.trusting("oidc", "", staff)
					home.configure(`clients: [{id: host, redirect: "` + r.URL + `/adfs/ls/oidc/partner", ` + way + `: "` + r.URL + `/adfs/ls/oidc/partner/logout"}]`)
				} else {
					home = r.trusting(way, "", staff)
				}
				here, there := r.atBoth(home)
				other, _ := r.atBoth(home)
				there.open(home.passiveURL("wa", "wsignout1.0"))
				framed := r.newTab() // as from another site's frame
				switch way {
				case "saml":
					unsigned, _, _ := strings.Cut(there.reply.Get("Location"), "&SigAlg")
					here.open(unsigned).wantRefusal("must sign its logout")
					if there.carry(here).goOn().carry(there); !strings.Contains(there.body, "You can close this tab") {
						t.Errorf("the provider ends with %q", there.find(`Text"[^>]*>([^<]*)`))
					}
				case "wsfed":
					address, err := url.Parse(r.URL)
					check(t, err)
					for _, cookie := range here.hc.Jar.Cookies(address) {
						if strings.HasSuffix(cookie.Name, "hansa-framed") {
							framed.hc.Jar.SetCookies(address, []*http.Cookie{cookie})
						}
					}
					fallthrough
				case "front_logout":
					if framed.open(there.frame()); !strings.HasPrefix(framed.frame(), "https://staff.example/") || framed.reply.Get("X-Frame-Options") != "" {
						t.Errorf("the frame gives %d %v and tells %q", framed.status, framed.reply, framed.frame())
					}
					if framed.goOn(); framed.status != http.StatusOK {
						t.Errorf("the sign-out goes back to %q", framed.reply.Get("Location"))
					}
				default:
					framed.do(http.MethodPost, r.URL+"/adfs/ls/oidc/partner/logout", "logout_token=a.b.c")
					if framed.status != http.StatusBadRequest || !strings.Contains(framed.body, "not valid") {
						t.Errorf("a token that is none gives %d %s", framed.status, framed.body)
					}
				}
				here.wantSession(false)
				other.wantSession(true)
			})
		})
	}
}

// Some providers end a refresh token with their browser session, and refuse it in the same words as a leaver's.
func TestTheEndOfAProvidersSessionCancelsNoJob(t *testing.T) {
	each(t, func(t *testing.T, r rig) {
		begin := func(settings string) (home rig, here, there *tab, tokens reply, grant string) {
			home = r.trusting("oidc", settings, staff)
			home.configure(`clients: [{id: host, redirect: "` + r.URL + `/adfs/ls/oidc/partner", attributes: email}]`)
			home.Advance(time.Until(r.Now()))
			here, there = r.atBoth(home)
			tokens = r.want("", r.exchange(here.open(r.authorizeURL()).submit().sentBack("code")))
			return home, here, there, tokens, r.want("", r.grant(tokens.Access)).Access
		}
		_, here, there, tokens, grant := begin(", scopes: email, trust_for: 1h")
		here.open(r.passiveURL("wa", "wsignout1.0")).goOn().carry(there).carry(here)
		r.Advance(3 * time.Minute)
		r.want("", r.redeem(grant))
		r.want("invalid_grant", r.refresh(tokens.Refresh))
		r.Advance(time.Hour)
		r.want("invalid_grant", r.redeem(grant))

		paused := func(home rig, tokens reply, grant string) {
			t.Helper()
			r.Advance(2 * time.Minute)
			home.Advance(2 * time.Minute)
			if answer := r.want("server_error", r.redeem(grant)); !strings.Contains(answer.Description, "must sign in at partner again") {
				t.Errorf("the job is told: %s", answer.Description)
			}
			r.want("invalid_grant", r.refresh(tokens.Refresh))
			r.atBoth(home)
			r.want("", r.redeem(grant))
		}
		home, _, _, tokens, grant := begin(", scopes: email")
		check(t, home.Accounts.SignOut(t.Context(), ststest.User))
		paused(home, tokens, grant)

		home, here, there, tokens, grant = begin("") // which grants offline_access, and does not keep to it
		here.open(r.passiveURL("wa", "wsignout1.0")).goOn().carry(there).carry(here)
		paused(home, tokens, grant)
	})
}
