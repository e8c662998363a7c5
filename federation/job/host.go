package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"hansa/federation"
	"hansa/placement"
	"hansa/placement/online"
)

// prohibitive is the price of a GB where it has no route, or may not go.
const prohibitive = 1e6

// A Choice is what a feed's policy needs, beside the job's own sites and sizes.
type Choice struct {
	Policy string  `json:"policy"`
	Phase  int     `json:"phase,omitempty"`
	Cycle  int     `json:"cycle"`  // the slots after which the load is expected to repeat
	Months float64 `json:"months"` // a slot's length
	Held   int     `json:"held"`   // the slots after its own for which data stays
	Span   int     `json:"span"`   // the periods that an output covers
	// OutputRatio is the bytes of output for each of map output that arrives.
	OutputRatio float64 `json:"output_ratio"`

	// The latest slots, and the site that the feed had before them.
	Start   string      `json:"start,omitempty"`
	Volumes [][]float64 `json:"volumes,omitempty"`
	Sites   []string    `json:"sites,omitempty"`
}

// A Market is an instance of the online problem with no load yet.
type Market = online.Instance

// slotProblem is the job's, with what the feed holds as one more input.
func (o *Order) slotProblem(loads []load, held Holding) placement.Job {
	p := o.problem(loads)
	p.Budget, p.Deadline = 0, 0
	if len(held.Periods) > 0 {
		allowed := o.Sources[0].Derived
		for _, s := range o.Sources {
			allowed = common(allowed, s.Derived)
		}
		p.Inputs = append(p.Inputs, mappedInput("what the feed holds", held.Site, held.Bytes(), allowed))
	}
	return p
}

// hosts returns the sites that could hold the feed and run it.
func (o *Order) hosts(loads []load) (hosts []string, _ error) {
	held := o.Slot.Holding
	if site := o.site(held.Site); len(held.Periods) > 0 && (site == nil || !site.hasAgent()) {
		return nil, federation.Refuse("the feed's data is at site %s, which has no agent or which its account may no longer use", held.Site)
	}
	p, unpriced := o.slotProblem(loads, held), ""
	for _, site := range o.Sites {
		if p.Site = site.Name; o.Spec.Site != "" && o.Spec.Site != site.Name || !placement.Possible(p) {
			continue
		}
		if site.Prices.Storage == nil {
			unpriced = site.Name
		} else {
			hosts = append(hosts, site.Name)
		}
	}
	open := slices.DeleteFunc(slices.Clone(hosts), func(site string) bool { return o.site(site).Closed != "" })
	switch {
	case len(open) > 0:
		return open, nil
	case hosts != nil:
		return hosts, nil
	case unpriced != "":
		return nil, federation.Refuse("no site that could hold the feed has a price for storage; an operator can set `prices.storage` at site %s, even to 0", unpriced)
	}
	return nil, federation.Refuse("residency and routes leave no site that may hold the feed")
}

// market states the sites and prices for the policy. Volumes are those of map output, which is what is sent and held.
func (r *runner) market(p placement.Job, hosts []string) *Market {
	c := r.Slot.Choice
	m := &Market{History: slices.Repeat([]float64{1}, c.Held), Period: &c.Cycle, Volume: [][]float64{}}
	if c.Held > 0 {
		m.Rescan = float64(c.Span-1) / float64(c.Held)
	}
	index := map[string]int{}
	for i, site := range r.Sites {
		index[site.Name] = i
		m.Price = append(m.Price, slices.Repeat([]float64{prohibitive}, len(r.Sites)))
		m.Price[i][i] = 0
	}
	for _, l := range p.Links {
		if !slices.ContainsFunc(r.Sources, func(s Source) bool { return !slices.Contains(s.Derived, l.To) }) {
			m.Price[index[l.From]][index[l.To]] = l.PricePerGB
		}
	}
	for i, site := range r.Sites {
		s := online.Site{ID: site.Name, Fixed: site.Prices.Start, Host: new(slices.Contains(hosts, site.Name))}
		if *s.Host {
			delivery := min(m.Price[i][index[r.Output.Site]], 2**site.Prices.Egress+1) // with no link it goes by a relay
			s.Store, s.Compute = *site.Prices.Storage*c.Months, site.Prices.PerGB()+c.OutputRatio*delivery/float64(c.Span)
		}
		m.Sites = append(m.Sites, s)
	}
	for _, s := range r.Sources {
		m.Sources = append(m.Sources, s.site())
	}
	return m
}

// choose asks the feed's policy for this slot's site, now that the slot's volume is known.
func (r *runner) choose(p placement.Job, hosts []string) (string, error) {
	c, current := r.Slot.Choice, cmp.Or(r.Slot.Holding.Site, r.plan.Site)
	stays := slices.Contains(hosts, current)
	if r.Slot.Lookups == nil { // no slot has passed
		return r.plan.Site, nil
	}
	for _, l := range r.loads {
		r.slot.Volume = append(r.slot.Volume, float64(sizeOfRuns(l.runs))/gigabyte)
	}
	r.slot.Market = r.market(p, hosts)
	in, settings := *r.slot.Market, online.Defaults(c.Policy)
	in.Volume, in.Start, settings.Phase = append(slices.Clone(c.Volumes), r.slot.Volume), c.Start, c.Phase
	if r.site(in.Start) == nil || c.Policy == "stay" {
		in.Start = r.plan.Site
	}
	if !stays && (c.Policy == "stay" || c.Policy == "olm") { // which would never leave
		settings.Policy = "greedy"
	}
	site, err := online.Next(&in, settings, c.Sites)
	if err != nil {
		return "", failf("the policy cannot choose a site: %v", err)
	}
	return site, nil
}

// chooseHost plans the rest of a feed's job at the site that its policy picks.
func (r *runner) chooseHost(ctx context.Context) error {
	hosts, err := r.hosts(r.loads)
	if err != nil {
		return &Failure{Message: err.Error()}
	}
	p := r.slotProblem(r.loads, r.slot.Holding)
	if p.Site, err = r.choose(p, hosts); err != nil {
		return err
	}
	plan, err := solve(p)
	if err != nil && p.Site != r.plan.Site { // it has no room
		p.Site = r.plan.Site
		plan, err = solve(p)
	}
	if err != nil {
		return err
	}
	if moves := cmp.Or(r.slot.Holding.Site, plan.Site) != plan.Site; !moves && plan.Site == r.plan.Site {
		r.adopt(plan, "")
		return nil
	}
	r.adopt(plan, fmt.Sprintf("the policy %s moves the feed to %s", r.Slot.Choice.Policy, plan.Site))
	if err := r.note(ctx, func(report *Report) { report.CeilingUSD = r.ceiling(report.Plan.CostUSD + plan.CostUSD) }); err != nil {
		return err
	}
	return r.prepare(ctx, plan, false)
}
