package broker_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/federation/partner"
	"hansa/internal/audit"
	"hansa/internal/database"
)

// edit restarts the server with pairs of old and new text changed in its settings. An empty old text adds the new.
func (h *hansa) edit(pairs ...string) {
	h.Helper()
	text := string(get(os.ReadFile(h.path("hansa.yaml")))(h))
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			h.Fatalf("the settings have no %q", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	h.stop()
	h.must(os.WriteFile(h.path("hansa.yaml"), []byte(text), 0o644))
	h.settings = get(server.Load(h.path("hansa.yaml")))(h)
	h.restart()
}

const roles = `
organisations: [{name: home, admins: {group: operators}, viewers: {group: auditors}}]
projects:
  - {name: herring, submitters: {group: fishers}, viewers: {group: cooks}, admins: {group: captains}}
  - {name: amber, submitters: {group: jewellers}}
`

// admit makes the guild a verified partner, as the server of an organisation that runs no Hansa would.
func (h *hansa) admit(operator api.Client) {
	var answer string
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, answer) }))
	h.Cleanup(site.Close)
	answer = get(api.Client{Server: h.url, HTTP: h.http}.AskToJoin(h.Context(), partner.Request{Name: "guild", URL: site.URL}))(h).Answer
	if p := get(operator.Decide(h.Context(), "guild", "approve"))(h); p.Proof.String() != "verified" {
		h.Fatalf("the guild is %+v", p)
	}
}

// guildsSite gives site c to the guild.
var guildsSite = []string{"{name: c,", "{name: c, organisation: guild,", "{site: c, who", "{site: c, needs: verified, who"}

func ids(jobs []api.Job) (all []string) {
	for _, j := range jobs {
		all = append(all, j.ID)
	}
	return all
}

func inProject(project string, s api.Submission) api.Submission {
	s.Spec.Project = project
	return s
}

func TestRolesAreInheritedDownwards(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.edit("", roles)
		ctx := h.Context()
		h.agent()
		fisher, cook, captain := h.person("fisher", "analysts", "fishers"), h.person("cook", "analysts", "cooks"), h.person("captain", "captains")
		auditor, operator := h.person("auditor", "auditors"), h.person("operator", "operators")
		var all []string
		for i, project := range []string{"herring", "", "herring"} {
			all = slices.Insert(all, 0, h.submit(fisher, inProject(project, stuck(fmt.Sprint(i)))))
			time.Sleep(2 * time.Millisecond) // jobs are in order of their millisecond
		}
		for who, want := range map[api.Client][]string{fisher: all, cook: {all[0], all[2]}, captain: {all[0], all[2]}, auditor: all, operator: all} {
			first := ids(get(who.List(ctx, api.Listing{All: true, Limit: 1}))(h))
			if got := slices.Concat(first, ids(get(who.List(ctx, api.Listing{All: true, Before: first[0], Limit: 5}))(h))); !slices.Equal(got, want) {
				h.Errorf("%s sees %q of %q", get(who.Me(ctx))(h).Name, got, all)
			}
		}
		if _, err := cook.Submit(ctx, "k", inProject("herring", stuck("x"))); api.Status(err) != 403 || !strings.Contains(err.Error(), "needs the role submitter") {
			h.Errorf("a viewer's job gave %v", err)
		}
		if got, want := []int{
			status(cook.Logs(ctx, all[0])), status(cook.Logs(ctx, all[1])), status(cook.Submission(ctx, all[0])), status(cook.Cancel(ctx, all[0])), status(auditor.Cancel(ctx, all[0])),
			status(captain.Cancel(ctx, all[1])), status(captain.Cancel(ctx, all[0])), status(operator.Cancel(ctx, all[1])),
		}, []int{200, 404, 403, 403, 403, 404, 200, 200}; !slices.Equal(got, want) {
			h.Errorf("got %v, want %v", got, want)
		}
		h.wait(fisher, all[0], job.Cancelled)
		if got := ids(get(auditor.List(ctx, api.Listing{Project: "herring", State: "running", Limit: 5}))(h)); !slices.Equal(got, all[2:]) {
			h.Errorf("the project's running jobs are %q", got)
		}

		h.must(h.accounts.SetGroups(ctx, "cook", []string{"jewellers"}), h.accounts.SetDisabled(ctx, "captain", true))
		if me := get(operator.Rights(ctx, api.Someone{Name: "Cook"}))(h); len(me.Rights) != 0 || len(me.Roles) != 1 || me.Roles[0].Project != "amber" {
			h.Errorf("the cook could now do %+v", me)
		}
		if me := get(operator.Rights(ctx, api.Someone{Name: "captain"}))(h); !strings.Contains(me.Refused, "disabled") || len(me.Roles) != 0 {
			h.Errorf("the captain could now do %+v", me)
		}
		if me := get(operator.Rights(ctx, api.Someone{Groups: []string{"analysts"}}))(h); len(me.Rights) != 3 {
			h.Errorf("an analyst could do %+v", me)
		}
	})
}

