package job

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"hansa/adapters"
	"hansa/adapters/clouds"
	"hansa/adapters/hdfs"
	"hansa/adapters/local"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/mapreduce"
	"hansa/mapreduce/clusters"
	"hansa/mapreduce/embedded"
	"hansa/mapreduce/yarn"
)

var person = federation.Person{Name: "analyst", Groups: []string{"analysts"}}

// A testbed is some sites whose stores are folders, whatever cloud they claim.
type testbed struct {
	t      *testing.T
	root   string
	config federation.Config
	agents map[string]Agent
	stores map[string]*adapters.Store
}

func newTestbed(t *testing.T) *testbed {
	return &testbed{t: t, root: t.TempDir(), agents: map[string]Agent{}, stores: map[string]*adapters.Store{}}
}

func (b *testbed) must(errs ...error) {
	b.t.Helper()
	if err := errors.Join(errs...); err != nil {
		b.t.Fatal(err)
	}
}

// The kinds of site.
const (
	openSite   = iota // a directory that others can reach
	closedSite        // a directory whose agent only dials out
	storeOnly         // a cloud with no agent
	lake              // Hadoop, with an agent and a cluster
)

// add returns the new site, which is valid until the next is added.
func (b *testbed) add(name string, kind int, egress, compute float64) *federation.Site {
	site := federation.Site{
		Name: name, Jurisdiction: "eu", Config: clouds.Config{Cloud: federation.Directory},
		Prices: federation.Prices{Egress: &egress, Compute: &compute},
	}
	agreement := federation.Agreement{Site: name, Who: federation.Who{Group: "analysts"}, Allow: []string{"read", "write", "run"}}
	switch b.agents[name] = (Agent{Programs: true}); kind {
	case openSite:
		site.Address = "https://" + name + ".example"
	case storeOnly:
		site.Config, agreement.Role = clouds.Config{Cloud: federation.AWS, Region: "eu-west-1"}, "arn:role"
		delete(b.agents, name)
	case lake:
		site.Config = clouds.Config{Cloud: federation.Hadoop, Hadoop: &hdfs.Config{NameServices: map[string][]string{name: {"https://nn.example"}}}}
		site.Scratch, agreement.Allow = adapters.URL{Scheme: "hdfs", Bucket: name, Key: "scratch/"}, append(agreement.Allow, "cluster")
		site.Engine = &federation.Engine{
			Config: clusters.Config{Type: clusters.YARN, YARN: &yarn.Config{ResourceManagers: []string{"https://rm.example"}}},
			Prices: federation.EnginePrices{Compute: new(compute)},
		}
	}
	site.Stores = []federation.Store{{URL: adapters.URL{Scheme: site.Scheme(), Bucket: name, Key: "data/"}}}
	b.config.Sites, b.config.Agreements = append(b.config.Sites, site), append(b.config.Agreements, agreement)
	store, err := local.Open(filepath.Join(b.root, name))
	b.must(err)
	b.stores[name] = store
	return b.config.Site(name)
}

func (b *testbed) url(site, name string) string {
	return b.config.Site(site).Stores[0].URL.Join(name).String()
}

func (b *testbed) path(site, name string) string { return filepath.Join(b.root, site, "data", name) }

func (b *testbed) write(site, name, text string) {
	b.must(os.MkdirAll(filepath.Dir(b.path(site, name)), 0o755), os.WriteFile(b.path(site, name), []byte(text), 0o644))
}

// output returns the files in the folder "out" of a site's store, as "name=text" in order.
func (b *testbed) output(site string) []string {
	entries, _ := os.ReadDir(b.path(site, "out"))
	var files []string
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(b.path(site, "out"), entry.Name()))
		b.must(err)
		files = append(files, entry.Name()+"="+string(text))
	}
	return files
}

func (b *testbed) wantCleanScratch() {
	b.t.Helper()
	left, err := fs.Glob(os.DirFS(b.root), "*/scratch/*")
	if err != nil || len(left) > 0 {
		b.t.Errorf("scratch holds %v, %v", left, err)
	}
}

