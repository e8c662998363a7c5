package portal

import (
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/network"
)

const (
	jobsPerPage = 40
	recentJobs  = 6
)

func (v *visit) address() string {
	text, _ := network.Caller(v.r, v.BehindProxy).MarshalText() // empty if it is not known
	return string(text)
}

func (v *visit) overview() error {
	applications, err := v.broker.Applications(v.ctx, v.address())
	var unlisted string
	if api.Status(err) == http.StatusServiceUnavailable { // jobs and spending need no token service
		unlisted, err = err.Error(), nil
	}
	jobs, jobsErr := v.broker.List(v.ctx, api.Listing{All: true, Limit: recentJobs})
	statement, usageErr := v.broker.Usage(v.ctx, ledger.Request{})
	alerts, alertsErr := v.alerts()
	if err := errors.Join(err, jobsErr, usageErr, alertsErr); err != nil {
		return err
	}
	return v.show(page{Template: "overview", Title: "Overview", Data: data{
		"Applications": applications, "Unlisted": unlisted, "Alerts": alerts, "Jobs": jobs, "Chart": chartOf(statement),
	}})
}

func (v *visit) jobs() error {
	query := v.r.URL.Query()
	l := api.Listing{All: query.Get("whose") != "mine", Project: query.Get("project"), State: query.Get("state"), Before: query.Get("before"), Limit: jobsPerPage + 1}
	if !l.All {
		l.Project = "" // which would bring in everyone's
	}
	jobs, err := v.broker.List(v.ctx, l)
	if err != nil {
		return err
	}
	var older string
	if len(jobs) > jobsPerPage {
		jobs = jobs[:jobsPerPage]
		query.Set("before", jobs[jobsPerPage-1].ID)
		older = "?" + query.Encode()
	}
	return v.show(page{Template: "jobs", Title: "Jobs", Live: slices.ContainsFunc(jobs, func(j api.Job) bool { return j.State == job.Running }), Data: data{
		"Jobs": jobs, "Listing": l, "Older": older, "Projects": v.projects(), "States": []string{"running", "succeeded", "failed", "cancelled"},
	}})
}

// projects returns the names of those where the person has one of some roles, or with none given, any.
func (v *visit) projects(roles ...string) (names []string) {
	for _, m := range v.me.Roles {
		if m.Project != "" && (roles == nil || slices.Contains(roles, m.Role)) && !slices.Contains(names, m.Project) {
			names = append(names, m.Project)
		}
	}
	return names
}

func (v *visit) job() error {
	j, err := v.broker.Job(v.ctx, v.r.PathValue("id"), 0)
	if err != nil {
		return err
	}
	p := page{Template: "job", Section: "jobs", Title: "Job " + j.ID, Live: j.State == job.Running}
	d := data{"Job": j, "Key": rand.Text()}
	if j.PlanOnly {
		p.Title = "Plan " + j.ID
	}
	if j.Plan != nil {
		d["Flows"], d["Candidates"] = drawFlows(j.Plan), compare(j.Plan)
		if cost := map[bool]float64{true: j.Plan.CostUSD, false: j.CostUSD}[j.PlanOnly]; j.State == job.Succeeded && cost < j.Plan.NaiveCostUSD {
			d["Saved"] = min(int(100*(1-cost/j.Plan.NaiveCostUSD)+0.5), 99)
		}
	}
	p.Data = d
	return v.show(p)
}

func (v *visit) logs() error {
	id := v.r.PathValue("id")
	skip, _ := strconv.Atoi(v.r.URL.Query().Get("skip")) // or the first page
	logs, err := v.broker.LogPage(v.ctx, id, skip)
	if err != nil {
		return err
	}
	d := data{"ID": id, "Logs": logs, "Skipped": skip}
	if len(logs) == api.LogsPerPage {
		d["Next"] = skip + len(logs)
	}
	return v.show(page{Template: "logs", Section: "jobs", Title: "Logs of " + id, Data: d})
}

func (v *visit) cancel() error {
	j, err := v.broker.Cancel(v.ctx, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	return v.redirect("jobs/" + j.ID)
}

func (v *visit) resume() error {
	j, err := v.broker.Resume(v.ctx, v.r.PathValue("id"), api.Resumption{})
	if err != nil {
		return err
	}
	return v.redirect("jobs/" + j.ID)
}
