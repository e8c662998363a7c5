package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"hansa/federation"
	"hansa/placement"
)

const gigabyte = 1e9

// compressSpeed is the GB a second that a plan assumes.
const compressSpeed = 0.2

// leastFree keeps a site that is fully busy in a plan, as a slow one.
const leastFree = 0.05

// An estimate is the bytes that a source will come to.
type estimate struct {
	mapped, output float64
	learnt         bool // from an earlier run
}

// bestTried returns the largest sample on which the programs were tried. A source where
// they could not be is taken to be like it.
func bestTried(loads []load) *Sample {
	tried := new(Sample)
	for _, l := range loads {
		if l.sample != nil && l.sample.Tried && l.sample.Stored > tried.Stored {
			tried = l.sample
		}
	}
	return tried
}

func (o *Order) estimate(l *load, tried *Sample) estimate {
	size, s, manifests := l.size(), l.sample, l.replicas[0].manifests
	e := estimate{mapped: float64(size), output: float64(size)}
	if s != nil && !s.Tried {
		s = tried
	}
	if s != nil && s.Tried && size > 0 {
		e = estimate{output: s.Output.at(size, s.Stored)}
		if e.mapped, e.learnt = o.Experience.Sources[l.replicas[0].series()].at(size, len(manifests), s); !e.learnt {
			for _, m := range manifests { // each is mapped and combined alone
				e.mapped += s.Mapped.at(m.Covers, s.Stored)
			}
		}
	}
	if l.at != "" && e.mapped > 0 {
		mapped := float64(sizeOfRuns(l.runs))
		e.mapped, e.output = mapped, e.output*mapped/e.mapped
	}
	return e
}

// outputBytes joins the sources' outputs. A reducer meets many of the same keys in each, so
// the whole grows with the power that each does.
func (o *Order) outputBytes(estimates []estimate, tried *Sample) float64 {
	power, learnt := 1.0, o.Experience.OutputRatio > 0
	if tried.Tried {
		power = max(tried.Output.power(), leastPower)
	}
	var sum, mapped float64
	for _, e := range estimates {
		sum, mapped, learnt = sum+math.Pow(e.output, 1/power), mapped+e.mapped, learnt && (e.learnt || e.mapped == 0)
	}
	if learnt {
		return o.Experience.OutputRatio * mapped
	}
	return math.Pow(sum, power)
}

func (o *Order) input(l *load, e estimate) placement.Input {
	source := l.replicas[0].Source
	if l.at != "" {
		return mappedInput(source.name(), l.at, sizeOfRuns(l.runs), source.Derived)
	}
	in := placement.Input{
		Name: source.name(), GB: float64(l.size()) / gigabyte, RawAllowed: source.Raw, MappedAllowed: source.Derived,
		CompressRatio: 1, MapRatio: 1, InPlace: true,
	}
	if s := l.sample; s != nil && s.Stored > 0 && l.size() > 0 {
		in.CompressRatio, in.MapRatio = min(float64(s.Compressed)/float64(s.Stored), 1), e.mapped/float64(l.size())
	}
	for _, r := range l.replicas {
		if surveyor := o.site(r.Surveyor); surveyor.hasAgent() || !surveyor.Directory { // or its manifests are out of reach
			in.Replicas, in.ReadFees = append(in.Replicas, r.site()), append(in.ReadFees, o.readFee(r.site(), r.manifests))
			in.InPlace = in.InPlace && o.readsInPlace(*r.Source)
		}
	}
	return in
}

func mappedInput(name, site string, bytes int64, allowed []string) placement.Input {
	return placement.Input{Name: name, Mapped: true, GB: float64(bytes) / gigabyte, Replicas: []string{site}, RawAllowed: allowed}
}

