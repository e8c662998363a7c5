package broker_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"hansa/federation/broker"
	"hansa/federation/job"
)

func TestLeftoversAreCollected(t *testing.T) {
	each(t, time.Minute, func(h *hansa) {
		ana, plan := h.person("ana", "analysts"), wordCount("site://a/data/planned")
		plan.PlanOnly = true
		done, planned := h.submit(ana, wordCount("")), h.submit(ana, plan)
		h.wait(ana, done, job.Succeeded)
		h.wait(ana, planned, job.Succeeded)
		h.agent()
		open := h.submit(ana, stuck("open"))
		h.eventually("two jobs close and one wait", func() bool {
			return h.db.QueryRow(h.Context(), `SELECT 1 FROM tasks WHERE job = $1 AND (SELECT SUM(closed) FROM jobs) = 2`, open).Scan(new(int)) == nil
		})

		leftover := func(id string) string { return h.path("state/agents/a/scratch/job-" + id + "/late") }
		for _, id := range []string{done, open, "unknown"} {
			h.must(os.MkdirAll(filepath.Dir(leftover(id)), 0o700), os.WriteFile(leftover(id), nil, 0o600))
		}
		get(h.db.Exec(h.Context(), `INSERT INTO removed_feeds VALUES ('removed')`))(h)
		h.put("state/agents/a/scratch/removed/held", "")
		h.put("state/agents/a/scratch/newer/held", "")
		h.restart()
		h.eventually("the removed feed go", func() bool { return !slices.Contains(h.scratch(), "a/scratch/removed") })
		get(os.Stat(h.path("state/agents/a/scratch/newer/held")))(h)
		h.eventually("the leftover go", func() bool { _, err := os.Stat(leftover(done)); return err != nil })
		get(os.Stat(leftover(open)))(h)
		get(os.Stat(leftover("unknown")))(h)

		const withTasks = `SELECT DISTINCT job FROM tasks WHERE job <> $1`
		h.must(broker.Collect(h.Context(), h.db, time.Now().AddDate(0, 0, 2)))
		h.wantRows([]string{done}, withTasks, open)
		h.must(broker.Collect(h.Context(), h.db, time.Now().AddDate(0, 0, 31)))
		h.wantRows([]string{open}, withTasks, "")
		h.wantRows([]string{done}, `SELECT id FROM jobs WHERE closed = 1`)
		h.wait(ana, done, job.Succeeded)
	})
}
