package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/mapreduce"
	"hansa/mapreduce/embedded"
	"hansa/mapreduce/hadoop"
	"hansa/placement"
)

// A pretence is the embedded engine in a cluster's place. Package test has the real ones.
type pretence struct {
	mapreduce.Engine
	*memory
	given hadoop.Engine
}

func (m *memory) openCluster(_ context.Context, given hadoop.Engine) (ClusterEngine, error) {
	return pretence{embedded.New(embedded.Config{TempDir: m.root, Memory: 64 << 20}), m, given}, nil
}

func (p pretence) mark(running bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onCluster[p.given.Name] = running
}

func (p pretence) Check(ctx context.Context, task mapreduce.Task) error {
	if !p.given.Probe {
		return nil
	}
	p.mark(true)
	return p.Engine.Check(ctx, task)
}

func (p pretence) Map(ctx context.Context, task mapreduce.Task) (mapreduce.Result, error) {
	p.mark(true)
	return p.Engine.Map(ctx, task)
}

func (p pretence) Reduce(ctx context.Context, task mapreduce.Task) (mapreduce.Result, error) {
	p.mark(true)
	for _, in := range task.Inputs {
		u, err := adapters.ParseURL(in.Name)
		if want := u.Bucket == p.given.Folder.Bucket; err != nil || (p.given.InPlace(ctx, u) != nil && in.Version != "") != want {
			p.t.Errorf("that the cluster reads %s in place should be %v", in.Name, want)
		}
	}
	if task.Job.Reducer.Command == "false" {
		return mapreduce.Result{}, &hadoop.Failure{Summary: "it failed", Log: "a secret row"}
	}
	return p.Engine.Reduce(ctx, task)
}

func (p pretence) Cancel(context.Context) error {
	p.mark(false)
	return nil
}

func (m *memory) wantIdleClusters() {
	m.t.Helper()
	for name, running := range m.onCluster {
		if running {
			m.t.Errorf("%s was never stopped", name)
		}
	}
}

// lakeAndFar is a lake, and a directory that can only send its data there.
func lakeAndFar(t *testing.T) (*testbed, Spec) {
	b := newTestbed(t)
	b.add("lake", lake, 0, 1)
	b.add("far", openSite, 0, 1e6)
	b.write("lake", "in/a", "x y\n")
	b.write("far", "in/b", "y z\n")
	spec := wordCount(b.url("lake", "out"), b.url("lake", "in"), b.url("far", "in"))
	spec.Engine = "yarn"
	return b, spec
}

func TestThePlanPicksAnEngineBySizeTimeAndPrice(t *testing.T) {
	for _, c := range []struct {
		bytes      int64
		goal       placement.Goal
		perGB, fee float64
		want       string
	}{
		{1e8, placement.Time, 1, 0, "embedded"}, {1e11, placement.Time, 2, 0, "yarn"},
		{1e8, placement.Cost, 1, 0, "embedded"}, {1e11, placement.Cost, 1, 0, "yarn"},
		{1e11, placement.Cost, 2, 0, "embedded"}, {1e9, placement.Cost, 0.5, 5, "embedded"}, {1e11, placement.Cost, 0.5, 5, "yarn"},
	} {
		b := newTestbed(t)
		b.add("lake", lake, 0, 1).Engine.Prices = federation.EnginePrices{Compute: &c.perGB, Start: &c.fee}
		spec := wordCount(b.url("lake", "out"), b.url("lake", "in"))
		spec.Goal = c.goal
		sample := &Sample{Stored: 1e6, Tried: true, Mapped: Growth{1e3, 1}, Output: Growth{1e3, 1}}
		order := b.start(spec).order
		loads := order.loads()
		loads[0].replicas[0].manifests, loads[0].sample = []Piece{{Product: Product{Covers: c.bytes}}}, sample
		plan, err := placement.Solve(order.problem(loads))
		if err != nil || plan.Engine != c.want {
			t.Errorf("%+v: got %s, %v", c, plan.Engine, err)
		}
	}
}

func TestAClusterIsAGrantOfItsOwn(t *testing.T) {
	b, spec := lakeAndFar(t)
	m := b.start(spec)
	plan := m.run().Plan
	b.must(m.order.StillAllowed(&b.config, person, plan))

	b.config.Agreements[0].Allow = []string{"read", "write", "run"}
	if err := m.order.StillAllowed(&b.config, person, plan); !errors.As(err, new(*federation.Refusal)) {
		t.Errorf("a job that has lost the grant got %v", err)
	}
	if _, err := b.authorise(spec); !errors.As(err, new(*federation.Refusal)) || !strings.Contains(err.Error(), `no agreement allows you "cluster"`) {
		t.Errorf("without the grant: %v", err)
	}

	b.config.Agreements[0].Allow = []string{"read", "write", "cluster"}
	spec.Engine, spec.Site, spec.Output = "", "lake", b.url("lake", "other")
	if report := b.start(spec).run(); report.State != Succeeded || report.Plan.Engine != "yarn" {
		t.Errorf("with only that grant: %+v", report)
	}
}

