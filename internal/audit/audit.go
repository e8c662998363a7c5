// Package audit records who did what, in the caller's database and, if the
// caller wishes, in the transaction that did it.
package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"hansa/internal/database"
)

//go:embed migrations
var migrations embed.FS

// Event is one row of the audit trail. It never holds a secret.
type Event struct {
	Action  string            `json:"action"` // noun.verb, such as "token.issue"
	Refused bool              `json:"refused"`
	Actor   string            `json:"actor"`  // a subject or a client id
	Target  string            `json:"target"` // what was acted on: a party, a site, a store
	Job     string            `json:"job"`
	Detail  map[string]string `json:"detail"`
}

// Migrate creates or updates the audit table.
func Migrate(ctx context.Context, db *database.DB) error { return db.Migrate(ctx, "audit", migrations) }

// Write appends an event.
func Write(ctx context.Context, q database.Querier, e Event) error {
	return WriteAt(ctx, q, time.Now(), e)
}

// WriteAt is Write for an event of another time.
func WriteAt(ctx context.Context, q database.Querier, at time.Time, e Event) error {
	var detail strings.Builder
	encoder := json.NewEncoder(&detail)
	encoder.SetEscapeHTML(false) // so that a search finds the text as it is
	if err := encoder.Encode(e.Detail); err != nil {
		return err
	}
	refused := 0
	if e.Refused {
		refused = 1
	}
	reference := cmp.Or(e.Detail["reference"], e.Detail["key_id"], e.Detail["audit_id"])
	_, err := q.Exec(ctx, `INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`, idAt(at)+rand.Text()[:10], at.UnixMilli(), e.Action, refused,
		indexable(e.Actor), indexable(e.Target), indexable(e.Job), indexable(reference), strings.TrimSpace(detail.String()))
	if err != nil {
		return fmt.Errorf("write the audit trail: %w", err)
	}
	return nil
}

// idAt is the start of the ids of an instant. They sort by time, which keeps inserts at each index's end.
func idAt(t time.Time) string {
	return fmt.Sprintf("%016x", max(t.Sub(time.Unix(0, 0)), 0).Nanoseconds())
}

// maxIndexed is below the size of index entry that PostgreSQL refuses.
const maxIndexed = 2000

func indexable(s string) string { return storable(s[:min(len(s), maxIndexed)]) }

// Prune removes the events from before a time, a few at once so that other writes go on.
func Prune(ctx context.Context, db *database.DB, before time.Time) error {
	for {
		some, err := database.Changed(ctx, db, `DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < $1 ORDER BY id LIMIT 500)`, idAt(before))
		if err != nil || !some {
			return err
		}
	}
}

// storable keeps a stranger's bytes from making PostgreSQL refuse the row.
func storable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
