package broker

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"hansa/internal/database"
	"hansa/internal/wait"
)

// Any node answers for any job, but only one carries it forward, since two could make different
// plans. A node does so in terms. One that falls silent loses its term and its jobs, and whatever
// it then tries to write for them is refused.

var errDeposed = errors.New("another node has taken the job over")

// A term is a stretch of time in which a node runs the jobs that bear its id.
type term struct {
	*Broker
	id      string
	renewed time.Time
	running sync.Map // by job
}

// serveTerm takes on jobs that have no runner, until ctx ends or the term is lost.
func (b *Broker) serveTerm(ctx context.Context) error {
	t := &term{Broker: b, id: rand.Text()}
	if _, err := b.db.Exec(ctx, `INSERT INTO runners VALUES ($1, $2)`, t.id, now()); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() {
		stop()
		workers.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = b.db.Exec(ctx, `DELETE FROM runners WHERE id = $1`, t.id) // failing that, it runs out
	}()
	workers.Go(func() { t.watchOwners(ctx) })
	doubtful := false // an answer was lost, so the term may have jobs that it does not know of
	return b.bell.await(ctx, anyJob, -1, func() (bool, error) {
		err := t.renew(ctx)
		if errors.Is(err, errDeposed) {
			return true, err
		}
		var ids []string
		if err == nil {
			ids, err = t.adopt(ctx, doubtful)
		}
		b.report(ctx, "take on jobs", err)
		doubtful = err != nil
		for _, id := range ids {
			if _, already := t.running.LoadOrStore(id, true); !already {
				workers.Go(func() { t.keepRunning(ctx, id) })
			}
		}
		return false, nil
	})
}

// renew shows that the node is alive, and frees the jobs of those that are not.
func (t *term) renew(ctx context.Context) error {
	alone := !t.db.Shared()
	if !t.renewed.IsZero() && (alone || time.Since(t.renewed) < recheck) {
		return nil
	}
	if alive, err := database.Changed(ctx, t.db, `UPDATE runners SET seen = $1 WHERE id = $2`, now(), t.id); err != nil {
		return err
	} else if !alive {
		return errDeposed
	}
	_, err := t.db.Exec(ctx, `DELETE FROM runners WHERE id <> $1 AND (seen < $2 OR $3 = 1)`, t.id, now()-max(t.lease()/3, 5*recheck).Milliseconds(), flag(alone))
	if err == nil {
		t.renewed = time.Now()
	}
	return err
}

// adopt returns the jobs that the term has gained, or all of its jobs. Removing a runner frees its own.
func (t *term) adopt(ctx context.Context, all bool) ([]string, error) {
	if all {
		return database.All(ctx, t.db, database.Column[string], `UPDATE jobs SET runner = $1 WHERE closed = 0 AND (runner IS NULL OR runner = $1) RETURNING id`, t.id)
	}
	const free = ` WHERE closed = 0 AND runner IS NULL`
	if some, err := database.All(ctx, t.db, database.Column[string], `SELECT id FROM jobs`+free+` LIMIT 1`); len(some) == 0 {
		return nil, err
	}
	// A few at a time, so that thousands do not all take up their tasks at once, nor on one node.
	return database.All(ctx, t.db, database.Column[string], `UPDATE jobs SET runner = $1`+free+` AND id IN (SELECT id FROM jobs`+free+` ORDER BY created LIMIT 500) RETURNING id`, t.id)
}

func (t *term) keepRunning(ctx context.Context, id string) {
	defer t.running.Delete(id)
	for pause := recheck / 2; ctx.Err() == nil; pause = min(2*pause, 8*recheck) {
		err := t.runJob(ctx, id)
		if err == nil || errors.Is(err, errDeposed) {
			return
		}
		t.report(ctx, "run job "+id, err)
		wait.Sleep(ctx, pause+mathrand.N(pause))
	}
}

// own is withJob for the job's runner. The write keeps the job from changing hands meanwhile.
func (t *term) own(ctx context.Context, id string, fn func(*database.Tx) error) error {
	return t.withJob(ctx, id, func(tx *database.Tx) error {
		if ours, err := database.Changed(ctx, tx, `UPDATE jobs SET closed = closed WHERE id = $1 AND runner = $2`, id, t.id); err != nil {
			return err
		} else if !ours {
			return errDeposed
		}
		return fn(tx)
	})
}
