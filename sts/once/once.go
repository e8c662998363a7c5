// Package once keeps, for all nodes, what may be used only once.
package once

import (
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"time"

	"hansa/internal/database"
	"hansa/sts/identity"
	"hansa/sts/secret"
)

//go:embed migrations
var migrations embed.FS

// Skew is how far another machine's clock may be from this one's.
const Skew = 5 * time.Minute

// Migrate creates or updates the table.
func Migrate(ctx context.Context, db *database.DB) error {
	return db.Migrate(ctx, "sts/once", migrations)
}

// A Key names a message of some kind by the id that it has with a party.
type Key struct{ Kind, Party, ID string }

func (k Key) hash() string { return secret.Hash(k.Kind + "\x00" + k.Party + "\x00" + k.ID) }

// Use records a message, and refuses it the second time. By until, the message
// must be refused for its age.
func Use(ctx context.Context, q database.Querier, k Key, until time.Time) error {
	return Put(ctx, q, k, nil, until)
}

// Put keeps a value for Take.
func Put(ctx context.Context, q database.Querier, k Key, value any, until time.Time) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	first, err := database.Changed(ctx, q, `INSERT INTO sts_once VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, k.hash(), string(text), until.UnixMilli())
	if err == nil && !first {
		return identity.Refuse("the %s was already used", k.Kind)
	}
	return err
}

// Take removes and decodes what Put kept. Only one caller gets it.
func Take(ctx context.Context, q database.Querier, k Key, now time.Time, value any) error {
	var text []byte
	err := q.QueryRow(ctx, `DELETE FROM sts_once WHERE hash = $1 AND expires_at > $2 RETURNING value`, k.hash(), now.UnixMilli()).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return identity.Refuse("the %s is unknown, has expired or was already used", k.Kind)
	} else if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// Collect deletes what has expired, even by the clock of a node that is behind.
func Collect(ctx context.Context, db *database.DB, now time.Time) error {
	return Expire(ctx, db, now.Add(-Skew), "sts_once")
}

// Expire deletes the rows of some tables whose expires_at has come.
func Expire(ctx context.Context, db *database.DB, now time.Time, tables ...string) error {
	var errs []error
	for _, table := range tables {
		_, err := db.Exec(ctx, `DELETE FROM `+table+` WHERE expires_at <= $1`, now.UnixMilli())
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