func TestAJarGoesWholeToACluster(t *testing.T) {
	b, spec := lakeAndFar(t)
	spec.Engine, spec.Job = "", mapreduce.Job{Jar: &mapreduce.Jar{File: "a.jar"}}
	*b.config.Site("far").Prices.Compute, *b.config.Site("far").Prices.Egress = 0, 100
	order := b.start(spec).order
	loads := order.loads()
	for _, l := range loads {
		l.replicas[0].manifests = []Piece{{Product: Product{Covers: 1e9}}}
	}
	plan, err := placement.Solve(order.problem(loads))
	if err != nil || plan.Engine != "yarn" || plan.Moves[1].Mode == placement.Partial {
		t.Errorf("got %+v, %v", plan, err)
	}
	spec.Site = "far"
	if _, err := b.authorise(spec); err == nil || !strings.Contains(err.Error(), "a jar needs a Hadoop cluster") {
		t.Errorf("at a site without one: %v", err)
	}
}

func TestAFileThatASiteMayNotHoldStaysOffItsCluster(t *testing.T) {
	b, spec := lakeAndFar(t)
	b.config.Site("lake").Jurisdiction = "us"
	b.config.Site("lake").Stores[0].Export.Raw = []string{"eu"}
	spec.Inputs, spec.Output = spec.Inputs[:1], b.url("far", "out")
	table, err := adapters.ParseURL(b.url("far", "in/b"))
	b.must(err)
	if _, err := b.authorise(spec, shipping.File{Name: "table", URL: table}); err == nil || !strings.Contains(err.Error(), "may not hold the file") {
		t.Errorf("got %v", err)
	}
}

func TestAProgramThatCannotStartOnAClusterMovesNothing(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		b, spec := lakeAndFar(t)
		spec.Reducer = mapreduce.ParseProgram("no-such-program")
		b.config.Agreements[1].Allow = []string{"read"} // so the survey tries nothing
		m := b.start(spec)
		m.order.Sites[0].Cluster.Fresh = fresh
		report := m.run()
		wantState(t, report, Failed, "no-such-program")
		if _, ran := m.tasks["reduce"]; ran || report.BytesMoved > 0 || fresh != (len(m.onCluster) == 0) {
			t.Errorf("fresh %v: moved %d bytes, and started %v", fresh, report.BytesMoved, m.onCluster)
		}
		m.wantIdleClusters()
	}
}

func TestAClustersLogCountsAsRawData(t *testing.T) {
	for server, shown := range map[string]bool{"eu": true, "us": false} {
		b, spec := lakeAndFar(t)
		b.config.Jurisdiction, spec.Reducer = server, mapreduce.ParseProgram("false")
		m := b.start(spec)
		report := m.run()
		if wantState(t, report, Failed, "it failed"); strings.Contains(report.Error, "a secret row") != shown {
			t.Errorf("a server in %s got %q", server, report.Error)
		}
		m.wantIdleClusters()
	}
}

func TestAClusterIsChargedAtItsOwnPrices(t *testing.T) {
	b, spec := lakeAndFar(t)
	b.config.Site("lake").Engine.Prices = federation.EnginePrices{Compute: new(1e9), Start: new(100.0)}
	b.config.Agreements[1].Allow, *b.config.Site("far").Prices.Compute = []string{"read"}, 0
	report := b.start(spec).run()
	if wantState(t, report, Succeeded, ""); math.Abs(report.CostUSD-108) > 1e-6 {
		t.Errorf("8 bytes and one start cost $%v", report.CostUSD)
	}
}

func TestFewBundlesAreOnDiskAtOnce(t *testing.T) {
	b, spec := lakeAndFar(t)
	b.config.Agreements[1].Allow = []string{"read"}
	for i := range 20 {
		name := fmt.Sprint(strings.Repeat("long/", 150), i) // so that a task takes only two
		b.write("far", name, fmt.Sprintln(i))
		spec.Inputs = append(spec.Inputs, b.url("far", name))
	}
	m := b.start(spec)
	read, most := 0, 0
	m.after = func(task Task) error {
		if task.Kind != Reduce {
			return nil
		}
		a := &attempt{Task: task, Worker: Worker{
			TempDir: t.TempDir(), Progress: func(int64) {},
			Store: func(_ context.Context, p Place) (*adapters.Store, error) { return b.stores[p.Site], nil },
		}}
		listings, err := a.readBatches(t.Context())
		b.must(err)
		return a.withInputs(t.Context(), listings, func(inputs []mapreduce.Input) error {
			for _, in := range slices.Concat(inputs, inputs) {
				body, err := in.Open(t.Context(), 0)
				b.must(err)
				n, err := io.Copy(io.Discard, body)
				held, _ := os.ReadDir(a.TempDir)
				if b.must(err, body.Close()); n == in.Size {
					read, most = read+1, max(most, len(held))
				}
			}
			return nil
		})
	}
	if wantState(t, m.run(), Succeeded, ""); read != 2*22 || most != idleBundles+1 {
		t.Errorf("read %d inputs, with up to %d bundles on disk", read, most)
	}
}
