package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// What one INSERT of a copy carries at most.
const (
	batchValues = 500
	batchBytes  = 4 << 20
)

// ErrNotEmpty is the refusal to copy into a database that has tables.
var ErrNotEmpty = errors.New("the database is not empty")

// Empty reports whether the database has no tables.
func (db *DB) Empty(ctx context.Context) (bool, error) {
	names, err := db.tables(ctx, db)
	return len(names) == 0, err
}

// tables lists them as they were made, so that each comes after those that it refers to.
func (db *DB) tables(ctx context.Context, q Querier) ([]string, error) {
	if db.postgres {
		return All(ctx, q, Column[string], `SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace ORDER BY oid`)
	}
	return All(ctx, q, Column[string], `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid`)
}

// CopyTo fills an empty database, of either kind, with what this one holds at one moment. Others
// may go on writing. The copy is one transaction, which last may add to.
func (db *DB) CopyTo(ctx context.Context, to *DB, progress func(rows int), last func(*Tx) error) error {
	options := new(sql.TxOptions)
	if options.ReadOnly = true; db.postgres {
		options.Isolation = sql.LevelRepeatableRead
	}
	snapshot, err := db.reader.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = snapshot.Rollback() }()
	from := &Tx{tx: snapshot, db: db}
	return to.Tx(ctx, func(tx *Tx) error {
		if err := errors.Join(from.unhurried(ctx), tx.unhurried(ctx), copyTables(ctx, from, tx)); err != nil {
			return err
		}
		names, err := to.tables(ctx, tx)
		if err != nil {
			return err
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "migrations" }) {
			if err := copyRows(ctx, from, tx, name, progress); err != nil {
				return fmt.Errorf("copy the table %s: %w", name, err)
			}
		}
		return last(tx)
	})
}

// CopyTablesTo gives an empty database this one's tables, and none of their rows.
func (db *DB) CopyTablesTo(ctx context.Context, to *DB) error {
	return to.Tx(ctx, func(tx *Tx) error { return copyTables(ctx, db, tx) })
}

func copyTables(ctx context.Context, from Querier, to *Tx) error {
	if err := to.Lock(ctx, "migrations"); err != nil {
		return err
	}
	if names, err := to.db.tables(ctx, to); err != nil {
		return err
	} else if len(names) > 0 {
		return ErrNotEmpty
	}
	steps, err := Migrations(ctx, from)
	if err != nil {
		return err
	}
	_, err = to.Exec(ctx, createMigrations)
	for i := 0; i < len(steps) && err == nil; i++ {
		err = steps[i].apply(ctx, to)
	}
	return err
}

func copyRows(ctx context.Context, from, to *Tx, table string, progress func(int)) error {
	if _, err := to.Exec(ctx, `DELETE FROM `+table); err != nil { // a migration may have put some in
		return err
	}
	rows, err := from.Query(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	row, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range row {
		into[i] = &row[i]
	}
	var batch []any
	var size int
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		_, err := to.Exec(ctx, `INSERT INTO `+table+` VALUES `+to.db.placeholders(len(batch), len(columns)), batch...)
		progress(len(batch) / len(columns))
		batch, size = batch[:0], 0
		return err
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i, value := range row {
			value, length := asDeclared(value, columns[i].DatabaseTypeName())
			batch, size = append(batch, value), size+length
		}
		if len(batch) >= batchValues || size >= batchBytes {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return errors.Join(rows.Err(), flush())
}

// asDeclared gives a value its column's type, since SQLite keeps text and bytes as they came.
func asDeclared(value any, declared string) (_ any, length int) {
	var text string
	switch v := value.(type) {
	case string:
		text = v
	case []byte:
		text = string(v)
	default:
		return value, 0
	}
	if declared == "BYTEA" {
		return []byte(text), len(text)
	}
	return text, len(text)
}

func (db *DB) placeholders(values, columns int) string {
	var list strings.Builder
	for i := range values {
		switch {
		case i == 0:
			list.WriteString("(")
		case i%columns == 0:
			list.WriteString("),(")
		default:
			list.WriteString(",")
		}
		if db.postgres {
			list.WriteString("$" + strconv.Itoa(i+1))
		} else {
			list.WriteString("?") // SQLite looks each name up among all the others
		}
	}
	return list.String() + ")"
}
