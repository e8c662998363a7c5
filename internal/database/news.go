package database

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Announce passes short messages to the nodes that Listen, this one too. It is only for PostgreSQL.
func (db *DB) Announce(ctx context.Context, messages []string) error {
	_, err := db.Exec(ctx, `SELECT pg_notify('hansa', m) FROM unnest($1::text[]) m`, messages)
	return err
}

// Listen calls hear with each message, until ctx ends or the connection breaks. It is only for PostgreSQL.
func (db *DB) Listen(ctx context.Context, hear func(message string)) error {
	conn, err := pgx.ConnectConfig(ctx, db.settings)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	if _, err := conn.Exec(ctx, `LISTEN hansa`); err != nil {
		return err
	}
	for {
		news, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		hear(news.Payload)
	}
}