func wordCount(output string, inputs ...string) Spec {
	sum := mapreduce.ParseProgram("builtin:sum")
	return Spec{Inputs: inputs, Output: output, Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words"), Combiner: sum, Reducer: sum}}
}

func (b *testbed) authorise(spec Spec, files ...shipping.File) (*Order, error) {
	if b.config.Organisation == "" {
		b.must(b.config.Prepare())
	}
	return Authorise(&b.config, b.agents, person, Request{Spec: spec, Files: files})
}

func (b *testbed) start(spec Spec) *memory {
	b.t.Helper()
	order, err := b.authorise(spec)
	b.must(err)
	return b.resume(order)
}

func (b *testbed) resume(order *Order) *memory {
	return &memory{testbed: b, order: order, results: map[string]Result{}, tasks: map[string]Task{}, attempts: map[string]int{}, onCluster: map[string]bool{}}
}

var errCrash = errors.New("the broker crashed")

// memory is a Dispatcher and Journal that remembers, and that holds each task to
// the access that a broker would give it.
type memory struct {
	*testbed
	order *Order
	// after is called once an attempt's work is done. An error loses its result.
	after func(Task) error
	// before may end a task in the broker's stead, and edit may change what an agent reports.
	before func(Task) *Failure
	edit   func(Task, *Result)

	mu        sync.Mutex
	tasks     map[string]Task
	attempts  map[string]int
	results   map[string]Result
	failures  sync.Map // by task
	report    Report
	verdict   *Verdict
	onCluster map[string]bool // work, by name, and whether it has yet to be cancelled
}

func (m *memory) run() Report {
	m.t.Helper()
	for {
		report, err := Run(m.t.Context(), m.order, m.report.Plan, m, m)
		if !errors.Is(err, errCrash) {
			m.must(err)
			return report
		}
	}
}

func (m *memory) Do(ctx context.Context, t Task) (Result, error) {
	m.mu.Lock()
	result, done := m.results[t.Name]
	stopped := m.verdict != nil && !t.Kind.Closing()
	if earlier, ok := m.tasks[t.Name]; ok && !reflect.DeepEqual(earlier, t) {
		m.t.Errorf("resuming changed the task\n%+v to\n%+v", earlier, t)
	}
	m.tasks[t.Name] = t
	m.attempts[t.Name]++
	attempt := m.attempts[t.Name]
	m.mu.Unlock()
	if done {
		return result, nil
	}
	if m.before != nil && !stopped {
		if f := m.before(t); f != nil {
			m.failures.Store(t.Name, f)
		}
	}
	if f, failed := m.failures.Load(t.Name); failed {
		return result, f.(*Failure)
	} else if stopped {
		return result, failf("stopped")
	}
	result, err := m.attempt(context.WithoutCancel(ctx), t, attempt)
	if err == nil && m.edit != nil {
		m.edit(t, &result)
	}
	if err == nil && m.after != nil {
		err = m.after(t)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.results[t.Name] = result
	}
	return result, err
}

func (m *memory) attempt(ctx context.Context, t Task, number int) (Result, error) {
	return Worker{
		Engine: embedded.New(embedded.Config{TempDir: m.root, Memory: 64 << 20}), TempDir: m.root, Log: io.Discard,
		Cache:   shipping.Cache{Dir: filepath.Join(m.root, "cache", t.Site)},
		Confirm: context.Context.Err, Progress: func(int64) {}, OpenCluster: m.openCluster,
		Store: func(_ context.Context, p Place) (*adapters.Store, error) {
			granted := slices.ContainsFunc(t.AccessTo(p, number), func(a adapters.Access) bool { return a.URL.Contains(p.URL) })
			if !granted || !m.order.reaches(t.Site, p.Site) {
				m.t.Errorf("%s at %s may not use %s", t.Name, t.Site, p.URL)
			}
			return m.stores[p.Site], nil
		},
	}.Do(ctx, t, number)
}

func (m *memory) Note(_ context.Context, report Report) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report = report
	return nil
}

func (m *memory) Decide(_ context.Context, verdict Verdict) (Verdict, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.verdict == nil {
		m.verdict = &verdict
	}
	return *m.verdict, nil
}

func wantState(t *testing.T, r Report, state State, says string) {
	t.Helper()
	if r.State != state || !strings.Contains(r.Error, says) || len(r.Warnings) > 0 {
		t.Errorf("want %s with %q, got %s with %q %q", state, says, r.State, r.Error, r.Warnings)
	}
}
