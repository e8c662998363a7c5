package feed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hansa/federation/job"
	"hansa/placement"
	"hansa/placement/online"
)

// A State is how far a feed has got. The zero value is a new feed's.
type State struct {
	Backfill *Backfill   `json:"backfill,omitempty"` // once it is priced
	Next     int         `json:"next"`               // the first period that has had no slot
	Holding  job.Holding `json:"holding"`
	// Written are the outputs that a late object could still change, and Stale those that one has.
	Written map[int]job.Written `json:"written,omitempty"`
	Stale   []int               `json:"stale,omitempty"`

	Recent job.Choice  `json:"recent"` // only what it says of earlier slots
	Market *job.Market `json:"market,omitempty"`
	Totals Totals      `json:"totals"`
}

// Backfill is the estimate for the periods that were over when the feed was added.
type Backfill struct {
	Periods int     `json:"periods"`
	Objects int64   `json:"objects"`
	Bytes   int64   `json:"bytes"`
	CostUSD float64 `json:"cost_usd"`
	Empty   string  `json:"empty,omitempty" doc:"An input that has no object in any of those periods, and so may be misspelt"`
}

// Totals count what a feed has done.
type Totals struct {
	Objects     int64     `json:"objects"`
	Late        int64     `json:"late" doc:"Those that came after their period's slot"`
	Records     int64     `json:"records"`
	Overwritten job.Names `json:"overwritten" doc:"Objects that changed after they were counted, the latest named"`
	Moves       int       `json:"moves"`
	BytesMoved  int64     `json:"bytes_moved"`
	CostUSD     float64   `json:"cost_usd"`
}

// A Kind says what a Step is for.
type Kind string

// The kinds of step.
const (
	Price   Kind = "price"   // the backfill, before anything is run
	Slot    Kind = "slot"    // takes new objects, and writes a period's output
	Rewrite Kind = "rewrite" // an output that late objects have changed
	Remove  Kind = "remove"  // all that the feed holds
)

// A Step is one of a feed's jobs.
type Step struct {
	Kind   Kind `json:"kind"`
	Period int  `json:"period"` // for Price, how many there are
}

// Next returns what a feed does next, and from when.
func (f *Feed) Next(s *State, now time.Time) (Step, time.Time) {
	switch {
	case s.Backfill == nil:
		return Step{Price, min(f.Overdue(now), MaxBackfill)}, now
	case len(s.Stale) > 0: // before the next slot lets go of their data
		return Step{Rewrite, s.Stale[0]}, now
	}
	return Step{Slot, s.Next}, f.due(s.Next)
}

// Request returns a step's job. The feed's id names its folder in scratch.
func (f *Feed) Request(id string, s *State, step Step) job.Request {
	slot := &job.Slot{Feed: id, Holding: s.Holding, Period: step.Period, Remove: step.Kind == Remove}
	r := job.Request{Spec: f.Spec, Files: f.Files, Slot: slot, PlanOnly: step.Kind == Price || step.Kind == Remove}
	switch step.Kind {
	case Price:
		slot.Period, slot.Lookups = 0, f.lookups(0, max(step.Period-1, 0))
	case Slot:
		slot.Lookups, slot.Oldest = f.lookups(f.firstOpen(step.Period), step.Period), max(step.Period-f.held(), f.Seam.Period)
		slot.Choice = s.Recent
	}
	if written, ok := s.Written[slot.Period]; ok && !r.PlanOnly {
		slot.Replaces = &written
	}
	slot.First = slot.Period - f.span + 1
	c := &slot.Choice
	c.Policy, c.Cycle, c.Held, c.Span, c.Months = f.Policy, f.cycle(), f.held(), f.span, f.length().Hours()/Month.Hours()
	// rfhc's blocks begin at a phase that the id fixes, counted from the first slot that is recalled.
	block := online.Defaults(f.Policy).Lookahead + 1
	for _, b := range []byte(id) {
		c.Phase += int(b)
	}
	c.Phase = ((c.Phase-(step.Period-len(c.Sites)))%block + block) % block

	r.Spec.Inputs, r.Spec.Engine, r.Spec.AskAbove = nil, placement.Embedded, 0
	for _, input := range f.inputs {
		r.Spec.Inputs = append(r.Spec.Inputs, input.folder)
	}
	r.Spec.Output = f.outputOf(slot.Period)
	return r
}

