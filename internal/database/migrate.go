package database

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Migrate brings one component's tables up to date. Its migrations are the
// files 001_name.sql, 002_name.sql, ... in any one folder of files. All that
// are due run in one transaction, so nodes may start together.
func (db *DB) Migrate(ctx context.Context, component string, files fs.FS) error {
	steps, err := readMigrations(files)
	if err == nil {
		err = db.Tx(ctx, func(tx *Tx) error { return migrate(ctx, tx, component, steps) })
	}
	if err != nil {
		return fmt.Errorf("migrate the %s tables: %w", component, err)
	}
	return nil
}

func readMigrations(files fs.FS) ([]string, error) {
	var steps []string
	err := fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".sql" {
			return err
		}
		if want := fmt.Sprintf("%03d_", len(steps)+1); !strings.HasPrefix(path.Base(name), want) {
			return fmt.Errorf("%s should start with %s", name, want)
		}
		text, err := fs.ReadFile(files, name)
		steps = append(steps, string(text))
		return err
	})
	return steps, err
}

func migrate(ctx context.Context, tx *Tx, component string, steps []string) error {
	if err := errors.Join(tx.unhurried(ctx), tx.Lock(ctx, "migrations")); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, createMigrations); err != nil {
		return err
	}
	var done int
	err := tx.QueryRow(ctx, `SELECT COALESCE(MAX(version), 0) FROM migrations WHERE component = $1`, component).Scan(&done)
	if err != nil {
		return err
	}
	if done > len(steps) {
		return fmt.Errorf("they are at version %d and this Hansa knows only %d; run the newer release", done, len(steps))
	}
	for ; done < len(steps); done++ {
		if err := (Migration{component, done + 1, steps[done]}).apply(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

// A database keeps the scripts that made it, so that a copy can be given the same tables.
const createMigrations = `CREATE TABLE IF NOT EXISTS migrations (
	component TEXT NOT NULL, version BIGINT NOT NULL, script TEXT NOT NULL, turn BIGINT NOT NULL, PRIMARY KEY (component, version))`

// A Migration is one step in the making of a component's tables.
type Migration struct {
	Component string
	Version   int
	Script    string
}

func (m Migration) apply(ctx context.Context, tx *Tx) error {
	if _, err := tx.Exec(ctx, m.Script); err != nil {
		return fmt.Errorf("version %d: %w", m.Version, err)
	}
	_, err := tx.Exec(ctx, `INSERT INTO migrations VALUES ($1, $2, $3, (SELECT COUNT(*) FROM migrations))`, m.Component, m.Version, m.Script)
	return err
}

// Migrations returns those that a database has had, in order.
func Migrations(ctx context.Context, q Querier) ([]Migration, error) {
	return All(ctx, q, func(row Row) (m Migration, err error) {
		err = row.Scan(&m.Component, &m.Version, &m.Script)
		return m, err
	}, `SELECT component, version, script FROM migrations ORDER BY turn`)
}
