package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"hansa/federation/broker"
	"hansa/federation/portal"
	"hansa/internal/backup"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/seal"
	"hansa/sts"
)

// What a restore holds until the operator releases it.
const (
	SignIns = "sign-ins"
	Jobs    = "jobs"
)

// The databases' files, in the state folder and in a backup.
const (
	stsFile    = "sts.db"
	brokerFile = "broker.db"
)

type copier func(context.Context, string, []backup.Part, *seal.Box, func(int)) (backup.Manifest, error)

// withParts runs a backup or a restore. The broker's database comes first, so that the token
// service's copy, a little later, has the grant of each job that is open in it.
func (s *Settings) withParts(ctx context.Context, dir string, run copier, progress func(int)) (m backup.Manifest, err error) {
	box, err := s.Box()
	if err != nil {
		return m, err
	}
	var parts []backup.Part
	for _, p := range [][2]string{{brokerFile, s.Database.Broker}, {stsFile, s.Database.STS}} {
		db, err := database.Open(ctx, p[1])
		if err != nil {
			return m, err
		}
		defer db.Close()
		parts = append(parts, backup.Part{File: p[0], DB: db})
	}
	return run(ctx, dir, parts, box, progress)
}

// Backup writes both databases to a new folder. The server may be running.
func (s *Settings) Backup(ctx context.Context, dir string, progress func(rows int)) (backup.Manifest, error) {
	for _, source := range []string{s.Database.STS, s.Database.Broker} {
		if _, err := os.Stat(source); err != nil && !database.IsPostgres(source) {
			return backup.Manifest{}, fmt.Errorf("there is nothing to back up: %w; `database` must name both, and the server must have run", err)
		}
		// A copy needs the table for its mark.
		if err := s.WithDatabase(ctx, source, func(*database.DB) error { return nil }); err != nil {
			return backup.Manifest{}, err
		}
	}
	return s.withParts(ctx, dir, backup.Write, progress)
}

// Restore fills the empty databases from a backup, and brings them up to date. They are then held.
func (s *Settings) Restore(ctx context.Context, dir string, progress func(rows int)) (m backup.Manifest, err error) {
	box, err := seal.Load(s.MasterKey)
	if errors.Is(err, os.ErrNotExist) {
		err = s.keyIsMissing()
	}
	if err == nil {
		err = cmp.Or(s.rehearse(ctx, dir, box), os.MkdirAll(s.State, 0o700))
	}
	if err == nil {
		m, err = s.withParts(ctx, dir, backup.Restore, progress)
	}
	if err != nil {
		return m, err
	}
	return m, s.migrate(ctx)
}

// rehearse brings an empty copy of a backup's tables up to date, so that one from a newer release is refused
// before anything is written.
func (s *Settings) rehearse(ctx context.Context, dir string, box *seal.Box) error {
	scratch, err := os.MkdirTemp("", "hansa-restore-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	trial := *s
	trial.Database.STS, trial.Database.Broker = filepath.Join(scratch, stsFile), filepath.Join(scratch, brokerFile)
	if err := backup.CopyTables(ctx, dir, scratch, box); err != nil {
		return err
	}
	if err := trial.migrate(ctx); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	return nil
}

func (s *Settings) migrate(ctx context.Context) error {
	return errors.Join(s.WithTokenService(ctx, func(*sts.Server) error { return nil }),
		s.WithDatabase(ctx, s.Database.Broker, func(db *database.DB) error {
			return errors.Join(broker.Migrate(ctx, db), portal.Migrate(ctx, db))
		}))
}

// Release lifts a restore's hold on SignIns or Jobs, and reports whether there was one.
func (s *Settings) Release(ctx context.Context, what string) (held bool, err error) {
	source, void := s.Database.STS, sts.Void
	switch what {
	case SignIns:
	case Jobs:
		source, void = s.Database.Broker, broker.Void
	default:
		return false, config.Errorf("--release", "takes %s or %s", SignIns, Jobs)
	}
	err = s.WithDatabase(ctx, source, func(db *database.DB) error {
		held, err = backup.Release(ctx, db, void)
		return err
	})
	return held, err
}
