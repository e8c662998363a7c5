package broker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/feed"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/database"
	"hansa/internal/signin"
	"hansa/internal/words"
)

const (
	// A feed that fails tries again after firstRetry, and then after twice as long each time.
	firstRetry = 30 * time.Second
	lastRetry  = time.Hour
	// renewal is how often an idle feed uses its grant, which would end after a week without.
	renewal = 24 * time.Hour
)

var (
	anyFeed      = topic{kind: "feeds"}
	errOvertaken = errors.New("the feed has changed")
)

// runFeeds carries the feeds that are due forward, until ctx ends.
func (b *Broker) runFeeds(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	var running sync.Map
	_ = b.bell.await(ctx, anyFeed, -1, func() (bool, error) {
		ids, err := database.All(ctx, b.db, database.Column[string], `SELECT id FROM feeds WHERE due <= $1`, now())
		b.report(ctx, "list the feeds that are due", err)
		for _, id := range ids {
			if _, already := running.LoadOrStore(id, true); !already {
				workers.Go(func() {
					defer running.Delete(id)
					b.report(ctx, "run feed "+id, b.runFeed(ctx, id))
				})
			}
		}
		return false, nil
	})
}

func (b *Broker) runFeed(ctx context.Context, id string) error {
	for {
		f, err := b.scanFeed(b.db.QueryRow(ctx, selectFeeds+`WHERE id = $1 AND due <= $2`, id, now()))
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.advance(ctx, f); err != nil && !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// saveFeed writes a feed's changes and when it next needs a look, with whatever more adds.
func (b *Broker) saveFeed(ctx context.Context, f *feedRow, due time.Time, more func(*database.Tx) error) error {
	return b.db.Tx(ctx, func(tx *database.Tx) error {
		changed, err := database.Changed(ctx, tx, `UPDATE feeds SET turn = turn + 1, sealed_progress = $1, paused = $2, removing = $3, due = $4 WHERE id = $5 AND turn = $6`,
			b.seal(progressLabel(f.id), f.progress), f.paused, flag(f.removing), due.UnixMilli(), f.id, f.turn)
		if err != nil || !changed {
			return cmp.Or(err, errOvertaken)
		}
		account := ledger.Account{Job: f.id, Person: f.account, Organisation: f.organisation, Project: f.project, Leases: f.progress.Leases}
		if err := ledger.Write(ctx, tx, account, f.owed); err != nil || more == nil {
			return err
		}
		return more(tx)
	})
}

// accrue charges what a feed has held since it was last charged.
func (f *feedRow) accrue(c *federation.Config) {
	p, since := &f.progress, f.progress.Stored
	p.Stored = time.Now()
	site, bytes := c.Site(p.Holding.Site), p.Holding.Bytes()
	if site == nil || site.Prices.Storage == nil || *site.Prices.Storage == 0 || bytes == 0 {
		return
	}
	usd := *site.Prices.Storage * float64(bytes) / 1e9 * max(p.Stored.Sub(since).Hours(), 0) / feed.Month.Hours()
	p.Totals.CostUSD += usd
	f.owed = append(f.owed, job.Charge{
		Key: fmt.Sprint(job.StorageCharge, " ", f.turn), Kind: job.StorageCharge, Site: site.Name, Provider: site.Organisation, Bytes: bytes, USD: usd,
	})
}

// key names the job of a feed's step, so that there is only one. No request's key has a space.
func (f *feedRow) key() string {
	return fmt.Sprintf("feed %s %d %s", f.id, f.progress.Jobs, f.progress.Step.Kind)
}

// stepJob returns sql.ErrNoRows unless a step has been decided on and its job submitted.
func (f *feedRow) stepJob(ctx context.Context, q database.Querier) (id string, err error) {
	if f.progress.Step == nil {
		return "", sql.ErrNoRows
	}
	err = q.QueryRow(ctx, `SELECT id FROM jobs WHERE owner = $1 AND request_key = $2`, f.account, f.key()).Scan(&id)
	return id, err
}

// pin keeps a feed as it was read until a transaction ends, so that no job starts from a state that has been left.
func (f *feedRow) pin(ctx context.Context, tx *database.Tx) error {
	same, err := database.Changed(ctx, tx, `UPDATE feeds SET turn = turn WHERE id = $1 AND turn = $2`, f.id, f.turn)
	if err == nil && !same {
		return errOvertaken
	}
	return err
}

// advance does the one next thing for a feed. A step is written down before its job is submitted, and
// stays until that job has ended, so no two of a feed's jobs ever start from the same state.
func (b *Broker) advance(ctx context.Context, f *feedRow) error {
	p := &f.progress
	if p.Alert != nil && !time.Now().Before(p.Alert.Due) {
		b.callWebhook(ctx, f)
		return b.saveFeed(ctx, f, time.Time{}, nil)
	}
	if id, err := f.stepJob(ctx, b.db); err == nil {
		return b.followStep(ctx, f, id)
	} else if !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if p.Edit.Due(&p.State) && !f.removing {
		return b.applyEdit(ctx, f)
	}
	step, due := f.Next(&p.State, time.Now())
	switch {
	case f.removing:
		step, due = feed.Step{Kind: feed.Remove}, time.Time{}
	case f.paused != "" && step.Kind != feed.Price:
		return b.rest(ctx, f, time.Now().Add(renewal))
	case p.Step != nil:
		step = *p.Step
	}
	if due.Before(p.Retry) {
		due = p.Retry
	}
	switch {
	case time.Now().Before(due):
		return b.rest(ctx, f, due)
	case p.Step == nil || *p.Step != step:
		p.Step = &step
		return b.saveFeed(ctx, f, time.Time{}, nil)
	}
	err := b.submitStep(ctx, f)
	switch {
	case err == nil || ctx.Err() != nil || errors.Is(err, signin.ErrUnavailable) || errors.Is(err, errOvertaken):
		return err
	case f.removing && errors.As(err, new(*federation.Refusal)):
		b.log.Warn("a removed feed's folder is left for its sites' agents to find", "feed", f.id, "why", err)
		return b.dropFeed(ctx, f)
	}
	f.fail("", b.answer(ctx, "run-feed", err).Error(), "")
	return b.saveFeed(ctx, f, time.Time{}, nil)
}

// rest puts a feed aside until a time, or until its grant or its webhook needs it.
func (b *Broker) rest(ctx context.Context, f *feedRow, until time.Time) error {
	p := &f.progress
	if time.Since(p.Renewed) >= renewal {
		_, _ = b.accountOf(ctx, f) // its next job says what is wrong
		p.Renewed = time.Now()
		f.accrue(b.config.Load())
	}
	if renew := p.Renewed.Add(renewal); renew.Before(until) {
		until = renew
	}
	if p.Alert != nil && p.Alert.Due.Before(until) {
		until = p.Alert.Due
	}
	return b.saveFeed(ctx, f, until.Add(time.Millisecond), nil)
}

// accountOf returns the account that a feed runs as, as the token service describes it now.
func (b *Broker) accountOf(ctx context.Context, f *feedRow) (caller, error) {
	grant, err := b.box.Open(grantLabel(f.id), f.grant)
	if err != nil {
		return caller{}, err
	}
	token, err := b.tokens.Redeem(ctx, string(grant), signin.BrokerResource, nil)
	if errors.Is(err, signin.ErrRefused) {
		return caller{}, federation.Refuse("the token service no longer vouches for %s: %v", f.accountName, err)
	} else if err != nil {
		return caller{}, err
	}
	claims, err := b.verifier.Verify(ctx, token.AccessToken)
	if err != nil {
		return caller{}, err
	}
	who := caller{Person: personOf(claims), tokenID: claims.ID, grant: string(grant), feed: f}
	return who, b.config.Load().Admit(who.Person)
}

func (b *Broker) submitStep(ctx context.Context, f *feedRow) error {
	who, err := b.accountOf(ctx, f)
	if err == nil {
		_, err = b.submit(ctx, who, f.key(), api.Submission(f.Request(f.id, &f.progress.State, *f.progress.Step)))
	}
	return err
}

func (f *feedRow) fail(id, why string, cause job.Cause) {
	p := &f.progress
	p.Error, p.Retry = why, time.Now().Add(min(firstRetry<<min(p.Failures, 10), lastRetry))
	p.Failures++
	p.Alert = f.alert("failed", id, cause)
}

// followStep waits for a step's job, or for any change to the feed, and notes what has happened.
func (b *Broker) followStep(ctx context.Context, f *feedRow, id string) error {
	p := &f.progress
	if f.removing && p.Step.Kind != feed.Remove {
		if _, err := b.decide(ctx, id, job.Verdict{State: job.Cancelled, Reason: "its feed was removed"}); err != nil {
			return err
		}
	}
	var ended, closed, turn int64
	var hold string
	err := b.bell.await(ctx, jobEnd(id), -1, func() (bool, error) {
		err := b.db.QueryRow(ctx, `SELECT ended, closed, hold, COALESCE((SELECT turn FROM feeds WHERE id = $2), -1) FROM jobs WHERE id = $1`, id, f.id).
			Scan(&ended, &closed, &hold, &turn)
		if f.removing { // cleaning up needs the grant
			ended = closed
		}
		alerting := p.Alert != nil && !time.Now().Before(p.Alert.Due)
		return ended != 0 || turn != f.turn || p.Job != id || p.Held != (hold != "") || alerting, err
	})
	switch p.Job = id; {
	case err != nil:
		return err
	case ended != 0 && p.Step.Kind == feed.Remove:
		return b.dropFeed(ctx, f)
	case ended != 0:
		return b.endStep(ctx, f, id)
	case hold != "" && !p.Held:
		p.Error, p.Alert = fmt.Sprintf("job %s has passed its budget; see `hansa jobs show %[1]s`", id), f.alert("is held by its budget", id, job.OverBudget)
	case hold == "" && p.Held:
		p.Error = ""
	}
	p.Held = hold != ""
	return b.saveFeed(ctx, f, time.Time{}, nil)
}

func (b *Broker) endStep(ctx context.Context, f *feedRow, id string) error {
	var wasted float64
	r, err := b.read(ctx, b.db, id)
	if err == nil {
		err = b.db.QueryRow(ctx, `SELECT wasted FROM jobs WHERE id = $1`, id).Scan(&wasted)
	}
	if err != nil {
		return err
	}
	p, step, report := &f.progress, *f.progress.Step, r.report
	f.accrue(b.config.Load())
	p.Leases, p.Totals.CostUSD = r.account.Leases, p.Totals.CostUSD+wasted
	f.Apply(&p.State, step, report)
	if report.State == job.Succeeded {
		p.Failures, p.Error, p.Retry = 0, "", time.Time{}
	} else if !f.removing {
		f.fail(id, report.Error, report.Cause)
	}
	switch ask := f.Spec.AskAbove; {
	case step.Kind != feed.Price || p.Backfill == nil || ask == 0:
	case p.Backfill.Empty != "":
		f.paused = fmt.Sprintf("%s has had no object since the start; if it is spelt right, `hansa feeds resume %s` lets the feed start", p.Backfill.Empty, f.Name)
	case p.Backfill.CostUSD > ask:
		f.paused = fmt.Sprintf("its backfill would cost about %s; `hansa feeds resume %s` lets it start", words.Dollars(p.Backfill.CostUSD), f.Name)
	}
	p.Step, p.Jobs, p.Held, p.Renewed = nil, p.Jobs+1, false, time.Now()
	return b.saveFeed(ctx, f, time.Time{}, func(tx *database.Tx) error {
		if step.Kind != feed.Slot || report.Slot == nil {
			return nil
		}
		_, err := tx.Exec(ctx, `INSERT INTO feed_slots VALUES ($1, $2, $3, $4)`, f.id, step.Period, report.Site, encode(report.Slot.Volume))
		return err
	})
}

func (b *Broker) dropFeed(ctx context.Context, f *feedRow) error {
	grant, err := b.box.Open(grantLabel(f.id), f.grant)
	if err != nil {
		return err
	}
	if err := b.tokens.Revoke(ctx, string(grant)); err != nil {
		return err
	}
	f.accrue(b.config.Load())
	return b.saveFeed(ctx, f, time.Time{}, func(tx *database.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO removed_feeds VALUES ($1)`, f.id); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM feeds WHERE id = $1`, f.id)
		return err
	})
}
