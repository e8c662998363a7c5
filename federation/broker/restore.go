package broker

import (
	"context"

	"hansa/internal/audit"
	"hansa/internal/backup"
	"hansa/internal/database"
	"hansa/internal/wait"
)

var errRestored = problemf(errUnavailable, "the server was restored from a backup, and holds all jobs until its operator runs `hansa restore --release jobs`")

// awaitRelease returns once no restore holds the jobs.
func (b *Broker) awaitRelease(ctx context.Context) {
	if b.restored.Load() {
		b.log.Warn(errRestored.Error())
	}
	for b.restored.Load() && ctx.Err() == nil {
		wait.Sleep(ctx, recheck)
		b.report(ctx, "see whether jobs are released", b.noteHold(ctx))
	}
}

func (b *Broker) noteHold(ctx context.Context) error {
	made, err := backup.Held(ctx, b.db)
	if err == nil {
		b.restored.Store(!made.IsZero())
	}
	return err
}

// Void ends the leases and invitations in a restored database. Attempts leap ahead, so
// that none shares its name, and so its files, with one made after the backup.
func Void(ctx context.Context, tx *database.Tx) error {
	if _, err := tx.Exec(ctx, `UPDATE tasks SET state = 'failed', outcome = $1 WHERE state = 'running' AND stopping = 1`, encode(stopped)); err != nil {
		return err
	}
	for _, statement := range []string{
		`UPDATE tasks SET state = 'queued', due = 0, bytes_done = 0, attempt = attempt + 100 WHERE state IN ('queued', 'running')`,
		`DELETE FROM enrolments`,
	} {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return audit.Write(ctx, tx, audit.Event{Action: "restore.release", Target: "jobs"})
}
