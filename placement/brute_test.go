package placement

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// The oracle below works on names and shares no code with the solver.

type outcome struct{ cost, gb, seconds, lacking float64 }

func siteNamed(j Job, name string) Site {
	return j.Sites[slices.IndexFunc(j.Sites, func(s Site) bool { return s.Name == name })]
}

func linkBetween(j Job, from, to string) (Link, bool) {
	for _, l := range j.Links {
		if l.From == from && l.To == to {
			return l, true
		}
	}
	return Link{}, false
}

func mayHold(in Input, site string, mode Mode) bool {
	return slices.Contains(in.Replicas, site) || slices.Contains(in.RawAllowed, site) ||
		mode == Partial && slices.Contains(in.MappedAllowed, site)
}

func paths(j Job, from, to string, allowed func(string) bool) [][]string {
	all := [][]string{{from}}
	if from != to {
		all = [][]string{{from, to}}
		for _, s := range j.Sites {
			if s.Relay && s.Name != from && s.Name != to {
				all = append(all, []string{from, s.Name, to})
			}
		}
	}
	return slices.DeleteFunc(all, func(path []string) bool {
		for i, site := range path {
			if _, linked := linkBetween(j, path[max(i-1, 0)], site); !allowed(site) || i > 0 && !linked {
				return true
			}
		}
		return false
	})
}

func enginesOf(s Site) (names []string) {
	if s.Compute {
		names = append(names, Embedded)
	}
	if s.Cluster != nil && s.Cluster.Why == "" {
		names = append(names, s.Cluster.Engine)
	}
	return names
}

func lawfulMoves(j Job, in Input, site string) (moves []Move) {
	for _, replica := range in.Replicas {
		s := siteNamed(j, replica)
		ways := []Move{{Mode: Raw}}
		if s.Compress && replica != site && !in.Mapped {
			ways = append(ways, Move{Mode: Compressed})
		}
		for _, engine := range enginesOf(s) {
			if replica != site && !j.Indivisible && !in.Mapped {
				ways = append(ways, Move{Mode: Partial, Engine: engine})
			}
		}
		for _, way := range ways {
			for _, way.Route = range paths(j, replica, site, func(s string) bool { return mayHold(in, s, way.Mode) }) {
				moves = append(moves, way)
			}
		}
	}
	return moves
}

func lawfulOutputs(j Job, site, engine string) [][]string {
	if !slices.Contains(enginesOf(siteNamed(j, site)), engine) || j.Site != "" && j.Site != site || j.Engine != "" && j.Engine != engine {
		return nil
	}
	return paths(j, site, j.Destination, func(s string) bool {
		return !slices.ContainsFunc(j.Inputs, func(in Input) bool { return !mayHold(in, s, Partial) })
	})
}

