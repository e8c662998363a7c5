// Package throttle counts attempts in the database, so that a limit holds
// across nodes and restarts.
package throttle

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"net/netip"
	"sync"
	"time"

	"hansa/internal/database"
	"hansa/sts/once"
	"hansa/sts/secret"
)

//go:embed migrations
var migrations embed.FS

// Window is how long a count lasts from its first attempt.
const Window = 15 * time.Minute

// ErrTooMany means that a limit is used up for now.
var ErrTooMany = errors.New("too many attempts")

// Limit allows Max attempts under Key in each Window. Keys are stored hashed,
// since one may hold a password that was typed in place of a name.
type Limit struct {
	Key string
	Max int
	// Quiet, if set, is how long the count lasts from its last attempt, as a directory's does.
	Quiet time.Duration
}

// Source names the sender at addr for use in a key. For IPv6 that is the whole
// /64, all of which one host can use.
func Source(addr netip.Addr) string {
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

// Throttle keeps the counts.
type Throttle struct {
	db  *database.DB
	now func() time.Time

	mu      sync.Mutex
	claimed map[string]bool
}

// Open migrates the table.
func Open(ctx context.Context, db *database.DB, now func() time.Time) (*Throttle, error) {
	return &Throttle{db: db, now: now, claimed: map[string]bool{}}, db.Migrate(ctx, "sts/throttle", migrations)
}

// Take counts one attempt against all the limits, or against none and returns
// ErrTooMany. Call it before the attempt, or parallel guesses would all pass.
func (t *Throttle) Take(ctx context.Context, limits ...Limit) error {
	now := t.now()
	return t.db.Together(ctx, func(tx *database.Tx) error {
		for _, limit := range limits {
			taken, err := database.Changed(ctx, tx, `
				INSERT INTO sts_throttle AS t VALUES ($1, 1, $2) ON CONFLICT (hash) DO UPDATE SET
					used       = CASE WHEN t.expires_at <= $3 THEN 1 ELSE t.used + 1 END,
					expires_at = CASE WHEN t.expires_at <= $3 OR $5 THEN $2 ELSE t.expires_at END
				WHERE t.expires_at <= $3 OR t.used < $4`,
				secret.Hash(limit.Key), now.Add(cmp.Or(limit.Quiet, Window)).UnixMilli(), now.UnixMilli(), limit.Max, limit.Quiet > 0)
			if err != nil {
				return err
			}
			if !taken {
				return ErrTooMany
			}
		}
		return nil
	})
}

// Peek returns ErrTooMany if a limit is used up. It counts nothing, and so writes nothing.
func (t *Throttle) Peek(ctx context.Context, limit Limit) error {
	var spent bool
	err := t.db.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM sts_throttle WHERE hash = $1 AND expires_at > $2 AND used >= $3)`,
		secret.Hash(limit.Key), t.now().UnixMilli(), limit.Max).Scan(&spent)
	if spent {
		return ErrTooMany
	}
	return err
}

// Refund undoes Take, for an attempt that does not count.
func (t *Throttle) Refund(ctx context.Context, limits ...Limit) error {
	return t.undo(ctx, false, limits)
}

func (t *Throttle) undo(ctx context.Context, succeeded bool, limits []Limit) error {
	return t.db.Together(ctx, func(tx *database.Tx) error {
		for _, limit := range limits {
			_, err := tx.Exec(ctx, `UPDATE sts_throttle SET used = CASE WHEN $2 THEN 0 ELSE used - 1 END WHERE hash = $1 AND used > 0`,
				secret.Hash(limit.Key), succeeded && limit.Quiet > 0)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Collect deletes the counts whose window has passed.
func (t *Throttle) Collect(ctx context.Context) error {
	return once.Expire(ctx, t.db, t.now(), "sts_throttle")
}
