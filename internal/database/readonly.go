package database

import "database/sql"

// OpenReadOnly opens a SQLite file that belongs to another program, and changes nothing about it.
// Each query opens the file anew, and so sees one that has been replaced.
func OpenReadOnly(path string) (*DB, error) {
	dsn, err := sqliteDSN(path, "mode=ro&_pragma=busy_timeout(3000)")
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(4)
	pool.SetMaxIdleConns(0)
	return &DB{writer: pool, reader: pool}, nil
}
