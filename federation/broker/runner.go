package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/wait"
)

// Run carries jobs forward, those from before a restart too, until ctx ends.
func (b *Broker) Run(ctx context.Context) {
	if b.awaitRelease(ctx); ctx.Err() != nil {
		return
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	if b.db.Shared() {
		workers.Go(func() { b.relay(ctx) })
	}
	workers.Go(func() { b.watchTasks(ctx) })
	workers.Go(func() { b.watchLeases(ctx) })
	workers.Go(func() { b.watchPolicy(ctx) })
	workers.Go(func() { b.watchSites(ctx) })
	workers.Go(func() { b.runFeeds(ctx) })
	workers.Go(func() {
		wait.Every(ctx, time.Minute, func() { b.report(ctx, "check partners", b.partners("").CheckDue(ctx)) })
	})
	workers.Go(func() {
		wait.Every(ctx, time.Hour, func() {
			b.report(ctx, "remove old rows", errors.Join(b.expireUploads(ctx), Collect(ctx, b.db, time.Now())))
		})
	})
	for ctx.Err() == nil {
		b.report(ctx, "run jobs", b.serveTerm(ctx))
		wait.Sleep(ctx, recheck)
	}
}

// report logs the failure of background work that will be tried again.
func (b *Broker) report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		b.log.Error("cannot "+doing+"; will try again", "error", err)
	}
}

func (t *term) runJob(ctx context.Context, id string) error {
	r, err := t.read(ctx, t.db, id)
	if err != nil || r.grant == "" {
		return err
	}
	t.records.Store(id, r)
	defer t.records.Delete(id)
	if _, err := job.Run(ctx, r.order, r.report.Plan, queue{t}, journal{t, r}); err != nil {
		return err
	}
	if r.order.Slot == nil { // a feed keeps its grant
		if err := t.tokens.Revoke(ctx, r.grant); err != nil {
			return err
		}
	}
	return t.own(ctx, id, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM job_uploads WHERE job = $1`, id); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE jobs SET closed = 1, sealed_grant = NULL, runner = NULL WHERE id = $1`, id)
		return err
	})
}

// journal is a job's row, as a job.Journal.
type journal struct {
	*term
	*record
}

func (j journal) Note(ctx context.Context, report job.Report) error {
	err := j.write(ctx, report)
	if err == nil {
		j.records.Store(report.ID, &record{order: j.order, report: report, account: j.account, grant: j.grant})
	}
	return err
}

func (j journal) write(ctx context.Context, report job.Report) error {
	var ended int64
	if report.State != job.Running {
		ended = now()
		defer j.bell.ring(jobEnd(report.ID))
	}
	return j.own(ctx, report.ID, func(tx *database.Tx) error {
		changed, err := database.Changed(ctx, tx, `UPDATE jobs SET report = $1, ended = $2, state = $3 WHERE id = $4 AND ended = 0`,
			encode(report), ended, string(report.State), report.ID)
		if err == nil && changed {
			err = errors.Join(setCeiling(ctx, tx, j.order, report), learn(ctx, tx, j.account.Person, report))
		}
		var saved float64
		switch {
		case err != nil || !changed:
			return err
		case ended == 0:
			return holdEstimate(ctx, tx, j.config.Load(), j.account, estimate(j.order, report))
		case report.State == job.Succeeded && report.Plan != nil && report.Plan.NaiveCostUSD > 0 && !j.order.PlanOnly:
			saved = report.Plan.NaiveCostUSD - report.CostUSD
		}
		if err := ledger.Close(ctx, tx, time.Now(), j.account, saved); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{
			Action: "job.end", Actor: j.account.Person, Target: report.Output, Job: report.ID,
			Detail: map[string]string{"state": string(report.State), "cause": string(report.Cause), "bytes_moved": fmt.Sprint(report.BytesMoved)},
		})
	})
}

func (j journal) Decide(ctx context.Context, verdict job.Verdict) (job.Verdict, error) {
	return j.decideIn(ctx, j.own, j.account.Job, verdict)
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

func (b *Broker) decide(ctx context.Context, id string, verdict job.Verdict) (job.Verdict, error) {
	return b.decideIn(ctx, b.withJob, id, verdict)
}

func (b *Broker) decideIn(ctx context.Context, within func(context.Context, string, func(*database.Tx) error) error, id string, verdict job.Verdict) (first job.Verdict, err error) {
	var dropped []string
	err = within(ctx, id, func(tx *database.Tx) (err error) {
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
