package broker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"hansa/adapters"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/wait"
)

const (
	maxFailures = 4                // as in Hadoop
	maxStall    = 10 * time.Minute // likewise
)

var errLost = problemf(errConflict, "the lease is lost")

// held matches the task of a lease that an agent holds; heldBy gives its arguments.
const held = ` job = $1 AND name = $2 AND attempt = $3 AND agent = $4 AND state = 'running' `

func heldBy(agent string, l api.Lease, more ...any) []any {
	return append([]any{l.Job, l.Task, l.Attempt, agent}, more...)
}

func orLost(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return errLost
	}
	return err
}

// leased returns the task of a lease that the agent holds.
func (b *Broker) leased(ctx context.Context, q database.Querier, agent string, l api.Lease) (*job.Task, error) {
	var text []byte
	if err := q.QueryRow(ctx, `SELECT sealed_task FROM tasks WHERE`+held, heldBy(agent, l)...).Scan(&text); err != nil {
		return nil, orLost(err)
	}
	task := new(job.Task)
	return task, b.unseal(taskLabel(l.Job), text, task)
}

// beatEvery keeps progress lively while few tasks run, and the database calm when many do.
func (b *Broker) beatEvery() time.Duration {
	const perSecond = 100
	return min(b.lease()/5, max(500*time.Millisecond, time.Duration(b.atWork.Load())*time.Second/perSecond))
}

func (b *Broker) beat(ctx context.Context, agent Agent, beat api.Beat) (pulse api.Pulse, err error) {
	if err := b.touch(ctx, &agent); err != nil {
		return pulse, err
	}
	var active int64
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		err := tx.QueryRow(ctx, `UPDATE tasks SET due = $5, active = CASE WHEN activity = $6 THEN active ELSE $7 END, activity = $6, status = $9,
			size = CASE WHEN size = 0 THEN $10 ELSE size END,
			bytes_done = CASE WHEN size > 0 AND size < $8 THEN size ELSE $8 END WHERE`+held+`RETURNING stopping, active`,
			heldBy(agent.ID, beat.Lease, now()+b.lease().Milliseconds(), beat.Activity, now(), beat.Bytes, adapters.Words(beat.Status), beat.Size)...).Scan(&pulse.Stop, &active)
		if err != nil {
			return orLost(err)
		}
		return keepLog(ctx, tx, beat.Lease, beat.Log, nil)
	})
	if err == nil && now()-active > maxStall.Milliseconds() {
		failure := &job.Failure{Message: fmt.Sprintf("it made no progress for %v", maxStall), Retry: true}
		err = errors.Join(errLost, b.release(ctx, agent.ID, api.Outcome{Lease: beat.Lease, Failure: failure}))
	}
	return pulse, err
}

func keepLog(ctx context.Context, tx *database.Tx, l api.Lease, text, failure []byte) error {
	if len(text) == 0 && len(failure) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, `INSERT INTO task_logs VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (job, task, attempt) DO UPDATE SET text = COALESCE(excluded.text, task_logs.text), error = excluded.error`,
		l.Job, l.Task, l.Attempt, text[max(len(text)-api.MaxLog, 0):], failure)
	return err
}

// finish ends an attempt. The transaction that marks a task done picks its winner.
func (b *Broker) finish(ctx context.Context, agent Agent, o api.Outcome) (struct{}, error) {
	if o.Result == nil {
		return struct{}{}, b.release(ctx, agent.ID, o)
	}
	err := b.accept(ctx, agent, o)
	if errors.Is(err, errLost) {
		// A winner that missed the reply must not be told to delete its products.
		err = orLost(b.db.QueryRow(ctx, `SELECT 1 FROM tasks WHERE job = $1 AND name = $2 AND attempt = $3 AND agent = $4 AND state = 'done'`,
			heldBy(agent.ID, o.Lease)...).Scan(new(int)))
	}
	return struct{}{}, err
}

func (b *Broker) accept(ctx context.Context, agent Agent, o api.Outcome) error {
	task, err := b.leased(ctx, b.db, agent.ID, o.Lease)
	if err != nil {
		return err
	}
	r, err := b.load(ctx, b.db, task.Job)
	if err != nil {
		return err
	}
	o.Result.Attempt = o.Lease.Attempt
	task.Confine(o.Result.Traffic)
	charges := r.order.Charges(task, *o.Result)
	defer b.bell.ring(taskEnd(task.Job, task.Name))
	return b.withJob(ctx, task.Job, func(tx *database.Tx) error {
		err := tx.QueryRow(ctx, `UPDATE tasks SET state = 'done', outcome = $5, bytes_done = size WHERE`+held+`RETURNING 1`,
			heldBy(agent.ID, o.Lease, encode(o.Result))...).Scan(new(int))
		if err != nil {
			return orLost(err)
		}
		if err := keepLog(ctx, tx, o.Lease, o.Log, nil); err != nil {
			return err
		}
		return charge(ctx, tx, r.account, task, charges)
	})
}

