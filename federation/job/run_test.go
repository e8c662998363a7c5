package job

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/mapreduce"
	"hansa/placement"
)

// Whatever the sites, prices, routes and crashes, the output is the plain count.
func TestEveryPlanGivesTheSameOutput(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		price := func() float64 { return math.Pow(10, 4*random.Float64()-3) }
		b := newTestbed(t)
		names := []string{"a", "b", "c", "d"}
		counts := map[string]int{}
		var inputs []string
		for i, name := range names {
			kind := random.IntN(min(i+1, 3))
			if seed >= 60 && random.IntN(2) == 0 {
				kind = lake
			}
			site := b.add(name, kind, price(), price())
			if site.Prices.Start = float64(random.IntN(2)) * 1e-6; kind == lake {
				site.Engine.Prices.Compute = new(price())
			}
			for file := range random.IntN(3) + 1 - min(i, 1) {
				var text strings.Builder
				for range 2000 {
					word := fmt.Sprint("w", random.IntN(50))
					counts[word]++
					text.WriteString(word + string(" \n"[random.IntN(2)]))
				}
				b.write(name, fmt.Sprintf("in%d/text", file), text.String())
				inputs = append(inputs, b.url(name, fmt.Sprint("in", file)))
			}
		}
		target := names[random.IntN(len(names))]
		m := b.start(wordCount(b.url(target, "out"), inputs...))
		var mu sync.Mutex
		m.after = func(Task) error {
			mu.Lock()
			defer mu.Unlock()
			if random.IntN(5) == 0 {
				return errCrash
			}
			return nil
		}
		report := m.run()

		want := []byte("part-00000=")
		for _, word := range slices.Sorted(maps.Keys(counts)) {
			want = fmt.Appendf(want, "%s\t%d\n", word, counts[word])
		}
		wantState(t, report, Succeeded, "")
		if got := b.output(target); !slices.Equal(got, []string{"_SUCCESS=", string(want)}) || report.BytesRead != report.BytesInput {
			t.Fatalf("seed %d: read %d of %d bytes, and wrote %q", seed, report.BytesRead, report.BytesInput, got)
		}
		b.wantCleanScratch()
		m.wantIdleClusters()
		for _, move := range report.Plan.Moves {
			seen[fmt.Sprint(move.Mode, len(move.Route))] = true
			seen[fmt.Sprint(move.Mode, len(move.Route), move.Engine, " to ", report.Plan.Engine)] = true
			seen["from a store"] = seen["from a store"] || !m.order.site(move.Route[0]).hasAgent()
		}
		seen[fmt.Sprint("output", len(report.Plan.OutputRoute))] = true
		seen["pull"] = seen["pull"] || slices.ContainsFunc(slices.Collect(maps.Values(m.tasks)), func(t Task) bool {
			return t.Kind == Copy && t.Site == t.Scratch.Site
		})
	}
	for _, want := range []string{"raw1", "raw2", "compressed2", "compressed3", "partial2", "partial3", "output1", "output2", "output3", "from a store", "pull",
		"raw1 to yarn", "raw2 to yarn", "compressed2 to yarn", "partial2embedded to yarn", "partial2yarn to yarn", "partial2yarn to embedded"} {
		if !seen[want] {
			t.Errorf("no seed led to %q, only %v", want, seen)
		}
	}
}

func twoSites(t *testing.T) *testbed {
	b := newTestbed(t)
	b.add("a", openSite, 0.1, 0.01)
	b.add("b", openSite, 0.1, 0.01)
	b.write("a", "in/1", "x y\n")
	b.write("b", "in/2", "y\n")
	return b
}

func (b *testbed) countBoth() Spec {
	return wordCount(b.url("b", "out"), b.url("a", "in"), b.url("b", "in"))
}

var counted = []string{"_SUCCESS=", "part-00000=x\t1\ny\t2\n"}

func TestCancellingAtAnyStepLeavesNothing(t *testing.T) {
	for _, kind := range []Kind{Check, Survey, Map, Reduce, Claim, Publish} {
		for _, then := range []error{nil, errCrash} {
			b := twoSites(t)
			m := b.start(b.countBoth())
			m.after = func(task Task) error {
				if task.Kind != kind {
					return nil
				}
				_, _ = m.Decide(t.Context(), Verdict{State: Cancelled})
				return then
			}
			wantState(t, m.run(), Cancelled, "")
			b.wantCleanScratch()
			// Not even an empty folder stands in the way of the next job.
			wantState(t, b.start(b.countBoth()).run(), Succeeded, "")
		}
	}
}

// The rival is a standalone run or another broker's job, so nothing has reserved the output.
func TestTheLoserOfARaceHarmsNothing(t *testing.T) {
	for kind, firstWins := range map[Kind]bool{Reduce: false, Claim: true, Publish: true} {
		b := twoSites(t)
		first, second := b.start(b.countBoth()), b.start(b.countBoth())
		second.results["check"] = Result{} // it looked before there was anything to see
		var rival Report
		first.after = func(task Task) error {
			if task.Kind == kind {
				rival = second.run()
			}
			return nil
		}
		winner, loser := first.run(), rival
		if !firstWins {
			winner, loser = loser, winner
		}
		wantState(t, winner, Succeeded, "")
		wantState(t, loser, Failed, "already exists")
		if got := b.output("b"); !slices.Equal(got, counted) {
			t.Errorf("after a race at %s the output is %q", kind, got)
		}
	}
}