func (f *Feed) outputOf(period int) string { return f.output.folder + f.output.at(f.begins(period)) }

// firstOpen returns the earliest period in which a slot looks for objects.
func (f *Feed) firstOpen(slot int) int { return max(slot-f.window+1, f.Seam.Open) }

// held is the slots after its own for which a period's data stays.
func (f *Feed) held() int { return f.window + f.span - 2 }

// lookups go from the last period back. So where periods share a folder, a new object is the latest one's.
func (f *Feed) lookups(first, last int) [][]job.Lookup {
	all := make([][]job.Lookup, len(f.inputs))
	for i, input := range f.inputs {
		for period := last; period >= first; period-- {
			all[i] = append(all[i], job.Lookup{Period: period, Pattern: input.during(f.begins(period), f.begins(period+1))})
		}
		all[i] = slices.CompactFunc(all[i], func(a, b job.Lookup) bool { return a.Pattern == b.Pattern })
	}
	return all
}

// Apply brings a state up to date with the report of a step's job, however that ended.
func (f *Feed) Apply(s *State, step Step, r job.Report) {
	s.Totals.CostUSD, s.Totals.BytesMoved = s.Totals.CostUSD+r.CostUSD, s.Totals.BytesMoved+r.BytesMoved
	switch {
	case step.Kind == Price && r.State == job.Succeeded:
		s.Backfill = &Backfill{Periods: step.Period}
		if step.Period > 0 { // each slot pays the start fees
			*s.Backfill = Backfill{step.Period, r.Objects, r.BytesInput, r.Plan.CostUSD + float64(step.Period-1)*r.Plan.Costs.Start, ""}
			if len(r.Slot.Empty) > 0 {
				s.Backfill.Empty = f.Spec.Inputs[slices.Min(r.Slot.Empty)]
			}
		}
		return
	case step.Kind == Price, r.Slot == nil:
		return
	}
	if len(s.Holding.Periods) > 0 && s.Holding.Site != r.Slot.Holding.Site {
		s.Totals.Moves++
	}
	if step.Kind == Slot {
		f.applySlot(s, step.Period, r)
	}
	if s.Written == nil {
		s.Written = map[int]job.Written{}
	}
	s.Holding, s.Written[step.Period] = r.Slot.Holding, r.Slot.Wrote
	s.Stale = slices.DeleteFunc(s.Stale, func(period int) bool { return period == step.Period })
	if r.State != job.Succeeded { // its data counts, but its output may lack _SUCCESS
		s.Stale = append(s.Stale, step.Period)
	}
	s.Stale = slices.Compact(slices.Sorted(slices.Values(s.Stale)))
}

func (f *Feed) applySlot(s *State, period int, r job.Report) {
	s.Next, s.Market = period+1, r.Slot.Market
	maps.DeleteFunc(s.Written, func(p int, _ job.Written) bool { return p <= period-f.window })
	for p, objects := range r.Slot.Arrived {
		if p < period {
			s.Totals.Late += objects
		}
		for changed := p; changed < min(p+f.span, period); changed++ {
			s.Stale = append(s.Stale, changed)
		}
	}
	s.Totals.Objects, s.Totals.Records = s.Totals.Objects+r.Objects, s.Totals.Records+r.InputRecords
	if again := r.Slot.Overwritten; again.Count > 0 {
		s.Totals.Overwritten = job.Names{Count: s.Totals.Overwritten.Count + again.Count, First: again.First}
	}

	c := &s.Recent
	c.Start, c.Volumes, c.Sites = cmp.Or(c.Start, r.Plan.Site), append(c.Volumes, r.Slot.Volume), append(c.Sites, r.Site)
	if len(c.Sites) > max(7*f.cycle(), online.Recalled, f.held()) {
		c.Start, c.Volumes, c.Sites = c.Sites[0], c.Volumes[1:], c.Sites[1:]
	}
	var arrived float64
	for _, gb := range r.Slot.Volume {
		arrived += gb * 1e9
	}
	if arrived > 0 {
		c.OutputRatio = float64(r.BytesWritten) / arrived
	}
}
