package broker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/internal/database"
)

// A line is one project's tasks at a site, under one lease or none. Within it, the oldest goes first.
type line struct {
	project, lease string
	served         int64
	running        int
	waiting        bool
}

// ready picks the tasks t of a line q that can start at time $2.
const ready = ` t.site = q.site AND t.project = q.project AND t.lease = q.lease AND t.state = 'queued' AND t.due <= $2 AND` + unheldJob

// nextLine returns the waiting line whose project has the fewest tasks running at a site and, of
// those, has waited longest for a turn. It passes over a lease that is using all of its share.
func nextLine(ctx context.Context, q database.Querier, c *federation.Config, site string) (*line, error) {
	lines, err := database.All(ctx, q, func(row database.Row) (l line, err error) {
		err = row.Scan(&l.project, &l.lease, &l.served, &l.running, &l.waiting)
		return l, err
	}, `SELECT project, lease, served,
		(SELECT COUNT(*) FROM tasks t WHERE t.site = q.site AND t.project = q.project AND t.lease = q.lease AND t.state = 'running'),
		EXISTS (SELECT 1 FROM tasks t WHERE`+ready+`) FROM queues q WHERE site = $1`, site, now())
	byProject, byLease := map[string]int{}, map[string]int{}
	for _, l := range lines {
		byProject[l.project] += l.running
		byLease[l.lease] += l.running
	}
	lines = slices.DeleteFunc(lines, func(l line) bool { return !l.waiting })
	slices.SortFunc(lines, func(a, b line) int {
		return cmp.Or(cmp.Compare(byProject[a.project], byProject[b.project]), cmp.Compare(a.served, b.served))
	})
	slots := -1
	for _, l := range lines {
		lease := c.FindLease(site, l.lease)
		if lease == nil || lease.Share == 0 {
			return &l, err
		}
		if slots < 0 && err == nil {
			err = q.QueryRow(ctx, `SELECT COALESCE(SUM(slots), 0) FROM agents WHERE site = $1 AND seen > $2`, site, liveSince(c)).Scan(&slots)
		}
		if byLease[l.lease] < lease.Share.Of(slots) {
			return &l, err
		}
	}
	return nil, err
}

// claim leases the task whose turn it is to an agent, or returns nil.
func (b *Broker) claim(ctx context.Context, agent Agent) (a *api.Assignment, err error) {
	c := b.config.Load()
	if c.Cut(agent.Site) {
		return nil, nil
	}
	// Most looks find nothing, and need no transaction.
	if err := b.db.QueryRow(ctx, `SELECT 1 FROM tasks WHERE site = $1 AND state = 'queued' LIMIT 1`, agent.Site).Scan(new(int)); errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if l, err := nextLine(ctx, b.db, c, agent.Site); l == nil || err != nil {
		return nil, err
	}
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, "site "+agent.Site); err != nil {
			return err
		}
		l, err := nextLine(ctx, tx, c, agent.Site)
		if l == nil || err != nil {
			return err
		}
		var task []byte
		taken := new(api.Assignment)
		err = tx.QueryRow(ctx, `UPDATE tasks SET state = 'running', attempt = attempt + 1, agent = $5, due = $6, active = $2, activity = 0
			WHERE state = 'queued' AND EXISTS (SELECT 1 FROM agents WHERE id = $5) AND (job, name) = (
				SELECT t.job, t.name FROM queues q, tasks t WHERE q.site = $1 AND q.project = $3 AND q.lease = $4 AND`+ready+`ORDER BY t.created LIMIT 1)
			RETURNING job, name, attempt, sealed_task`, agent.Site, now(), l.project, l.lease, agent.ID, now()+b.lease().Milliseconds()).
			Scan(&taken.Lease.Job, &taken.Lease.Task, &taken.Lease.Attempt, &task)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // its job was stopped just now, or the agent dismissed
		} else if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE queues SET served = 1 + (SELECT MAX(served) FROM queues WHERE site = $1) WHERE site = $1 AND project = $2 AND lease = $3`,
			agent.Site, l.project, l.lease); err != nil {
			return err
		}
		if err := b.unseal(taskLabel(taken.Lease.Job), task, &taken.Task); err != nil {
			return err
		}
		a = taken
		return b.noteAccess(ctx, tx, c, agent, a)
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}
