package placement

import (
	"math"
	"slices"
)

// This file solves the easier problem in which inputs do not slow each other.
// Its answers start the search, and prove it done when sharing changes nothing.

// maxEnumerated is the most sites with start fees whose subsets are all tried.
const maxEnumerated = 12

// cheapest returns the cheapest choice in which no input takes over limit
// seconds on its own, or false if there is none. It sets s.guessed if the
// answer may not be the cheapest.
func (s *search) cheapest(limit float64) ([]*option, bool) {
	lists, paid := s.shortlists(limit)
	open := slices.Repeat([]bool{true}, len(s.Sites))
	chosen := make([]*option, len(lists))
	var best []*option
	var bestCost, bestGB float64
	try := func() (improved bool) {
		var cost, gb float64
		for _, site := range paid {
			if open[site] {
				cost += s.Sites[site].StartFee
			}
		}
		for i, list := range lists {
			at := slices.IndexFunc(list, func(o *option) bool { return !o.sharesFee() || open[o.from.site] })
			if at < 0 {
				return false
			}
			chosen[i] = list[at]
			cost += chosen[i].cost()
			gb += chosen[i].moved()
		}
		if best != nil && !cheaper(cost, bestCost, gb, bestGB, 0, 0) {
			return false
		}
		best, bestCost, bestGB = slices.Clone(chosen), cost, gb
		return true
	}
	if !try() {
		return nil, false
	}

	if len(paid) <= maxEnumerated {
		for subset := range 1 << len(paid) {
			for bit, site := range paid {
				open[site] = subset>>bit&1 == 1
			}
			try()
		}
		return best, true
	}
	s.guessed = true
	for improved := true; improved; {
		improved = false
		for _, site := range paid {
			open[site] = !open[site]
			if try() {
				improved = true
			} else {
				open[site] = !open[site]
			}
		}
	}
	return best, true
}

// shortlists gives each input's options within limit, best first: the best
// that starts no site with a fee, after those that beat it by starting one.
// It also returns the sites whose fees are in question.
func (s *search) shortlists(limit float64) (lists [][]*option, paid []int) {
	payee := func(o *option) int {
		if o.sharesFee() && s.Sites[o.from.site].StartFee > 0 {
			return o.from.site
		}
		return none
	}
	lists = make([][]*option, len(s.choices))
	for i, options := range s.choices {
		var list []*option
		for j := range options {
			o := &options[j]
			if compare(o.alone, limit) > 0 {
				continue
			}
			at := 0
			for at < len(list) && !cheaper(o.cost(), list[at].cost(), o.moved(), list[at].moved(), o.alone, list[at].alone) {
				at++
			}
			if slices.ContainsFunc(list[:at], func(p *option) bool { return payee(p) == none || payee(p) == payee(o) }) {
				continue
			}
			if payee(o) == none {
				list = list[:at]
			}
			list = slices.Insert(list, at, o)
		}
		for _, o := range list {
			if site := payee(o); site != none && !slices.Contains(paid, site) {
				paid = append(paid, site)
			}
		}
		lists[i] = list
	}
	return lists, paid
}

// seed starts the search from the relaxed problem's answers.
func (s *search) seed() {
	chosen, _ := s.cheapest(math.Inf(1))
	s.best, s.value = chosen, s.score(&s.tail, chosen)
	if s.value.lacking > 0 {
		return // room couples the inputs, so only the search can help
	}
	if exceeds(s.value.Total(), s.Budget) || s.Goal != Time && !exceeds(s.value.seconds, s.Deadline) {
		s.proven = !s.guessed
		return
	}
	if s.Goal != Time {
		if chosen, ok := s.cheapest(s.Deadline - s.tail.alone); ok {
			value := s.offer(chosen)
			if s.overLimit(value) == "" {
				s.proven = !s.guessed
				return
			}
		}
	}

	// Find the tightest limit on one input's time that the budget allows. Every
	// choice met on the way is a contender once sharing is counted.
	var limits []float64
	for _, options := range s.choices {
		for i := range options {
			limits = append(limits, options[i].alone)
		}
	}
	slices.Sort(limits)
	at, _ := slices.BinarySearchFunc(limits, 0, func(limit float64, _ int) int {
		if chosen, ok := s.cheapest(limit); ok && !exceeds(s.offer(chosen).Total(), s.Budget) {
			return 1
		}
		return -1
	})
	s.proven = s.Goal == Time && !s.guessed && at < len(limits) && compare(s.value.seconds, limits[at]+s.tail.alone) <= 0
}
