package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/audit"
	"hansa/internal/database"
)

const selectJobs = `SELECT report, owner, owner_name, organisation, project, plan_only, created, ended, verdict, paused, hold, ceiling, wasted FROM jobs `

// scanJob reads a job as someone sees it.
func scanJob(c *federation.Config, who caller, row database.Row) (api.Job, error) {
	var j api.Job
	var owner string
	var report, verdict []byte
	var created, ended int64
	var ceiling float64
	if err := row.Scan(&report, &owner, &j.Owner, &j.Organisation, &j.Project, &j.PlanOnly, &created, &ended, &verdict, &j.Paused, &j.Hold, &ceiling, &j.WastedUSD); err != nil {
		return j, err
	}
	j.Own = owner == who.Subject
	j.Manages = j.Own || c.Role(who.Person, j.Organisation, j.Project) == federation.Admin
	j.Created = time.UnixMilli(created).UTC()
	if ended != 0 {
		j.Ended, j.Paused = time.UnixMilli(ended).UTC(), ""
	} else if len(verdict) > 0 {
		var v job.Verdict
		if err := json.Unmarshal(verdict, &v); err != nil {
			return j, err
		}
		j.Stopping = v.State != job.Succeeded
	}
	if err := json.Unmarshal(report, &j.Report); err != nil {
		return j, err
	}
	explainHold(&j, ceiling)
	return j, nil
}

// listJobs asks each index that the caller's roles open for its newest, and reads only the jobs that make the page.
func (b *Broker) listJobs(ctx context.Context, who caller, l api.Listing) ([]api.Job, error) {
	type place struct {
		created int64
		id      string
	}
	c, last := b.config.Load(), place{created: math.MaxInt64}
	if l.Before != "" {
		j, err := b.findJob(ctx, who, l.Before)
		if err != nil {
			return nil, err
		}
		last = place{j.Created.UnixMilli(), j.ID}
	}
	var places []place
	newest := func(condition string, args ...any) error {
		some, err := database.All(ctx, b.db, func(row database.Row) (p place, err error) {
			err = row.Scan(&p.created, &p.id)
			return p, err
		}, `SELECT created, id FROM jobs WHERE plan_only = 0 AND `+condition+` AND (created, id) < ($1, $2) AND $3 IN ('', state)
			ORDER BY created DESC, id DESC LIMIT $4`, append([]any{last.created, last.id, l.State, l.Limit}, args...)...)
		places = append(places, some...)
		return err
	}
	err := newest(`owner = $5 AND $6 IN ('', project)`, who.Subject, l.Project)
	for _, s := range c.ScopesOf(who.Person) {
		switch project := cmp.Or(s.Project, l.Project); {
		case l.All && project == "":
			err = errors.Join(err, newest(`organisation = $5`, s.Organisation))
		case l.All && l.Project == "" || l.Project != "" && project == l.Project:
			err = errors.Join(err, newest(`organisation = $5 AND project = $6`, s.Organisation, project))
		}
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(b.created, a.created), cmp.Compare(b.id, a.id)) })
	places = slices.Compact(places)
	if err != nil || len(places) == 0 {
		return []api.Job{}, err
	}
	ids := make([]string, min(len(places), l.Limit))
	for i := range ids {
		ids[i] = places[i].id
	}
	jobs, err := b.visibleJobs(ctx, who, ids...)
	slices.SortFunc(jobs, func(a, b api.Job) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.ID, a.ID)) })
	return jobs, err
}

// in returns the list of an SQL IN, and its arguments.
func in(values []string) (list string, args []any) {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i], args = fmt.Sprint("$", i+1), append(args, value)
	}
	return "(" + strings.Join(marks, ", ") + ")", args
}

// visibleJobs returns those of some jobs that the caller may see, as far as they may.
func (b *Broker) visibleJobs(ctx context.Context, who caller, ids ...string) ([]api.Job, error) {
	c := b.config.Load()
	list, args := in(ids)
	jobs, err := database.All(ctx, b.db, func(row database.Row) (api.Job, error) { return scanJob(c, who, row) }, selectJobs+`WHERE id IN `+list, args...)
	jobs = slices.DeleteFunc(jobs, func(j api.Job) bool {
		return !j.Own && c.Role(who.Person, j.Organisation, j.Project) < federation.Viewer
	})
	for i := 0; i < len(jobs) && c.OrganisationOf(who.Person) != c.Organisation; i++ {
		if j := &jobs[i]; !j.Own && (j.Error != "" || len(j.Counters) > 0) && b.mayQuote(ctx, who, j.ID) != nil {
			j.Error, j.Counters = "", nil
		}
	}
	return jobs, err
}

// findJob answers alike for a job that does not exist and for one that the caller may not see.
func (b *Broker) findJob(ctx context.Context, who caller, id string) (api.Job, error) {
	jobs, err := b.visibleJobs(ctx, who, id)
	if err != nil || len(jobs) == 0 {
		return api.Job{}, cmp.Or(err, problemf(errNotFound, "there is no job %s in your projects; `hansa jobs list --all` shows them", id))
	}
	return jobs[0], nil
}