func TestQuotasAndBudgetsHoldWhenJobsRace(t *testing.T) {
	// Each job computes 1,000 bytes at site a, for $1.
	for name, change := range map[string][]string{
		"the quota of the lease": {"{site: a, who", "{site: a, lease: {quota: {compute: 3500}}, who"},
		"is $3.50 a month":       {"{site: a, who", "{site: a, lease: {quota: {usd: 3.5}}, who"},
		"the budget of project":  {"", "projects: [{name: default, submitters: {group: analysts}, budget: 3.5}]\n"},
		"the budget of home":     {"", "organisations: [{name: home, budget: 3.5}]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, time.Minute, func(h *hansa) {
				h.edit(append(change, "compute: 0.01, start: 0.5", "compute: 1000000")...)
				h.put("a/in/1", strings.Repeat("x y\n", 250))
				analyst := h.person("analyst", "analysts")
				outcomes := make([]string, 8)
				var racers sync.WaitGroup
				for i := range outcomes {
					racers.Go(func() {
						s := wordCount(fmt.Sprint("site://a/data/out", i), "site://a/data/in")
						s.Spec.Site = "a"
						j, err := analyst.Submit(h.Context(), fmt.Sprint(i), s)
						for err == nil && j.State == job.Running {
							j, err = analyst.Job(h.Context(), j.ID, 25*time.Second)
						}
						if outcomes[i] = string(j.State); j.State != job.Succeeded && strings.Contains(fmt.Sprint(j.Error, err), name) && j.CostUSD == 0 {
							outcomes[i] = "no room"
						}
					})
				}
				racers.Wait()
				if slices.Sort(outcomes); !slices.Equal(outcomes, append(slices.Repeat([]string{"no room"}, 5), "succeeded", "succeeded", "succeeded")) {
					h.Errorf("the jobs ended %q", outcomes)
				}
				if s := get(analyst.Usage(h.Context(), ledger.Request{}))(h); math.Abs(s.USD-3) > 1e-6 || s.Lines[0].Computed != 3000 {
					h.Errorf("the statement is %+v", s)
				}
				h.wantRows(nil, `SELECT meter FROM ledger_holds`)
			})
		})
	}
}

func (h *hansa) awaitQueued(n int) {
	h.Helper()
	h.eventually("the tasks queued", func() bool {
		return len(get(database.All(h.Context(), h.db, database.Column[string], `SELECT job FROM tasks WHERE site = 'c' AND state = 'queued'`))(h)) == n
	})
}

func TestProjectsTakeTurnsAndALeaseKeepsToItsShare(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.edit("", roles, "agreements:", "agreements:\n  - {site: c, who: {group: jewellers}, allow: run, lease: {share: 25%}}")
		agent, projects := h.agent(), map[string]string{}
		for _, c := range []struct{ group, project string }{{"fishers", "herring"}, {"jewellers", "amber"}} {
			who := h.person(c.group, "analysts", c.group)
			for i := range 5 {
				projects[h.submit(who, inProject(c.project, stuck(fmt.Sprint(c.project, i))))] = c.project[:1]
			}
		}
		h.awaitQueued(10)
		var leases []api.Lease
		var order []byte
		take := func(n int) {
			for range n {
				leases = append(leases, get(agent.Poll(h.Context(), api.Poll{Slots: 8}))(h).Assignment.Lease)
				order = append(order, projects[leases[len(leases)-1].Job]...)
			}
		}
		take(7)
		if string(order) != "hahahhh" && string(order) != "ahahhhh" {
			h.Fatalf("the projects' turns were %s", order)
		}
		get(agent.Finish(h.Context(), api.Outcome{Lease: leases[slices.Index(order, 'a')], Failure: &job.Failure{Message: "no"}}))(h)
		if take(1); order[7] != 'a' {
			h.Errorf("a free place in the lease went to %c", order[7])
		}
	})
}

func TestPlansAvoidASiteThatIsDrainedOrDownOrOutOfQuota(t *testing.T) {
	each(t, time.Second, func(h *hansa) {
		// Site c now computes for nothing, and all else is dear.
		h.edit("", roles, "prices: {egress: 9, compute: 9}", "prices: {egress: 0, compute: 0}",
			"egress: 0.1, compute: 0.01, start: 0.5", "egress: 0, compute: 0, start: 0.5", "egress: 0.2, compute: 0.01", "egress: 0, compute: 0, start: 0.7")
		analyst, operator := h.person("analyst", "analysts"), h.person("operator", "operators")
		h.agent()
		plannedAt := func(want, because string) {
			h.Helper()
			s := wordCount("site://a/data/never", "site://a/data/in")
			s.PlanOnly = true
			if p := h.wait(analyst, h.submit(analyst, s), job.Succeeded).Plan; p.Site != want || !strings.Contains(fmt.Sprint(p.Candidates), because) {
				h.Errorf("want %s, as %q, got %+v", want, because, p.Candidates)
			}
		}
		seen := func(at time.Time) {
			get(h.db.Exec(h.Context(), `UPDATE agents SET seen = $1 WHERE site = 'c'`, at.UnixMilli()))(h)
		}
		seen(time.Now().Add(time.Hour))
		plannedAt("c", "")
		get(operator.Drain(h.Context(), "c", true))(h)
		plannedAt("a", "site c is drained")
		get(operator.Drain(h.Context(), "c", false))(h)

		id := h.submit(analyst, wordCount("", "site://a/data/in"))
		seen(time.Now()) // and never again
		if j := h.wait(analyst, id, job.Succeeded); j.Plan.Site != "c" || j.Site != "a" || h.part("a/out") != "x=1 y=1 " {
			h.Errorf("the job is %+v", j.Report)
		}
		plannedAt("a", "site c is down")
		if sites := get(analyst.Sites(h.Context()))(h); sites[0].State != api.Up || sites[0].Slots != 4 || sites[2].State != api.Down {
			h.Errorf("the sites are %+v", sites)
		}
		h.edit("{site: c, who", "{site: c, lease: {quota: {compute: 3}}, who")
		seen(time.Now().Add(time.Hour))
		if j := h.wait(analyst, h.submit(analyst, wordCount("site://a/data/out2", "site://a/data/in")), job.Succeeded); j.Plan.Site != "c" || j.Site != "a" {
			h.Errorf("with too little quota, the job is %+v", j.Report)
		}
	})
}

