package stores

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"hansa/internal/database"
	"hansa/sts/identity"
)

// SQL is a PostgreSQL or SQLite database. It connects when it is first needed.
type SQL struct {
	Name, Source string

	mu     sync.Mutex
	db     *database.DB
	closed bool
}

var quoted = regexp.MustCompile(`'[^']*'`)

// Query implements rules.Store.
func (s *SQL) Query(ctx context.Context, query string, params []string) ([][]string, error) {
	query = strings.TrimSpace(query)
	verb, rest := query[:min(len(query), len("SELECT"))], query[min(len(query), len("SELECT")):]
	if !strings.EqualFold(verb, "SELECT") || strings.Contains(quoted.ReplaceAllString(strings.TrimRight(rest, "; \t\r\n"), ""), ";") {
		return nil, errors.New("a query is one SELECT")
	}
	if placeholder.MatchString(strings.Join(quoted.FindAllString(rest, -1), "")) {
		return nil, errors.New("a placeholder such as {0} stands without quotes")
	}
	var args []any
	rest, err := fill(rest, params, func(value string) string {
		args = append(args, value)
		return "$" + strconv.Itoa(len(args))
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	db, err := s.open(ctx)
	var rows *sql.Rows
	if err == nil {
		rows, err = db.Query(ctx, "SELECT"+rest, args...)
	}
	var columns [][]string
	if err == nil {
		defer rows.Close()
		columns, err = collect(rows)
	}
	if err != nil {
		return nil, identity.Unavailable{Reason: "The attribute store " + s.Name + " did not answer", Cause: err}
	}
	return columns, nil
}

func collect(rows *sql.Rows) ([][]string, error) {
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	columns, cells := make([][]string, len(names)), make([]any, len(names))
	for i := range cells {
		cells[i] = new(sql.NullString)
	}
	for count := 0; rows.Next(); {
		if count += len(cells); count > maxValues {
			return nil, errTooMany
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		for i, cell := range cells {
			if value := cell.(*sql.NullString); value.Valid {
				columns[i] = append(columns[i], value.String)
			}
		}
	}
	return columns, rows.Err()
}

func (s *SQL) open(ctx context.Context) (_ *database.DB, err error) {
	s.mu.Lock()
	db, closed := s.db, s.closed
	s.mu.Unlock()
	if closed {
		return nil, errors.New("the settings have just changed")
	} else if db != nil {
		return db, nil
	}
	if database.IsPostgres(s.Source) {
		db, err = database.Open(ctx, s.Source) // without the lock, or callers would wait for a silent server one after another
	} else {
		db, err = database.OpenReadOnly(s.Source)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db == nil && !s.closed {
		s.db = db
		return db, nil
	}
	return cmp.Or(s.db, db), db.Close()
}

// Close waits for running queries, and lets go of the connections.
func (s *SQL) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed = true; s.db == nil {
		return nil
	}
	return s.db.Close()
}
