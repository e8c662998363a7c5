package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"hansa/mapreduce"
	"hansa/placement"
)

// maxOpenTasks keeps a huge job from filling the queue.
const maxOpenTasks = 128

// Run takes an order to its end and returns the last report. To resume a job,
// pass the plan that its journal noted, if any. An error means that Run was
// interrupted and should be called again; a job that fails is not an error.
func Run(ctx context.Context, o *Order, plan *placement.Plan, d Dispatcher, j Journal) (Report, error) {
	r := &runner{
		Order: o, whole: o, dispatcher: d, journal: j, report: o.Report(),
		charged: map[string]bool{}, touched: map[Place]bool{}, done: map[string]outcome{}, tallies: map[string]tally{}, lost: map[string]string{},
	}
	r.report.Plan = plan
	verdict := Verdict{State: Succeeded}
	err := r.work(ctx)
	if f, ok := errors.AsType[*Failure](err); ok {
		verdict = f.verdict()
	} else if err != nil {
		return Report{}, err
	}
	offered := verdict
	if verdict, err = j.Decide(ctx, verdict); err != nil {
		return Report{}, err
	} else if verdict.State == Succeeded && offered.State != Succeeded { // what closes a success must know all its work
		return Report{}, errors.New("cannot retrace a job that has succeeded: " + offered.Reason)
	}
	err = r.close(ctx, verdict)
	return r.report, err
}

type runner struct {
	*Order            // less the sites that the job does without
	whole      *Order // as it was authorised
	dispatcher Dispatcher
	journal    Journal
	files      []File // the order's, pinned
	loads      []load // one for each source
	plan       *placement.Plan
	round      int      // counts the changes of plan
	avoidable  []string // the plan's sites that the job could do without
	commit     commit
	slot       *SlotReport // takes effect only if the job succeeds

	mu      sync.Mutex
	report  Report
	charged map[string]bool
	touched map[Place]bool     // the folders that tasks may have written to
	done    map[string]outcome // by the task's hash, for a later plan to take up
	tallies map[string]tally   // by the task's first name
	lost    map[string]string  // why, by site
	links   map[string]float64 // their best speeds
	stops   []Task             // for all that may have been started on a cluster
}

// work does all that comes before the verdict.
func (r *runner) work(ctx context.Context) error {
	switch {
	case r.Spec.Mirror != nil:
		return r.mirror(ctx)
	case r.Slot != nil && r.Slot.Remove:
		r.removeFeed()
		return nil
	}
	if err := r.survey(ctx); err != nil {
		return err
	}
	if err := r.firstPlan(); err != nil || r.PlanOnly {
		return err
	}
	// Trying programs on a cluster takes a while, and needs the plan's grants.
	if err := r.note(ctx, func(*Report) {}); err != nil {
		return err
	}
	parts, err := r.compute(ctx)
	for len(r.lost) > 0 && errors.As(err, new(*Failure)) {
		if err = r.planAround(); err == nil {
			parts, err = r.compute(ctx)
		}
	}
	if err != nil {
		return err
	}
	r.avoidable = nil // the parts are made, and only their site has them
	if err := r.step(ctx, "commit"); err != nil {
		return err
	}
	return r.publish(ctx, parts)
}

