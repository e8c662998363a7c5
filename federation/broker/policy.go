package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"hansa/federation"
	"hansa/federation/job"
	"hansa/federation/partner"
	"hansa/internal/database"
	"hansa/internal/wait"
)

// A policy keeps Broker.config equal to the settings together with the partners in the database.
// That gets a new value whenever either changes or an agreement starts or ends.
type policy struct {
	mu       sync.Mutex
	settings *federation.Config
	from     *federation.Config // the settings of the current value
	holding  []bool             // by agreement
}

// Reload swaps the settings. Running jobs keep their plans, but are checked against the new agreements.
func (b *Broker) Reload(c *federation.Config) {
	b.policy.mu.Lock()
	defer b.policy.mu.Unlock()
	b.policy.settings = c
	b.apply(b.config.Load().Partners)
}

// refresh reads the partners again.
func (b *Broker) refresh(ctx context.Context) error {
	b.policy.mu.Lock()
	defer b.policy.mu.Unlock()
	proofs, err := partner.Registry{DB: b.db}.Proofs(ctx)
	if err == nil {
		b.apply(proofs)
	}
	return err
}

func (b *Broker) apply(proofs map[string]federation.Proof) {
	p, next := &b.policy, *b.policy.settings
	next.Partners = proofs
	holding := make([]bool, len(next.Agreements))
	for i := range holding {
		holding[i] = next.Lapse(&next.Agreements[i]) == ""
	}
	if p.from != p.settings || !slices.Equal(holding, p.holding) || !maps.Equal(proofs, b.config.Load().Partners) {
		p.from, p.holding = p.settings, holding
		b.config.Store(&next)
	}
}

// watchPolicy takes up what other processes have decided, and shuts out the sites of those who are no longer partners.
func (b *Broker) watchPolicy(ctx context.Context) {
	var enforced *federation.Config
	wait.Every(ctx, recheck, func() {
		err := b.refresh(ctx)
		if c := b.config.Load(); err == nil && c != enforced {
			if err = b.shutOut(ctx, c); err == nil {
				enforced = c
			}
		}
		b.report(ctx, "apply the partners' standing", err)
	})
}

func ended(c *federation.Config, site string) bool {
	s := c.Site(site)
	if s == nil {
		return false
	}
	_, ever := c.Partners[s.Organisation]
	return ever && c.ProofOf(s.Organisation) == federation.NoPartner
}

func cutOff(site string) *job.Failure {
	return &job.Failure{Message: fmt.Sprintf("site %s is no longer part of the federation", site)}
}

func (b *Broker) shutOut(ctx context.Context, c *federation.Config) error {
	for _, site := range c.Sites {
		if !c.Cut(site.Name) {
			continue
		}
		for _, state := range []string{"queued", "running"} {
			if _, err := b.db.Exec(ctx, `UPDATE tasks SET state = 'failed', outcome = $1 WHERE site = $2 AND state = '`+state+`'`, encode(cutOff(site.Name)), site.Name); err != nil {
				return err
			}
		}
		ids, err := database.All(ctx, b.db, database.Column[string], `SELECT id FROM agents WHERE site = $1`, site.Name)
		if err == nil && len(ids) > 0 && ended(c, site.Name) {
			for _, id := range ids {
				err = errors.Join(err, b.tokens.RemoveClient(ctx, id))
			}
			if err == nil {
				_, err = Dismiss(ctx, b.db, site.Name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stillAllowed adds to the order's own check the sites where the job works.
func (r *record) stillAllowed(c *federation.Config, p federation.Person) error {
	if last := r.allowed.Load(); last != nil && last.config == c && reflect.DeepEqual(last.person, p) {
		return nil // a job with thousands of inputs asks for thousands of credentials
	}
	if _, err := c.Project(p, r.order.Spec.Project); err != nil {
		return err
	}
	if err := r.order.StillAllowed(c, p, r.report.Plan); err != nil {
		return err
	}
	for _, site := range r.sitesUsed() {
		if err := r.mayUse(c, p, site); err != nil {
			return err
		}
	}
	r.allowed.Store(&footing{c, p})
	return nil
}

func (r *record) sitesUsed() []string {
	sites := []string{r.order.Checker}
	for _, source := range r.order.Sources {
		sites = append(sites, source.Surveyor)
	}
	if plan := latestPlan(r.report); plan != nil {
		for _, move := range plan.Moves {
			sites = append(sites, move.Route...)
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(sites))), func(site string) bool { return site == "" })
}

// mayUse checks that a person's footing at a site is what it was when they submitted the job.
func (r *record) mayUse(c *federation.Config, p federation.Person, site string) error {
	standing := c.Standing(p, site)
	ran := slices.ContainsFunc(r.order.Sites, func(s job.Site) bool { return s.Name == site && s.Run })
	if !standing.Known || ran && !standing.Run {
		return federation.Refuse("%s may no longer use site %s; %s", p.Name, site, c.Missing(p, site, federation.Run))
	}
	name, leased := r.account.Leases[site]
	if lease := c.LeaseOf(p, site); leased && (lease == nil || lease.Name != name) {
		return federation.Refuse("the lease %q at site %s no longer covers %s", name, site, p.Name)
	}
	return nil
}
