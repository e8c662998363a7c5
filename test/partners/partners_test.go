//go:build lab && linux

package partners

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/api"
	"hansa/federation/ledger"
	"hansa/federation/partner"
	"hansa/test/idp"
	"hansa/test/lab/browser"
)

// The league runs the broker and leases part of its hall. The guild's cellar only stores for its
// own people, and computes for the league's for nothing.
const leagueSettings = `
organisation: league
jurisdiction: eu
organisations:
  - {name: league, admins: {group: analysts}}
  - {name: guild, admins: {group: analysts}}
projects: [{name: joint, submitters: {group: analysts}, viewers: {organisation: guild}}]
providers: [{name: guild, type: oidc, url: "%s/adfs", client_id: league, groups: [analysts], guests: true}]
sites:
  - {name: hall, cloud: directory, jurisdiction: eu, stores: [{url: "site://hall/data/"}], prices: {egress: 0.01, compute: 1}}
  - {name: cellar, organisation: guild, cloud: directory, jurisdiction: eu, stores: [{url: "site://cellar/data/", export: {organisations: league}}], prices: {egress: 0, compute: 0}}
agreements:
  - {site: hall, who: {group: analysts}, allow: [read, write, run]}
  - {site: cellar, who: {group: analysts}, allow: run}
  - {site: cellar, who: {organisation: guild}, allow: [read, write]}
  - {site: hall, who: {organisation: guild, group: analysts}, allow: run, until: %s, lease: {share: 50%%, prices: {compute: 500}, quota: {compute: %s}}}
agents: [{site: hall, directories: {data: data}}]
`

const guildSettings = `
organisation: guild
clients: [{id: league, redirect: "%s/adfs/ls/oidc/guild", offline: true, attributes: [username, groups]}]
`