// compute carries out the plan as far as the parts.
func (r *runner) compute(ctx context.Context) ([]Piece, error) {
	r.findAvoidable()
	if err := r.prepare(ctx, r.plan, false); err != nil {
		return nil, err
	}
	if err := r.step(ctx, "gather"); err != nil {
		return nil, err
	}
	gather := r.gather
	if r.Slot != nil {
		gather = r.gatherSlot
	}
	reduce, err := gather(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.step(ctx, "reduce"); err != nil {
		return nil, err
	}
	parts, _, err := r.do(ctx, reduce)
	if r.slot != nil {
		r.slot.Wrote = written(r.ID, parts)
	}
	return parts, err
}

func (r *runner) step(ctx context.Context, name string) error {
	return r.note(ctx, func(report *Report) { report.Step = name })
}

func (r *runner) note(ctx context.Context, change func(*Report)) error {
	r.mu.Lock()
	change(&r.report)
	report := r.report
	report.Counters, report.Warnings = maps.Clone(report.Counters), slices.Clone(report.Warnings)
	r.mu.Unlock()
	return r.journal.Note(ctx, report)
}

// An outcome is a task that has been done, under the name that it had.
type outcome struct {
	Task
	result Result
}

func shortHash(v ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(v) // these types always encode
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// do gets a task done and counts it. The first failure ends the job's other work.
func (r *runner) do(ctx context.Context, t Task) ([]Piece, Result, error) {
	t.Job = r.ID
	if t.Programs.External() && t.Output.Site == "" { // a task on the output only names the parts
		t.Files = r.files
	}
	name, hash := t.Name, shortHash(t)
	earlier, done := r.begin(&t, hash)
	var pieces []Piece
	var err error
	result := earlier.result
	if !done {
		result, err = r.dispatcher.Do(ctx, t)
	}
	if err == nil {
		pieces, err = t.pieces(result)
	}
	f, failed := errors.AsType[*Failure](err)
	switch {
	case err == nil:
		r.count(name, hash, outcome{t, result}, pieces)
	case !failed || t.Kind.Closing() || t.optional:
	case f.Cause == SiteLost && slices.Contains(t.Avoidable, f.Site):
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lost[f.Site] = max(r.lost[f.Site], f.Message) // the same, whichever task came first
	default:
		if _, err := r.journal.Decide(ctx, f.verdict()); err != nil {
			return nil, result, err
		}
	}
	return pieces, result, err
}

// begin completes a task, or makes it the one like it that an earlier plan has had done.
func (r *runner) begin(t *Task, hash string) (earlier outcome, done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier, done = r.done[hash]; done {
		*t = earlier.Task
		return earlier, true
	}
	if r.round > 0 && !t.Kind.Closing() { // a name stands for one task, and for one failure
		if t.Name += "-" + shortHash(hash, r.round); t.Cluster != nil {
			r.onCluster(t)
		}
	}
	for _, site := range r.avoidable {
		needs := func(a Access) bool { return a.Site == site }
		if !t.Kind.Closing() && (site == t.Site || slices.ContainsFunc(t.Accesses(1), needs) && r.site(site).Directory) {
			t.Avoidable = append(t.Avoidable, site)
		}
	}
	if r.touched[t.Scratch] = true; t.Cluster != nil {
		r.touched[r.whole.site(t.Site).Scratch] = true
	}
	if t.startsWork() {
		r.stops = append(r.stops, Task{Name: "stop-" + t.Name, Kind: Stop, Site: t.Site, Cluster: t.Cluster})
	}
	return earlier, false
}

// A tally is what one task has read, which counts only while its work is of use.
type tally struct {
	mapreduce.Result
	bytes   int64
	seconds float64 // on the agent
}

func (t tally) addTo(report *Report) {
	report.BytesRead += t.bytes
	report.InputRecords += t.InputRecords
	for name, n := range t.Counters {
		if report.Counters == nil {
			report.Counters = map[string]int64{}
		}
		report.Counters[name] += n
	}
}

func (r *runner) count(name, hash string, o outcome, made []Piece) {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := &r.report
	r.done[hash] = o
	r.noteSpeeds(o)
	for _, c := range r.whole.Charges(&o.Task, o.result) {
		if !r.charged[c.Key] {
			r.charged[c.Key] = true
			c.addTo(&report.Costs)
			if report.CostUSD = report.Costs.Total(); c.Kind == TransferCharge {
				report.BytesMoved += c.Bytes
			}
		}
	}
	if o.Kind.Computes() {
		t := tally{Result: o.result.Result}
		if _, t.bytes = sizeOf(o.allPieces()); o.Kind == Map && o.Cluster == nil && t.bytes > 0 {
			t.seconds = o.result.Seconds
		}
		r.tallies[name] = t
		t.addTo(report)
	}
	if o.Kind == Reduce {
		report.OutputRecords = o.result.OutputRecords
		report.BytesWritten, _ = sizeOf(made)
	}
}

// each runs fn for 0 to n-1 side by side. After a Failure it still waits for the
// others, so that nothing is at work when the job is cleaned up.
func each(ctx context.Context, n int, fn func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxOpenTasks)
	var once sync.Once
	var failure error
	for i := range n {
		group.Go(func() error {
			err := fn(ctx, i)
			if errors.As(err, new(*Failure)) {
				once.Do(func() { failure = err })
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return failure
}
