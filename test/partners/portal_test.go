//go:build lab && linux

package partners

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"hansa/federation/partner"
	"hansa/test/idp"
	"hansa/test/lab/browser"
)

// The sites' data is parts of the Go distribution's sources.
const portalSettings = `
organisation: league
jurisdiction: eu
organisations: [{name: league, admins: {group: analysts}}]
projects: [{name: lexicon, submitters: {group: analysts}, budget: 50}]
sites:
  - {name: lubeck, cloud: directory, region: eu-central, jurisdiction: eu, stores: [{url: "site://lubeck/data/", export: {raw: [norway, uk]}}], prices: {egress: 0.09, compute: 0.004}}
  - name: bergen
    cloud: directory
    region: no-west
    jurisdiction: norway
    stores: [{url: "site://bergen/data/", export: {raw: [eu, uk]}}, {url: "site://bergen/results/", export: {raw: eu}}]
    prices: {egress: 0.05, compute: 0.002, storage: 0.02}
  - {name: london, cloud: directory, region: uk-south, jurisdiction: uk, stores: [{url: "site://london/data/", export: {raw: [eu, norway]}}], prices: {egress: 0.12, compute: 0.005}}
  - {name: bruges, cloud: directory, region: eu-west, jurisdiction: eu, stores: [{url: "site://bruges/data/", export: {raw: [uk, norway]}}], prices: {egress: 0.08, compute: 0.004}}
agreements:
  - {site: lubeck, who: {group: analysts}, allow: [read, run]}
  - {site: bergen, who: {group: analysts}, allow: [read, write, run]}
  - {site: london, who: {group: analysts}, allow: [read, run]}
  - {site: bruges, who: {group: analysts}, allow: [read, run]}
  - {site: bergen, who: {organisation: guild}, allow: run, until: 2099-12-31, lease: {share: 25%%, prices: {compute: 0.01}, quota: {usd: 200, compute: 20TB}}}
agents:
  - {site: lubeck, directories: {data: %[1]s/src/net}}
  - {site: bergen, directories: {data: %[1]s/src/crypto, results: results}}
  - {site: london, directories: {data: %[1]s/src/runtime}}
  - {site: bruges, directories: {data: %[1]s/src/cmd/compile}}
parties:
  - {name: wiki, title: Team wiki, type: saml, identifier: "https://wiki.example", reply: "https://wiki.example/acs", allow: staff, attributes: [email, groups], signing_certificate: cert.pem}
  - {name: payroll, title: Payroll, type: saml, identifier: "https://pay.example", reply: "https://pay.example/acs", allow: accountants}
  - {name: aws, title: AWS, type: saml, identifier: "urn:amazon:webservices", reply: "https://signin.aws.amazon.com/saml"}
  - {name: intranet, title: "Intranet <b>", type: wsfed, identifier: "https://intranet.example", wsfed_reply: "https://intranet.example/"}
`