func price(j Job, engine string, moves []Move, output []string) (o outcome) {
	k := siteNamed(j, output[0])
	load := map[string]float64{}
	send := func(path []string, gb float64, prefix string) (links []string) {
		for i := 1; i < len(path); i++ {
			l, _ := linkBetween(j, path[i-1], path[i])
			o.cost += gb * l.PricePerGB
			o.gb += gb
			links = append(links, prefix+l.From+">"+l.To)
			load[links[i-1]] += gb / l.GBPerSecond
		}
		return links
	}
	wait := func(sites, links []string) (seconds float64) {
		for _, l := range links {
			seconds = max(seconds, load[l])
		}
		for _, s := range sites {
			seconds += load[s]
		}
		return seconds
	}
	started := map[string]bool{}
	// compute charges for work, and returns its time.
	compute := func(s Site, engine string, gb, staged float64) float64 {
		if engine == Embedded {
			started[s.Name] = true
			o.cost += gb * s.PricePerGB
			return gb / s.GBPerSecond
		}
		o.cost += gb * s.Cluster.PricePerGB
		return gb/s.Cluster.GBPerSecond + staged/s.Cluster.StageGBPerSecond
	}
	start := func(s Site, engine string) float64 {
		if engine == Embedded {
			return 0
		}
		o.cost += s.Cluster.StartFee
		return s.Cluster.StartSeconds
	}
	var mapped float64
	stored := map[string]float64{}
	var sites, links [][]string
	for i, m := range moves {
		in, a := j.Inputs[i], siteNamed(j, m.Route[0])
		if !in.Mapped {
			mapped += in.GB * in.MapRatio
		}
		if in.ReadFees != nil {
			o.cost += in.ReadFees[slices.Index(in.Replicas, a.Name)]
		}
		gb, staged, used := in.GB, in.GB, []string{k.Name + engine}
		if in.InPlace && (m.Mode == Partial || len(m.Route) == 1) {
			staged = 0
		}
		switch m.Mode {
		case Compressed:
			gb, used = in.GB*in.CompressRatio, append(used, a.Name+Embedded)
			o.cost += in.GB * a.CompressPricePerGB
			load[a.Name+Embedded] += in.GB / a.CompressGBPerSecond
			fallthrough
		case Raw:
			load[k.Name+engine] += compute(k, engine, in.GB, staged)
		case Partial:
			if gb = in.GB * in.MapRatio; engine == Embedded {
				used = nil
			}
			used = append(used, a.Name+m.Engine)
			load[a.Name+m.Engine] += start(a, m.Engine) + compute(a, m.Engine, in.GB, staged+gb)
			load[k.Name+engine] += compute(k, engine, 0, gb)
		}
		holders := m.Route[1:]
		if m.Mode == Partial {
			holders = m.Route[:len(m.Route)-1]
		}
		for _, name := range holders {
			stored[name] += gb
		}
		sites, links = append(sites, used), append(links, send(m.Route, gb, ""))
	}
	for i := range moves {
		o.seconds = max(o.seconds, wait(sites[i], links[i]))
	}
	tail := start(k, engine) + compute(k, engine, mapped, j.OutputGB) + wait(nil, send(output, j.OutputGB, "out:"))
	o.seconds += tail
	if stored[k.Name] += mapped + j.OutputGB; len(output) == 3 {
		stored[output[1]] += j.OutputGB
	}
	for _, s := range j.Sites {
		if gb := stored[s.Name]; s.RoomGB > 0 && gb > s.RoomGB && !near(gb, s.RoomGB) {
			o.lacking += gb - s.RoomGB
		}
	}
	for name := range started {
		o.cost += siteNamed(j, name).StartFee
	}
	return o
}

func everyOutcome(j Job, site, engine string) (all []outcome) {
	var extend func(moves []Move, output []string)
	extend = func(moves []Move, output []string) {
		if len(moves) == len(j.Inputs) {
			all = append(all, price(j, engine, moves, output))
			return
		}
		for _, m := range lawfulMoves(j, j.Inputs[len(moves)], site) {
			extend(append(moves, m), output)
		}
	}
	for _, output := range lawfulOutputs(j, site, engine) {
		extend(nil, output)
	}
	return all
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*max(a, b) }

func (o outcome) equals(p outcome) bool {
	return near(o.cost, p.cost) && near(o.gb, p.gb) && near(o.seconds, p.seconds)
}

// bestOf returns the best outcome within the job's limits.
func bestOf(j Job, all []outcome) (best outcome, found bool) {
	keys := func(o outcome) []float64 {
		if j.Goal == Time {
			return []float64{o.seconds, o.cost, o.gb}
		}
		return []float64{o.cost, o.gb, o.seconds}
	}
	over := func(v, limit float64) bool { return limit > 0 && v > limit && !near(v, limit) }
	for _, o := range all {
		if o.lacking > 0 || over(o.cost, j.Budget) || over(o.seconds, j.Deadline) {
			continue
		}
		order := slices.CompareFunc(keys(o), keys(best), func(a, b float64) int {
			if near(a, b) {
				return 0
			}
			return int(math.Copysign(1, a-b))
		})
		if !found || order < 0 {
			best, found = o, true
		}
	}
	return best, found
}

