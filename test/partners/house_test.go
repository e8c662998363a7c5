//go:build lab && linux

package partners

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/signin"
	"hansa/test/idp"
)

// One organisation, whose quay has an agent of its own. Computing at the hall costs $1 for 1,000 bytes.
const houseSettings = `
jurisdiction: eu
organisations: [{name: home, admins: {group: operators}, viewers: {group: auditors}}]
projects:
  - {name: herring, submitters: {group: fishers}, viewers: {group: cooks}, admins: {group: captains}}
  - {name: amber, submitters: {group: jewellers}, budget: %g}
sites:
  - {name: hall, cloud: directory, jurisdiction: eu, stores: [{url: "site://hall/data/"}], prices: {egress: 0, compute: 1000000}}
  - {name: loft, cloud: directory, jurisdiction: eu, stores: [{url: "site://loft/data/"}], prices: {egress: 1000, compute: 0, storage: 1000000}}
  - {name: quay, cloud: directory, jurisdiction: eu, stores: [{url: "site://quay/data/"}], prices: {egress: 0, compute: 0}}
agreements:
  - {site: hall, who: {group: racers}, allow: run, lease: {quota: {compute: 3500}}}
  - {site: quay, who: {group: tenants}, allow: run, lease: {share: 25%%}}
  - {site: hall, who: {group: analysts}, allow: [read, write, run]}
  - {site: loft, who: {group: analysts}, allow: [read, write, run]}
  - {site: quay, who: {group: analysts}, allow: [read, write, run]}
agents: [{site: hall, directories: {data: hall}}, {site: loft, directories: {data: loft}}]
`

func house(t *testing.T, budget float64) *organisation {
	o, _ := found(t)
	for _, site := range []string{"hall", "loft", "quay"} {
		o.write(site+"/in/a", strings.Repeat("x y\n", 250))
	}
	o.start(fmt.Sprintf(houseSettings, budget))
	return o
}

// member adds an account, and signs it in without a browser.
func (o *organisation) member(name, groups string) person {
	o.t.Helper()
	o.operate("users", "add", name, "--group", groups)
	p, ctx := person{o.t, o.t.TempDir()}, o.t.Context()
	token, err := signin.Browser(ctx, o.HTTP, o.URL, func(page string) error { return signin.FillForm(ctx, o.HTTP, page, name, idp.Password) })
	must(o.t, err)
	_, err = signin.Keeper{Dir: p.home, NoKeyring: true}.Save(signin.Session{Server: o.URL, CAFile: o.CAFile}, token)
	must(o.t, err)
	return p
}

// quay starts that site's agent, with room for so many tasks at once.
func (o *organisation) quay(tasks int) *idp.Process {
	o.t.Helper()
	o.write("agent.yaml", fmt.Sprintf("{server: %q, ca: cert.pem, tasks: %d, directories: {data: quay}}", o.URL, tasks))
	args, log := []string{"agent"}, &idp.Process{LogFile: o.path("agent.log")}
	if _, err := os.Stat(log.LogFile); err != nil {
		args = append(args, "--token", o.operate("sites", "enrol", "quay"))
	}
	agent, err := idp.Start(o.t.Context(), o.Command(context.WithoutCancel(o.t.Context()), args...), log.LogFile, func() bool { return strings.Contains(log.Log(), "msg=ready") })
	must(o.t, err)
	o.t.Cleanup(agent.Stop)
	return agent
}

// counting returns the command for a word count of a site's own input.
func counting(site, output string, more ...string) []string {
	return append([]string{"run", "--json", "--input", "site://" + site + "/data/in", "--output", "site://" + site + "/data/" + output,
		"--mapper", "builtin:words", "--reducer", "builtin:sum"}, more...)
}

func (p person) job(code int, says string, args ...string) api.Job {
	p.t.Helper()
	return decode[api.Job](p.t, p.run(code, says, args...))
}

func (p person) statement(more ...string) ledger.Statement {
	p.t.Helper()
	return decode[ledger.Statement](p.t, p.run(0, "", append([]string{"usage", "--json"}, more...)...))
}

