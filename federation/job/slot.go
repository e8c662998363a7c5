package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hansa/placement"
)

// This file holds the jobs of a feed. Each starts from what the feed holds and leaves that as it
// is, writing only under names of its own. Its verdict switches to them, and only then is
// anything deleted. So a job that fails or is killed, even while it moves the feed, loses nothing.

// A Slot is what a feed gives one of its jobs. Periods are counted from the feed's start.
type Slot struct {
	Feed string `json:"feed"` // its folder in each site's scratch
	// Remove makes the job do nothing but remove that folder.
	Remove bool `json:"remove,omitempty"`

	// The output is that of the periods from First to Period.
	First    int      `json:"first"`
	Period   int      `json:"period"`
	Replaces *Written `json:"replaces,omitempty"`
	Holding  Holding  `json:"holding"`

	// Lookups say, for each input, where new objects may be. Without them the job only writes an output again.
	Lookups [][]Lookup `json:"lookups,omitempty"`
	Oldest  int        `json:"oldest"` // the first period to go on holding
	Choice  Choice     `json:"choice"`
}

// A Lookup is where an input has a period's objects. Of several that find one, the first takes it.
type Lookup struct {
	Period  int    `json:"period"`
	Pattern string `json:"pattern"` // below the input
}

// Written is an output as a job published it.
type Written struct {
	Job   string    `json:"job"`
	Parts []Product `json:"parts"`
}

// A Holding is all that a feed keeps between its jobs.
type Holding struct {
	Site    string       `json:"site"`
	Periods map[int]Kept `json:"periods,omitempty"` // each one's map output, at Site
	Seen    map[int]Kept `json:"seen,omitempty"`    // each input's consumed objects, at the site that lists it; below 0, a former input's
}

// Kept is pieces in a folder that outlives its job.
type Kept struct {
	Folder Place   `json:"folder"`
	Pieces []Piece `json:"pieces"`
}

// A SlotReport is what a feed takes from a job.
type SlotReport struct {
	Holding     Holding       `json:"holding"`
	Wrote       Written       `json:"wrote"`
	Arrived     map[int]int64 `json:"arrived,omitempty" doc:"New objects, by period"`
	Overwritten Names         `json:"overwritten,omitzero"`
	Volume      []float64     `json:"volume,omitempty" doc:"The GB of map output from each input"`
	Empty       []int         `json:"empty,omitempty" doc:"The inputs that had no new object"`
	// Market is the sites and prices that the policy saw.
	Market *Market `json:"market,omitempty"`
}

func (s *Slot) replaces() bool { return s != nil && s.Replaces != nil }

func (s *Slot) folder() string {
	if s == nil {
		return ""
	}
	return s.Feed
}

func (h Holding) all() []Kept {
	return slices.AppendSeq(slices.Collect(maps.Values(h.Periods)), maps.Values(h.Seen))
}

// Bytes returns the size of the map output that is held.
func (h Holding) Bytes() (bytes int64) {
	for _, kept := range h.Periods {
		size, _ := sizeOf(kept.Pieces)
		bytes += size
	}
	return bytes
}

func written(job string, parts []Piece) Written {
	w := Written{Job: job}
	for _, p := range parts {
		w.Parts = append(w.Parts, p.Product)
	}
	return w
}

// feedFolder returns the feed's folder at a site, which holds the job's.
func (o *Order) feedFolder(site string) Place {
	folder := o.site(site).Scratch
	folder.URL.Key = path.Dir(strings.TrimSuffix(folder.URL.Key, "/")) + "/"
	return folder
}

func (r *runner) keptFolder(site, what string, n int) Place {
	return r.feedFolder(site).folder(fmt.Sprintf("%s-%d-%s", what, n, r.ID))
}

// removeFeed has the feed's folder cleaned at the sites that are open, and at any that holds something.
func (r *runner) removeFeed() {
	holders := map[string]bool{}
	for _, kept := range r.Slot.Holding.all() {
		if site := r.site(kept.Folder.Site); site == nil || !site.hasAgent() {
			r.touched[kept.Folder] = true
		}
		holders[kept.Folder.Site] = true
	}
	for _, site := range r.Sites {
		if site.hasAgent() && (site.Closed == "" || holders[site.Name]) {
			r.touched[r.feedFolder(site.Name)] = true
		}
	}
}