func TestPartnersLeaseCapacityUntilTheAgreementEnds(t *testing.T) {
	league, guild := found(t)
	terms := func(until, quota string) string { return fmt.Sprintf(leagueSettings, guild.URL, until, quota) }
	league.write("data/in/a", "the league's own\n")
	guild.write("cellar/in/a", strings.Repeat("salt herring\n", 100_000))
	guild.write("cellar/large/a", strings.Repeat("amber\n", 300_000))
	league.start(terms("2099-01-01", "3MB"))
	guild.start(fmt.Sprintf(guildSettings, league.URL))

	// Both are called ana and are analysts, and only their providers tell them apart.
	atHome, abroad := browser.Start(t), browser.Start(t)
	host := league.login(atHome, func() { atHome.Await("You are signed in", browser.SignIn(idp.User, idp.Password)) })
	guest := league.login(abroad, func() {
		abroad.Await(guild.URL, browser.Click("#provider-guild"))
		abroad.Await(league.URL, browser.SignIn(idp.User, idp.Password))
	})
	guest.run(4, "guild is not a partner", "whoami")

	request := decode[partner.Membership](t, guild.operate("partners", "ask", league.URL, "--json"))
	guest.run(4, "guild is not a partner", "whoami")
	if said := league.operate("partners", "approve", request.ID) + guild.operate("partners", "list"); strings.Count(said, "approved, trusted") != 2 {
		t.Fatalf("the two sides say:\n%s", said)
	}
	guild.write("agent.yaml", fmt.Sprintf("server: %s\nca: authorities.pem\ndirectories: {data: cellar}\n", league.URL))
	log := &idp.Process{LogFile: guild.path("agent.log")}
	agent, err := idp.Start(t.Context(), person{t, guild.Dir}.command("agent", "--token", league.operate("sites", "enrol", "cellar")), log.LogFile,
		func() bool { return strings.Contains(log.Log(), "msg=ready") })
	must(t, err)
	defer agent.Stop()
	eventually(t, "the partnership take effect", func() bool { return guest.command("whoami").Run() == nil })
	guest.run(0, "0 B of 3.0 MB computed", "whoami")
	guest.run(0, "$500.00", "sites")
	abroad.Open(league.URL+"/portal/access", "50% of the site")

	count := func(input, output string, more ...string) []string {
		return append([]string{"run", "--json", "--input", input, "--output", output, "--mapper", "builtin:words", "--combiner", "builtin:sum", "--reducer", "builtin:sum"}, more...)
	}
	guest.run(4, `no agreement lets ana@guild read site://hall/data/in`, count("site://hall/data/in/", "site://cellar/data/theft/")...)
	host.run(4, "residency", count("site://hall/data/in/", "site://hall/data/cheap/", "--site", "cellar")...)
	own := decode[api.Job](t, host.run(0, "", count("site://hall/data/in/", "site://hall/data/out/")...))
	leased := decode[api.Job](t, guest.run(0, "", count("site://cellar/data/in/", "site://cellar/data/out/")...))
	part, err := os.ReadFile(guild.path("cellar/out/part-00000"))
	if must(t, err); string(part) != "herring\t100000\nsalt\t100000\n" || own.Site != "hall" || leased.Site != "hall" || math.Abs(leased.CostUSD-0.65) > 0.001 {
		t.Errorf("the league's job ran at %s, and the guild's at %s for $%g, giving %q", own.Site, leased.Site, leased.CostUSD, part)
	}
	guest.run(1, `the quota of the lease "analysts at guild" at site hall is 3.0 MB`, count("site://cellar/data/large/", "site://cellar/data/more/")...)
	guest.run(1, "there is no job", "jobs", "show", own.ID)
	host.run(1, "there is no job", "jobs", "show", leased.ID)

	// A viewer from the guild sees a joint project's job, but not what its programs quote of the league's data.
	joint := decode[api.Job](t, host.run(1, "the league's own", "run", "--json", "--project", "joint", "--input", "site://hall/data/in/", "--output", "site://hall/data/no/",
		"--mapper", "cat >&2; exit 1"))
	if seen := guest.run(0, joint.ID, "jobs", "list", "--all", "--json") + guest.run(0, "failed", "jobs", "show", joint.ID); strings.Contains(seen, "league's own") {
		t.Errorf("the guild sees the league's data: %s", seen)
	}
	guest.run(4, "does not name guild", "jobs", "logs", joint.ID)

	for who, name := range map[person]string{host: "", guest: "ana@guild"} {
		s := decode[ledger.Statement](t, who.run(0, "", "usage", "--by", "person", "--json"))
		i := slices.IndexFunc(s.Lines, func(l ledger.Line) bool { return l.Organisation == "guild" && l.Provider == "league" })
		if i < 0 || s.Lines[i].Name != name || len(s.Debts) != 1 || s.Debts[0].From != "guild" || math.Abs(s.Debts[0].USD-leased.CostUSD) > 1e-9 {
			t.Errorf("the statement that should name %q is %+v", name, s)
		}
		who.run(0, "guild owes league $0.650", "usage")
	}
	rows, err := csv.NewReader(strings.NewReader(league.operate("usage", "--by", "job", "--csv"))).ReadAll()
	if must(t, err); !slices.ContainsFunc(rows, func(row []string) bool { return strings.TrimPrefix(row[2], "'") == leased.ID }) {
		t.Errorf("the server's own statement is %q", rows)
	}
	guest.run(0, "hall (compressed)  site://cellar/data/out/", "audit", "--store", "site://cellar/data/in", "--since", "7d", "--who", "ana@guild")
	guest.run(4, "needs the role admin", "audit", "--store", "site://hall/data/")
	var actions []string
	for _, r := range decode[[]api.Record](t, host.run(0, "", "audit", "--who", "ana@guild", "--json")) {
		actions = append(actions, r.Action)
	}
	for _, want := range []string{"session.begin", "token.issue", "job.submit", "credential.issue", "data.read", "data.move", "data.write", "job.end"} {
		if !slices.Contains(actions, want) {
			t.Errorf("the trail has no %s among %q", want, actions)
		}
	}

	// endless starts a job that is mapping at the hall when it returns.
	endless := func(name string) string {
		id := decode[api.Job](t, guest.run(0, "", "run", "--json", "--detach", "--input", "site://cellar/data/in/", "--output", "site://cellar/data/"+name,
			"--mapper", "sleep 600")).ID
		eventually(t, "the job mapping", func() bool {
			return slices.ContainsFunc(decode[api.Job](t, guest.run(0, "", "jobs", "show", id, "--json")).Work, func(w api.Work) bool { return w.Kind.Computes() && w.Running > 0 })
		})
		return id
	}
	scratchIsEmpty := func() bool {
		left, _ := filepath.Glob(league.path("state/agents/hall/scratch/*/*"))
		return len(left) == 0
	}
	league.change(terms("2099-01-01", "1GB"))
	id := endless("lapse")
	if scratchIsEmpty() {
		t.Error("the job has nothing in the hall's scratch")
	}
	league.change(terms(time.Now().Add(4*time.Second).UTC().Format(time.RFC3339), "1GB"))
	guest.run(5, "it ended on", "jobs", "wait", id)
	guest.run(0, "An agreement at hall would allow run, but it ended on", "whoami")
	guest.run(4, "", count("site://cellar/data/in/", "site://cellar/data/late/")...)
	eventually(t, "the hall's scratch cleaned", scratchIsEmpty)

	league.change(terms("2099-01-01", "1GB"))
	id = endless("end")
	league.operate("partners", "end", "guild")
	eventually(t, "the job's end", func() bool {
		return strings.Contains(league.operate("audit", "--job", id, "--action", "job.end"), "state=cancelled")
	})
	guest.run(4, "the partnership with guild has ended", "jobs", "list")
	abroad.Open(league.URL+"/portal/", "the partnership with guild has ended")
	eventually(t, "the agent shut out", func() bool { return strings.Contains(agent.Log(), "hansa: ") })
	eventually(t, "the hall's scratch cleaned", scratchIsEmpty)
	host.run(0, "no partner", "sites")
	host.run(0, "guild owes league", "usage")
}
