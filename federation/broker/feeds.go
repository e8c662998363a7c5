package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/feed"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/placement/online"
)

// maxFeeds is how many one person may own.
const maxFeeds = 100

// A feedRow is a feed as it is stored. Its turn goes up with every change, and a change is
// written only over the turn that it was made from, so any number of nodes can drive one feed.
type feedRow struct {
	*feed.Feed
	id, owner, ownerName  string
	account, accountName  string
	organisation, project string
	grant, webhook        []byte // sealed
	turn                  int64
	paused                string // why
	removing              bool
	progress              feedProgress
	owed                  []job.Charge // to be written with its next change
}

type feedProgress struct {
	feed.State
	Step *feed.Step `json:"step,omitempty"` // that has been decided on, and whose job has not ended
	Jobs int        `json:"jobs"`           // that have ended
	Job  string     `json:"job,omitempty"`  // the latest
	Edit *feed.Edit `json:"edit,omitempty"` // that waits for a gap between jobs

	Failures int       `json:"failures,omitempty"` // in a row
	Error    string    `json:"error,omitempty"`
	Retry    time.Time `json:"retry,omitzero"`
	Held     bool      `json:"held,omitempty"` // its job is, by its budget
	Alert    *alert    `json:"alert,omitempty"`
	Renewed  time.Time `json:"renewed"` // when its grant was last used

	// What it holds has been charged until Stored, under its latest job's leases.
	Stored time.Time         `json:"stored,omitzero"`
	Leases map[string]string `json:"leases,omitempty"`
}

const selectFeeds = `SELECT id, owner, owner_name, account, account_name, organisation, project, sealed_grant, sealed_webhook,
	turn, paused, removing, sealed_definition, sealed_progress FROM feeds `

func (b *Broker) scanFeed(row database.Row) (*feedRow, error) {
	f := new(feedRow)
	var definition, progress []byte
	var d feed.Definition
	err := row.Scan(&f.id, &f.owner, &f.ownerName, &f.account, &f.accountName, &f.organisation, &f.project, &f.grant, &f.webhook,
		&f.turn, &f.paused, &f.removing, &definition, &progress)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.unseal(definitionLabel(f.id), definition, &d), b.unseal(progressLabel(f.id), progress, &f.progress)); err != nil {
		return nil, err
	}
	f.Feed, err = feed.New(d, time.Time{})
	return f, err
}

func definitionLabel(id string) string { return "the definition of feed " + id }
func progressLabel(id string) string   { return "the progress of feed " + id }
func webhookLabel(id string) string    { return "the webhook of feed " + id }

func (f *feedRow) view(c *federation.Config, who caller) api.Feed {
	p := &f.progress
	v := api.Feed{
		ID: f.id, Settings: f.Settings, Inputs: f.Spec.Inputs, Output: f.Spec.Output,
		Owner: f.ownerName, Account: f.accountName, Organisation: f.organisation, Project: f.project,
		Manages: f.isOwn(who) || c.Role(who.Person, f.organisation, f.project) == federation.Admin,
		State:   api.FeedWaiting, Reason: p.Error, Job: p.Job, Editing: p.Edit != nil,
		Slots: p.Next, NextPeriod: f.Label(p.Next), NextRun: f.Due(p.Next).UTC(),
		Site: p.Holding.Site, HeldPeriods: len(p.Holding.Periods), HeldBytes: p.Holding.Bytes(), Backfill: p.Backfill, Totals: p.Totals,
	}
	for _, period := range p.Stale {
		v.Stale = append(v.Stale, f.Label(period))
	}
	if !f.isOwn(who) && c.OrganisationOf(who.Person) != c.Organisation { // these can quote data that a partner may not hold
		v.Reason, v.Totals.Overwritten.First = "", nil
	}
	switch {
	case f.removing:
		v.State = api.FeedRemoving
	case f.paused != "" && p.Backfill != nil:
		v.State, v.Reason = api.FeedPaused, f.paused
	case p.Error != "":
		if v.State = api.FeedFailing; p.Retry.After(v.NextRun) {
			v.NextRun = p.Retry
		}
	case p.Backfill == nil:
		v.State = api.FeedPricing
	case p.Step != nil || len(p.Stale) > 0 || v.NextRun.Before(time.Now()):
		v.State = api.FeedRunning
	}
	return v
}

func (f *feedRow) isOwn(who caller) bool { return who.Subject == f.owner || who.Subject == f.account }

