package online

import "slices"

// A forecast returns up to n slots to follow those seen.
type forecast func(seen []slot, n int) []slot

// predicted returns n slots that a function sets, given how far ahead each is, from 1.
func (m *model) predicted(seen []slot, n int, set func(u int, into *slot)) []slot {
	future, room := make([]slot, n), make([]float64, n*len(m.sources))
	for i := range future {
		future[i] = slot{volume: room[i*len(m.sources):][:len(m.sources)], factor: seen[len(seen)-1].factor}
		set(i+1, &future[i])
	}
	m.fill(seen, future)
	return future
}

// naive repeats the last period.
func (m *model) naive(seen []slot, n int) []slot {
	now := len(seen) - 1
	return m.predicted(seen, n, func(u int, into *slot) {
		like := now + u - (u+m.period-1)/m.period*m.period
		if like < 0 {
			like = now
		}
		copy(into.volume, seen[like].volume)
	})
}

// shapePeriods is how many periods a source's usual shape is taken from.
const shapePeriods = 7

// A shape is each source's usual share of its load at the phases from the next slot's on.
type shape [][]float64

func (m *model) shapeOf(seen []slot) shape {
	periods := min(shapePeriods, len(seen)/m.period)
	if periods == 0 {
		return slices.Repeat(shape{{1}}, len(m.sources))
	}
	seen = seen[len(seen)-periods*m.period:]
	s := make(shape, len(m.sources))
	for d := range s {
		var means [shapePeriods]float64
		for t := range seen {
			means[t/m.period] += seen[t].volume[d] / float64(m.period)
		}
		s[d] = make([]float64, m.period)
		values := make([]float64, 0, shapePeriods)
		for phase := range s[d] {
			values = values[:0]
			for p, mean := range means {
				if mean > 0 {
					values = append(values, seen[p*m.period+phase].volume[d]/mean)
				}
			}
			if s[d][phase] = 1; len(values) > 0 {
				slices.Sort(values)
				s[d][phase] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
			}
		}
	}
	return s
}

// Recalled is how many of the latest slots a policy's forecasts can depend on, beside those of the
// last seven periods and of the data that is held.
const Recalled = 336

// correlation is that of some series with themselves, lag slots before. It is near 0 for noise
// and brief bursts, and near 1 for changes that last. It is taken about each one's mean, which it
// also returns. Pooled series share one.
func correlation(seen []slot, lag int, pooled bool, series func(*slot) []float64) (_ float64, means []float64) {
	seen = seen[max(len(seen)-Recalled, 0):]
	means = make([]float64, len(series(last(seen))))
	var squares, jumps float64
	for t := range seen {
		before := series(&seen[max(t-lag, 0)])
		for i, x := range series(&seen[t]) {
			means[i], squares, jumps = means[i]+x/float64(len(seen)), squares+x*x, jumps+(x-before[i])*(x-before[i])
		}
	}
	if pooled {
		var all float64
		for _, mean := range means {
			all += mean / float64(len(means))
		}
		means = slices.Repeat([]float64{all}, len(means))
	}
	variance := squares
	for _, mean := range means {
		variance -= mean * mean * float64(len(seen))
	}
	if variance <= tie*squares {
		return 1, means
	}
	return max(1-jumps/(2*variance), 0), means
}

// reverting returns the compute factors of n slots ahead, or nil if there are none. Each goes back
// to the mean of all as fast as they have been seen to.
func reverting(seen []slot, n int) (factors [][]float64) {
	now := last(seen).factor
	if now == nil {
		return nil
	}
	kept, means := correlation(seen, 1, true, func(s *slot) []float64 { return s.factor })
	room := make([]float64, n*len(now))
	for next := range slices.Chunk(room, len(now)) {
		for k, mean := range means {
			next[k] = mean + (now[k]-mean)*kept
		}
		factors, now = append(factors, next), next
	}
	return factors
}

// mirror expects a surge to last stretch times as long as it has so far: u slots ahead, each source
// has its usual shape at the level of the last u/stretch slots.
func (m *model) mirror(seen []slot, s shape, stretch float64, n int) []slot {
	volume, usual, back := make([]float64, len(s)), make([]float64, len(s)), 0
	return m.predicted(seen, n, func(u int, into *slot) {
		for float64(back)*stretch < float64(u) && back < min(len(seen), Recalled/2) {
			for d, shape := range s {
				volume[d] += seen[len(seen)-1-back].volume[d]
				usual[d] += shape[len(shape)-1-back%len(shape)]
			}
			back++
		}
		for d, shape := range s {
			if usual[d] > 0 {
				into.volume[d] = shape[(u-1)%len(shape)] * volume[d] / usual[d]
			}
		}
	})
}
