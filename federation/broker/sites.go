package broker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/ledger"
	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/wait"
)

// liveSince is the time after which a healthy agent has been seen.
func liveSince(c *federation.Config) int64 {
	return now() - (time.Duration(c.Lease)*4/3 + recheck).Milliseconds()
}

// touch notes that an agent is there, a few times in each lease.
func (b *Broker) touch(ctx context.Context, agent *Agent) error {
	fresh := time.Now().Add(-b.lease() / 3)
	if agent.Seen.After(fresh) {
		return nil
	}
	agent.Seen = time.Now()
	return b.db.Together(ctx, func(tx *database.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE agents SET seen = $1 WHERE id = $2 AND seen <= $3`, now(), agent.ID, fresh.UnixMilli())
		return err
	})
}

// conditions returns what each site that has agents offers an account's next job.
func (b *Broker) conditions(ctx context.Context, c *federation.Config, a ledger.Account) (map[string]job.Agent, error) {
	sandboxed := map[string]bool{}
	_, err := database.All(ctx, b.db, func(row database.Row) (site string, err error) {
		var all bool // any of a site's agents may get any of its tasks
		err = row.Scan(&site, &all)
		sandboxed[site] = all
		return site, err
	}, `SELECT site, MIN(programs) FROM agents GROUP BY site`)
	if err != nil {
		return nil, err
	}
	health, err := sitesHealth(ctx, b.db, c, false)
	agents := map[string]job.Agent{}
	for site, programs := range sandboxed {
		h := health[site]
		// A new job shares the slots with what runs, but does not wait behind what is queued.
		free := float64(max(h.Slots-h.Running, 1)) / float64(max(h.Slots, 1))
		agent := job.Agent{Programs: programs, Closed: map[string]string{api.Down: down(site), api.Drained: "site " + site + " is drained"}[h.State]}
		if meter, leased := a.Lease(site); leased {
			if lease := c.FindLease(site, meter.Lease); lease != nil && lease.Share > 0 {
				free = min(free, float64(lease.Share))
			}
			if full := meter.Room(ctx, b.db, c, ledger.Use{}); errors.As(full, new(*ledger.Exceeded)) {
				agent.Closed = full.Error()
			} else {
				err = errors.Join(err, full)
			}
		}
		agent.Busy = 1 - free
		agents[site] = agent
	}
	return agents, err
}

func down(site string) string { return "site " + site + " is down" }

// watchSites makes jobs plan again if they wait for a site that is down, and can do without it.
func (b *Broker) watchSites(ctx context.Context) {
	// While the broker or its database was away no agent could call.
	grace := now()
	wait.Every(ctx, recheck, func() {
		if since := liveSince(b.config.Load()); since > grace {
			if err := b.giveUpOnSites(ctx, since); err != nil {
				b.report(ctx, "look for sites that are down", err)
				grace = now()
			}
		}
	})
}

func (b *Broker) giveUpOnSites(ctx context.Context, since int64) error {
	const waiting = ` state = 'queued' AND avoidable <> '' `
	lists, err := database.All(ctx, b.db, database.Column[string], `SELECT DISTINCT avoidable FROM tasks WHERE`+waiting)
	if err != nil || len(lists) == 0 {
		return err
	}
	up, err := database.All(ctx, b.db, database.Column[string], `SELECT DISTINCT site FROM agents WHERE seen > $1`, since)
	for _, list := range lists {
		sites := strings.Fields(list)
		if i := slices.IndexFunc(sites, func(site string) bool { return !slices.Contains(up, site) }); i >= 0 && err == nil {
			_, err = b.db.Exec(ctx, `UPDATE tasks SET state = 'failed', outcome = $1 WHERE`+waiting+`AND avoidable = $2`, encode(job.Lost(sites[i], down(sites[i]))), list)
		}
	}
	return err
}

// Health returns how each site stands.
func Health(ctx context.Context, db *database.DB, c *federation.Config) (map[string]api.Health, error) {
	return sitesHealth(ctx, db, c, true)
}

// sitesHealth can spare a submission the counting of queues, which may be long.
func sitesHealth(ctx context.Context, db *database.DB, c *federation.Config, withQueues bool) (map[string]api.Health, error) {
	all := map[string]api.Health{}
	for _, site := range c.Sites {
		h := api.Health{State: api.Up}
		var seen int64
		var drained int
		if err := db.QueryRow(ctx, `SELECT COUNT(*) FILTER (WHERE seen > $2), COALESCE(SUM(slots) FILTER (WHERE seen > $2), 0), COALESCE(MAX(seen), 0),
			(SELECT COUNT(*) FROM tasks WHERE site = $1 AND state = 'running'),
			CASE WHEN $3 = 1 THEN (SELECT COUNT(*) FROM tasks WHERE site = $1 AND state = 'queued') ELSE 0 END,
			(SELECT COUNT(*) FROM drained_sites WHERE site = $1) FROM agents WHERE site = $1`,
			site.Name, liveSince(c), flag(withQueues)).Scan(&h.Agents, &h.Slots, &seen, &h.Running, &h.Queued, &drained); err != nil {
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
