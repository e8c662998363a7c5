package partner

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"hansa/internal/audit"
	"hansa/internal/database"
)

// A Membership is this server's request to join another.
type Membership struct {
	ID     string    `json:"id"`
	Server string    `json:"server"`
	Asked  time.Time `json:"asked"`
}

var challengeForm = regexp.MustCompile(`^[A-Za-z0-9]{8,64}$`)

// Join asks another server through send, and keeps the answer for its checks. It adds the key that this
// server shows to the request's pins, so the server must be running.
func (r Registry) Join(ctx context.Context, server string, req *Request, send func(context.Context, Request) (Challenge, error)) (Membership, error) {
	own, err := visit(ctx, r.HTTP, req.URL+WellKnown)
	if err != nil {
		return Membership{}, fmt.Errorf("this server must be running at %s, where the other will check it: %w", req.URL, err)
	}
	if len(own.chain) > 0 && !slices.Contains(req.Pins, Pin(own.chain[0])) {
		req.Pins = append(req.Pins, Pin(own.chain[0]))
	}
	c, err := send(ctx, *req)
	if err != nil {
		return Membership{}, err
	} else if !challengeForm.MatchString(c.ID) || !challengeForm.MatchString(c.Answer) {
		return Membership{}, fmt.Errorf("%s does not answer as a Hansa server does", server)
	}
	m := Membership{c.ID, server, time.Now().UTC()}
	return m, r.DB.Tx(ctx, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO memberships VALUES ($1, $2, $3, $4)`, c.ID, server, c.Answer, m.Asked.UnixMilli()); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "partner.join", Actor: r.Actor, Target: server, Detail: map[string]string{"request": c.ID}})
	})
}

// Memberships returns this server's requests, oldest first.
func (r Registry) Memberships(ctx context.Context) ([]Membership, error) {
	return database.All(ctx, r.DB, func(row database.Row) (m Membership, err error) {
		var asked int64
		err = row.Scan(&m.ID, &m.Server, &asked)
		m.Asked = time.UnixMilli(asked).UTC()
		return m, err
	}, `SELECT id, server, asked FROM memberships ORDER BY asked`)
}

// Leave stops answering another server's checks, and reports whether it had been asked.
func (r Registry) Leave(ctx context.Context, server string) (had bool, err error) {
	err = r.DB.Tx(ctx, func(tx *database.Tx) (err error) {
		if had, err = database.Changed(ctx, tx, `DELETE FROM memberships WHERE server = $1`, server); err != nil || !had {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "partner.leave", Actor: r.Actor, Target: server})
	})
	return had, err
}

// Answers serves WellKnown.
func Answers(db *database.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var answer string
		err := sql.ErrNoRows
		if id := strings.TrimPrefix(r.URL.Path, WellKnown); challengeForm.MatchString(id) {
			err = db.QueryRow(r.Context(), `SELECT answer FROM memberships WHERE id = $1`, id).Scan(&answer)
		}
		switch w.Header().Set("Cache-Control", "no-store"); {
		case errors.Is(err, sql.ErrNoRows):
			http.NotFound(w, r)
		case err != nil: // which the other server must not take for a no
			http.Error(w, "the server cannot answer just now", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, answer)
		}
	}
}
