package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/words"
)

// Use is an amount of what budgets and quotas limit.
type Use struct {
	USD      float64 `json:"usd"`
	Computed int64   `json:"bytes_computed"`
}

func (u Use) beyond(other Use) Use {
	return Use{max(u.USD-other.USD, 0), max(u.Computed-other.Computed, 0)}
}

func useOf(c job.Charge) Use {
	if c.Kind == job.ComputeCharge {
		return Use{c.USD, c.Bytes}
	}
	return Use{USD: c.USD}
}

// A Meter counts one organisation's or project's spending, or the use of one lease.
type Meter struct{ Organisation, Project, Site, Lease string }

func (m Meter) String() string {
	switch {
	case m.Site != "":
		return fmt.Sprintf("the quota of the lease %q at site %s", m.Lease, m.Site)
	case m.Project != "":
		return fmt.Sprintf("the budget of project %s", m.Project)
	}
	return "the budget of " + m.Organisation
}

// key is unambiguous because only the last name can hold a space.
func (m Meter) key() string { return m.Organisation + " " + m.Project + " " + m.Site + " " + m.Lease }

// Limit returns what the settings allow in a month.
func (m Meter) Limit(c *federation.Config) federation.Quota {
	switch {
	case m.Project != "":
		project, _ := c.FindProject(m.Organisation, m.Project)
		return federation.Quota{USD: project.Budget}
	case m.Site == "":
		return federation.Quota{USD: c.Declared(m.Organisation).Budget}
	}
	if lease := c.FindLease(m.Site, m.Lease); lease != nil {
		return lease.Quota
	}
	return federation.Quota{} // a job that outlives its lease is cancelled
}

// Budgets returns the meters of the account's organisation and project.
func (a Account) Budgets() []Meter {
	return []Meter{{Organisation: a.Organisation}, {Organisation: a.Organisation, Project: a.Project}}
}

// Lease returns the meter of the account's lease at a site, if it has one.
func (a Account) Lease(site string) (Meter, bool) {
	name, leased := a.Leases[site]
	return Meter{Site: site, Lease: name}, leased
}

// meters returns those that a charge at a site counts on, limited or not, so that a new limit starts from the truth.
func (a Account) meters(site string) []Meter {
	if lease, leased := a.Lease(site); leased {
		return append(a.Budgets(), lease)
	}
	return a.Budgets()
}

// Limited reports whether any budget or quota bounds the account's dollars.
func (a Account) Limited(c *federation.Config) bool {
	meters := a.Budgets()
	for site, name := range a.Leases {
		meters = append(meters, Meter{Site: site, Lease: name})
	}
	return slices.ContainsFunc(meters, func(m Meter) bool { return m.Limit(c).USD != nil })
}

// Read returns this month's use, with what running jobs hold.
func (m Meter) Read(ctx context.Context, q database.Querier) (u Use, err error) {
	err = q.QueryRow(ctx, `SELECT COALESCE(SUM(usd), 0), CAST(COALESCE(SUM(computed), 0) AS BIGINT) FROM (
		SELECT usd, computed FROM ledger_meters WHERE meter = $1 AND month = $2 UNION ALL
		SELECT usd, computed FROM ledger_holds WHERE meter = $1) both_kinds`, m.key(), time.Now().UTC().Format(MonthFormat)).Scan(&u.USD, &u.Computed)
	return u, err
}

// Exceeded is the error for work that a budget or a quota has no room for.
type Exceeded struct {
	Meter              Meter
	Limit, Used, Asked string
}

func (e *Exceeded) Error() string {
	text := fmt.Sprintf("%s is %s a month, and %s is used or held by running jobs", e.Meter, e.Limit, e.Used)
	if e.Asked != "" {
		text += ", which leaves no room for " + e.Asked + " more"
	}
	return text + "; wait for next month, or ask an admin to raise it"
}

// rounding keeps a sum of floats from refusing what fits exactly.
const rounding = 1 + 1e-9

// Room returns an *Exceeded unless more fits. If more is nothing, the meter must not be full.
func (m Meter) Room(ctx context.Context, q database.Querier, c *federation.Config, more Use) error {
	limit := m.Limit(c)
	if limit == (federation.Quota{}) {
		return nil
	}
	used, err := m.Read(ctx, q)
	if err != nil {
		return err
	}
	var e *Exceeded
	probing := more == Use{}
	if usd := limit.USD; usd != nil && (more.USD > 0 && used.USD+more.USD > *usd*rounding || probing && used.USD > 0 && used.USD >= *usd) {
		e = &Exceeded{m, words.Dollars(*usd), words.Dollars(used.USD), words.Dollars(more.USD)}
	} else if bytes := limit.Compute; bytes != nil && (more.Computed > 0 || probing) && used.Computed+max(more.Computed, 1) > int64(*bytes) {
		e = &Exceeded{m, words.Size(int64(*bytes)) + " of compute", words.Size(used.Computed), words.Size(more.Computed)}
	} else {
		return nil
	}
	if probing {
		e.Asked = ""
	}
	return e
}

