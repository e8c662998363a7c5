// Package database opens SQLite or PostgreSQL behind one small API, so that
// each query is written once.
//
// Queries use $1 placeholders and the column types TEXT, BIGINT, BYTEA and
// DOUBLE PRECISION. Times are Unix milliseconds.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// Querier is what DB and Tx have in common.
type Querier interface {
	Exec(ctx context.Context, query string, args ...any) (sql.Result, error)
	Query(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRow(ctx context.Context, query string, args ...any) *sql.Row
}

// DB is a pool of connections to one database.
type DB struct {
	// SQLite has one writer, so writes queue for one connection instead of
	// spinning on its lock. On PostgreSQL the two are the same pool.
	writer, reader *sql.DB
	postgres       bool
	settings       *pgx.ConnConfig

	// For SQLite: the statements of Together, and the reads of one row.
	writes, reads *prepared
	queue         queue
}

// IsPostgres reports whether source names a PostgreSQL server rather than a
// SQLite file.
func IsPostgres(source string) bool {
	return strings.HasPrefix(source, "postgres://") || strings.HasPrefix(source, "postgresql://")
}

// Open connects to a postgres:// URL, or to the SQLite file at that path,
// which it creates for its owner alone.
func Open(ctx context.Context, source string) (*DB, error) {
	open := openSQLite
	if IsPostgres(source) {
		open = openPostgres
	}
	db, err := open(source)
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	if err := db.writer.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), db.Close())
	}
	return db, nil
}

func openSQLite(path string) (*DB, error) {
	dsn, err := sqliteDSN(path, "_txlock=immediate&_pragma=busy_timeout(15000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)")
	if err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all; its journals copy this mode.
	// An existing file is not opened here: closing it would drop SQLite's locks.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = f.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	writer, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	reader, err := sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	reader.SetMaxOpenConns(4)
	reader.SetMaxIdleConns(4)
	return &DB{writer: writer, reader: reader, queue: queue{changed: make(chan struct{}, 1)},
		writes: &prepared{pool: writer, statements: map[string]*sql.Stmt{}}, reads: &prepared{pool: reader, statements: map[string]*sql.Stmt{}}}, nil
}

// OpenBackup opens a SQLite file that nothing writes to, such as one on read-only media.
func OpenBackup(path string) (*DB, error) {
	dsn, err := sqliteDSN(path, "mode=ro&immutable=1")
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", dsn)
	return &DB{writer: pool, reader: pool}, err
}

func sqliteDSN(path, query string) (string, error) {
	path, err := filepath.Abs(path)
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query}).String(), err
}

// Shared reports whether other nodes may use the database.
func (db *DB) Shared() bool { return db.postgres }

// Close closes every connection.
func (db *DB) Close() error { return errors.Join(db.reader.Close(), db.writer.Close()) }

func (db *DB) pool(query string) *sql.DB {
	if strings.HasPrefix(strings.TrimSpace(query), "SELECT") {
		return db.reader
	}
	return db.writer
}

// Exec runs a statement that returns no rows.
func (db *DB) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return db.writer.ExecContext(ctx, query, args...)
}

// Query runs a SELECT, or a write with RETURNING.
func (db *DB) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return db.pool(query).QueryContext(ctx, query, args...)
}

// QueryRow is Query for at most one row.
func (db *DB) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	if db.pool(query) == db.reader && ctx.Err() == nil {
		if statement := db.reads.add(ctx, query); statement != nil {
			// Watching the context would take two goroutines, and longer than the read.
			return statement.QueryRowContext(context.WithoutCancel(ctx), args...)
		}
	}
	return db.pool(query).QueryRowContext(ctx, query, args...)
}

// Tx runs fn once in a transaction and commits if it returns nil. On SQLite
// the transaction holds the only write connection, so fn must not use db
// itself, nor wait for the network.
func (db *DB) Tx(ctx context.Context, fn func(*Tx) error) error {
	tx, err := db.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	t := &Tx{tx: tx, db: db}
	defer func() {
		_ = tx.Rollback()
		for _, query := range t.unprepared {
			db.writes.add(ctx, query)
		}
	}()
	if err := fn(t); err != nil {
		return err
	}
	return tx.Commit()
}

// Tx is an open transaction. On PostgreSQL it is read committed, and a failed
// statement spoils it.
type Tx struct {
	tx *sql.Tx
	db *DB

	shared     bool     // by the callers of Together
	unprepared []string // what it ran, to be prepared once it lets go of the connection
}

// steady keeps one caller's hanging up from interrupting a transaction that others share.
func (t *Tx) steady(ctx context.Context) context.Context {
	if t.shared {
		return context.Background()
	}
	return ctx
}

// Exec runs a statement that returns no rows.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if ctx = t.steady(ctx); t.shared {
		if statement := t.db.writes.find(query); statement != nil {
			return t.tx.StmtContext(ctx, statement).ExecContext(ctx, args...)
		}
		t.unprepared = append(t.unprepared, query)
	}
	return t.tx.ExecContext(ctx, query, args...)
}

// Query runs a statement that returns rows.
func (t *Tx) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.tx.QueryContext(t.steady(ctx), query, args...)
}

// QueryRow is Query for at most one row.
func (t *Tx) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.steady(ctx), query, args...)
}

// Lock excludes, until the transaction ends, every other that locks the same
// name. It makes "check, then write" safe.
func (t *Tx) Lock(ctx context.Context, name string) error {
	if !t.db.postgres {
		return nil // SQLite runs one transaction at a time
	}
	_, err := t.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext($1))`, name)
	return err
}

// unhurried lifts the limits on how long the transaction's statements, and its pauses, may take.
func (t *Tx) unhurried(ctx context.Context) error {
	if !t.db.postgres {
		return nil
	}
	_, err := t.Exec(ctx, `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`)
	return err
}

// Changed runs a write and reports whether it touched any row.
func Changed(ctx context.Context, q Querier, query string, args ...any) (bool, error) {
	result, err := q.Exec(ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// Row is one result row.
type Row interface{ Scan(dest ...any) error }

// All runs a query and collects what scan makes of each row.
func All[T any](ctx context.Context, q Querier, scan func(Row) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		v, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}

// Column is the scan function for a query of one column.
func Column[T any](row Row) (T, error) {
	var v T
	err := row.Scan(&v)
	return v, err
}

// IsDuplicate reports whether err is the violation of a unique or primary key.
func IsDuplicate(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE || e.Code() == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY
	}
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == "23505"
}