// randomJob draws from few values, so that ties are common.
func randomJob(r *rand.Rand, sites, inputs int) Job {
	pick := func(values ...float64) float64 { return values[r.IntN(len(values))] }
	var j Job
	for i := range sites {
		j.Sites = append(j.Sites, Site{
			Name: fmt.Sprint("s", i), Compute: r.IntN(5) > 0, Compress: r.IntN(3) > 0, Relay: r.IntN(2) > 0,
			PricePerGB: pick(0, 0.01, 0.05), CompressPricePerGB: pick(0, 0.004), StartFee: pick(0, 0, 0.1, 1),
			GBPerSecond: pick(0.1, 0.5, 2), CompressGBPerSecond: pick(0.5, 4),
		})
		if r.IntN(3) == 0 {
			j.Sites[i].Cluster = &Cluster{
				Engine: "yarn", Why: []string{"no grant", "", "", ""}[r.IntN(4)], PricePerGB: pick(0, 0.01, 0.05), StartFee: pick(0, 0.1, 1),
				StartSeconds: pick(0, 10, 100), GBPerSecond: pick(0.5, 8), StageGBPerSecond: pick(0.2, 4),
			}
		}
	}
	some := func(share float64) (names []string) {
		for _, s := range j.Sites {
			if r.Float64() < share {
				names = append(names, s.Name)
			}
		}
		return names
	}
	anySite := func() string { return j.Sites[r.IntN(sites)].Name }
	for _, from := range j.Sites {
		for _, to := range some(0.8) {
			if to != from.Name {
				j.Links = append(j.Links, Link{from.Name, to, pick(0, 0.02, 0.09, 0.12), pick(0.05, 0.2, 1)})
			}
		}
	}
	for i := range inputs {
		j.Inputs = append(j.Inputs, Input{
			Name: fmt.Sprint("in", i), GB: pick(0, 1, 10, 10, 40), CompressRatio: pick(0.25, 1), MapRatio: pick(0.01, 0.3, 1, 1.5),
			Replicas: slices.Compact([]string{anySite(), anySite()}[:1+r.IntN(2)]), InPlace: r.IntN(2) == 0,
			RawAllowed: some(0.7), MappedAllowed: some(pick(0.7, 1)),
		})
	}
	j.OutputGB, j.Destination = pick(0, 0.5, 8), anySite()
	j.Goal = []Goal{Cost, Time}[r.IntN(2)]
	j.Deadline, j.Budget = pick(0, 0, 30, 100, 300), pick(0, 0, 1, 3)
	if r.IntN(8) == 0 {
		j.Site = anySite()
	}
	j.Engine, j.Indivisible = []string{Embedded, "yarn", 7: ""}[r.IntN(8)], r.IntN(10) == 0
	for i := range j.Inputs {
		in := &j.Inputs[i]
		in.Mapped, in.ReadFees = r.IntN(8) == 0, []float64{pick(0, 0, 0.3), pick(0, 0.3)}[:len(in.Replicas)]
	}
	if r.IntN(3) == 0 {
		for i := range j.Sites {
			j.Sites[i].RoomGB = pick(0, 5, 20, 60)
		}
	}
	return j
}

func TestSolveEqualsBruteForce(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 1))
		j := randomJob(r, 2+r.IntN(3), r.IntN(5))
		var all []outcome
		byEngine := map[string][]outcome{}
		for _, s := range j.Sites {
			for _, engine := range enginesOf(s) {
				byEngine[s.Name+engine] = everyOutcome(j, s.Name, engine)
				all = append(all, byEngine[s.Name+engine]...)
			}
		}
		want, feasible := bestOf(j, all)
		plan, err := Solve(j)
		if Possible(j) != (len(all) > 0) {
			t.Fatalf("seed %d: there are %d plans, but Possible differs", seed, len(all))
		}
		if !feasible {
			seen[checkInfeasible(t, seed, j, all, err)]++
			continue
		}
		if err != nil {
			t.Fatalf("seed %d: %v, want %+v", seed, err, want)
		}
		if got := (outcome{plan.CostUSD, plan.GBMoved, plan.Seconds, 0}); !got.equals(want) || !plan.Proven {
			t.Fatalf("seed %d: got %+v (proven %v), want %+v", seed, got, plan.Proven, want)
		}
		checkLawful(t, seed, j, plan)
		for _, c := range plan.Candidates {
			best, ok := bestOf(j, byEngine[c.Site+c.Engine])
			if ok != (c.Excluded == "") || ok && !best.equals(outcome{c.CostUSD, c.GBMoved, c.Seconds, 0}) {
				t.Fatalf("seed %d: candidate %+v, want %+v (feasible %v)", seed, c, best, ok)
			}
		}
		for _, m := range plan.Moves {
			seen[fmt.Sprint(m.Mode, len(m.Route))]++
			seen[m.Engine+" to "+plan.Engine]++
		}
	}
	for _, kind := range []string{Compute, Residency, Route, Capacity, Budget, Deadline, "raw1", "raw2", "raw3", "compressed2", "compressed3", "partial2", "partial3",
		"embedded to yarn", "yarn to embedded", "yarn to yarn", " to yarn"} {
		if seen[kind] == 0 {
			t.Errorf("no job came out as %s: %v", kind, seen)
		}
	}
}