// HoldEstimate sets aside what a job expects to use, or returns an *Exceeded. Once that has succeeded, more calls do nothing.
func (m Meter) HoldEstimate(ctx context.Context, tx *database.Tx, c *federation.Config, id string, use Use) error {
	return hold(ctx, tx, c, id, m, "", use)
}

// Hold sets aside charges that a task is about to cause, or returns an *Exceeded. They
// come out of the job's estimate while that lasts. A charge that is held already can only grow.
func Hold(ctx context.Context, tx *database.Tx, c *federation.Config, a Account, charges []job.Charge) error {
	for _, charge := range charges {
		err := tx.QueryRow(ctx, `SELECT 1 FROM ledger WHERE job = $1 AND charge = $2`, a.Job, charge.Key).Scan(new(int))
		if err == nil {
			continue // a fee that is paid once
		} else if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		for _, meter := range a.meters(charge.Site) {
			if err := hold(ctx, tx, c, a.Job, meter, charge.Key, useOf(charge)); err != nil {
				return err
			}
		}
	}
	return nil
}

func hold(ctx context.Context, tx *database.Tx, c *federation.Config, id string, m Meter, key string, use Use) error {
	if m.Limit(c) == (federation.Quota{}) {
		return nil
	}
	if err := lock(ctx, tx); err != nil {
		return err
	}
	var had Use
	err := tx.QueryRow(ctx, `SELECT usd, computed FROM ledger_holds WHERE job = $1 AND meter = $2 AND charge = $3`, id, m.key(), key).Scan(&had.USD, &had.Computed)
	if use = use.beyond(had); !errors.Is(err, sql.ErrNoRows) && (err != nil || key == "" || use == Use{}) {
		return err
	}
	more, err := draw(ctx, tx, id, m.key(), use)
	if err == nil && more != (Use{}) {
		// What was drawn is not in the table just now, so all of it must fit.
		err = m.Room(ctx, tx, c, use)
	}
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO ledger_holds VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (job, meter, charge) DO UPDATE SET usd = ledger_holds.usd + $4, computed = ledger_holds.computed + $5`, id, m.key(), key, use.USD, use.Computed)
	}
	return err
}

// estimate picks the hold that is what is left of a job's estimate on a meter.
const estimate = ` WHERE job = $1 AND meter = $2 AND charge = ''`

// GiveBack returns what was set aside for a task's attempt to its job's estimate.
func GiveBack(ctx context.Context, tx *database.Tx, id, task string) error {
	const ofTask = ` FROM ledger_holds WHERE job = $1 AND charge LIKE $2`
	type held struct {
		meter string
		Use
	}
	holds, err := database.All(ctx, tx, func(row database.Row) (h held, err error) {
		err = row.Scan(&h.meter, &h.USD, &h.Computed)
		return h, err
	}, `SELECT meter, usd, computed`+ofTask, id, task+" %")
	if len(holds) == 0 {
		return err
	}
	if err := lock(ctx, tx); err != nil {
		return err
	}
	for _, h := range holds {
		if _, err := tx.Exec(ctx, `UPDATE ledger_holds SET usd = usd + $3, computed = computed + $4`+estimate, id, h.meter, h.USD, h.Computed); err != nil {
			return err
		}
	}
	_, err = tx.Exec(ctx, `DELETE`+ofTask, id, task+" %")
	return err
}

// draw takes use out of what is left of a job's estimate, and returns the part that was not there.
func draw(ctx context.Context, tx *database.Tx, id, meter string, use Use) (more Use, err error) {
	var left Use
	if err := tx.QueryRow(ctx, `SELECT usd, computed FROM ledger_holds`+estimate, id, meter).Scan(&left.USD, &left.Computed); errors.Is(err, sql.ErrNoRows) {
		return use, nil
	} else if err != nil {
		return use, err
	}
	rest := left.beyond(use)
	_, err = tx.Exec(ctx, `UPDATE ledger_holds SET usd = $3, computed = $4`+estimate, id, meter, rest.USD, rest.Computed)
	return use.beyond(left), err
}

// settle turns a hold into use. A charge that has none comes out of the estimate.
func settle(ctx context.Context, tx *database.Tx, month, id string, m Meter, key string, use Use) error {
	held, err := database.Changed(ctx, tx, `DELETE FROM ledger_holds WHERE job = $1 AND meter = $2 AND charge = $3`, id, m.key(), key)
	if err == nil && !held {
		_, err = draw(ctx, tx, id, m.key(), use)
	}
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO ledger_meters VALUES ($1, $2, $3, $4)
		ON CONFLICT (meter, month) DO UPDATE SET usd = ledger_meters.usd + $3, computed = ledger_meters.computed + $4`, m.key(), month, use.USD, use.Computed)
	return err
}
