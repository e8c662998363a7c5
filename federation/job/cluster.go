package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hansa/adapters"
	"hansa/federation"
	"hansa/mapreduce"
	"hansa/mapreduce/hadoop"
	"hansa/placement"
)

// A Cluster is what one job may do with a site's cluster engine.
type Cluster struct {
	Engine  string         `json:"engine"`
	Why     string         `json:"why,omitempty"` // the job cannot use it
	Role    string         `json:"role,omitempty"`
	Fresh   bool           `json:"fresh,omitempty"` // one is made for each task
	InPlace []adapters.URL `json:"in_place,omitempty"`

	PricePerGB   float64 `json:"price_per_gb"`
	StartFee     float64 `json:"start_fee"`
	StartSeconds float64 `json:"start_seconds"`
	Speed        float64 `json:"speed"` // as a multiple of the agent's
}

func (a *authoriser) cluster(e *federation.Engine, standing federation.Standing) *Cluster {
	c := &Cluster{
		Engine: e.Type, Role: standing.ClusterRole, Fresh: e.Fresh(), InPlace: e.InPlace,
		PricePerGB: *e.Prices.Compute, StartFee: *e.Prices.Start, StartSeconds: e.StartTime.Seconds(), Speed: e.Speed,
	}
	if !standing.Cluster {
		c.Why = `no agreement allows you "cluster" there`
	} else if a.Spec.Engine == placement.Embedded {
		c.Why = asksFor(a.Spec.Engine)
	}
	return c
}

func asksFor(engine string) string { return "the job asks for the " + engine + " engine" }

func (c *Cluster) usable() bool { return c != nil && c.Why == "" }

func holds(prefixes []adapters.URL, u adapters.URL) bool {
	return slices.ContainsFunc(prefixes, func(prefix adapters.URL) bool { return prefix.Contains(u.Folder()) })
}

// readsInPlace reports whether the cluster at a source's own site can read all of it there.
func (o *Order) readsInPlace(s Source) bool {
	c := o.site(s.site()).Cluster
	return c != nil && !slices.ContainsFunc(s.Inputs, func(p Place) bool { return !holds(c.InPlace, p.URL) })
}

// A use is one engine's share of a plan.
type use struct {
	site    string
	cluster bool
	reduces bool
}

// uses lists the engines that a plan computes on, the one that reduces first.
func uses(plan *placement.Plan) []use {
	all := []use{{plan.Site, plan.Engine != placement.Embedded, true}}
	for _, move := range plan.Moves {
		if u := (use{site: move.Route[0], cluster: move.Engine != placement.Embedded}); move.Mode == placement.Partial && !slices.Contains(all, u) {
			all = append(all, u)
		}
	}
	return all
}

// ClusterWork is a task's footing on its site's cluster. Every attempt has the same, so a later
// one takes over what an earlier one has staged and started.
type ClusterWork struct {
	Engine  string         `json:"engine"`
	Name    string         `json:"name"`
	Role    string         `json:"role,omitempty"`
	Folder  Place          `json:"folder"`
	InPlace []adapters.URL `json:"in_place,omitempty"`
	Probe   bool           `json:"probe,omitempty"` // for Prepare: try the programs on a node
}

// onCluster moves a task to its site's cluster.
func (o *Order) onCluster(t *Task) {
	site := o.site(t.Site)
	t.Cluster = &ClusterWork{
		Probe:  t.Cluster != nil && t.Cluster.Probe,
		Engine: site.Cluster.Engine, Name: "hansa-" + o.ID + "-" + t.Name, Role: site.Cluster.Role,
		Folder: site.Scratch.folder(t.Name + ".cluster"), InPlace: site.Cluster.InPlace,
	}
}

