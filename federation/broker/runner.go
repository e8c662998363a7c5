package broker

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/placement"
)

// ownerCheck is how often a running job makes sure that its owner still may run it.
const ownerCheck = time.Minute

// Run carries jobs forward, those from before a restart too, until ctx ends.
func (b *Broker) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { b.watchLeases(ctx) })
	workers.Go(func() { b.watchPolicy(ctx) })
	workers.Go(func() {
		every(ctx, time.Minute, func() { b.report(ctx, "check partners", b.partners("").CheckDue(ctx)) })
	})
	workers.Go(func() { every(ctx, time.Hour, func() { b.report(ctx, "remove old uploads", b.expireUploads(ctx)) }) })
	var running sync.Map
	_ = b.bell.await(ctx, anyJob, -1, func() (bool, error) {
		ids, err := database.All(ctx, b.db, database.Column[string], `SELECT id FROM jobs WHERE closed = 0`)
		b.report(ctx, "list open jobs", err)
		for _, id := range ids {
			if _, already := running.LoadOrStore(id, true); !already {
				workers.Go(func() {
					defer running.Delete(id)
					b.report(ctx, "run job "+id, b.runJob(ctx, id))
				})
			}
		}
		return false, nil
	})
}

// report logs the failure of background work that will be tried again.
func (b *Broker) report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		b.log.Error("cannot "+doing+"; will try again", "error", err)
	}
}

// A record is the part of a job's row that the broker acts on.
type record struct {
	order   job.Order
	report  job.Report
	account ledger.Account
	grant   string // empty once the job is closed
}

func grantLabel(id string) string { return "the grant of job " + id }

func (b *Broker) load(ctx context.Context, id string) (*record, error) {
	r := &record{account: ledger.Account{Job: id}}
	var order, report, sealed, leases []byte
	err := b.db.QueryRow(ctx, `SELECT job_order, report, sealed_grant, owner, organisation, project, leases FROM jobs WHERE id = $1`, id).
		Scan(&order, &report, &sealed, &r.account.Person, &r.account.Organisation, &r.account.Project, &leases)
	if err != nil {
		return nil, err
	}
	if sealed != nil {
		grant, err := b.box.Open(grantLabel(id), sealed)
		if err != nil {
			return nil, err
		}
		r.grant = string(grant)
	}
	if err := errors.Join(json.Unmarshal(order, &r.order), json.Unmarshal(leases, &r.account.Leases)); err != nil {
		return nil, err
	}
	return r, json.Unmarshal(report, &r.report)
}

func (b *Broker) runJob(ctx context.Context, id string) error {
	r, err := b.load(ctx, id)
	if err != nil || r.grant == "" {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() { b.watchOwner(ctx, id) })
	if _, err := job.Run(ctx, &r.order, r.report.Plan, queue{b, &r.order}, journal{b, r.account, &r.order}); err != nil {
		return err
	}
	if err := b.tokens.Revoke(ctx, r.grant); err != nil {
		return err
	}
	return b.db.Tx(ctx, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM job_uploads WHERE job = $1`, id); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE jobs SET closed = 1, sealed_grant = NULL WHERE id = $1`, id)
		return err
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			do()
		}
	}
}

// journal is a job's row, as a job.Journal.
type journal struct {
	*Broker
	account ledger.Account
	order   *job.Order
}

func (j journal) Note(ctx context.Context, report job.Report) error {
	var ended int64
	if report.State != job.Running {
		ended = now()
		defer j.bell.ring(jobEnd(report.ID))
	}
	return j.withJob(ctx, report.ID, func(tx *database.Tx) error {
		changed, err := database.Changed(ctx, tx, `UPDATE jobs SET report = $1, ended = $2, state = $3 WHERE id = $4 AND ended = 0`,
			encode(report), ended, string(report.State), report.ID)
		var saved float64
		switch {
		case err != nil || !changed:
			return err
		case ended == 0 && report.Plan != nil:
			return asFailure(ledger.HoldEstimate(ctx, tx, j.config.Load(), j.account, estimate(report.Plan)))
		case ended == 0:
			return nil
		case report.State == job.Succeeded && report.Plan != nil && report.Plan.NaiveCostUSD > 0 && !j.order.PlanOnly:
			saved = report.Plan.NaiveCostUSD - report.CostUSD
		}
		if err := ledger.Close(ctx, tx, time.Now(), j.account, saved); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{
			Action: "job.end", Actor: j.account.Person, Target: report.Output, Job: report.ID,
			Detail: map[string]string{"state": string(report.State)},
		})
	})
}

// estimate returns what a plan expects to use at each site.
func estimate(plan *placement.Plan) map[string]ledger.Use {
	return map[string]ledger.Use{"": {USD: plan.CostUSD}}
}

func (j journal) Decide(ctx context.Context, verdict job.Verdict) (job.Verdict, error) {
	return j.decide(ctx, j.account.Job, verdict)
}

// withJob runs fn in a transaction that no other on the same job overlaps.
func (b *Broker) withJob(ctx context.Context, id string, fn func(*database.Tx) error) error {
	return b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "job "+id); err != nil {
			return err
		}
		return fn(tx)
	})
}

func (b *Broker) decide(ctx context.Context, id string, verdict job.Verdict) (first job.Verdict, err error) {
	var dropped []string
	err = b.withJob(ctx, id, func(tx *database.Tx) (err error) {
		var stored []byte
		if err := tx.QueryRow(ctx, `UPDATE jobs SET verdict = COALESCE(NULLIF(verdict, ''), $1) WHERE id = $2 RETURNING verdict`,
			encode(verdict), id).Scan(&stored); err != nil {
			return err
		}
		if dropped, err = database.All(ctx, tx, database.Column[string], `UPDATE tasks SET state = 'failed', outcome = $1
			WHERE job = $2 AND closing = 0 AND state = 'queued' RETURNING name`, encode(stopped), id); err != nil {
			return err
		}
		// A running task ends when its agent says so or its lease does, so that
		// cleaning up comes after its last write.
		if _, err := tx.Exec(ctx, `UPDATE tasks SET stopping = 1 WHERE job = $1 AND closing = 0 AND state = 'running'`, id); err != nil {
			return err
		}
		return json.Unmarshal(stored, &first)
	})
	for _, name := range dropped {
		b.bell.ring(taskEnd(id, name))
	}
	return first, err
}
