package broker

import (
	"context"
	"fmt"
	"io"

	"hansa/internal/database"
)

// WriteMetrics writes, in Prometheus's text form, figures of the whole database. They are the same on each node.
func (b *Broker) WriteMetrics(ctx context.Context, w io.Writer) error {
	for _, gauge := range []struct {
		name, help, label, query string
		args                     []any
	}{
		{"hansa_jobs", "Jobs that have not ended.", "state",
			`SELECT CASE WHEN paused = '' THEN 'running' ELSE 'paused' END, COUNT(*) FROM jobs WHERE closed = 0 AND ended = 0 GROUP BY 1`, nil},
		{"hansa_tasks_queued", "Tasks that wait for an agent.", "site", `SELECT site, COUNT(*) FROM tasks WHERE state = 'queued' GROUP BY site`, nil},
		{"hansa_tasks_running", "Tasks that agents hold.", "site", `SELECT site, COUNT(*) FROM tasks WHERE state = 'running' GROUP BY site`, nil},
		{"hansa_agents_live", "Agents that have been heard from lately.", "site",
			`SELECT site, COUNT(*) FILTER (WHERE seen > $1) FROM agents GROUP BY site`, []any{liveSince(b.config.Load())}},
	} {
		lines, err := database.All(ctx, b.db, func(row database.Row) (string, error) {
			var label string
			var count int64
			err := row.Scan(&label, &count)
			return fmt.Sprintf("%s{%s=%q} %d\n", gauge.name, gauge.label, label, count), err
		}, gauge.query, gauge.args...)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s gauge\n", gauge.name, gauge.help)
		for _, line := range lines {
			fmt.Fprint(w, line)
		}
	}
	return nil
}
