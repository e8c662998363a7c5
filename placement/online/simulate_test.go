package online

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const example = `{"sites": [{"id":"A","store":0.01,"compute":0.02}, {"id":"B","store":0.01,"compute":0.03}],
	"price": [[0,0.10],[0.10,0]], "sources": ["A","B"], "start": "A", "history": [1,0.5], "switch_fee": 1,
	"volume": [[10,0],[0,20],[0,40],[0,40],[30,0]]}`

func parse(t *testing.T, text string) *Instance {
	in := new(Instance)
	if err := json.Unmarshal([]byte(text), in); err != nil {
		t.Fatal(err)
	}
	return in
}

func simulate(t *testing.T, in *Instance, s Settings) Result {
	t.Helper()
	r, err := Simulate(in, s)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

func TestWorkedExample(t *testing.T) {
	in := parse(t, example)
	for policy, want := range map[string]float64{"optimal": 11.95, "fixed": 12.05, "greedy": 15.25, "stay": 15.65, "olm": 15.65} {
		if got := simulate(t, in, Defaults(policy)); !near(got.Cost, want) {
			t.Errorf("got %+v, want %v", got, want)
		}
	}
	if got := simulate(t, in, Defaults("optimal")); strings.Join(got.Plan, "") != "ABBBB" || got.Moves != 1 || fmt.Sprintf("%.2f", got.Breakdown) != "{3.00 2.85 4.10 0.00 2.00}" {
		t.Errorf("got %+v", got)
	}
	blocks := func(phase int) float64 {
		return simulate(t, in, Settings{Policy: "rfhc", Lookahead: 1, Perfect: true, Phase: phase}).Cost
	}
	if mean := (blocks(0) + blocks(1)) / 2; !near(mean, 13.6) {
		t.Errorf("rfhc costs %v", mean)
	}
}

func matrix(r *rand.Rand, rows, columns int, most float64) [][]float64 {
	m := make([][]float64, rows)
	for i := range m {
		for range columns {
			m[i] = append(m[i], most*math.Pow(r.Float64(), 3))
		}
	}
	return m
}

func random(r *rand.Rand, sites, slots int) *Instance {
	in := &Instance{
		Price: matrix(r, sites, sites, 0.3), RTT: matrix(r, sites, sites, 200), LatencyWeight: 1e-4, Sources: []string{"0", "1", "2", "3", "1"}, Start: "1",
		Volume: matrix(r, slots, 5, 50), History: matrix(r, 1, r.IntN(4), 1)[0], Rescan: r.Float64(), SwitchFee: r.Float64() / 4,
		ComputeFactor: matrix(r, slots, sites, 3), Period: new(1 + r.IntN(3)),
	}
	for i, prices := range matrix(r, sites, 3, 0.1) {
		in.Sites = append(in.Sites, Site{fmt.Sprint(i), prices[0], prices[1], prices[2], new(i == 0 || r.IntN(5) > 0)})
	}
	return in
}

func TestOptimalEqualsBruteForce(t *testing.T) {
	for seed := range uint64(200) {
		in := random(rand.New(rand.NewPCG(seed, 7)), 4, 5)
		m, slots := newModel(in)
		var least func(t, at int) float64
		least = func(t, at int) float64 {
			if t == len(slots) {
				return 0
			}
			best := math.Inf(1)
			for _, k := range m.hosts {
				var b Breakdown
				m.charge(&b, &slots[t], at, k)
				best = min(best, b.total()+least(t+1, k))
			}
			return best
		}
		want := least(0, m.start)
		// Seeing all that is left, these two must find the optimum as well.
		for _, s := range []Settings{{Policy: "optimal"}, {Policy: "mpc", Lookahead: 5, Perfect: true}, {Policy: "rfhc", Lookahead: 5, Perfect: true}} {
			if got := simulate(t, in, s); !near(got.Cost, want) {
				t.Fatalf("seed %d: got %+v, want %v", seed, got, want)
			}
		}
	}
}

func TestNoOnlinePolicyReadsTheFuture(t *testing.T) {
	const now = 20
	told := map[string]bool{}
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 8))
		in := random(r, 4, 40)
		in.Sites[1].Host = nil
		other, more := *in, r.IntN(30)
		other.Volume = slices.Concat(in.Volume[:now], matrix(r, more, 5, 500))
		other.ComputeFactor = slices.Concat(in.ComputeFactor[:now], matrix(r, more, 4, 30))
		for _, policy := range Policies {
			a, b := simulate(t, in, Defaults(policy)), simulate(t, &other, Defaults(policy))
			told[policy] = told[policy] || !slices.Equal(a.Plan[:now], b.Plan[:now])
		}
	}
	for i, policy := range Policies {
		if told[policy] != (i < 2) {
			t.Errorf("%s: another future changed its past: %v", policy, told[policy])
		}
	}
}

func TestMirrorKeepsTheShapeAndForgetsASurge(t *testing.T) {
	in := parse(t, example)
	in.Period, in.Volume = new(2), [][]float64{{1, 0}, {3, 0}, {1, 0}, {3, 0}, {1, 0}, {15, 0}}
	m, seen := newModel(in)
	var got []float64
	for _, s := range m.mirror(seen, m.shapeOf(seen), 1, 4) {
		got = append(got, s.total)
	}
	if want := []float64{5, 12, 19.0 / 7, 7.5}; !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{`"store":0.01`, `"store":-1`, "sites[0]: -1"}, {`"id":"B"`, `"id":"A"`, "repeated"}, {`"start": "A"`, `"start": "C"`, `no site "C"`},
		{`[0,40],[30,0]`, `[0,40],[30]`, "volume[4]"}, {`,[0.10,0]]`, `]`, "price: it has 1 rows"}, {`"switch_fee": 1`, `"period": 0`, "period"},
		{`"compute"`, `"host":false,"compute"`, "none can host"}, {`["A","B"]`, `["A","b"]`, "sources[1]"},
	} {
		if _, err := Simulate(parse(t, strings.ReplaceAll(example, c[0], c[1])), Defaults("auto")); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v", c[1], err)
		}
	}
}

func TestALiveChoiceIsTheSimulatedOne(t *testing.T) {
	for seed := range uint64(10) {
		in := parse(t, example)
		in.Volume = matrix(rand.New(rand.NewPCG(seed, 3)), 30, 2, 100)
		for _, policy := range Live {
			s := Defaults(policy)
			s.Lookahead, s.Phase = 4, int(seed%5)
			plan, sofar := simulate(t, in, s).Plan, *in
			for slot := range plan {
				sofar.Volume = in.Volume[:slot+1]
				if site, err := Next(&sofar, s, plan[:slot]); site != plan[slot] {
					t.Fatalf("%s, seed %d, slot %d: got %q, %v, want %s", policy, seed, slot, site, err, plan[slot])
				}
			}
		}
	}
}