// feedAccount returns the account whose token it is, or with none, the caller.
func (b *Broker) feedAccount(ctx context.Context, who caller, token string) (caller, error) {
	if token == "" {
		return who, nil
	}
	other, err := b.identify(ctx, "Bearer "+token, false)
	if err != nil {
		return who, federation.Refuse("the feed's account: %v", err)
	}
	return other.(caller), nil
}

// authoriseFeed checks a feed's webhook, and its first slot as a job.
func (b *Broker) authoriseFeed(ctx context.Context, who, account caller, f *feed.Feed) (*job.Order, ledger.Account, error) {
	c := b.config.Load()
	order, charged, err := b.authorise(ctx, account.Person, api.Submission(f.Request("feed", new(feed.State), feed.Step{Kind: feed.Slot})))
	switch own, refusal := c.Project(who.Person, charged.Project); {
	case f.Webhook != "" && !mayCall(c, f.Webhook):
		err = federation.Refuse("the server may not call that webhook; an operator can list the start of its URL under `webhooks`")
	case err == nil && (refusal != nil || own.Organisation != charged.Organisation):
		err = federation.Refuse("the feed would be charged to project %s, where %s may not submit jobs", charged.Project, who.Name)
	}
	return order, charged, err
}

func (b *Broker) addFeed(ctx context.Context, who caller, n api.NewFeed) (api.Feed, error) {
	n.Seam = feed.Seam{}
	f, err := feed.New(n.Definition, time.Now())
	if err != nil {
		return api.Feed{}, err
	} else if f.Overdue(time.Now()) > feed.MaxBackfill {
		return api.Feed{}, config.Errorf("start", "is more than %d periods ago; run a job for what came before", feed.MaxBackfill)
	}
	account, err := b.feedAccount(ctx, who, n.AccountToken)
	if err != nil {
		return api.Feed{}, err
	}
	order, charged, err := b.authoriseFeed(ctx, who, account, f)
	if err != nil {
		return api.Feed{}, err
	}
	id := job.NewID()
	grant, err := b.tokens.JobGrant(ctx, account.token, id)
	if err != nil {
		return api.Feed{}, federation.Refuse("the token service gives no grant for %s: %v", account.Name, err)
	}
	f.Webhook, f.Spec.Project = "", charged.Project
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, submissions); err != nil {
			return err
		}
		var owned, namesakes int
		err := tx.QueryRow(ctx, `SELECT COUNT(*) FILTER (WHERE owner = $1), COUNT(*) FILTER (WHERE owner = $1 AND name = $2) FROM feeds`, who.Subject, f.Name).Scan(&owned, &namesakes)
		switch {
		case err != nil:
			return err
		case namesakes > 0:
			return problemf(errConflict, "you have a feed %s already; remove it, or choose another name", f.Name)
		case owned >= maxFeeds:
			return problemf(errTooMany, "you have %d feeds, which is the limit", owned)
		}
		if _, err := tx.Exec(ctx, `INSERT INTO feeds (id, name, owner, owner_name, account, account_name, organisation, project,
			sealed_grant, sealed_webhook, paused, sealed_definition, sealed_progress) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
			id, f.Name, who.Subject, who.Name, account.Subject, account.Name, charged.Organisation, charged.Project,
			b.box.Seal(grantLabel(id), []byte(grant)), b.box.Seal(webhookLabel(id), []byte(n.Webhook)),
			map[bool]string{true: "it was added paused"}[n.Paused], b.seal(definitionLabel(id), f.Definition), b.seal(progressLabel(id), feedProgress{})); err != nil {
			return err
		}
		if err := holdUploads(ctx, tx, who.Subject, `INSERT INTO feed_uploads`, id, order.Files); err != nil {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{
			Action: "feed.add", Actor: who.Subject, Target: f.Spec.Output, Job: id,
			Detail: map[string]string{"name": f.Name, "account": account.Subject, "project": charged.Project, "programs": order.Digest},
		})
	})
	if err != nil {
		_ = b.tokens.Revoke(ctx, grant) // nobody holds it, and it expires
		return api.Feed{}, err
	}
	b.bell.ring(anyFeed)
	return b.showFeed(ctx, who, id)
}

// visibleFeeds returns those with a name or id, or with neither all, that the caller may see.
func (b *Broker) visibleFeeds(ctx context.Context, who caller, name string) (feeds []*feedRow, _ error) {
	c := b.config.Load()
	ids, err := database.All(ctx, b.db, func(row database.Row) (string, error) {
		var f feedRow
		err := row.Scan(&f.id, &f.owner, &f.account, &f.organisation, &f.project)
		if !f.isOwn(who) && c.Role(who.Person, f.organisation, f.project) < federation.Viewer {
			return "", err
		}
		return f.id, err
	}, `SELECT id, owner, account, organisation, project FROM feeds WHERE $1 IN ('', id, name) ORDER BY name, id`, name)
	for _, id := range ids {
		if id != "" && err == nil {
			var one []*feedRow // or none, if it has just been removed
			one, err = database.All(ctx, b.db, b.scanFeed, selectFeeds+`WHERE id = $1`, id)
			feeds = append(feeds, one...)
		}
	}
	return feeds, err
}

func (b *Broker) listFeeds(ctx context.Context, who caller) ([]api.Feed, error) {
	feeds, err := b.visibleFeeds(ctx, who, "")
	views := []api.Feed{}
	for _, f := range feeds {
		views = append(views, f.view(b.config.Load(), who))
	}
	return views, err
}

// findFeed answers alike for a feed that does not exist and for one that the caller may not see.
func (b *Broker) findFeed(ctx context.Context, who caller, name string) (*feedRow, error) {
	feeds, err := b.visibleFeeds(ctx, who, name)
	switch own := slices.IndexFunc(feeds, func(f *feedRow) bool { return f.owner == who.Subject }); {
	case err != nil:
		return nil, err
	case len(feeds) == 0:
		return nil, problemf(errNotFound, "there is no feed %s in your projects; `hansa feeds list` shows them", name)
	case own < 0 && len(feeds) > 1:
		return nil, problemf(errConflict, "several feeds are called %s; give an id, such as %s", name, feeds[0].id)
	default:
		return feeds[max(own, 0)], nil
	}
}

func (b *Broker) showFeed(ctx context.Context, who caller, name string) (api.Feed, error) {
	f, err := b.findFeed(ctx, who, name)
	if err != nil {
		return api.Feed{}, err
	}
	return f.view(b.config.Load(), who), nil
}

// changeFeed pauses, resumes or removes one.
func (b *Broker) changeFeed(ctx context.Context, who caller, name, action string) (api.Feed, error) {
	for {
		f, err := b.findFeed(ctx, who, name)
		if err != nil {
			return api.Feed{}, err
		}
		if !f.view(b.config.Load(), who).Manages {
			return api.Feed{}, federation.Refuse("feed %s is %s's, and changing it needs the role admin in project %s", f.Name, f.ownerName, f.project)
		}
		switch f.progress.Retry = (time.Time{}); action {
		case "pause":
			f.paused = who.Name + " paused it"
		case "resume":
			f.paused = ""
		case "remove":
			f.removing = true
		}
		err = b.saveFeed(ctx, f, time.Time{}, func(tx *database.Tx) error {
			return audit.Write(ctx, tx, audit.Event{Action: "feed." + action, Actor: who.Subject, Job: f.id})
		})
		if !errors.Is(err, errOvertaken) {
			b.bell.ring(anyFeed)
			return f.view(b.config.Load(), who), err
		}
	}
}

func (b *Broker) feedHistory(ctx context.Context, who caller, name string) (h api.FeedHistory, _ error) {
	f, err := b.findFeed(ctx, who, name)
	if err != nil {
		return h, err
	}
	if f.progress.Market == nil {
		return h, problemf(errConflict, "feed %s has run no slot yet with its present inputs and periods", f.Name)
	}
	h.Market = *f.progress.Market
	h.Volume, err = database.All(ctx, b.db, func(row database.Row) (volume []float64, err error) {
		var site string
		var text []byte
		err = row.Scan(&site, &text)
		h.Chosen = append(h.Chosen, site)
		return volume, cmp.Or(err, json.Unmarshal(text, &volume))
	}, `SELECT site, volume FROM feed_slots WHERE feed = $1 AND period >= $2 ORDER BY period`, f.id, max(f.progress.Next-online.MaxSlots, f.Seam.Alike))
	// A site that the feed can no longer use is not in its market.
	known := func(site string) bool {
		return slices.ContainsFunc(h.Sites, func(s online.Site) bool { return s.ID == site })
	}
	if first := slices.IndexFunc(h.Chosen, known); first >= 0 {
		h.Start = h.Chosen[first]
	}
	return h, err
}
