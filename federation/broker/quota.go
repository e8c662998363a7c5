package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/database"
	"hansa/placement"
)

// This file keeps jobs within the monthly budgets of projects and organisations, and the quotas of leases.

func latestPlan(report job.Report) *placement.Plan {
	if n := len(report.Revisions); n > 0 {
		return &report.Revisions[n-1].Plan
	}
	return report.Plan
}

// estimate returns what a job's latest plan expects to use at each site.
func estimate(order *job.Order, report job.Report) map[string]ledger.Use {
	uses := map[string]ledger.Use{}
	if plan := latestPlan(report); plan != nil && !order.PlanOnly {
		for _, s := range plan.Shares {
			uses[s.Site] = ledger.Use{USD: s.CostUSD, Computed: int64(s.GBComputed * 1e9)}
		}
	}
	return uses
}

// holdEstimate sets a job's estimate aside. So of two jobs that race for the end of a budget, one runs to
// its end and the other does not start. A lease with no room is left to holdTask, as the job may do without it.
func holdEstimate(ctx context.Context, tx *database.Tx, c *federation.Config, a ledger.Account, uses map[string]ledger.Use) error {
	if len(uses) == 0 {
		return nil
	}
	var all ledger.Use
	for _, site := range slices.Sorted(maps.Keys(uses)) {
		all.USD += uses[site].USD
		if meter, leased := a.Lease(site); leased {
			if err := meter.HoldEstimate(ctx, tx, c, a.Job, uses[site]); err != nil && !errors.As(err, new(*ledger.Exceeded)) {
				return err
			}
		}
	}
	for _, meter := range a.Budgets() {
		if err := meter.HoldEstimate(ctx, tx, c, a.Job, all); errors.As(err, new(*ledger.Exceeded)) {
			return &job.Failure{Message: err.Error(), Cause: job.OverQuota}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// holdTask sets aside what a task's next attempt is sure to be charged. If there is no room it returns the task's end.
func holdTask(ctx context.Context, tx *database.Tx, c *federation.Config, r *record, t *job.Task) (*job.Failure, error) {
	var err error
	if len(r.account.Leases) > 0 {
		err = holdLeases(ctx, tx, c, r, t)
	}
	if err == nil {
		err = ledger.Hold(ctx, tx, c, r.account, r.order.Charges(t, job.Result{}))
	}
	switch e, exceeded := errors.AsType[*ledger.Exceeded](err); {
	case !exceeded:
		return nil, err
	case slices.Contains(t.Avoidable, e.Meter.Site):
		return job.Lost(e.Meter.Site, e.Error()), nil
	}
	return &job.Failure{Message: err.Error(), Cause: job.OverQuota}, nil
}

// holdLeases insists on the estimate at each leased site that a task touches.
func holdLeases(ctx context.Context, tx *database.Tx, c *federation.Config, r *record, t *job.Task) error {
	a, uses := r.account, estimate(r.order, r.report)
	for _, site := range slices.Sorted(maps.Keys(uses)) {
		meter, leased := a.Lease(site)
		if leased && (site == t.Site || slices.ContainsFunc(t.Accesses(1), func(a job.Access) bool { return a.Site == site })) {
			if err := meter.HoldEstimate(ctx, tx, c, a.Job, uses[site]); err != nil {
				return err
			}
		}
	}
	return nil
}

// setAside holds the cost of an attempt's transfers, whose size only its agent can tell, before they start.
func (b *Broker) setAside(ctx context.Context, agent Agent, req api.RoomRequest) (room api.Room, _ error) {
	task, err := b.leased(ctx, b.db, agent.ID, req.Lease)
	if err != nil {
		return room, err
	}
	r, err := b.load(ctx, b.db, task.Job)
	if err != nil {
		return room, err
	}
	c := b.config.Load()
	if room.Limited = r.account.Limited(c); !room.Limited {
		return room, nil
	}
	task.Confine(req.Traffic)
	err = b.withJob(ctx, task.Job, func(tx *database.Tx) error {
		if _, err := b.leased(ctx, tx, agent.ID, req.Lease); err != nil { // or nothing would give the hold back
			return err
		}
		return ledger.Hold(ctx, tx, c, r.account, r.order.Foresee(task, req.Need))
	})
	if errors.As(err, new(*ledger.Exceeded)) {
		err = federation.Refuse("%v", err)
	}
	return room, err
}

// charge writes what an attempt has used, in place of what was set aside for it.
func charge(ctx context.Context, tx *database.Tx, a ledger.Account, t *job.Task, charges []job.Charge) error {
	if err := noteMoves(ctx, tx, a, t, charges); err != nil {
		return err
	}
	if err := ledger.GiveBack(ctx, tx, a.Job, t.Name); err != nil {
		return err
	}
	if err := ledger.Write(ctx, tx, a, charges); err != nil || len(charges) == 0 {
		return err
	}
	return holdIfOver(ctx, tx, a.Job)
}

// checkBudgets refuses a job at once if its project or organisation has nothing left.
func (b *Broker) checkBudgets(ctx context.Context, c *federation.Config, a ledger.Account) error {
	for _, meter := range a.Budgets() {
		if err := meter.Room(ctx, b.db, c, ledger.Use{}); errors.As(err, new(*ledger.Exceeded)) {
			return federation.Refuse("%v", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