// problem states for the solver what is left of the job.
func (o *Order) problem(loads []load) placement.Job {
	p := placement.Job{
		Destination: o.Output.Site,
		Goal:        o.Spec.Goal,
		Deadline:    o.Spec.Deadline.Seconds(),
		Budget:      o.Spec.Budget,
		Site:        o.Spec.Site,
		Engine:      o.Spec.Engine,
		Indivisible: o.Spec.Jar != nil,
	}
	tried, estimates := bestTried(loads), make([]estimate, len(loads))
	for i := range loads {
		estimates[i] = o.estimate(&loads[i], tried)
		p.Inputs = append(p.Inputs, o.input(&loads[i], estimates[i]))
	}
	p.OutputGB = o.outputBytes(estimates, tried) / gigabyte
	speed := cmp.Or(o.Experience.BytesPerSecond/gigabyte, tried.BytesPerSecond/gigabyte, federation.MapSpeed)
	for _, site := range o.Sites {
		var cluster *placement.Cluster
		if c := site.Cluster; c != nil {
			cluster = &placement.Cluster{
				Engine: c.Engine, Why: c.Why, PricePerGB: c.PricePerGB, StartFee: c.StartFee, StartSeconds: c.StartSeconds,
				GBPerSecond: c.Speed * speed, StageGBPerSecond: float64(site.Bandwidth) / gigabyte,
			}
		}
		free := max(1-site.Busy, leastFree)
		p.Sites = append(p.Sites, placement.Site{
			Name: site.Name, Why: site.Why, Cluster: cluster,
			Compute: site.computes(), Compress: site.hasAgent(), Relay: site.hasAgent() && site.Run,
			PricePerGB: site.Prices.PerGB(), CompressPricePerGB: site.Prices.Compress(), StartFee: site.Prices.Start,
			GBPerSecond: speed * free, CompressGBPerSecond: compressSpeed * free, RoomGB: float64(site.Room) / gigabyte,
		})
		for _, to := range o.Sites {
			if to.Name != site.Name && (slices.Contains(site.Reaches, to.Name) || slices.Contains(to.Reaches, site.Name)) {
				speed := cmp.Or(o.Experience.Links[site.Name+" "+to.Name], float64(min(site.Bandwidth, to.Bandwidth)))
				p.Links = append(p.Links, placement.Link{From: site.Name, To: to.Name, PricePerGB: site.Prices.To(to.Name), GBPerSecond: speed / gigabyte})
			}
		}
	}
	return p
}

func solve(problem placement.Job) (*placement.Plan, error) {
	plan, err := placement.Solve(problem)
	if err != nil {
		return nil, &Failure{Message: unplannable(err)}
	}
	return &plan, nil
}

// firstPlan makes the plan that is the job's estimate, unless the job is resuming.
func (r *runner) firstPlan() (err error) {
	closed := map[string]string{}
	for _, site := range r.Sites {
		if site.Closed != "" {
			closed[site.Name] = site.Closed
		}
	}
	r.avoid(closed)
	problem, plan := r.problem(r.loads), r.report.Plan
	switch {
	case plan != nil:
	case r.Slot != nil:
		plan, err = r.planSlot(problem)
	default:
		plan, err = solve(problem)
	}
	if err != nil {
		return err
	}
	r.report.Plan, r.report.CeilingUSD = plan, r.ceiling(plan.CostUSD)
	r.adopt(plan, "")
	r.warnOfUnknownPrices()
	return r.checkParts(problem.OutputGB * gigabyte)
}

// ceiling returns the cost at which a job is paused.
func (o *Order) ceiling(estimate float64) float64 { return cmp.Or(o.Spec.Budget, max(2*estimate, 1)) }

func (r *runner) warnOfUnknownPrices() {
	for _, l := range r.loads {
		unknown, site := map[string]bool{}, r.site(l.replicas[0].site())
		for _, m := range l.replicas[0].manifests {
			for class := range m.Classes {
				if _, known := site.Prices.Retrieval[class]; !known && site.Name != LocalSite {
					unknown[class] = true
				}
			}
		}
		if len(unknown) > 0 {
			r.report.Warnings = append(r.report.Warnings, fmt.Sprintf("the costs leave out the retrieval of %s, as site %s has no price for the storage classes %q",
				l.replicas[0].name(), site.Name, slices.Sorted(maps.Keys(unknown))))
		}
	}
}

// largestObject is what a store takes under one name. Swift's is a thousand segments.
var largestObject = map[string]float64{"s3": 5 << 40, "gs": 5 << 40, "swift": 1000 * 5 << 30}

// checkParts refuses a job whose parts would be too large for the output's store.
func (r *runner) checkParts(output float64) error {
	parts, fixed := r.Spec.Parts()
	limit := largestObject[r.Output.URL.Scheme]
	if !fixed || limit == 0 || !bestTried(r.loads).Tried || output/float64(parts) <= limit {
		return nil
	}
	return failf("%s would have about %.1f TB, and its store takes %.1f TB at most; set `reducers` to %.0f or more",
		r.Output.join(r.Spec.PartName(0)), output/float64(parts)/1e12, limit/1e12, math.Ceil(2*output/limit))
}

// unplannable adds the way out to the solver's refusal.
func unplannable(err error) string {
	e, ok := errors.AsType[*placement.Infeasible](err)
	if !ok {
		return "cannot plan the job: " + err.Error()
	}
	return e.Error() + map[string]string{
		placement.Residency: "; leave the site to Hansa, or ask the store's operator to widen its `export`",
		placement.Route:     "; an operator can give one of the sites an `address`",
		placement.Compute:   "; `hansa whoami` shows where you may run",
		placement.Capacity:  "; split the job, or ask the site's operator for more `room`",
	}[e.Constraint]
}
