package broker

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"hansa/federation/job"
	"hansa/internal/database"
)

const (
	experienceLife = 90 * 24 * time.Hour
	maxMeasures    = 1000 // of sources, for one job's programs
)

// measuredBy returns what a person's earlier jobs with some programs have measured. It is theirs alone,
// as it tells the sizes of their data.
func measuredBy(ctx context.Context, q database.Querier, owner, programs string) (e job.Experience, _ error) {
	var text []byte
	err := q.QueryRow(ctx, `SELECT measured FROM experience WHERE owner = $1 AND programs = $2`, owner, programs).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return e, nil
	} else if err != nil {
		return e, err
	}
	return e, json.Unmarshal(text, &e)
}

// recall gives an order what is known of its programs and of the links.
func (b *Broker) recall(ctx context.Context, owner string, o *job.Order) (err error) {
	if o.Experience, err = measuredBy(ctx, b.db, owner, o.Digest); err != nil {
		return err
	}
	o.Experience.Links = map[string]float64{}
	_, err = database.All(ctx, b.db, func(row database.Row) (link string, err error) {
		var speed float64
		err = row.Scan(&link, &speed)
		o.Experience.Links[link] = speed
		return link, err
	}, `SELECT link, speed FROM link_speeds WHERE at > $1`, now()-experienceLife.Milliseconds())
	return err
}

// learn keeps what a job has measured.
func learn(ctx context.Context, tx *database.Tx, owner string, r job.Report) error {
	if r.Measured == nil {
		return nil
	}
	if err := tx.Lock(ctx, "experience"); err != nil {
		return err
	}
	for link, speed := range r.Measured.Links { // the latest counts half
		if _, err := tx.Exec(ctx, `INSERT INTO link_speeds VALUES ($1, $2, $3)
			ON CONFLICT (link) DO UPDATE SET speed = (link_speeds.speed + excluded.speed) / 2, at = excluded.at`, link, speed, now()); err != nil {
			return err
		}
	}
	if r.Programs == "" || len(r.Measured.Sources) == 0 || len(r.Measured.Sources) > maxMeasures {
		return nil
	}
	earlier, err := measuredBy(ctx, tx, owner, r.Programs)
	if err != nil {
		return err
	}
	e := *r.Measured
	if e.Links = nil; earlier.Sources != nil && len(earlier.Sources)+len(e.Sources) <= maxMeasures {
		maps.Copy(earlier.Sources, e.Sources)
		e.Sources = earlier.Sources
	}
	if _, err := tx.Exec(ctx, `DELETE FROM experience WHERE owner = $1 AND (programs = $2 OR at < $3)`, owner, r.Programs, now()-experienceLife.Milliseconds()); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO experience VALUES ($1, $2, $3, $4)`, owner, r.Programs, encode(e), now())
	return err
}
