package broker

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/database"
	"hansa/placement"
)

// This file keeps jobs within the monthly budgets of projects and organisations, and the quotas of leases.

// overQuota is the cause of a job that one of those had no room for.
const overQuota job.Cause = "over-quota"

func latestPlan(report job.Report) *placement.Plan {
	if n := len(report.Revisions); n > 0 {
		return &report.Revisions[n-1].Plan
	}
	return report.Plan
}

// estimate returns what a job's latest plan expects to use at each site.
func estimate(order *job.Order, report job.Report) map[string]ledger.Use {
	uses, plan := map[string]ledger.Use{}, latestPlan(report)
	switch {
	case order.PlanOnly:
	case plan != nil:
		for _, s := range plan.Shares {
			uses[s.Site] = ledger.Use{USD: s.CostUSD, Computed: int64(s.GBComputed * 1e9)}
		}
	case report.Mirrored != nil && len(order.Sources) > 0:
		uses[order.Sources[0].Inputs[0].Site] = ledger.Use{USD: report.Mirrored.EstimateUSD}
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
			return &job.Failure{Message: err.Error(), Cause: overQuota}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// holdTask sets aside what a new task will be charged. If there is no room it returns the task's end.
func holdTask(ctx context.Context, tx *database.Tx, c *federation.Config, a ledger.Account, order *job.Order, t *job.Task) (*job.Failure, error) {
	var err error
	if len(a.Leases) > 0 {
		err = holdLeases(ctx, tx, c, a, order, t)
	}
	if err == nil {
		err = ledger.Hold(ctx, tx, c, a, order.Charges(t, job.Result{}))
	}
	switch e, exceeded := errors.AsType[*ledger.Exceeded](err); {
	case !exceeded:
		return nil, err
	case slices.Contains(t.Avoidable, e.Meter.Site):
		return job.Lost(e.Meter.Site, e.Error()), nil
	}
	return &job.Failure{Message: err.Error(), Cause: overQuota}, nil
}

// holdLeases insists on the estimate at each leased site that a task touches.
func holdLeases(ctx context.Context, tx *database.Tx, c *federation.Config, a ledger.Account, order *job.Order, t *job.Task) error {
	var text []byte
	var report job.Report
	if err := tx.QueryRow(ctx, `SELECT report FROM jobs WHERE id = $1`, a.Job).Scan(&text); err != nil {
		return err
	} else if err := json.Unmarshal(text, &report); err != nil {
		return err
	}
	uses := estimate(order, report)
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