// release ends an attempt that has no result, charges what it used, and queues the task again if
// another could do better.
func (b *Broker) release(ctx context.Context, agent string, o api.Outcome) error {
	task, err := b.leased(ctx, b.db, agent, o.Lease)
	if err != nil {
		return err
	}
	r, err := b.load(ctx, b.db, task.Job)
	if err != nil {
		return err
	}
	var message []byte
	if f := o.Failure; f != nil {
		message = []byte(f.Message[:min(len(f.Message), api.MaxLog)])
	}
	defer b.bell.ring(siteWork(task.Site))
	defer b.bell.ring(taskEnd(task.Job, task.Name))
	return b.withJob(ctx, task.Job, func(tx *database.Tx) error {
		var stopping, onCluster bool
		var failures int
		var done int64
		err := tx.QueryRow(ctx, `UPDATE tasks SET state = 'queued', failures = failures + $5 WHERE`+held+`RETURNING stopping, failures, bytes_done, status <> ''`,
			heldBy(agent, o.Lease, flag(o.Failure != nil))...).Scan(&stopping, &failures, &done, &onCluster)
		if err != nil {
			return orLost(err)
		}
		var end *job.Failure
		switch f := o.Failure; {
		case stopping:
			end = stopped
		case f == nil:
		case !f.Retry:
			end = &job.Failure{Message: fmt.Sprintf("at site %s: %s", task.Site, message), Cause: f.Cause}
		case failures >= maxFailures:
			end = &job.Failure{Message: fmt.Sprintf("at site %s, %s failed %d times: %s", task.Site, task.Name, failures, message)}
		}
		err = chargeLoss(ctx, tx, r, task, job.Loss{Attempt: o.Lease.Attempt, Done: max(done, o.Bytes), Traffic: o.Traffic, EndsCluster: onCluster && end != nil})
		if err == nil && end == nil && !task.Kind.Closing() {
			end, err = holdTask(ctx, tx, b.config.Load(), r, task)
		}
		if err != nil {
			return err
		}
		state, outcome, pause := "queued", "", time.Duration(max(failures-1, 0))*2*time.Second
		if end != nil {
			state, outcome = "failed", encode(end)
		}
		if _, err := tx.Exec(ctx, `UPDATE tasks SET state = $1, outcome = $2, due = $3, bytes_done = 0 WHERE job = $4 AND name = $5`,
			state, outcome, now()+pause.Milliseconds(), task.Job, task.Name); err != nil {
			return err
		}
		if stopping {
			message = nil
		}
		return keepLog(ctx, tx, o.Lease, o.Log, message)
	})
}

// watchLeases takes tasks back from agents that have gone silent.
func (b *Broker) watchLeases(ctx context.Context) {
	// While the broker or its database was away no agent could renew, so each gets
	// a whole lease to come back.
	grace := time.Now()
	wait.Every(ctx, recheck/2, func() {
		if time.Since(grace) < b.lease() {
			return
		}
		if err := b.expireLeases(ctx); err != nil {
			b.report(ctx, "check leases", err)
			grace = time.Now()
		}
	})
}

func (b *Broker) expireLeases(ctx context.Context) error {
	type silent struct {
		api.Lease
		agent string
	}
	expired, err := database.All(ctx, b.db, func(row database.Row) (s silent, err error) {
		err = row.Scan(&s.Job, &s.Task, &s.Attempt, &s.agent)
		return s, err
	}, `SELECT job, name, attempt, agent FROM tasks WHERE state = 'running' AND due < $1`, now())
	for _, s := range expired {
		b.log.Warn("a lease ran out", "job", s.Job, "task", s.Task, "agent", s.agent)
		failure := &job.Failure{Message: "its agent stopped answering", Retry: true}
		if err := b.release(ctx, s.agent, api.Outcome{Lease: s.Lease, Failure: failure}); err != nil && !errors.Is(err, errLost) {
			return err
		}
	}
	return err
}
