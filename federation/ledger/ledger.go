// Package ledger records the bytes and money that each job used, keeps jobs within
// budgets and quotas, and draws up statements. Months and days are in UTC.
package ledger

import (
	"context"
	"embed"
	"fmt"
	"time"

	"hansa/federation/job"
	"hansa/internal/database"
)

//go:embed migrations
var migrations embed.FS

// MonthFormat is how a month is written.
const MonthFormat = "2006-01"

// Migrate creates or updates the ledger's tables.
func Migrate(ctx context.Context, db *database.DB) error {
	return db.Migrate(ctx, "ledger", migrations)
}

// An Account is who pays for a job.
type Account struct {
	Job, Person, Organisation, Project string
	// Leases names the lease that the job runs under at each site that has one.
	Leases map[string]string
}

// lock orders all that changes the sums. Jobs of different projects share meters, so
// finer locks would need an order of their own. Take any other lock before this one.
func lock(ctx context.Context, tx *database.Tx) error { return tx.Lock(ctx, "ledger") }

// Write records charges. One that is already there is left alone.
func Write(ctx context.Context, tx *database.Tx, a Account, charges []job.Charge) error {
	return WriteAt(ctx, tx, time.Now(), a, charges)
}

// WriteAt is Write for charges of another time.
func WriteAt(ctx context.Context, tx *database.Tx, at time.Time, a Account, charges []job.Charge) error {
	if len(charges) == 0 {
		return nil
	}
	err := lock(ctx, tx)
	for i := 0; i < len(charges) && err == nil; i++ {
		err = write(ctx, tx, at.UTC(), a, charges[i])
	}
	if err != nil {
		return fmt.Errorf("write the ledger: %w", err)
	}
	return nil
}

func write(ctx context.Context, tx *database.Tx, at time.Time, a Account, c job.Charge) error {
	month, use := at.Format(MonthFormat), useOf(c)
	var moved int64
	var failed, storage float64
	switch c.Kind {
	case job.TransferCharge:
		moved = c.Bytes
	case job.StorageCharge:
		storage = c.USD
	}
	if c.Failed {
		failed = c.USD
	}
	fresh, err := database.Changed(ctx, tx, `INSERT INTO ledger VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) ON CONFLICT DO NOTHING`,
		a.Job, c.Key, at.UnixMilli(), month, a.Person, a.Organisation, a.Project, c.Provider, c.Site, c.To, c.Kind, c.Bytes, c.USD, failed)
	if err != nil || !fresh {
		return err
	}
	if _, err := tx.Exec(ctx, `INSERT INTO ledger_months VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11), ($1, '', $3, $4, $5, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (month, person, organisation, project, provider, site) DO UPDATE
		SET moved = ledger_months.moved + $7, computed = ledger_months.computed + $8, usd = ledger_months.usd + $9,
		failed_usd = ledger_months.failed_usd + $10, storage_usd = ledger_months.storage_usd + $11`,
		month, a.Person, a.Organisation, a.Project, c.Provider, c.Site, moved, use.Computed, c.USD, failed, storage); err != nil {
		return err
	}
	for _, meter := range a.meters(c.Site) {
		if err := settle(ctx, tx, month, a.Job, meter, c.Key, use); err != nil {
			return err
		}
	}
	return addToDay(ctx, tx, at, a, c.USD, 0)
}

func addToDay(ctx context.Context, tx *database.Tx, at time.Time, a Account, usd, saved float64) error {
	_, err := tx.Exec(ctx, `INSERT INTO ledger_days VALUES ($1, $2, $3, $4, $5, $6), ('', $2, $3, $4, $5, $6)
		ON CONFLICT (person, day, organisation, project) DO UPDATE SET usd = ledger_days.usd + $5, saved = ledger_days.saved + $6`,
		a.Person, at.UTC().Format(time.DateOnly), a.Organisation, a.Project, usd, saved)
	return err
}

// Close gives back what a job that has ended still holds, and notes what it saved
// over sending everything raw, which can be less than nothing. Call it once.
func Close(ctx context.Context, tx *database.Tx, at time.Time, a Account, saved float64) error {
	if err := lock(ctx, tx); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `DELETE FROM ledger_holds WHERE job = $1`, a.Job); err != nil || saved == 0 {
		return err
	}
	return addToDay(ctx, tx, at, a, 0, saved)
}
