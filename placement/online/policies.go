package online

import (
	"math"
	"slices"
	"sync"
)

// A policy chooses the site for the last of the slots seen. It is called for each slot in turn.
type policy func(seen []slot, current int) int

func last(seen []slot) *slot { return &seen[len(seen)-1] }

// following returns the policy that carries out a plan.
func following(plan []int) policy {
	return func(seen []slot, _ int) int { return plan[len(seen)-1] }
}

func (m *model) fixed(slots []slot) policy {
	costs := make([]float64, len(m.sites))
	for t := range slots {
		m.addRuns(costs, &slots[t])
	}
	site := m.best(m.start, func(k int) float64 { return costs[k] + m.move(&slot{}, m.start, k) })
	return func([]slot, int) int { return site }
}

// lookingAhead minimises this slot's cost and what a function expects of those after it.
func (m *model) lookingAhead(later func(seen []slot, runs []float64) []float64) policy {
	return func(seen []slot, current int) int {
		runs := m.runs(last(seen))
		rest := later(seen, runs)
		return m.best(current, func(k int) float64 { return runs[k] + m.move(last(seen), current, k) + rest[k] })
	}
}

func (m *model) greedy() policy {
	nothing := make([]float64, len(m.sites))
	return m.lookingAhead(func([]slot, []float64) []float64 { return nothing })
}

func (m *model) mpc(expect forecast, lookahead int) policy {
	return m.lookingAhead(func(seen []slot, _ []float64) []float64 { return m.ahead(expect(seen, lookahead)) })
}

// olm is lazy: it moves only once it has paid beta2 times the last move, and only if the move costs
// at most beta1 times a slot at the new site.
func (m *model) olm(beta1, beta2 float64) policy {
	var lastMove, paid float64
	return func(seen []slot, current int) int {
		s, chosen := last(seen), current
		runs := m.runs(s)
		if len(seen) == 1 {
			chosen = m.greedy()(seen, current)
		} else if paid >= beta2*lastMove {
			chosen = m.best(current, func(k int) float64 {
				if m.move(s, current, k) > beta1*runs[k] {
					return math.Inf(1)
				}
				return runs[k]
			})
		}
		if chosen != current {
			lastMove, paid = m.move(s, current, chosen), 0
		}
		paid += runs[chosen]
		return chosen
	}
}

// rfhc plans a block of slots at a time. Blocks begin at slot 0, at phase, and every lookahead+1 from there.
func (m *model) rfhc(expect forecast, lookahead, phase int) policy {
	var block []int
	return func(seen []slot, current int) int {
		if len(block) == 0 {
			rest := lookahead
			if len(seen) == 1 && phase > 0 {
				rest = phase - 1
			}
			block = m.cheapest(current, slices.Concat(seen[len(seen)-1:], expect(seen, rest)))
		}
		chosen := block[0]
		block = block[1:]
		return chosen
	}
}

func (m *model) wfa() policy {
	w := m.workFrom(m.start)
	return func(seen []slot, current int) int {
		w, _ = m.advance(w, last(seen))
		return m.best(current, func(k int) float64 { return w[k] + m.move(last(seen), current, k)/4 })
	}
}

// auto looks ahead under a blend of forecasts, in which a surge is nearly over, half over, or has hardly
// begun. The more the load's changes have lasted, the further it leans to the last. It also leans a
// little towards where it should have been.
func (m *model) auto() policy {
	const hindsight, fleeting, lasting = 0.05, 0.2, 0.8
	w, horizon := m.workFrom(m.start), min(168, 3*len(m.history)+24)
	return m.lookingAhead(func(seen []slot, runs []float64) []float64 {
		persistence, _ := correlation(seen, 3, false, func(s *slot) []float64 { return s.volume })
		lean := min(max(2*(persistence-fleeting)/(lasting-fleeting)-1, -1), 1)
		shape, stretch, weight := m.shapeOf(seen), 8.0, math.Abs(lean)
		if lean < 0 {
			stretch = 0.25
		}
		factors := reverting(seen, horizon)
		ahead := func(stretch float64) []float64 {
			future := m.mirror(seen, shape, stretch, horizon)
			for u := range factors {
				future[u].factor = factors[u]
			}
			return m.ahead(future)
		}
		middle := runs // of no weight
		var other sync.WaitGroup
		if weight < 1 {
			other.Go(func() { middle = ahead(1) })
		}
		later := ahead(stretch)
		w, _ = m.advance(w, last(seen))
		other.Wait()
		for _, k := range m.hosts {
			later[k] = weight*later[k] + (1-weight)*middle[k] + hindsight*(w[k]-runs[k])
		}
		return later
	})
}
