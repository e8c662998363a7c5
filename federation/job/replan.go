package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hansa/placement"
)

// This file holds the changes of plan. They follow from the order and the tasks' results alone,
// so a job that resumes makes the same ones.

// worthChanging is the least saving, as a share of what is left to pay, for which a job changes site.
const worthChanging = 0.01

// adopt makes a plan the current one. With a reason, it is a change that the owner is told of.
func (r *runner) adopt(plan *placement.Plan, why string) {
	r.plan, r.report.Site, r.report.Engine = plan, plan.Site, plan.Engine
	if why != "" {
		r.round++
		r.report.Revisions = append(slices.Clip(r.report.Revisions), Revision{why, *plan})
	}
}

// without returns the order as it would be if a site had no agent.
func (o *Order) without(name, why string) *Order {
	less := *o
	less.Sites = slices.Clone(o.Sites)
	gone := less.site(name)
	gone.bar(why)
	gone.Why, gone.Scratch, gone.Reaches = why, Place{}, nil
	for i := range less.Sites {
		if site := &less.Sites[i]; gone.Directory {
			site.Reaches = slices.DeleteFunc(slices.Clone(site.Reaches), func(other string) bool { return other == name })
		}
	}
	return &less
}

// loadsWithout returns the loads, with those whose runs a site has to be mapped again.
func (r *runner) loadsWithout(site string) []load {
	loads := slices.Clone(r.loads)
	for i := range loads {
		if l := &loads[i]; l.at == site {
			l.at, l.runs = "", nil
		}
	}
	return loads
}

// rest states what is left of a job that has begun. The ceiling guards its cost from here, and it
// keeps to the clusters of its first plan, as the broker watches the owner's right to those.
func (r *runner) rest(o *Order, loads []load) placement.Job {
	p := o.problem(loads)
	if r.plan == nil {
		return p
	}
	if p.Budget = 0; p.Deadline > 0 {
		p.Goal, p.Deadline = placement.Time, 0
	}
	planned := uses(r.report.Plan)
	for i := range p.Sites {
		site := &p.Sites[i]
		if r.charged[StartCharge+" "+site.Name] {
			site.StartFee = 0
		}
		if c := site.Cluster; c != nil && !slices.ContainsFunc(planned, func(u use) bool { return u.site == site.Name && u.cluster }) {
			c.Why = "the first plan did not use it"
		}
	}
	return p
}

func (r *runner) canDoWithout(site string) bool {
	less, loads := r.without(site, "it is lost"), r.loadsWithout(site)
	if r.Slot != nil {
		_, err := less.hosts(loads)
		return err == nil
	}
	return placement.Possible(r.rest(less, loads))
}

// avoid drops those of some sites that the job can do without, and says why for each.
func (r *runner) avoid(sites map[string]string) (reasons []string) {
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		if reasons = append(reasons, "site "+site+": "+sites[site]); r.canDoWithout(site) {
			r.Order, r.loads = r.without(site, sites[site]), r.loadsWithout(site)
		}
	}
	return reasons
}

// findAvoidable works out which of the plan's sites may be reported lost. A feed waits for its sites.
func (r *runner) findAvoidable() {
	sites := slices.Clone(r.plan.OutputRoute)
	for _, move := range r.plan.Moves {
		sites = append(sites, move.Route...)
	}
	slices.Sort(sites)
	r.avoidable = slices.DeleteFunc(slices.Compact(sites), func(site string) bool {
		return r.Slot != nil || !r.site(site).hasAgent() || !r.canDoWithout(site)
	})
}

// planAround plans again without the sites that have been lost. Runs at other sites are kept.
func (r *runner) planAround() error {
	reasons := r.avoid(r.lost)
	clear(r.lost)
	plan, err := solve(r.rest(r.Order, r.loads))
	if err != nil {
		return err
	}
	r.adopt(plan, strings.Join(reasons, "; "))
	r.report.BytesRead, r.report.InputRecords, r.report.Counters = 0, 0, nil
	for name, t := range r.tallies {
		var source int
		if _, err := fmt.Sscanf(name, "map-%d-", &source); err == nil && r.loads[source].at != "" {
			t.addTo(&r.report)
		} else {
			delete(r.tallies, name)
		}
	}
	return nil
}

// choosesAgain reports whether map output should wait where it is made until all its sizes are known.
func (r *runner) choosesAgain() bool {
	return r.plan.Engine == placement.Embedded && r.Spec.Site == "" && r.Spec.Goal != placement.Time && r.Spec.Deadline == 0
}

// chooseAgain changes the reduce site if the true sizes of the runs call for that.
func (r *runner) chooseAgain(ctx context.Context) error {
	problem := r.rest(r.Order, r.loads)
	problem.Engine = placement.Embedded
	plan, err := placement.Solve(problem)
	if err != nil || plan.Site == r.plan.Site {
		return nil //nolint:nilerr // the first plan still holds
	}
	for _, c := range plan.Candidates {
		if c.Site == r.plan.Site && c.Engine == r.plan.Engine && c.Excluded == "" && plan.CostUSD >= (1-worthChanging)*c.CostUSD {
			return nil
		}
	}
	before, revisions := r.plan, r.report.Revisions
	r.adopt(&plan, "the map output's true sizes favour "+plan.Site)
	r.findAvoidable()
	if err = r.prepare(ctx, r.plan, true); errors.As(err, new(*Failure)) {
		r.adopt(before, "")
		r.report.Revisions = revisions
		r.findAvoidable()
		return nil // the programs do not start there
	}
	return err
}
