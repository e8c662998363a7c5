package broker

import (
	"context"
	"slices"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/internal/audit"
	"hansa/internal/database"
)

// seenEvery is how often an agent that keeps calling is noted as seen.
const seenEvery = 5 * time.Second

// liveSince is the time after which a healthy agent has been seen. An idle one calls once for each poll.
func liveSince(c *federation.Config) int64 {
	return now() - (pollPatience + seenEvery + time.Duration(c.Lease)).Milliseconds()
}

func (b *Broker) touch(ctx context.Context, agent Agent) error {
	if time.Since(agent.Seen) < seenEvery {
		return nil
	}
	return b.db.Together(ctx, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE agents SET seen = $1 WHERE id = $2`, now(), agent.ID)
		return err
	})
}

// Health returns how each site stands.
func Health(ctx context.Context, db *database.DB, c *federation.Config) (map[string]api.Health, error) {
	all := map[string]api.Health{}
	for _, site := range c.Sites {
		h := api.Health{State: api.Up}
		var seen int64
		var drained int
		if err := db.QueryRow(ctx, `SELECT COUNT(*) FILTER (WHERE seen > $2), COALESCE(SUM(slots) FILTER (WHERE seen > $2), 0), COALESCE(MAX(seen), 0),
			(SELECT COUNT(*) FROM tasks WHERE site = $1 AND state = 'running'), (SELECT COUNT(*) FROM tasks WHERE site = $1 AND state = 'queued'),
			(SELECT COUNT(*) FROM drained_sites WHERE site = $1) FROM agents WHERE site = $1`,
			site.Name, liveSince(c)).Scan(&h.Agents, &h.Slots, &seen, &h.Running, &h.Queued, &drained); err != nil {
			return nil, err
		}
		if seen > 0 {
			h.Seen = time.UnixMilli(seen).UTC()
		}
		switch {
		case c.Cut(site.Name):
			h.State = api.NoPartner
		case drained > 0:
			h.State = api.Drained
		case seen == 0:
			h.State = api.NoAgent
		case h.Agents == 0:
			h.State = api.Down
		}
		all[site.Name] = h
	}
	return all, nil
}

// Drain keeps new plans off a site, or lets them back on.
func Drain(ctx context.Context, db *database.DB, actor, site string, drained bool) error {
	action, statement := "site.resume", `DELETE FROM drained_sites WHERE site = $1`
	if drained {
		action, statement = "site.drain", `INSERT INTO drained_sites VALUES ($1) ON CONFLICT DO NOTHING`
	}
	return db.Tx(ctx, func(tx *database.Tx) error {
		if changed, err := database.Changed(ctx, tx, statement, site); err != nil || !changed {
			return err
		}
		return audit.Write(ctx, tx, audit.Event{Action: action, Actor: actor, Target: site})
	})
}

func (b *Broker) drain(ctx context.Context, who caller, name string, drained bool) error {
	c := b.config.Load()
	if site := c.Site(name); site == nil || !administers(c, who, site.Organisation) {
		return federation.Refuse("draining a site needs the role admin in its organisation, and you have that for no site %q", name)
	}
	return Drain(ctx, b.db, who.Subject, name, drained)
}

func (b *Broker) listSites(ctx context.Context, who caller) ([]api.Site, error) {
	c := b.config.Load()
	health, err := Health(ctx, b.db, c)
	sites, agreements := []api.Site{}, c.AgreementsOf(who.Person)
	for _, site := range c.Priced(who.Person).Sites {
		s := api.Site{
			Name: site.Name, Cloud: site.Cloud, Region: site.Region, Organisation: site.Organisation, Jurisdiction: site.Jurisdiction,
			Health: health[site.Name], Allow: []string{}, Prices: site.Prices, Manages: administers(c, who, site.Organisation),
		}
		for _, a := range agreements {
			for _, verb := range a.Allow {
				if a.Site == site.Name && !slices.Contains(s.Allow, verb) {
					s.Allow = append(s.Allow, verb)
				}
			}
		}
		if s.Manages || len(s.Allow) > 0 {
			sites = append(sites, s)
		}
	}
	return sites, err
}