func (r *runner) surveySlot(ctx context.Context) error {
	before := r.Slot.Holding
	r.slot = &SlotReport{Holding: Holding{before.Site, map[int]Kept{}, map[int]Kept{}}, Arrived: map[int]int64{}}
	for input, kept := range before.Seen {
		if input >= 0 {
			r.slot.Holding.Seen[input] = kept
		}
	}
	for period, kept := range before.Periods {
		if period >= r.Slot.Oldest {
			r.slot.Holding.Periods[period] = kept
		}
	}
	overwritten := make([]Names, len(r.Slot.Lookups))
	err := each(ctx, len(r.Slot.Lookups), func(ctx context.Context, i int) error {
		t := r.surveyTask(fmt.Sprint("survey-", i), &r.Sources[i])
		t.Lookups, t.Pieces = r.Slot.Lookups[i], before.Seen[i].Pieces
		if !r.PlanOnly {
			t.Scratch = r.keptFolder(t.Site, "seen", i)
		}
		seen, result, err := r.surveyLoad(ctx, i, t)
		r.mu.Lock()
		defer r.mu.Unlock()
		if result.Objects == 0 {
			r.slot.Empty = append(r.slot.Empty, i)
		}
		if overwritten[i] = result.Overwritten; len(seen) > 0 && !r.PlanOnly {
			r.slot.Holding.Seen[i] = Kept{t.Scratch, seen}
		}
		for _, m := range r.loads[i].replicas[0].manifests {
			if !slices.ContainsFunc(t.Lookups, func(l Lookup) bool { return l.Period == m.Period }) {
				return t.malformed()
			}
			r.slot.Arrived[m.Period] += m.Objects
		}
		return err
	})
	for _, names := range overwritten {
		r.slot.Overwritten.add(names.Count, names.First...)
	}
	if r.slot.Overwritten.Count > 0 {
		r.report.Warnings = append(r.report.Warnings, "what was overwritten after it was counted is not counted again. That is "+r.slot.Overwritten.String())
	}
	return err
}

// planSlot plans towards the feed's site, if that can go on holding it.
func (r *runner) planSlot(problem placement.Job) (*placement.Plan, error) {
	hosts, err := r.hosts(r.loads)
	if err != nil {
		return nil, &Failure{Message: err.Error()}
	}
	if slices.Contains(hosts, r.Slot.Holding.Site) {
		problem.Site = r.Slot.Holding.Site
	}
	if r.PlanOnly {
		problem.Budget, problem.Deadline = 0, 0 // they are each slot's, and this prices many
		for i := range problem.Sites {
			problem.Sites[i].RoomGB = 0
		}
	}
	plan, err := solve(problem)
	if err == nil && !slices.Contains(hosts, plan.Site) {
		problem.Site = hosts[0]
		return solve(problem)
	}
	return plan, err
}

// gatherSlot maps the new objects, takes the feed where its policy says, adds them to their
// periods there, and returns the task that reduces the slot's.
func (r *runner) gatherSlot(ctx context.Context) (Task, error) {
	if _, err := r.mapLoads(ctx, true); err != nil {
		return Task{}, err
	}
	if err := r.chooseHost(ctx); err != nil {
		return Task{}, err
	}
	chunks, err := r.deliver(ctx)
	if err == nil {
		err = r.moveHeld(ctx)
	}
	if err == nil {
		err = r.hold(ctx, chunks)
	}
	var runs []Piece
	for period := r.Slot.First; period <= r.Slot.Period; period++ {
		runs = append(runs, r.slot.Holding.Periods[period].Pieces...)
	}
	return r.reduceTask(runs, nil), err
}

// change sets some periods' holdings to what fn makes, side by side.
func (r *runner) change(ctx context.Context, periods []int, fn func(ctx context.Context, period int, into Place) ([]Piece, error)) error {
	kept := make([]Kept, len(periods))
	err := each(ctx, len(periods), func(ctx context.Context, i int) (err error) {
		kept[i].Folder = r.keptFolder(r.plan.Site, "held", periods[i])
		kept[i].Pieces, err = fn(ctx, periods[i], kept[i].Folder)
		return err
	})
	for i, period := range periods {
		r.slot.Holding.Periods[period] = kept[i]
	}
	return err
}

// moveHeld copies what the feed holds to the plan's site. Each copy is checked against the digest that was taken when it was made.
func (r *runner) moveHeld(ctx context.Context) error {
	held := &r.slot.Holding
	from := cmp.Or(held.Site, r.plan.Site)
	if held.Site = r.plan.Site; from == held.Site || len(held.Periods) == 0 {
		return nil
	}
	return r.change(ctx, slices.Sorted(maps.Keys(held.Periods)), func(ctx context.Context, period int, into Place) ([]Piece, error) {
		return r.forwardInto(ctx, fmt.Sprint("held-", period), held.Periods[period].Pieces, r.plan.Moves[len(r.loads)].Route, into)
	})
}

// hold merges new runs into their periods', so that each period has one run for a partition.
func (r *runner) hold(ctx context.Context, chunks []chunk) error {
	arrived := map[int][]Piece{}
	for _, c := range chunks {
		if period := c.manifests[0].Period; len(c.pieces) > 0 {
			arrived[period] = append(arrived[period], c.pieces...)
		}
	}
	return r.change(ctx, slices.Sorted(maps.Keys(arrived)), func(ctx context.Context, period int, into Place) ([]Piece, error) {
		t := r.taskOnRuns(fmt.Sprint("hold-", period), Map, slices.Concat(r.slot.Holding.Periods[period].Pieces, arrived[period]), nil)
		t.Scratch = into
		runs, _, err := r.do(ctx, t)
		return runs, err
	})
}