func TestPartnersPortalInChromium(t *testing.T) {
	league, guild := found(t)
	root, err := idp.Output(exec.CommandContext(t.Context(), "go", "env", "GOROOT"))
	must(t, err, os.Mkdir(league.path("results"), 0o755))
	league.start(fmt.Sprintf(portalSettings, strings.TrimSpace(root)))
	guild.start("organisation: guild\n")
	request := decode[partner.Membership](t, guild.operate("partners", "ask", league.URL, "--contact", "<script>ops</script>@guild.example", "--json"))
	b, portal := browser.Start(t), league.URL+"/portal/"
	must(t, chromedp.Do(b.Ctx, chromedp.EmulateViewport(1280, 640)))
	text := func() string { return browser.Eval[string](b, "document.body.innerText") }

	b.Open(league.URL, "Sign in")
	b.Await("Team wiki", browser.SignIn(idp.User, idp.Password))
	if page := text(); strings.Contains(page, "Payroll") || !strings.Contains(page, "Intranet <b>") || !strings.Contains(page, "Cloud console") ||
		!strings.Contains(page, "waits from guild") || !strings.Contains(page, "soon will, for Team wiki") {
		t.Errorf("the overview is wrong: %s", page)
	}

	// A mistake keeps what was typed, and the keyboard alone gets from the form to the plan.
	b.Await("Preview the plan", browser.Click(".top .primary"))
	inputs := "site://lubeck/data/\rsite://bergen/data/\rsite://london/data/\rsite://bruges/data/"
	b.Await("No agreement lets", browser.Type("[name=inputs]", inputs+"\tsite://lubeck/data/out/\tbuiltin:words\tbuiltin:sum\tbuiltin:sum\r"))
	b.Shot("refusal")
	b.Await("Run this job", chromedp.SetValue("[name=output]", "site://bergen/results/words/"), chromedp.SetValue("[name=project]", "lexicon"), browser.Type("[name=output]", "\r"))
	b.Shot("plan")
	if flows := browser.Eval[[]float64](b, `[...document.querySelectorAll(".plan path")].map(p => +p.getAttribute("stroke-width"))`); len(flows) < 4 || flows[0] <= flows[2] {
		t.Errorf("the flows' widths are %v", flows)
	}
	b.Await("records out", browser.Click("#run")) // by the page's own updates
	if _, err := os.Stat(league.path("results/words/_SUCCESS")); err != nil {
		t.Error(err)
	}
	b.Shot("job")
	jobPage := browser.Eval[string](b, "location.href")

	// A job with a file of its own, which talks, counts and then waits to be cancelled.
	league.write("slow.sh", "echo '<b>hello</b>' >&2; echo reporter:counter:walk,steps,1 >&2; [ -e wait ] && sleep 600; head -1\n")
	league.write("wait", "")
	again := func(output string, files ...string) browser.Action {
		return chromedp.Steps(chromedp.SetValue("[name=inputs]", "site://lubeck/data/url/url.go"), chromedp.SetValue("[name=output]", output),
			chromedp.SetValue("[name=mapper]", "sh slow.sh"), chromedp.Evaluate[chromedp.Void](`void (document.forms[1].combiner.value = document.forms[1].reducer.value = "")`),
			chromedp.SetUploadFiles("[name=files]", files), browser.Click("[value=run]"))
	}
	b.Await("Preview the plan", browser.Click("#edit"))
	b.Await("walk", again("site://bergen/results/talk/", league.path("slow.sh")))
	b.Await("1 record out")
	b.Shot("elsewhere")
	b.Await("<b>hello</b>", browser.Click("#logs"))
	b.Shot("logs")
	b.Await("Counters", browser.Click(".top .button"))
	b.Await("slow.sh", browser.Click("#edit"))
	b.Await("Progress", again("site://bergen/results/wait/", league.path("wait")))
	b.Await("survey")
	b.Shot("running")
	b.Await("asked for that", agree, browser.Click("#cancel"))

	ana := league.login(b, func() {})
	ana.write("feed.yaml", "name: words\nschedule: daily\ninputs: site://lubeck/data/url/\noutput: site://bergen/results/daily/%F/\nmapper: builtin:words\nreducer: builtin:sum\n")
	ana.run(0, "", "feeds", "add", "feed.yaml")
	b.Open(portal+"feeds", "daily")
	b.Await("paused", browser.Click("#pause-words"))

	b.Open(portal+"sites", "bruges")
	b.Await("drained", browser.Click("#drain-bruges"))
	b.Open(portal+"partners", "<script>ops</script>")
	b.Shot("asked")
	b.Await("trusted", browser.Click("#approve-"+request.ID))
	b.Open(portal+"trusts", "expiring")
	b.Await("Trace the sign-in", browser.Click(`a[href*="wiki.example"]`))
	b.Await(idp.Email, browser.Click("#try-party"))
	b.Shot("trace")
	b.Await("differs only in case", browser.Type("[name=rules]", `c:[Type == "group", Value == "Staff"] => issue(Type = "role", Value = c.Value);`),
		browser.Type("[name=claims]", "group = staff"), browser.Click("#try-text"))
	b.Open(portal+"audit", "Only refusals")
	b.Await("output=site://bergen/results/words/", browser.Type("[name=store]", "site://london/data/\r"))
	b.Shot("audit-store")
	b.Open(portal+"access", "Budget this month")
	b.Await("25% of the site", browser.Type("[name=organisation]", "guild\r"))

	tour := func(prefix string) {
		for _, name := range []string{"", "jobs", "jobs/new", "feeds", "usage", "sites", "access", "partners", "agreements", "trusts", "rules", "audit"} {
			b.Open(portal+name, "Sign out")
			if b.Shot(prefix + strings.ReplaceAll("-"+name, "/", "-")); browser.Eval[bool](b, `!!document.getElementById("errorText")`) {
				t.Errorf("the page %q says %s", name, text())
			}
		}
		b.Open(jobPage, "What moves where")
		b.Shot(prefix + "-job")
	}
	tour("light")
	b.Phone()
	b.Dark()
	tour("phone")

	// Signing out of any application signs out of the portal, and the reverse.
	b.Await("signed out", browser.Click(".who button"))
	b.Open(portal, "Sign in")
	b.Await("Recent jobs", browser.SignIn(idp.User, idp.Password))
	b.Open(league.URL+"/adfs/oauth2/logout", "Sign out?")
	b.Await("signed out", browser.Click("#signOutButton"))
	b.Open(portal, "Sign in")
}

// agree answers yes to the page's next question.
var agree = chromedp.Evaluate[chromedp.Void](`void (window.confirm = () => true)`)
