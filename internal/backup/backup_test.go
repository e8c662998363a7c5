package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"hansa/internal/database"
	"hansa/internal/database/dbtest"
	"hansa/internal/seal"
)

var schema = fstest.MapFS{
	"001_a.sql": {Data: []byte(`CREATE TABLE parents (id BIGINT PRIMARY KEY, words TEXT NOT NULL, raw BYTEA, share DOUBLE PRECISION);
		INSERT INTO parents VALUES (0, 'from the migration', NULL, NULL)`)},
	"002_b.sql": {Data: []byte(`CREATE TABLE children (parent BIGINT PRIMARY KEY REFERENCES parents (id))`)},
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newBox(t *testing.T) *seal.Box {
	box, err := seal.New(seal.NewKey())
	must(t, err)
	return box
}

func addPair(ctx context.Context, db *database.DB, id int) error {
	return db.Tx(ctx, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO parents VALUES ($1, $2, $3, $4)`, id, fmt.Sprint(id, ` '\x00 é`), [][]byte{nil, {}, {0, 255}, []byte("007")}[id%4], float64(id)/3)
		if err == nil {
			_, err = tx.Exec(ctx, `INSERT INTO children VALUES ($1)`, id)
		}
		return err
	})
}

func dump(t *testing.T, db *database.DB) []string {
	rows, err := database.All(t.Context(), db, func(row database.Row) (string, error) {
		var words string
		var raw []byte
		var null bool
		var share float64
		err := row.Scan(&words, &raw, &null, &share)
		return fmt.Sprintf("%s %x %v %v", words, raw, null, share), err
	}, `SELECT words, raw, raw IS NULL, COALESCE(share, -1) FROM parents WHERE id <= 300 ORDER BY id`)
	must(t, err)
	return rows
}

func TestBackupWhileWritingAndRestoreAnywhere(t *testing.T) {
	ctx, box, quiet := t.Context(), newBox(t), func(int) {}
	dbtest.Each(t, func(t *testing.T, from *database.DB) {
		must(t, Migrate(ctx, from), from.Migrate(ctx, "test", schema))
		id := 1
		for ; id <= 300; id++ {
			must(t, addPair(ctx, from, id))
		}
		dir := filepath.Join(t.TempDir(), "saved")
		made, err := Write(ctx, dir, []Part{{"a.db", from}}, box, func(int) { must(t, addPair(ctx, from, id)); id++ })
		must(t, err)

		dbtest.Each(t, func(t *testing.T, to *database.DB) {
			parts := []Part{{"a.db", to}}
			if _, err := Restore(ctx, dir, parts, newBox(t), quiet); err == nil || !strings.Contains(err.Error(), "master key") {
				t.Errorf("with another key: %v", err)
			}
			for range 2 { // a restore can be repeated
				_, err := Restore(ctx, dir, parts, box, quiet)
				must(t, err, to.Migrate(ctx, "test", schema))
			}
			var children int
			must(t, to.QueryRow(ctx, `SELECT COUNT(*) FROM children`).Scan(&children))
			if got, want := dump(t, to), dump(t, from); !slices.Equal(got, want) || children != 300 {
				t.Errorf("got %d children and %q, want %q", children, got[:5], want[:5])
			}
			if held, err := Held(ctx, to); !held.Equal(made.Made) {
				t.Errorf("held since %v, %v", held, err)
			}
			if _, err := Release(ctx, to, func(context.Context, *database.Tx) error { return errors.ErrUnsupported }); err == nil {
				t.Error("released with nothing voided")
			}
			if held, err := Release(ctx, to, func(context.Context, *database.Tx) error { return nil }); !held {
				t.Errorf("there was no hold: %v", err)
			}
			if _, err := Restore(ctx, dir, parts, box, quiet); err == nil || !strings.Contains(err.Error(), "holds data") {
				t.Errorf("over a database in use: %v", err)
			}
		})

		must(t, os.Truncate(filepath.Join(dir, "a.db"), 8192))
		if _, err := Restore(ctx, dir, []Part{{"a.db", from}}, box, quiet); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("from a file cut short: %v", err)
		}
	})
}