func checkLawful(t *testing.T, seed uint64, j Job, plan Plan) {
	t.Helper()
	for i, m := range plan.Moves {
		if !slices.ContainsFunc(lawfulMoves(j, j.Inputs[i], plan.Site), func(l Move) bool { return l.Mode == m.Mode && l.Engine == m.Engine && slices.Equal(l.Route, m.Route) }) {
			t.Fatalf("seed %d: unlawful move %+v", seed, m)
		}
	}
	if !slices.ContainsFunc(lawfulOutputs(j, plan.Site, plan.Engine), func(p []string) bool { return slices.Equal(p, plan.OutputRoute) }) {
		t.Fatalf("seed %d: unlawful output route %v", seed, plan.OutputRoute)
	}
	if got := price(j, plan.Engine, plan.Moves, plan.OutputRoute); !got.equals(outcome{plan.CostUSD, plan.GBMoved, plan.Seconds, 0}) {
		t.Fatalf("seed %d: the moves come to %+v, but the plan is %+v", seed, got, plan)
	}
	var shared float64
	for _, s := range plan.Shares {
		shared += s.CostUSD
	}
	if !near(shared, plan.CostUSD) {
		t.Fatalf("seed %d: the shares %+v do not come to %v", seed, plan.Shares, plan.CostUSD)
	}
	if plan.NaiveSite == "" {
		t.Fatalf("seed %d: no baseline", seed)
	}
}

// checkInfeasible checks the blame and the nearest limit, and returns the constraint.
func checkInfeasible(t *testing.T, seed uint64, j Job, all []outcome, err error) string {
	t.Helper()
	var e *Infeasible
	if !errors.As(err, &e) {
		t.Fatalf("seed %d: got %v, want Infeasible", seed, err)
	}
	cheapest, possible := bestOf(Job{}, all)
	fastest, affordable := bestOf(Job{Goal: Time, Budget: j.Budget}, all)
	var ok bool
	switch {
	case affordable:
		ok = e.Constraint == Deadline && near(e.Nearest, fastest.seconds)
	case possible:
		ok = e.Constraint == Budget && near(e.Nearest, cheapest.cost)
	case len(all) > 0:
		least := slices.MinFunc(all, func(a, b outcome) int { return cmp.Compare(a.lacking, b.lacking) })
		ok = e.Constraint == Capacity && near(e.Nearest, least.lacking)
	default:
		ok = e.Constraint != Budget && e.Constraint != Deadline && e.Constraint != Capacity
	}
	if !ok {
		t.Fatalf("seed %d: got %+v; cheapest %+v, fastest %+v", seed, e, cheapest, fastest)
	}
	return e.Constraint
}

// largeJob has a route and permission for everything.
func largeJob(seed uint64, sites, inputs int, goal Goal) Job {
	j := randomJob(rand.New(rand.NewPCG(seed, 2)), sites, inputs)
	j.Goal, j.Deadline, j.Budget, j.Site, j.Engine = goal, 0, 0, "", ""
	for i := range j.Sites {
		j.Sites[i].RoomGB = 0
	}
	for i := range j.Inputs {
		for _, s := range j.Sites {
			j.Inputs[i].RawAllowed = append(j.Inputs[i].RawAllowed, s.Name)
		}
	}
	return j
}

func TestLargeJobsGetLawfulRepeatablePlans(t *testing.T) {
	for _, goal := range []Goal{Cost, Time} {
		j := largeJob(1, 16, 30, goal)
		plan, err := Solve(j)
		if err != nil {
			t.Fatal(err)
		}
		checkLawful(t, 1, j, plan)
		if again, _ := Solve(j); !reflect.DeepEqual(plan, again) {
			t.Errorf("goal %s: two plans for one job", goal)
		}
		if goal == Cost && (!plan.Proven || plan.CostUSD > plan.NaiveCostUSD) {
			t.Errorf("cost %v (proven %v) against a lawful baseline of %v", plan.CostUSD, plan.Proven, plan.NaiveCostUSD)
		}
	}
}

func BenchmarkSolve(b *testing.B) {
	for _, goal := range []Goal{Cost, Time} {
		b.Run(string(goal), func(b *testing.B) {
			j := largeJob(1, 50, 100, goal)
			for b.Loop() {
				if _, err := Solve(j); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
