package database_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
)

func migrations(steps ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i, step := range steps {
		files["sql/00"+string(rune('1'+i))+"_step.sql"] = &fstest.MapFile{Data: []byte(step)}
	}
	return files
}

const first = `CREATE TABLE things (name TEXT PRIMARY KEY); INSERT INTO things VALUES ('kept');`

func TestMigrations(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx := t.Context()
		var nodes errgroup.Group
		for range 4 {
			nodes.Go(func() error { return db.Migrate(ctx, "things", migrations(first)) })
		}
		if err := nodes.Wait(); err != nil {
			t.Fatal(err)
		}
		second := `ALTER TABLE things ADD COLUMN size BIGINT NOT NULL DEFAULT 7`
		if db.Migrate(ctx, "things", migrations(first, second, "nonsense")) == nil {
			t.Fatal("a broken migration passed")
		}
		// This would fail if the broken run had left its second step behind.
		if err := db.Migrate(ctx, "things", migrations(first, second)); err != nil {
			t.Fatal(err)
		}
		sizes, err := database.All(ctx, db, database.Column[int64], `SELECT size FROM things WHERE name = $1`, "kept")
		if err != nil || !slices.Equal(sizes, []int64{7}) {
			t.Fatalf("sizes = %v, %v", sizes, err)
		}
		if err := db.Migrate(ctx, "things", migrations(first)); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Fatalf("an older program opened newer tables: %v", err)
		}
	})
}

func TestTransactions(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx := t.Context()
		if err := db.Migrate(ctx, "things", migrations(first)); err != nil {
			t.Fatal(err)
		}
		if _, err := db.Exec(ctx, `INSERT INTO things VALUES ($1)`, "kept"); !database.IsDuplicate(err) {
			t.Errorf("inserting a key twice gave %v", err)
		}
		stop := errors.New("stop")
		err := db.Tx(ctx, func(tx *database.Tx) error {
			_, err := tx.Exec(ctx, `DELETE FROM things`)
			return errors.Join(err, stop)
		})
		if !errors.Is(err, stop) {
			t.Fatal(err)
		}
		if changed, err := database.Changed(ctx, db, `DELETE FROM things`); err != nil || !changed {
			t.Errorf("the failed transaction was kept: %v, %v", changed, err)
		}
	})
}

func TestWritesThatShareACommitStandOrFallAlone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		if err := db.Migrate(t.Context(), "things", migrations(first)); err != nil {
			t.Fatal(err)
		}
		defer db.Expect()() // which never comes, and must not hold the others up for long
		var callers errgroup.Group
		for i := range 200 {
			done := db.Expect()
			callers.Go(func() error {
				defer done()
				ctx, hangUp := context.WithCancel(t.Context())
				defer hangUp()
				name := fmt.Sprint(i%3, "-", i)
				err := db.Together(ctx, func(tx *database.Tx) error {
					_, err := tx.Exec(ctx, `INSERT INTO things VALUES ($1)`, name)
					if err == nil && i%3 > 0 {
						if i%3 == 2 {
							hangUp()
						}
						_, err = tx.Exec(ctx, `INSERT INTO things VALUES ($1)`, "kept")
					}
					return err
				})
				var n int
				if readErr := db.QueryRow(t.Context(), `SELECT COUNT(*) FROM things WHERE name = $1`, name).Scan(&n); readErr != nil {
					return readErr
				}
				if (err == nil) != (i%3 == 0) || (n == 1) != (err == nil) {
					return fmt.Errorf("%s is there %d times after %w", name, n, err)
				}
				return nil
			})
		}
		if err := callers.Wait(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestHangingUpFailsNobodyElse(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		var callers errgroup.Group
		for range 64 {
			callers.Go(func() error {
				for range 3 {
					ctx, hangUp := context.WithCancel(t.Context())
					_ = db.Tx(ctx, func(*database.Tx) error { hangUp(); return ctx.Err() })
					hangUp()
					var one int
					if err := db.QueryRow(t.Context(), `SELECT 1`).Scan(&one); err != nil {
						return err
					}
				}
				return nil
			})
		}
		if err := callers.Wait(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAnAppendThatFailsIsNotReportedDone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *database.DB) {
		ctx := t.Context()
		if err := db.Migrate(ctx, "things", migrations(first)); err != nil {
			t.Fatal(err)
		}
		var callers errgroup.Group
		for i := range 100 {
			callers.Go(func() error {
				err := db.Append(ctx, func(tx *database.Tx) error {
					_, err := tx.Exec(ctx, `INSERT INTO things VALUES ($1)`, fmt.Sprint(i))
					if err == nil && i == 50 {
						return io.ErrShortWrite
					}
					return err
				})
				var n int
				if readErr := db.QueryRow(ctx, `SELECT COUNT(*) FROM things WHERE name = $1`, fmt.Sprint(i)).Scan(&n); readErr != nil || (n == 1) == (err == nil) {
					return readErr
				}
				return fmt.Errorf("%d is there %d times after %w", i, n, err)
			})
		}
		if err := callers.Wait(); err != nil {
			t.Fatal(err)
		}
	})
}
