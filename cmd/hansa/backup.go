package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
)

// countRows returns a function that shows how many have been copied.
func (a *app) countRows() func(int) {
	var total int64
	var shown time.Time
	return func(rows int) {
		if total += int64(rows); time.Since(shown) > 200*time.Millisecond {
			shown = time.Now()
			a.Status(humanize.Comma(total) + " rows")
		}
	}
}

func newBackup(a *app) *cobra.Command {
	cmd := a.reports(onServer("backup FOLDER", "Copy the databases to a new folder, while the server runs", cobra.ExactArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			ctx, stop := untilInterrupt(ctx)
			defer stop()
			m, err := s.Backup(ctx, args[0], a.countRows())
			if a.Status(""); err != nil {
				return err
			}
			a.Notef("A restore also needs your settings files, and the master key: %s.\nKeep the key apart from the backup, as the two together can sign tokens.", s.MasterKey)
			return a.show(m, fmt.Sprintf("Backed up to %s.", args[0]))
		}))
	cmd.Example = `  hansa backup /var/backups/hansa/$(date +%F)`
	return cmd
}

const afterRestore = `Nothing is served yet, since what was revoked after that time is back.

1. Revoke it again: disabled accounts, changed passwords and reset second factors (hansa users),
   and signing keys (hansa keys). Then run

     hansa restore --release sign-ins

   which ends all sessions and lets the server start.
2. Dismiss agents again (hansa sites dismiss), end partnerships, and cancel the jobs and
   pause the feeds that have run since. Then run

     hansa restore --release jobs

   which voids all leases, and lets jobs, feeds and clean-up go on.`

func newRestore(a *app) *cobra.Command {
	var release []string
	cmd := a.reports(onServer("restore FOLDER", "Fill empty databases, SQLite or PostgreSQL, from a backup", cobra.MaximumNArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			if (len(args) == 0) == (len(release) == 0) {
				return &config.Error{Err: fmt.Errorf("name a backup's folder, or else --release %s or %s", server.SignIns, server.Jobs)}
			} else if len(release) > 0 {
				return a.release(ctx, s, release)
			}
			m, err := s.Restore(ctx, args[0], a.countRows())
			if a.Status(""); err != nil {
				return err
			}
			defer a.Notef("%s", afterRestore)
			return a.show(m, fmt.Sprintf("Restored the server as it was at %s.", m.Made.Format(time.RFC3339)))
		}))
	cmd.Long = "Fill empty databases, SQLite or PostgreSQL, from a backup. Sign-ins and jobs are then held\nuntil you have revoked again what was revoked since, and released them."
	cmd.Flags().StringSliceVar(&release, "release", nil, "lift the hold on `sign-ins` or jobs")
	return cmd
}

func (a *app) release(ctx context.Context, s *server.Settings, holds []string) error {
	for _, what := range holds {
		held, err := s.Release(ctx, what)
		if err != nil {
			return err
		}
		if held {
			a.Notef("Released %s.", what)
		} else {
			a.Notef("No restore holds %s.", what)
		}
	}
	return nil
}
