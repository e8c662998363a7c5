package broker

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"

	"hansa/federation/api"
	"hansa/internal/audit"
	"hansa/internal/database"
)

// InvitationLife is how long an enrolment token can be used.
const InvitationLife = 24 * time.Hour

// An Agent is an enrolled agent.
type Agent struct {
	ID       string    `json:"id"`
	Site     string    `json:"site"`
	Programs bool      `json:"programs"` // it has a sandbox
	Seen     time.Time `json:"seen"`     // when it last called
	Slots    int       `json:"slots"`
}

const selectAgents = `SELECT id, site, programs, seen, slots FROM agents `

func scanAgent(row database.Row) (a Agent, err error) {
	var seen int64
	err = row.Scan(&a.ID, &a.Site, &a.Programs, &seen, &a.Slots)
	a.Seen = time.UnixMilli(seen).UTC()
	return a, err
}

// Agents returns the enrolled agents.
func Agents(ctx context.Context, db *database.DB) ([]Agent, error) {
	return database.All(ctx, db, scanAgent, selectAgents+`ORDER BY site, id`)
}

func hashToken(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Invite returns a token with which one agent can enrol at a site.
func Invite(ctx context.Context, db *database.DB, site string) (string, error) {
	token := rand.Text()
	return token, db.Tx(ctx, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM enrolments WHERE expires < $1`, now()); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO enrolments VALUES ($1, $2, $3, '')`, hashToken(token), site, now()+InvitationLife.Milliseconds()); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "agent.invite", Target: site})
	})
}

// Dismiss shuts out a site's agents and unused tokens at once, and reports whether
// it had any agent.
func Dismiss(ctx context.Context, db *database.DB, site string) (had bool, err error) {
	err = db.Tx(ctx, func(tx *database.Tx) (err error) {
		if _, err := tx.Exec(ctx, `DELETE FROM enrolments WHERE site = $1`, site); err != nil {
			return err
		}
		if had, err = database.Changed(ctx, tx, `DELETE FROM agents WHERE site = $1`, site); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "agent.dismiss", Target: site})
	})
	return had, err
}

// enrol binds a token to the first key that it comes with, so that the same agent
// can repeat the call and no other can.
func (b *Broker) enrol(ctx context.Context, e api.Enrolment) (api.Agent, error) {
	var key jose.JSONWebKey
	if key.UnmarshalJSON(e.Key) != nil || !key.IsPublic() || !key.Valid() {
		return api.Agent{}, problemf(errInvalid, "the key is not a public JWK")
	}
	thumbprint, err := key.Thumbprint(crypto.SHA256)
	if err != nil {
		return api.Agent{}, problemf(errInvalid, "the key: %v", err)
	}
	// The token is part of the id, so that nobody can move an agent by enrolling its key.
	agent := api.Agent{ID: "agent-" + hashToken(e.Token + string(thumbprint))[:24]}
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		err := tx.QueryRow(ctx, `UPDATE enrolments SET agent = $1 WHERE token_hash = $2 AND expires > $3 AND agent IN ('', $1) RETURNING site`,
			agent.ID, hashToken(e.Token), now()).Scan(&agent.Site)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO agents (id, site, programs, enrolled, seen) VALUES ($1, $2, $3, $4, $4) ON CONFLICT DO NOTHING`, agent.ID, agent.Site, flag(e.Programs), now()); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: "agent.enrol", Actor: agent.ID, Target: agent.Site})
	})
	if errors.Is(err, sql.ErrNoRows) {
		return api.Agent{}, problemf(errUnknown, "the enrolment token is wrong, used or expired; get a new one with `hansa sites enrol SITE` on the server")
	} else if err != nil {
		return api.Agent{}, err
	}
	return agent, b.tokens.RegisterClient(ctx, agent.ID, "Agent at "+agent.Site, key)
}
