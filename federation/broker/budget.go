package broker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/words"
)

// This file holds a job's own budget. A job that is held starts no task but those that clean up.
// Tasks that are running finish, and all finished work is kept.

// unheldJob matches a task t that its job's budget lets start.
const unheldJob = ` (t.closing = 1 OR NOT EXISTS (SELECT 1 FROM jobs j WHERE j.id = t.job AND j.hold <> '')) `

// setCeiling takes a plan's ceiling, and holds a job whose first plan is too dear to start unasked.
func setCeiling(ctx context.Context, tx *database.Tx, order *job.Order, report job.Report) error {
	if report.Plan == nil {
		return nil
	}
	if ask := order.Spec.AskAbove; ask > 0 && report.Plan.CostUSD > ask {
		if _, err := tx.Exec(ctx, `UPDATE jobs SET hold = $1 WHERE id = $2 AND ceiling = 0`, api.ForApproval, order.ID); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `UPDATE jobs SET ceiling = $1 WHERE id = $2 AND ceiling < $1 AND allowed = 0`, report.CeilingUSD, order.ID)
	return err
}

// spent is what the job of a row has cost, with its failed attempts.
const spent = ` (SELECT COALESCE(SUM(usd), 0) FROM ledger WHERE ledger.job = jobs.id) `

func holdIfOver(ctx context.Context, tx *database.Tx, id string) error {
	_, err := tx.Exec(ctx, `UPDATE jobs SET hold = $1 WHERE id = $2 AND hold = '' AND ceiling > 0 AND ceiling <`+spent, api.ForBudget, id)
	return err
}

// chargeLoss puts an attempt that did not win in the ledger, and in its job's own sum.
func chargeLoss(ctx context.Context, tx *database.Tx, r *record, t *job.Task, l job.Loss) error {
	if l.Traffic != nil {
		t.Confine(*l.Traffic)
	}
	charges, usd := r.order.Waste(*t, l), 0.0
	for _, c := range charges {
		usd += c.USD
	}
	if _, err := tx.Exec(ctx, `UPDATE jobs SET wasted = wasted + $1 WHERE id = $2`, usd, t.Job); err != nil {
		return err
	}
	return charge(ctx, tx, r.account, t, charges)
}

// explainHold completes a job's view with what its row says of its budget.
func explainHold(j *api.Job, ceiling float64) {
	j.CeilingUSD, j.Slot = ceiling, nil
	switch {
	case j.State != job.Running || j.Stopping:
		j.Hold = ""
	case j.Hold == api.ForApproval:
		j.Paused = fmt.Sprintf("it would cost about %s; `hansa jobs resume %s` lets it start", words.Dollars(j.Plan.CostUSD), j.ID)
	case j.Hold == api.ForBudget:
		j.Paused = fmt.Sprintf("it has passed its budget of %s, and keeps its work; `hansa jobs resume %s --budget DOLLARS` lets it go on", words.Dollars(ceiling), j.ID)
	}
}

// resumeJob lets a job that is held go on. With no new budget, one that has passed its own gets twice what it has spent.
func (b *Broker) resumeJob(ctx context.Context, who caller, id string, r api.Resumption) (api.Job, error) {
	if err := b.mayManage(ctx, who, id); err != nil {
		return api.Job{}, err
	}
	if err := federation.CheckAmount("budget", r.Budget); err != nil {
		return api.Job{}, err
	}
	err := b.withJob(ctx, id, func(tx *database.Tx) error {
		var ceiling, used float64
		err := tx.QueryRow(ctx, `SELECT ceiling,`+spent+`FROM jobs WHERE id = $1 AND hold <> '' AND verdict = ''`, id).Scan(&ceiling, &used)
		switch ceiling = cmp.Or(r.Budget, max(ceiling, 2*used)); {
		case errors.Is(err, sql.ErrNoRows):
			return problemf(errConflict, "job %s is not waiting for a budget or an approval", id)
		case err != nil:
			return err
		case ceiling <= used:
			return problemf(errInvalid, "job %s has cost %s already, so its budget must be more", id, words.Dollars(used))
		}
		if _, err := tx.Exec(ctx, `UPDATE jobs SET hold = '', ceiling = $1, allowed = 1 WHERE id = $2`, ceiling, id); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "job.resume", Actor: who.Subject, Job: id, Detail: map[string]string{"budget": fmt.Sprint(ceiling)}})
	})
	if err != nil {
		return api.Job{}, err
	}
	for _, site := range b.config.Load().Sites {
		b.bell.ring(siteWork(site.Name))
	}
	return b.showJob(ctx, who, id, 0)
}
