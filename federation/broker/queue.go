package broker

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"hansa/adapters/clouds"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
)

const (
	pollPatience = 25 * time.Second // below the idle time-outs of common proxies
	// cleanExpiry is how long a site that is down has to come back and clean up.
	cleanExpiry = 24 * time.Hour
)

var stopped = &job.Failure{Message: "the job was stopped"}

// queue is the table of tasks, as a job.Dispatcher.
type queue struct{ *term }

func (q queue) Do(ctx context.Context, t job.Task) (result job.Result, err error) {
	err = q.bell.await(ctx, taskEnd(t.Job, t.Name), -1, func() (bool, error) {
		var state string
		var outcome []byte
		var created int64
		err := q.db.QueryRow(ctx, `SELECT state, outcome, created FROM tasks WHERE job = $1 AND name = $2`, t.Job, t.Name).Scan(&state, &outcome, &created)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return false, q.add(ctx, &t)
		case err != nil:
			return false, err
		case state == "done":
			return true, json.Unmarshal(outcome, &result)
		case state == "failed":
			failure := new(job.Failure)
			if err := json.Unmarshal(outcome, failure); err != nil {
				return false, err
			}
			return true, failure
		case state == "queued" && (t.Kind == job.Clean || t.Kind == job.Stop) && now()-created > cleanExpiry.Milliseconds():
			_, err = q.db.Exec(ctx, `UPDATE tasks SET state = 'failed', outcome = $1 WHERE job = $2 AND name = $3 AND state = 'queued'`,
				encode(job.Failure{Message: "no agent came"}), t.Job, t.Name)
		}
		return false, err
	})
	return result, err
}

func (q queue) add(ctx context.Context, t *job.Task) error {
	defer q.bell.ring(siteWork(t.Site))
	refused := false
	err := q.own(ctx, t.Job, func(tx *database.Tx) error {
		var verdict string
		r, err := q.load(ctx, tx, t.Job)
		if err == nil {
			err = tx.QueryRow(ctx, `SELECT verdict FROM jobs WHERE id = $1`, t.Job).Scan(&verdict)
		}
		if err != nil {
			return err
		}
		c, project, lease := q.config.Load(), r.account.Organisation+"/"+r.account.Project, r.account.Leases[t.Site]
		switch {
		case verdict != "" && !t.Kind.Closing():
			return stopped
		case c.Cut(t.Site):
			return cutOff(t.Site)
		case t.Kind.Closing():
			lease = "" // cleaning up waits for no share
		}
		added, err := database.Changed(ctx, tx, `INSERT INTO tasks (job, name, site, project, lease, kind, closing, size, created, due, avoidable, sealed_task)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10, $11) ON CONFLICT DO NOTHING`,
			t.Job, t.Name, t.Site, project, lease, string(t.Kind), flag(t.Kind.Closing()), t.Size, now(), strings.Join(t.Avoidable, " "), q.seal(taskLabel(t.Job), t))
		if err != nil || !added {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO queues VALUES ($1, $2, $3, 0) ON CONFLICT DO NOTHING`, t.Site, project, lease); err != nil || t.Kind.Closing() {
			return err
		}
		failure, err := holdTask(ctx, tx, c, r, t)
		if failure != nil { // it is stored, since a job that resumes must take the same turn
			_, err = tx.Exec(ctx, `UPDATE tasks SET state = 'failed', outcome = $1 WHERE job = $2 AND name = $3`, encode(failure), t.Job, t.Name)
			refused = true
		}
		return err
	})
	if refused {
		q.bell.wake(taskEnd(t.Job, t.Name))
	}
	return err
}

// poll leases the next ready task at the agent's site, waiting a while for one.
func (b *Broker) poll(ctx context.Context, agent Agent, p api.Poll) (offer api.Offer, err error) {
	if slots := max(p.Slots, 1); p.Programs != agent.Programs || slots != agent.Slots {
		_, err = b.db.Exec(ctx, `UPDATE agents SET programs = $1, slots = $2 WHERE id = $3`, flag(p.Programs), slots, agent.ID)
	}
	if err != nil {
		return offer, err
	}
	err = b.bell.await(ctx, siteWork(agent.Site), pollPatience, func() (done bool, err error) {
		if err := b.touch(ctx, &agent); err != nil {
			return false, err
		}
		offer.Assignment, err = b.take(ctx, agent)
		return offer.Assignment != nil, err
	})
	if offer.Assignment != nil || err != nil {
		b.bell.wake(siteWork(agent.Site)) // there may be more
	}
	return offer, err
}

func (b *Broker) take(ctx context.Context, agent Agent) (*api.Assignment, error) {
	a, err := b.claim(ctx, agent)
	if a == nil {
		return nil, err
	}
	if ctx.Err() != nil { // the agent has hung up, and its lease would keep the task waiting
		return nil, errors.Join(ctx.Err(), b.release(context.WithoutCancel(ctx), agent.ID, api.Outcome{Lease: a.Lease}))
	}
	a.Sites, a.BeatMillis = map[string]clouds.Config{}, b.beatEvery().Milliseconds()
	for _, access := range a.Task.Accesses(a.Lease.Attempt) {
		if site := b.config.Load().Site(access.Site); site != nil {
			a.Sites[site.Name] = site.Config
			if site.Name == agent.Site && site.Engine != nil && a.Task.Cluster != nil {
				a.Engine = &site.Engine.Config
			}
		}
	}
	return a, nil
}