func TestPartnersQuotasAndBudgetsHoldWhenCommandsRace(t *testing.T) {
	o := house(t, 3.5)
	for limit, group := range map[string]string{"the quota of the lease": "racers", "the budget of project amber": "jewellers"} {
		who, project := o.member(group, "analysts,"+group), map[string]string{"jewellers": "amber"}[group]
		outcomes := make([]string, 8)
		var racers sync.WaitGroup
		for i := range outcomes {
			racers.Go(func() {
				said, err := who.command(counting("hall", fmt.Sprint(group, i), "--site", "hall", "--project", project)...).CombinedOutput()
				if outcomes[i] = string(said); err == nil {
					outcomes[i] = "ran"
				} else if strings.Contains(string(said), limit) {
					outcomes[i] = "no room"
				}
			})
		}
		racers.Wait()
		if slices.Sort(outcomes); !slices.Equal(outcomes, append(slices.Repeat([]string{"no room"}, 5), "ran", "ran", "ran")) {
			t.Errorf("under %s the jobs ended %q", limit, outcomes)
		}
		if s := who.statement(); math.Abs(s.USD-3) > 1e-6 {
			t.Errorf("under %s the statement is %+v", limit, s)
		}
	}
}

// misleading gives the loft an input whose sample sees only one word. The rest does not shrink, and costs about $1 to send.
func (o *organisation) misleading() {
	text, random := new(strings.Builder), rand.New(rand.NewPCG(1, 1))
	text.WriteString(strings.Repeat("x\n", 3<<20))
	for range 125_000 {
		fmt.Fprintf(text, "%x\n", random.Uint64())
	}
	o.write("loft/in/a", text.String())
}

func TestPartnersTransfersNeverPassABudget(t *testing.T) {
	o := house(t, 0.5)
	o.quay(4)
	o.misleading()
	who := o.member("jeweller", "analysts,jewellers")
	count := counting("loft", "", "--site", "quay", "--project", "amber", "--budget", "5", "--output", "site://quay/data/out")
	if j := who.job(1, "the budget of project amber", count...); j.Cause != job.OverQuota || j.Plan.CostUSD > 0.01 {
		t.Errorf("the job is %+v, with the plan %+v", j, j.Plan)
	}
	o.change(strings.Replace(fmt.Sprintf(houseSettings, 0.5), "viewers: {group: auditors}", "budget: 0.5", 1))
	who.run(1, "the budget of home", "cp", "--yes", "site://loft/data/in/a", "site://quay/data/copy")
	if _, err := os.Stat(o.path("quay/copy")); err == nil || who.statement().USD > 0.5 {
		t.Errorf("the copy was made, or the statement is %+v", who.statement())
	}
	o.change(fmt.Sprintf(houseSettings, 1.5))
	if j := who.job(0, "", count...); j.CostUSD < 0.75 || math.Abs(who.statement().USD-j.CostUSD) > 0.01 {
		t.Errorf("with room the job cost $%g, and the statement is %+v", j.CostUSD, who.statement())
	}
}

func TestPartnersFailedAttemptsAreInTheStatement(t *testing.T) {
	who := house(t, 1).member("fisher", "analysts")
	j := who.job(1, "fix the reducer", counting("hall", "out", "--site", "hall", "--reducer", "cat >/dev/null; exit 1")...)
	if s := who.statement("--by", "job"); len(s.Lines) != 1 || s.Lines[0].Name != j.ID || math.Abs(s.Lines[0].FailedUSD-1) > 1e-6 || s.USD != j.WastedUSD {
		t.Errorf("the job wasted $%g, and the statement is %+v", j.WastedUSD, s)
	}
}