// mayQuote keeps what programs have said, which counts as raw data, from the people of an organisation that may not hold that.
func (b *Broker) mayQuote(ctx context.Context, who caller, id string) error {
	r, err := b.load(ctx, b.db, id)
	if err != nil {
		return err
	}
	c := b.config.Load()
	organisation := c.OrganisationOf(who.Person)
	if organisation == c.Organisation || r.account.Person == who.Subject {
		return nil // the server has nothing that its own organisation may not hold
	}
	urls := []adapters.URL{}
	for _, source := range r.order.Sources {
		urls = append(urls, source.Inputs[0].URL)
	}
	for _, f := range r.order.Files {
		if f.InStore() {
			urls = append(urls, f.URL)
		}
	}
	if i := slices.IndexFunc(urls, func(u adapters.URL) bool { return !c.Shares(u, organisation) }); i >= 0 {
		return federation.Refuse("a job's logs can quote its data, and the store of %s does not name %s under export.organisations", urls[i], organisation)
	}
	return nil
}

// submission is for the owner alone, since a job's settings can hold their secrets.
func (b *Broker) submission(ctx context.Context, who caller, id string) (api.Submission, error) {
	if j, err := b.findJob(ctx, who, id); err != nil {
		return api.Submission{}, err
	} else if !j.Own {
		return api.Submission{}, federation.Refuse("only %s, who submitted job %s, may see its settings", j.Owner, id)
	}
	r, err := b.load(ctx, b.db, id)
	if err != nil {
		return api.Submission{}, err
	}
	s := api.Submission{Spec: r.order.Spec, PlanOnly: r.order.PlanOnly}
	for _, f := range r.order.Files {
		s.Files = append(s.Files, f.File)
	}
	return s, nil
}

func (b *Broker) showJob(ctx context.Context, who caller, id string, wait time.Duration) (j api.Job, err error) {
	err = b.bell.await(ctx, jobEnd(id), wait, func() (done bool, err error) {
		j, err = b.findJob(ctx, who, id)
		return j.State != job.Running, err
	})
	if err != nil {
		return j, err
	}
	j.Work, err = database.All(ctx, b.db, func(row database.Row) (w api.Work, err error) {
		err = row.Scan(&w.Site, &w.Kind, &w.Queued, &w.Running, &w.Done, &w.Attempts, &w.Bytes, &w.BytesDone, &w.Status)
		return w, err
	}, `SELECT site, kind, COUNT(*) FILTER (WHERE state = 'queued'), COUNT(*) FILTER (WHERE state = 'running'),
			COUNT(*) FILTER (WHERE state = 'done'), SUM(attempt), SUM(size), SUM(bytes_done), COALESCE(MAX(status) FILTER (WHERE state = 'running'), '')
		FROM tasks WHERE job = $1 GROUP BY site, kind ORDER BY site, MIN(created)`, id)
	return j, err
}

func (b *Broker) jobLogs(ctx context.Context, who caller, id string, skip int) ([]api.Log, error) {
	if _, err := b.findJob(ctx, who, id); err != nil {
		return nil, err
	}
	if err := b.mayQuote(ctx, who, id); err != nil {
		return nil, err
	}
	return database.All(ctx, b.db, func(row database.Row) (l api.Log, err error) {
		var text, failure []byte
		err = row.Scan(&l.Task, &l.Attempt, &l.Site, &text, &failure)
		l.Text, l.Error = strings.ToValidUTF8(string(text), "\uFFFD"), string(failure)
		return l, err
	}, `SELECT l.task, l.attempt, t.site, l.text, l.error FROM task_logs l JOIN tasks t ON t.job = l.job AND t.name = l.task
		WHERE l.job = $1 ORDER BY t.created, l.task, l.attempt LIMIT $2 OFFSET $3`, id, api.LogsPerPage, skip)
}

// mayManage refuses someone who may not change a job.
func (b *Broker) mayManage(ctx context.Context, who caller, id string) error {
	j, err := b.findJob(ctx, who, id)
	if err == nil && !j.Manages {
		err = federation.Refuse("job %s is %s's, and changing it needs the role admin in project %s", id, j.Owner, j.Project)
	}
	return err
}

func (b *Broker) cancelJob(ctx context.Context, who caller, id string) (api.Job, error) {
	if err := b.mayManage(ctx, who, id); err != nil {
		return api.Job{}, err
	}
	verdict, err := b.decide(ctx, id, job.Verdict{State: job.Cancelled, Reason: who.Name + " asked for that"})
	if err != nil {
		return api.Job{}, err
	}
	if verdict.State != job.Cancelled {
		return api.Job{}, problemf(errConflict, "job %s has already %s", id, verdict.State)
	}
	if err := audit.Write(ctx, b.db, audit.Event{Action: "job.cancel", Actor: who.Subject, Job: id}); err != nil {
		return api.Job{}, err
	}
	return b.showJob(ctx, who, id, 0)
}
