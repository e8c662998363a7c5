package broker

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/federation"
	"hansa/internal/database"
	"hansa/internal/wait"
)

// ownerCheck is how often a running job makes sure that its owner still may run it.
const ownerCheck = time.Minute

// An openJob is one that has yet to close.
type openJob struct {
	id, owner string
	busy      bool // it is at work, or waits for the token service
}

// watchOwners cancels the jobs of those who may no longer run them, even while no task needs
// a credential. It looks each minute, and whenever the settings change.
func (t *term) watchOwners(ctx context.Context) {
	var checked *federation.Config
	asked := time.Now()
	wait.Every(ctx, recheck, func() {
		c, due := t.config.Load(), time.Since(asked) >= ownerCheck
		if !due && c == checked {
			return
		}
		jobs, err := database.All(ctx, t.db, func(row database.Row) (j openJob, err error) {
			err = row.Scan(&j.id, &j.owner, &j.busy)
			return j, err
		}, `SELECT id, owner, paused <> '' OR id IN (SELECT job FROM tasks WHERE state = 'running') FROM jobs WHERE closed = 0 AND runner = $1 ORDER BY created`, t.id)
		if t.report(ctx, "check jobs' owners", err); err != nil {
			return
		}
		if checked = c; due {
			asked = time.Now()
		}
		byOwner := map[string][]openJob{}
		for _, j := range jobs {
			byOwner[j.owner] = append(byOwner[j.owner], j)
		}
		var checks errgroup.Group
		checks.SetLimit(4)
		for _, jobs := range byOwner {
			checks.Go(func() error { return t.checkJobs(ctx, jobs, due) })
		}
		t.report(ctx, "check a job's owner", checks.Wait())
	})
}

// checkJobs takes one person's jobs, oldest first. A token for each would swamp the token service,
// so a job that only waits goes by what an older one's token said, or else by the person as last seen.
func (b *Broker) checkJobs(ctx context.Context, jobs []openJob, ask bool) error {
	var person *federation.Person
	if !ask {
		known, err := findPeople(ctx, b.db, jobs[0].owner)
		if err != nil {
			return err
		} else if len(known) == 1 {
			person = &known[0].Person
		}
	}
	for _, j := range jobs {
		r, err := b.load(ctx, b.db, j.id)
		if err != nil {
			return err
		}
		if r.grant == "" || person != nil && (!ask || !j.busy) && r.stillAllowed(b.config.Load(), *person) == nil {
			continue
		}
		now, err := b.owner(ctx, r)
		if err != nil {
			continue // the job is paused or cancelled
		}
		person = &now
		if refusal := r.stillAllowed(b.config.Load(), now); refusal != nil {
			_ = b.revoked(ctx, r, refusal)
		} else if err := b.resume(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
