package job

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"hansa/adapters"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/placement"
)

func distinctWords(prefix string, n int) string {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	var text strings.Builder
	for range n {
		fmt.Fprintf(&text, "%s%x\n", prefix, random.Uint64())
	}
	return text.String()
}

// countLines has an output of a few bytes, so it is cheapest where most map output is.
func countLines(output string, inputs ...string) Spec {
	spec := wordCount(output, inputs...)
	spec.Combiner, spec.Reducer = mapreduce.Program{}, mapreduce.ParseProgram("sort -u | wc -l | tr -d ' '")
	return spec
}

func TestTheReduceSiteFollowsTheTrueSizes(t *testing.T) {
	b := twoSites(t)
	b.write("a", "in/1", distinctWords("a", 5000))
	b.write("b", "in/2", distinctWords("b", 500))
	m := b.start(countLines(b.url("b", "out"), b.url("a", "in"), b.url("b", "in")))
	m.edit = func(task Task, r *Result) {
		if task.Name == "survey-0" {
			r.Sample.Mapped.Bytes /= 100 // a sample that was far too hopeful
		}
	}
	r := m.run()
	wantState(t, r, Succeeded, "")
	if r.Plan.Site != "b" || r.Site != "a" || len(r.Revisions) != 1 || r.BytesMoved > r.BytesInput/10 {
		t.Errorf("planned %s, ran at %s and moved %d of %d bytes", r.Plan.Site, r.Site, r.BytesMoved, r.BytesInput)
	}
	if got := b.output("b"); !strings.HasPrefix(got[1], "part-00000=5500") {
		t.Errorf("the output is %q", got)
	}
	b.wantCleanScratch()
}

// The data is at a and b, and c computes for next to nothing until it is lost.
func TestAJobOutlivesASiteThatItCanDoWithout(t *testing.T) {
	for _, kind := range []Kind{Pack, Map, Copy, Reduce} {
		b := newTestbed(t)
		b.add("a", openSite, 0.001, 50)
		b.add("b", openSite, 0, 0.01)
		b.add("c", openSite, 0, 0)
		b.write("a", "in/1", strings.Repeat("x y\n", 100))
		b.write("b", "in/2", strings.Repeat("y\n", 100))
		m := b.start(wordCount(b.url("b", "out"), b.url("a", "in"), b.url("b", "in")))
		m.report.Plan = &placement.Plan{Site: "c", Engine: placement.Embedded, OutputRoute: []string{"c", "b"}, Moves: []placement.Move{
			{Mode: placement.Raw, Route: []string{"a", "c"}}, {Mode: placement.Partial, Engine: placement.Embedded, Route: []string{"b", "c"}},
		}}
		var mu sync.Mutex
		down, crashed := false, map[string]bool{}
		m.before = func(task Task) *Failure {
			mu.Lock()
			defer mu.Unlock()
			if slices.Contains(task.Avoidable, "a") || slices.Contains(task.Avoidable, "b") {
				t.Errorf("%s could do without %v", task.Name, task.Avoidable)
			}
			needs := slices.Contains(task.Avoidable, "c")
			if down = down || needs && task.Kind == kind; down && needs {
				return Lost("c", "it is down")
			}
			return nil
		}
		m.after = func(task Task) error { // the server restarts after every task
			mu.Lock()
			defer mu.Unlock()
			if crashed[task.Name] {
				return nil
			}
			crashed[task.Name] = true
			return errCrash
		}
		r := m.run()
		wantState(t, r, Succeeded, "")
		if got := b.output("b"); !slices.Equal(got, []string{"_SUCCESS=", "part-00000=x\t100\ny\t200\n"}) {
			t.Errorf("after a loss at %s the output is %q", kind, got)
		}
		if r.Site == "c" || !strings.Contains(r.Revisions[0].Why, "site c: it is down") || r.BytesRead != r.BytesInput || r.InputRecords != 200 {
			t.Errorf("after a loss at %s: %+v", kind, r)
		}
		for name := range m.tasks {
			if strings.HasPrefix(name, "map-1-0-") {
				t.Errorf("after a loss at %s, b's data was mapped again", kind)
			}
		}
		b.wantCleanScratch()
	}
}

func TestAPlanAvoidsClosedAndFullSites(t *testing.T) {
	for want, agent := range map[string]Agent{"": {}, "it is drained": {Closed: "it is drained"}, "more room": {Room: 10}} {
		b := twoSites(t)
		b.add("c", openSite, 0, 0)
		for _, name := range []string{"a", "b"} {
			*b.config.Site(name).Prices.Compute, *b.config.Site(name).Prices.Egress = 100, 0
		}
		b.agents["c"] = agent
		r := b.start(b.countBoth()).run()
		wantState(t, r, Succeeded, "")
		if c := r.Plan.Candidates[2]; (r.Plan.Site == "c") != (want == "") || !strings.Contains(c.Excluded, want) {
			t.Errorf("with %+v it chose %s, and says of c %q", agent, r.Plan.Site, c.Excluded)
		}
	}
}