func TestPartnersAgentsStopWithThePartnership(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.edit(append(guildsSite, "", roles)...)
		analyst, operator, agent := h.person("analyst", "analysts"), h.person("operator", "operators"), h.agent()
		onlyThere := wordCount("site://c/data/out", "site://c/data/in")
		if _, err := analyst.Submit(h.Context(), "k", onlyThere); !strings.Contains(fmt.Sprint(err), "guild is not a partner") {
			h.Errorf("before it has joined: %v", err)
		}
		h.admit(operator)
		id := h.submit(analyst, onlyThere)
		lease := h.take(agent).Lease
		get(agent.Finish(h.Context(), api.Outcome{Lease: lease, Result: &job.Result{Traffic: job.Traffic{Sent: map[string]int64{"a": 1e12}, Received: map[string]int64{"b": 1e12}}}}))(h)
		h.wantRows(nil, `SELECT charge FROM ledger`)
		lease = h.take(agent).Lease
		get(operator.Decide(h.Context(), "guild", "end"))(h)
		if got := status(agent.Beat(h.Context(), api.Beat{Lease: lease})); got != http.StatusForbidden {
			h.Errorf("its agent's next call gave %d", got)
		}
		if j := get(analyst.Job(h.Context(), id, 25*time.Second))(h); j.State == job.Running || j.State == job.Succeeded {
			h.Errorf("the job at its site is %+v", j)
		}
		h.eventually("its agent dismissed", func() bool { return len(get(broker.Agents(h.Context(), h.db))(h)) == 2 })
	})
}

func TestTheTrailSaysWhoReadAStoreAndWhereItWent(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		h.edit("", roles+"audit_days: 30\n")
		ctx := h.Context()
		analyst, operator := h.person("Analyst", "analysts"), h.person("operator", "operators")
		s := wordCount("")
		s.Spec.Site = "a"
		id := h.wait(analyst, h.submit(analyst, s), job.Succeeded).ID
		get(analyst.Take(ctx, api.TakeRequest{Site: "b"}))(h)
		find := func(s api.Search, detail string) (found []string) {
			get(s.Each(func(s api.Search) (api.Trail, error) { s.Limit = 3; return operator.Audit(ctx, s) }, func(r api.Record) error {
				found = append(found, strings.TrimSpace(r.Name+" "+r.Detail[detail]))
				return nil
			}))(h)
			return found
		}
		went := find(api.Search{Store: "site://b/data/in/2", Action: "data.read", Since: "7d"}, "to")
		if len(went) != 3 || went[0] != "analyst their own tools" || !strings.HasPrefix(went[1], "analyst a (") || went[2] != "analyst b" {
			h.Errorf("the store's data went %q", went)
		}
		// Each credential leads back to a token, and the job to the token that it was submitted with.
		tokens := find(api.Search{Who: "ANALYST", Action: "token.issue"}, "jti")
		for _, used := range slices.Concat(find(api.Search{Job: id, Action: "credential.issue"}, "jti"), find(api.Search{Job: id, Action: "job.submit"}, "jti")) {
			if used == "analyst" || !slices.Contains(tokens, used) {
				h.Errorf("%q is none of the tokens %q", used, tokens)
			}
		}
		for _, db := range []*database.DB{h.db, h.people} {
			h.must(audit.WriteAt(ctx, db, time.Now().AddDate(0, 0, -31), audit.Event{Action: "old"}), audit.WriteAt(ctx, db, time.Now().AddDate(0, 0, -29), audit.Event{Action: "old"}))
		}
		if old := find(api.Search{Until: "28d"}, ""); len(old) != 4 {
			h.Errorf("the two trails have %d old records", len(old))
		}
		h.restart()
		h.eventually("the oldest pruned", func() bool { return len(find(api.Search{Action: "old"}, "")) == 2 })
	})
}