// prepareCluster checks a task's programs as well as can be done without making a cluster.
func (r *runner) prepareCluster(ctx context.Context, task Task, n int) error {
	site := r.site(task.Site)
	if site.Cluster.Fresh && site.Sandbox && task.Programs.External() && task.Programs.Jar == nil {
		// There is no node to ask, so the agent's machine stands in for one.
		if _, _, err := r.do(ctx, task); err != nil {
			return err
		}
	}
	task.Name = fmt.Sprint("probe-", n)
	r.onCluster(&task)
	// A job's first map task checks every program, so a probe is worth its time only if data must move first.
	moves := slices.ContainsFunc(r.Sources, func(s Source) bool { return s.site() != site.Name || !r.readsInPlace(s) })
	task.Cluster.Probe = moves && !site.Cluster.Fresh && task.Programs.External() && task.Programs.Jar == nil
	_, _, err := r.do(ctx, task)
	return err
}

// startsWork reports whether the task may start something on a cluster, which outlives any attempt.
func (t *Task) startsWork() bool {
	return t.Cluster != nil && (t.Kind.Computes() || t.Kind == Prepare && t.Cluster.Probe)
}

// stopCluster ends whatever the job has left on a site's cluster.
func (r *runner) stopCluster(ctx context.Context, site string) error {
	return each(ctx, len(r.stops), func(ctx context.Context, i int) error {
		t := r.stops[i]
		if t.Site != site {
			return nil
		}
		_, _, err := r.do(ctx, t)
		return r.warn(err, fmt.Sprintf("%s may still be running on %s at site %s", t.Cluster.Name, t.Cluster.Engine, site))
	})
}

// A ClusterEngine is an engine whose work goes on until it is done or cancelled.
type ClusterEngine interface {
	mapreduce.Engine
	Cancel(ctx context.Context) error
}

// ErrStopped, as the cause of an attempt's context, says that no other attempt will follow.
var ErrStopped = errors.New("the job no longer wants the task")

// cancelPatience is how long an attempt that is ending waits for its cluster to stop.
const cancelPatience = 5 * time.Minute

// withCluster calls do with the task's cluster as the attempt's engine.
func (a *attempt) withCluster(ctx context.Context, do func(context.Context) error) error {
	work := a.Cluster
	if work == nil {
		return do(ctx)
	}
	store, err := a.Store(ctx, work.Folder)
	if err != nil {
		return err
	}
	engine, err := a.OpenCluster(ctx, hadoop.Engine{
		Name: work.Name, Store: store, Folder: work.Folder.URL, InPlace: a.inPlace(), Probe: work.Probe, TempDir: a.TempDir,
	})
	if err != nil {
		return err
	}
	a.Engine, a.cancel = engine, engine.Cancel
	if err = do(ctx); err == nil || !a.startsWork() {
		return err
	}
	// A Stop task will follow, but gets no credential if the job's owner has been shut out. This attempt still has one.
	if errors.Is(context.Cause(ctx), ErrStopped) || ctx.Err() == nil && !mayPass(err) {
		ctx, done := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer done()
		if err := engine.Cancel(ctx); err != nil {
			fmt.Fprintln(a.Log, "cannot stop the cluster's work yet:", err)
		}
	}
	return err
}

func (a *attempt) stop(ctx context.Context) error { return a.cancel(ctx) }

// inPlace returns the function that finds the store of an input that the cluster may read by itself.
func (a *attempt) inPlace() func(context.Context, adapters.URL) *adapters.Store {
	places := map[adapters.URL]Place{}
	for _, batch := range a.batches() {
		for _, p := range batch.Inputs {
			if p.Site == a.Site {
				places[p.URL], places[p.URL.Folder()] = p, p
			}
		}
	}
	return func(ctx context.Context, u adapters.URL) *adapters.Store {
		if !holds(a.Cluster.InPlace, u) {
			return nil
		}
		for end := len(u.Key); end >= 0; end-- {
			if p, ok := places[adapters.URL{Scheme: u.Scheme, Bucket: u.Bucket, Key: u.Key[:end]}]; ok && (end == len(u.Key) || end == 0 || u.Key[end-1] == '/') {
				store, _ := a.Store(ctx, p) // copying the input will meet the same error
				return store
			}
		}
		return nil
	}
}
