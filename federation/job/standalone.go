package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"hansa/adapters"
	"hansa/adapters/local"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/mapreduce/embedded"
	"hansa/placement"
)

// LocalSite is the one site of a standalone job.
const LocalSite = "local"

// ownFolder starts the names of a standalone job's folders. They are hidden, in
// case an input holds them.
const ownFolder = ".hansa-"

// Standalone runs a job on this machine, as the person and with no server.
type Standalone struct {
	Dir    string    // where programs run if the job ships no files
	Cache  string    // a folder for unpacked archives, or none
	Memory int64     // for the engine, which has a default
	Log    io.Writer // gets their standard error
	// Open returns the store of a URL that is not a file's.
	Open func(ctx context.Context, u adapters.URL) (*adapters.Store, error)
	// Approve, if set, is told how many bytes each store holds of the input before any is read, and may stop the job.
	Approve func(bytes map[adapters.URL]int64) error

	worker  Worker
	mu      sync.Mutex
	report  Report
	verdict *Verdict
	stores  map[adapters.URL]*adapters.Store
	work    context.Context // ends with the verdict
	stop    context.CancelFunc
	mapped  atomic.Int64
	listed  map[adapters.URL]int64 // by the root of its store
	approve func() error
}

// Run runs the job to its end. If ctx ends first, the job is cancelled and
// cleans up after itself. A mistake in the request is a *config.Error.
func (s *Standalone) Run(ctx context.Context, r Request) (Report, error) {
	order, err := standaloneOrder(r)
	if err != nil {
		return Report{}, err
	}
	dir, err := os.MkdirTemp("", ownFolder)
	if err != nil {
		return Report{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	scratch := filepath.Join(dir, "scratch")
	if !r.PlanOnly && order.Output.isOwnFile() {
		if scratch, err = folderBeside(order.Output.URL.Path()); err != nil {
			return Report{}, err
		}
		defer func() { _ = os.RemoveAll(scratch) }()
	}
	url, err := adapters.ParseURL(scratch)
	if err != nil {
		return Report{}, err
	}
	order.Sites[0].Scratch = Place{Site: LocalSite, URL: url.Folder()}
	s.listed, s.approve = map[adapters.URL]int64{}, sync.OnceValue(func() error { return s.Approve(s.listed) })
	s.stores = map[adapters.URL]*adapters.Store{}
	defer func() {
		for _, store := range s.stores {
			_ = store.Close()
		}
	}()
	if err := s.openStores(ctx, order, r.Files); err != nil {
		return Report{}, err
	}
	s.worker = Worker{Engine: embedded.New(embedded.Config{TempDir: dir, Memory: s.Memory}), TempDir: dir, Dir: s.Dir, Log: s.Log}
	if len(r.Files) > 0 {
		release, err := s.ship(ctx, filepath.Join(dir, "files"), r.Files)
		if err != nil {
			return Report{}, err
		}
		defer release()
	}
	whole := context.WithoutCancel(ctx)
	s.work, s.stop = context.WithCancel(whole)
	defer s.stop()
	defer context.AfterFunc(ctx, func() { _, _ = s.Decide(whole, Verdict{State: Cancelled}) })()
	return Run(whole, order, nil, s, s)
}

// folderBeside makes a folder on the same disk as an output that does not exist yet.
func folderBeside(output string) (string, error) {
	for dir := filepath.Dir(filepath.Clean(output)); ; dir = filepath.Dir(dir) {
		made, err := os.MkdirTemp(dir, ownFolder)
		if cause, ok := errors.AsType[*os.PathError](err); !ok {
			return made, err
		} else if !errors.Is(err, os.ErrNotExist) || dir == filepath.Dir(dir) {
			return "", fmt.Errorf("cannot write the output in %s: %w; choose another", dir, cause.Err)
		}
	}
}

func standaloneOrder(r Request) (*Order, error) {
	o, inputs, output, err := r.begin()
	if err != nil {
		return nil, err
	}
	if o.Spec.Site != "" && o.Spec.Site != LocalSite {
		return nil, config.Errorf("site", "a standalone run has no site %s; run `hansa login URL`", o.Spec.Site)
	}
	if o.Spec.Engine != "" && o.Spec.Engine != placement.Embedded {
		return nil, config.Errorf("engine", "a standalone run has no %s engine; run `hansa login URL`", o.Spec.Engine)
	}
	if len(o.Spec.Replicas) > 0 {
		o.Warnings = []string{"a standalone run reads the inputs, and not their replicas"}
	}
	free := new(float64)
	o.Sites = []Site{{
		Name: LocalSite, Run: true, Reaches: []string{LocalSite},
		Prices: federation.Prices{Egress: free, Compute: free},
	}}
	o.Output, o.Checker = Place{Site: LocalSite, URL: output}, LocalSite
	for _, u := range inputs {
		i := slices.IndexFunc(o.Sources, func(s Source) bool { return rootOf(s.Inputs[0].URL) == rootOf(u) })
		if i < 0 {
			i, o.Sources = len(o.Sources), append(o.Sources, Source{Surveyor: LocalSite})
		}
		folder, pattern := u.CutPattern()
		o.Sources[i].Inputs = append(o.Sources[i].Inputs, Place{Site: LocalSite, URL: folder, Pattern: pattern})
	}
	return o, nil
}

// ship puts the job's files in dir. Only archives are worth keeping for the next
// run, and only where a link needs no privilege.
func (s *Standalone) ship(ctx context.Context, dir string, files []shipping.File) (release func(), err error) {
	s.worker.Dir = dir
	s.worker.Shipped, release, err = shipAll(dir, files, func(f shipping.File) (io.Closer, error) {
		open := func() (io.ReadCloser, string, error) {
			content, err := f.Open()
			return content, "", err
		}
		if f.InStore() {
			store := s.stores[rootOf(f.URL)]
			o, err := store.Stat(ctx, f.URL.Key)
			if err != nil {
				return nil, err
			}
			f.Version = o.Version // an archive's name in the cache
			open = func() (io.ReadCloser, string, error) {
				content, err := store.Open(ctx, o, 0)
				return content, o.Encoding, err
			}
		}
		if f.Format == "" || s.Cache == "" || runtime.GOOS == "windows" || os.MkdirAll(s.Cache, 0o700) != nil {
			return io.NopCloser(nil), f.Write(dir, open)
		}
		return shipping.Cache{Dir: s.Cache, Size: shipping.DefaultCacheSize}.Link(ctx, dir, f, open)
	})
	return release, err
}

// Report returns the job's progress. It may be called while Run runs.
func (s *Standalone) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := s.report
	report.BytesRead = min(s.mapped.Load(), report.BytesInput)
	return report
}

// Do implements Dispatcher.
func (s *Standalone) Do(ctx context.Context, t Task) (Result, error) {
	w := s.worker
	w.Store, w.Confirm = s.store, context.Context.Err
	w.Progress = func(bytes int64) {
		if t.Kind.Computes() {
			s.mapped.Add(bytes)
		}
	}
	if !t.Kind.Closing() {
		ctx = s.work
	}
	if t.Kind.Computes() && s.Approve != nil && s.approve() != nil {
		return Result{}, failf("%v", s.approve())
	}
	result, err := w.Do(ctx, t, 1)
	if t.Kind == Survey {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, manifest := range result.Products {
			s.listed[rootOf(t.Source)] += manifest.Covers
		}
	}
	return result, err
}

// openStores opens every store that the job names, so that a missing credential stops it before it starts.
func (s *Standalone) openStores(ctx context.Context, o *Order, files []shipping.File) (err error) {
	urls := []adapters.URL{o.Output.URL, o.Sites[0].Scratch.URL}
	for _, source := range o.Sources {
		urls = append(urls, source.Inputs[0].URL)
	}
	for _, f := range files {
		if f.InStore() {
			urls = append(urls, f.URL)
		}
	}
	for _, u := range urls {
		var store *adapters.Store
		switch {
		case s.stores[rootOf(u)] != nil:
			continue
		case u.Scheme == "file":
			store, err = local.Open(rootOf(u).Path())
		default:
			store, err = s.Open(ctx, u)
		}
		if err != nil {
			return err
		}
		s.stores[rootOf(u)] = store
	}
	return nil
}

func rootOf(u adapters.URL) adapters.URL { return adapters.URL{Scheme: u.Scheme, Bucket: u.Bucket} }

func (s *Standalone) store(_ context.Context, p Place) (*adapters.Store, error) {
	return s.stores[rootOf(p.URL)], nil
}

// Note implements Journal.
func (s *Standalone) Note(_ context.Context, report Report) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report = report
	return nil
}

// Decide implements Journal.
func (s *Standalone) Decide(_ context.Context, verdict Verdict) (Verdict, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.verdict == nil {
		s.verdict = &verdict
		s.stop()
	}
	return *s.verdict, nil
}