func TestPartnersProjectsTakeTurnsAndALeaseKeepsToItsShare(t *testing.T) {
	o := house(t, 1)
	o.quay(1).Stop()
	fisher, jeweller := o.member("fisher", "analysts,fishers"), o.member("jeweller", "analysts,jewellers")
	var crowd []string
	for i := range 12 {
		crowd = append(crowd, fisher.job(0, "", counting("quay", fmt.Sprint("h", i), "--project", "herring", "--detach")...).ID)
	}
	last := jeweller.job(0, "", counting("quay", "a", "--project", "amber", "--detach")...).ID
	agent := o.quay(1)
	ended := jeweller.job(0, "", "jobs", "wait", last, "--json").Ended
	for i, id := range crowd {
		if fisher.job(0, "", "jobs", "wait", id, "--json").Ended.Before(ended) {
			t.Errorf("a project's only job waited for another's job %d", i)
		}
	}

	agent.Stop()
	o.quay(4)
	tenant := o.member("tenant", "analysts,tenants")
	first := tenant.job(0, "", counting("quay", "t1", "--site", "quay", "--detach", "--mapper", "sleep 600")...).ID
	eventually(t, "the lease's one slot taken", func() bool {
		return slices.ContainsFunc(tenant.job(0, "", "jobs", "show", first, "--json").Work, func(w api.Work) bool { return w.Running > 0 && w.Kind == job.Survey })
	})
	second := tenant.job(0, "", counting("quay", "t2", "--site", "quay", "--detach")...).ID
	fisher.run(0, "", counting("quay", "past", "--site", "quay")...)
	if work := tenant.job(0, "", "jobs", "show", second, "--json").Work; len(work) != 1 || work[0].Attempts != 0 {
		t.Errorf("beyond its share, the lease did %+v", work)
	}
	tenant.run(0, "Cancelled", "jobs", "cancel", first)
	tenant.run(0, "", "jobs", "wait", second)
}

func TestPartnersRolesAreInheritedAndSitesAreDrained(t *testing.T) {
	o := house(t, 1)
	agent := o.quay(4)
	fisher, cook, captain := o.member("fisher", "analysts,fishers"), o.member("cook", "analysts,cooks"), o.member("captain", "captains")
	auditor, operator := o.member("auditor", "auditors"), o.member("operator", "operators")

	// The hall's data is cheapest to count at the quay.
	plan := append([]string{"plan"}, counting("hall", "never")[1:]...)
	if site := fisher.job(0, "", plan...).Plan.Site; site != "quay" {
		t.Errorf("the plan is for %s", site)
	}
	fisher.run(4, "needs the role admin", "sites", "drain", "quay")
	operator.run(0, "", "sites", "drain", "quay")
	fisher.run(0, "drained", "sites")
	if j := fisher.job(0, "site quay is drained", counting("hall", "drained")...); j.Site == "quay" {
		t.Error("a job ran at a drained site")
	}
	operator.run(0, "", "sites", "resume", "quay")
	if site := fisher.job(0, "", plan...).Plan.Site; site != "quay" {
		t.Errorf("once it is back, the plan is for %s", site)
	}

	agent.Stop()
	shared, own := fisher.job(0, "", counting("quay", "1", "--project", "herring", "--detach")...).ID, fisher.job(0, "", counting("quay", "2", "--detach")...).ID
	for who, seesOwn := range map[person]bool{cook: false, captain: false, auditor: true, operator: true} {
		if listed := who.run(0, shared, "jobs", "list", "--all"); strings.Contains(listed, own) != seesOwn {
			t.Errorf("%s sees:\n%s", who.run(0, "", "whoami"), listed)
		}
	}
	cook.run(4, "needs the role submitter", counting("quay", "3", "--project", "herring")...)
	cook.run(4, "needs the role admin", "jobs", "cancel", shared)
	auditor.run(4, "needs the role admin", "jobs", "cancel", own)
	captain.run(1, "there is no job", "jobs", "cancel", own)
	captain.run(0, "Cancelled", "jobs", "cancel", shared)
	operator.run(0, "Cancelled", "jobs", "cancel", own)
	operator.run(0, "herring", "whoami", "--as", "cook")
	cook.run(4, "needs the role admin", "whoami", "--as", "captain")
}
