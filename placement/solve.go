package placement

import (
	"math"
	"slices"
)

// Solve returns the best plan for a job, or an [*Infeasible] error if no plan
// meets its constraints. Any other error means that the job is malformed.
//
// Among plans that are equal on the goal it prefers the cheaper, then fewer
// bytes moved, then less time, then the order in which things were given.
func Solve(job Job) (Plan, error) {
	if err := job.validate(); err != nil {
		return Plan{}, err
	}
	m := newModel(job)
	var searches []*search
	exclusions := make([]exclusion, len(m.engines))
	for i, k := range m.engines {
		var found []*search
		found, exclusions[i] = m.searches(k)
		searches = append(searches, found...)
	}
	m.run(searches)

	var winner *search
	byEngine := map[engine]*search{}
	proven := true
	for _, s := range searches {
		if k := s.tail.from; byEngine[k] == nil || m.better(s.value, byEngine[k].value) {
			byEngine[k] = s
		}
		if winner == nil || m.better(s.value, winner.value) {
			winner = s
		}
		proven = proven && s.proven
	}
	candidates := make([]Candidate, len(m.engines))
	for i, k := range m.engines {
		c := &candidates[i]
		*c = Candidate{Site: m.Sites[k.site].Name, Engine: k.name(), Excluded: exclusions[i].reason}
		if s := byEngine[k]; s != nil {
			v := s.value
			*c = Candidate{c.Site, c.Engine, v.Total(), v.Costs, v.seconds, v.gb, m.overLimit(v)}
		}
	}
	switch {
	case winner == nil:
		return Plan{}, m.noSite(exclusions, candidates)
	case m.overLimit(winner.value) != "":
		return Plan{}, m.nearestMiss(winner, proven, candidates)
	}
	plan := winner.plan()
	plan.Candidates, plan.Proven = candidates, proven
	plan.NaiveSite, plan.NaiveCostUSD, plan.CompressedCostUSD = m.naive()
	return plan, nil
}

// Possible reports whether residency and routes leave a valid job any plan, whatever its limits.
func Possible(job Job) bool {
	m := newModel(job)
	return slices.ContainsFunc(m.engines, func(k engine) bool {
		found, _ := m.searches(k)
		return found != nil
	})
}

// searches prepares a search for each useful output route from engine k, or says
// why k cannot reduce.
func (m *model) searches(k engine) ([]*search, exclusion) {
	if why := m.barred(k); why.reason != "" {
		return nil, why
	}
	choices := make([][]option, len(m.Inputs))
	for i, in := range m.Inputs {
		if choices[i] = m.options(in, k, m.raw[i], m.mapped[i]); len(choices[i]) == 0 {
			return nil, m.stranded(i, k)
		}
	}
	tails := m.tails(k, m.output)
	if len(tails) == 0 {
		return nil, m.undeliverable(k)
	}
	// The tail shares nothing with the inputs, so a dearer one is of use only
	// if it is faster and time matters, or if room does.
	slices.SortStableFunc(tails, order(func(a, b option) bool {
		return cheaper(a.cost(), b.cost(), a.moved(), b.moved(), a.alone, b.alone)
	}))
	found := []*search{{model: m, tail: tails[0], choices: choices}}
	for _, tail := range tails[1:] {
		if m.cramped || (m.Goal == Time || m.Deadline > 0) && tail.alone < found[len(found)-1].tail.alone {
			found = append(found, &search{model: m, tail: tail, choices: choices})
		}
	}
	return found, exclusion{}
}

// run seeds every search, then gives each half of the effort that is left.
func (m *model) run(searches []*search) {
	for _, s := range searches {
		s.seed()
	}
	effort := totalEffort
	promise := order(func(a, b *search) bool { return m.better(a.value, b.value) })
	for _, s := range slices.SortedStableFunc(slices.Values(searches), promise) {
		effort -= s.refine(max(effort/2, leastEffort))
	}
}

func order[T any](less func(a, b T) bool) func(a, b T) int {
	return func(a, b T) int {
		switch {
		case less(a, b):
			return -1
		case less(b, a):
			return 1
		}
		return 0
	}
}

func (s *search) plan() Plan {
	k := s.tail.from.site
	plan := Plan{
		Site:        s.Sites[k].Name,
		Engine:      s.tail.from.name(),
		CostUSD:     s.value.Total(),
		Seconds:     s.value.seconds,
		GBMoved:     s.value.gb,
		Costs:       s.value.Costs,
		Moves:       make([]Move, len(s.best)),
		Shares:      s.shares(),
		OutputRoute: s.names(k, s.tail.route),
	}
	for i, o := range s.best {
		plan.Moves[i] = Move{s.Inputs[i].Name, o.mode, "", s.names(o.from.site, o.route), o.gb, o.cost()}
		if o.mode == Partial {
			plan.Moves[i].Engine = o.from.name()
		}
	}
	return plan
}

func (s *search) shares() []Share {
	shares, started := make([]Share, len(s.Sites)), map[int]bool{}
	k := &shares[s.tail.from.site]
	k.GBComputed, k.CostUSD = s.mappedGB, s.tail.compute+s.tail.start
	for i, o := range s.best {
		gb, site := s.Inputs[i].GB, s.Sites[o.from.site]
		source, mapper := &shares[o.from.site], k
		var compression float64
		switch o.mode {
		case Partial:
			mapper = source
		case Compressed:
			compression = gb * site.CompressPricePerGB
		}
		if source.CostUSD += o.read + o.start + compression; o.sharesFee() && !started[o.from.site] {
			source.CostUSD, started[o.from.site] = source.CostUSD+site.StartFee, true
		}
		mapper.GBComputed, mapper.CostUSD = mapper.GBComputed+gb, mapper.CostUSD+o.compute-compression
	}
	for _, o := range append(slices.Clone(s.best), &s.tail) {
		for _, l := range o.links[:o.hops] {
			shares[s.index[s.Links[l].From]].CostUSD += o.gb * s.Links[l].PricePerGB
		}
	}
	for i := range shares {
		shares[i].Site = s.Sites[i].Name
	}
	return slices.DeleteFunc(shares, func(s Share) bool { return s.GBComputed == 0 && s.CostUSD == 0 })
}

// naive prices the baselines. Some site has the routes whenever a plan exists.
func (m *model) naive() (site string, cost, compressed float64) {
	most := math.Inf(-1)
	for _, k := range m.engines {
		s := m.Sites[k.site]
		var held float64
		for _, in := range m.Inputs {
			if slices.Contains(in.Replicas, s.Name) {
				held += in.GB
			}
		}
		if k.cluster == nil && !s.Compute || k.cluster != nil && !k.cluster.usable() || held < most {
			continue
		}
		total := leastCost(m.tails(k, m.everywhere), "")
		packed := total
		for _, in := range m.Inputs {
			options := m.options(in, k, m.everywhere, m.everywhere)
			raw, small := leastCost(options, Raw), leastCost(options, Compressed)
			if total += raw; math.IsInf(small, 1) || slices.Contains(in.Replicas, s.Name) {
				small = raw
			}
			packed += small
		}
		if !math.IsInf(total, 1) && (held > most || total < cost) {
			site, cost, compressed, most = s.Name, total, packed, held
		}
	}
	return site, cost, compressed
}

func leastCost(options []option, mode Mode) float64 {
	least := math.Inf(1)
	for i := range options {
		if options[i].mode == mode {
			least = min(least, options[i].cost())
		}
	}
	return least
}