func TestAReplicaIsReadOnlyIfItIsTheSame(t *testing.T) {
	for text, warning := range map[string]string{"x y\n": "", "x\n": "differ", "": "does not exist"} {
		b := twoSites(t)
		if text != "" {
			b.write("b", "mirror/1", text)
		}
		spec := b.countBoth()
		spec.Replicas = map[string]config.List{spec.Inputs[0]: {b.url("b", "mirror")}}
		r := b.start(spec).run()
		if r.State != Succeeded || (r.BytesMoved == 0) != (warning == "") || !strings.Contains(fmt.Sprint(r.Warnings), warning) || r.BytesInput != 6 {
			t.Errorf("with a replica of %q: %+v", text, r)
		}
		if got := b.output("b"); !slices.Equal(got, counted) {
			t.Errorf("with a replica of %q the output is %q", text, got)
		}
		b.wantCleanScratch()
	}
}

func TestEarlierRunsCorrectTheEstimate(t *testing.T) {
	var earlier Experience
	for run, wantClose := range []bool{false, true} {
		b := twoSites(t)
		b.write("a", fmt.Sprintf("day%d/1", run), distinctWords("a", 3000+run*1000))
		m := b.start(wordCount(b.url("b", "out"), b.url("a", fmt.Sprint("day", run)), b.url("b", "in")))
		m.order.Spec.Site, m.order.Experience = "b", earlier
		*m.order.site("a").Prices.Compute = 0
		m.edit = func(task Task, r *Result) {
			if task.Name == "survey-0" {
				r.Sample.Mapped.Bytes /= 3
			}
		}
		r := m.run()
		if close := math.Abs(r.Plan.GBMoved*gigabyte/float64(r.BytesMoved)-1) < 0.1; close != wantClose {
			t.Errorf("run %d expected %.0f bytes and moved %d", run, r.Plan.GBMoved*gigabyte, r.BytesMoved)
		}
		earlier = *r.Measured
		earlier.Links = map[string]float64{"a b": 100}
		if slow := r.Plan.Seconds > 100; slow != wantClose {
			t.Errorf("run %d expected to take %vs", run, r.Plan.Seconds)
		}
	}
}

func TestALoneObjectIsSampledFromItsStart(t *testing.T) {
	for _, rows := range []int{100, 1_500_000} { // the sample takes all of the first, and part of the second
		b := twoSites(t)
		var text strings.Builder
		for row := range rows {
			fmt.Fprintln(&text, "w", row%5000)
		}
		b.write("a", "in/1", "title\n"+text.String())
		spec := wordCount(b.url("b", "out"), b.url("a", "in"))
		if rows == 100 { // a large object is mapped in pieces, so only a small one's title can be relied on
			spec.Mapper = mapreduce.ParseProgram(`awk 'NR == 1 && $0 != "title" { exit 1 } { print $2 "\t1" }'`)
		}
		m := b.start(spec)
		m.order.PlanOnly = true
		wantState(t, m.run(), Succeeded, "")
		if s := m.results["survey-0"].Sample; s.Mapped.Bytes == 0 || (s.Mapped.Power < 0.2) != (rows > 100) || s.Output.Bytes == 0 {
			t.Errorf("%d rows gave %+v", rows, s)
		}
	}
}

// coldDriver lists one object.
type coldDriver struct {
	adapters.Driver
	object adapters.Object
}

func (coldDriver) Traits() adapters.Traits { return adapters.Traits{} }

func (d coldDriver) List(_ context.Context, _ adapters.Listing, _ string, fn func(adapters.Object) error) (string, error) {
	return "", fn(d.object)
}

func TestArchivedObjectsAreNamedFirst(t *testing.T) {
	b := twoSites(t)
	b.config.Jurisdiction = "eu"
	b.stores["a"] = adapters.NewStore(adapters.URL{Scheme: "site", Bucket: "a"}, coldDriver{object: adapters.Object{Key: "data/in/old", Size: 1, Archived: true}}, nil)
	m := b.start(b.countBoth())
	m.before = func(task Task) *Failure {
		if task.Name == "clean-a" {
			m.stores["a"] = m.stores["b"]
		}
		return nil
	}
	r := m.run()
	if wantState(t, r, Failed, "site://a/data/in/old"); r.Cause != Archived || r.Plan != nil {
		t.Errorf("the cause is %q, and the plan %v", r.Cause, r.Plan)
	}
}

func TestRetrievalIsPricedOrNamed(t *testing.T) {
	b := twoSites(t)
	prices := &b.config.Site("a").Prices
	prices.Get, prices.Retrieval = new(500.0), map[string]float64{"Coldline": 2}
	m := b.start(b.countBoth())
	m.edit = func(task Task, r *Result) {
		if task.Name == "survey-0" {
			r.Products[0].Classes = map[string]int64{"coldline": 3e9, "odd": 1}
		}
	}
	if r := m.run(); r.Plan.Costs.Requests != 6.5 || r.Costs.Requests != 6.5 || !strings.Contains(fmt.Sprint(r.Warnings), `["odd"]`) {
		t.Errorf("estimated %+v, paid %+v, and warned %q", r.Plan.Costs, r.Costs, r.Warnings)
	}
}

func TestPartsThatCannotFitAreNamedFirst(t *testing.T) {
	b := twoSites(t)
	b.add("cloud", storeOnly, 0.1, 0)
	spec := wordCount(b.url("cloud", "out"), b.url("a", "in"))
	m := b.start(spec)
	m.edit = func(task Task, r *Result) {
		if task.Kind == Survey {
			r.Sample.Output.Bytes = 8e12
		}
	}
	wantState(t, m.run(), Failed, "s3://cloud/data/out/part-00000 would have about 8.0 TB")
}
