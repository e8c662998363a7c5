package broker

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/database"
)

// How long a job's details outlast it. Its report, charges and audit trail stay.
const (
	taskLife = 30 * 24 * time.Hour
	planLife = 24 * time.Hour // of a job that was only planned
)

// Collect removes the rows that have had their time, a few jobs' in each transaction.
func Collect(ctx context.Context, db *database.DB, at time.Time) error {
	for {
		ids, err := database.All(ctx, db, database.Column[string], `SELECT id FROM jobs WHERE closed = 1
			AND (ended < $1 AND EXISTS (SELECT 1 FROM tasks WHERE job = jobs.id) OR plan_only = 1 AND ended < $2) LIMIT 200`,
			at.Add(-taskLife).UnixMilli(), at.Add(-planLife).UnixMilli())
		if len(ids) == 0 {
			return err
		}
		err = db.Tx(ctx, func(tx *database.Tx) error {
			for _, id := range ids {
				for _, rows := range []string{"task_logs WHERE job", "tasks WHERE job", "jobs WHERE plan_only = 1 AND id"} {
					if _, err := tx.Exec(ctx, `DELETE FROM `+rows+` = $1`, id); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

// closedJobs tells an agent which of the folders in its scratch belong to no work any more. A job
// that the broker does not know is not among them: it may be newer than a restored database.
// Nor is one that could not have used the agent's site.
func (b *Broker) closedJobs(ctx context.Context, agent Agent, asked api.Folders) (closed api.Folders, _ error) {
	for _, id := range asked.Jobs {
		if err := b.db.QueryRow(ctx, `SELECT 1 FROM jobs WHERE id = $1 AND closed = 1`, id).Scan(new(int)); errors.Is(err, sql.ErrNoRows) {
			continue
		} else if err != nil {
			return closed, err
		}
		r, err := b.load(ctx, id)
		if err != nil {
			return closed, err
		} else if slices.ContainsFunc(r.order.Sites, func(s job.Site) bool { return s.Name == agent.Site }) {
			closed.Jobs = append(closed.Jobs, id)
		}
	}
	return closed, nil
}