func TestAStrangersFilesAreKept(t *testing.T) {
	b := twoSites(t)
	m := b.start(b.countBoth())
	m.after = func(task Task) error {
		if task.Kind == Claim {
			b.write("b", "out/part-00000", "theirs")
		}
		return nil
	}
	wantState(t, m.run(), Failed, "something else wrote")
	if got := b.output("b"); !slices.Equal(got, []string{"part-00000=theirs"}) {
		t.Errorf("the output is %q", got)
	}
}

func TestLateAttemptsChangeNoOutput(t *testing.T) {
	for state, want := range map[State][]string{Succeeded: counted, Cancelled: nil} {
		b := twoSites(t)
		m := b.start(b.countBoth())
		m.after = func(task Task) error {
			if task.Kind == Publish {
				_, _ = m.Decide(t.Context(), Verdict{State: state})
			}
			return nil
		}
		wantState(t, m.run(), state, "")
		for _, task := range m.tasks {
			if task.Kind != Claim || state == Succeeded { // a late claim on a free output is stopped by Confirm
				_, _ = m.attempt(t.Context(), task, 99)
			}
			if got := b.output("b"); !slices.Equal(got, want) {
				t.Fatalf("a late %s left %q in the output of a job that had %s", task.Name, got, state)
			}
		}
	}
}

func TestAnInputThatChangesFailsTheJob(t *testing.T) {
	b := twoSites(t)
	m := b.start(b.countBoth())
	m.after = func(task Task) error {
		if task.Name == "survey-0" {
			b.write("a", "in/1", "something else\n")
		}
		return nil
	}
	wantState(t, m.run(), Failed, "in/1")
	if got := b.output("b"); got != nil {
		t.Errorf("the output is %q", got)
	}
}

func TestResidencyShapesThePlan(t *testing.T) {
	spec := func(b *testbed) Spec { return wordCount(b.url("us", "out"), b.url("eu", "in")) }
	testbed := func(export federation.Export) *testbed {
		b := newTestbed(t)
		b.add("eu", openSite, 0.01, 100).Stores[0].Export = export // so dear that raw data would leave if it could
		b.add("us", openSite, 0.01, 0).Jurisdiction = "us"
		b.config.Jurisdiction = "us"
		b.write("eu", "in/1", "x\n")
		return b
	}
	digest := Digest(wordCount("").Job, nil)
	for _, export := range []federation.Export{{}, {Raw: []string{"uk"}}, {Derived: []string{"us"}, Programs: []string{"sha256:other"}}} {
		b := testbed(export)
		if _, err := b.authorise(spec(b)); !errors.As(err, new(*federation.Refusal)) {
			t.Errorf("%+v gave %v", export, err)
		}
	}
	b := testbed(federation.Export{Derived: []string{"us"}, Programs: []string{digest}})
	m := b.start(spec(b))
	if plan := m.run().Plan; plan.Site == "us" && plan.Moves[0].Mode != placement.Partial || !m.tasks["reduce"].Private {
		t.Errorf("the plan is %+v, and the reduce task %+v", plan, m.tasks["reduce"])
	}
	b = testbed(federation.Export{Raw: []string{"us"}})
	m = b.start(spec(b))
	if plan := m.run().Plan; plan.Site != "us" || plan.Moves[0].Mode == placement.Partial || m.tasks["reduce"].Private {
		t.Errorf("the plan is %+v, and the reduce task %+v", plan, m.tasks["reduce"])
	}
}

func TestPrivateTasksQuoteNoData(t *testing.T) {
	for _, private := range []bool{false, true} {
		b := twoSites(t)
		if !private {
			b.config.Jurisdiction = "eu"
		}
		spec := b.countBoth()
		spec.Mapper = mapreduce.ParseProgram("echo secret >&2 && exit 1") // for sh and cmd alike
		report := b.start(spec).run()
		wantState(t, report, Failed, "exit status 1")
		if _, quoted, _ := strings.Cut(report.Error, "\n"); strings.Contains(quoted, "secret") == private {
			t.Errorf("private is %v, and the error %q", private, report.Error)
		}
	}
}

func TestDigestCoversWhatDecidesTheOutput(t *testing.T) {
	programs, files := wordCount("").Job, []shipping.File{{Name: "a", SHA256: "1"}, {Name: "b"}}
	withEnv, more := programs, programs
	withEnv.Env, more.Reducers = map[string]string{"A": "1"}, new(9)
	base := Digest(programs, files)
	if base == Digest(withEnv, files) || base == Digest(programs, []shipping.File{{Name: "a", SHA256: "2"}, {Name: "b"}}) || base == Digest(programs, files[:1]) {
		t.Error("a change left the digest as it was")
	}
	if base != Digest(more, []shipping.File{files[1], files[0]}) {
		t.Error("the order of files, or the number of parts, changed the digest")
	}
}
