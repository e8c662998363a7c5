package broker

import (
	"context"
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

// closedFolders tells an agent which of the folders in its scratch belong to no work any more. A job or feed
// that the broker does not know is not among them: it may be newer than a restored database.
// Nor is a job that could not have used the agent's site.
func (b *Broker) closedFolders(ctx context.Context, agent Agent, asked api.Folders) (closed api.Folders, err error) {
	if len(asked.Feeds) > 0 {
		list, args := in(asked.Feeds)
		closed.Feeds, err = database.All(ctx, b.db, database.Column[string], `SELECT id FROM removed_feeds WHERE id IN `+list, args...)
	}
	if err != nil || len(asked.Jobs) == 0 {
		return closed, err
	}
	list, args := in(asked.Jobs)
	_, err = database.All(ctx, b.db, func(row database.Row) (id string, err error) {
		var text []byte
		var order job.Order
		if err = row.Scan(&id, &text); err == nil {
			err = b.unseal(orderLabel(id), text, &order)
		}
		if slices.ContainsFunc(order.Sites, func(s job.Site) bool { return s.Name == agent.Site }) {
			closed.Jobs = append(closed.Jobs, id)
		}
		return id, err
	}, `SELECT id, sealed_order FROM jobs WHERE closed = 1 AND id IN `+list, args...)
	return closed, err
}
