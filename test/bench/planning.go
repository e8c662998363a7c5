package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/federation"
	"hansa/federation/job"
	"hansa/mapreduce"
	"hansa/placement"
)

const (
	plannedSites   = 50
	plannedInputs  = 100
	plannedObjects = 1_000_000
)

// listed answers a job's surveys at once, as agents would after listing objects of 10 MB.
type listed struct{ seed uint64 }

func (l listed) Do(_ context.Context, t job.Task) (result job.Result, _ error) {
	if t.Kind != job.Survey {
		return result, nil
	}
	var source uint64
	_, err := fmt.Sscanf(t.Name, "survey-%d", &source)
	r := rand.New(rand.NewPCG(l.seed, source))
	mapped := job.Growth{Bytes: int64(between(r, 1e4, 4e6)), Power: between(r, 0.7, 1)}
	result.Sample = &job.Sample{Stored: 4e6, Compressed: int64(between(r, 1e6, 4e6)), Tried: true, Mapped: mapped, Output: mapped, BytesPerSecond: 5e7}
	for result.Objects < plannedObjects/plannedInputs {
		result.Products, result.Objects = append(result.Products, job.Product{Form: "manifest", Index: len(result.Products), Covers: 1e9, Objects: 100}), result.Objects+100
	}
	return result, err
}

func (listed) Note(context.Context, job.Report) error { return nil }

func (listed) Decide(_ context.Context, v job.Verdict) (job.Verdict, error) { return v, nil }

// planning times all that the broker does for a plan, from the agreements to the result, less the listing.
func planning(ctx context.Context, o options) (results []result, _ error) {
	r := rand.New(rand.NewPCG(o.seed, 0))
	c, agents := new(federation.Config), map[string]job.Agent{}
	spec := job.Spec{Output: "site://s0/data0/out", Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words")}}
	for i := range plannedSites {
		site := federation.Site{
			Name: fmt.Sprint("s", i), Jurisdiction: "eu", Config: clouds.Config{Cloud: federation.Directory, Address: "https://example.org"},
			Prices: federation.Prices{Egress: new(between(r, 0.02, 0.15)), Compute: new(between(r, 0.001, 0.02)), Start: between(r, 0, 1)},
		}
		for j := range plannedInputs / plannedSites {
			store := adapters.URL{Scheme: "site", Bucket: site.Name, Key: fmt.Sprintf("data%d/", j)}
			site.Stores, spec.Inputs = append(site.Stores, federation.Store{URL: store}), append(spec.Inputs, store.Join("in").String())
		}
		c.Sites, agents[site.Name] = append(c.Sites, site), job.Agent{}
		c.Agreements = append(c.Agreements, federation.Agreement{Site: site.Name, Who: federation.Who{Group: "all"}, Allow: []string{"read", "write", "run"}})
	}
	if err := c.Prepare(); err != nil {
		return nil, err
	}
	for _, spec.Goal = range []placement.Goal{placement.Cost, placement.Time} {
		var times []float64
		for range o.rounds {
			start := time.Now()
			order, err := job.Authorise(c, agents, federation.Person{Groups: []string{"all"}}, job.Request{Spec: spec, PlanOnly: true})
			if err != nil {
				return nil, err
			}
			report, err := job.Run(ctx, order, nil, listed{o.seed}, listed{})
			if err != nil || report.Plan == nil || report.Objects != plannedObjects {
				return nil, errors.Join(err, fmt.Errorf("no plan for %d objects: %s", report.Objects, report.Error))
			}
			times = append(times, time.Since(start).Seconds())
		}
		results = append(results, within("planning a million objects at 50 sites, for "+string(spec.Goal), median(times), 1, "s"))
	}
	return results, nil
}
