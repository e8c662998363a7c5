package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"hansa/adapters"
	"hansa/federation/shipping"
	"hansa/mapreduce"
	"hansa/mapreduce/hadoop"
)

// How many objects a task has under way at once.
const (
	smallTransfers = 32
	largeTransfers = 4
)

// A Worker is what one attempt at a task is given by whoever runs it.
type Worker struct {
	Engine mapreduce.Engine
	// OpenCluster adds the site's cluster to an engine that has the task's own settings.
	OpenCluster func(ctx context.Context, engine hadoop.Engine) (ClusterEngine, error)
	TempDir     string
	Mover       *adapters.Mover // the default keeps no journal
	Cache       shipping.Cache  // keeps a task's Files
	// Dir is where programs run, and Shipped the job's files there, unless the task has Files.
	Dir     string
	Shipped []string
	// Uploaded reads one of the task's Files that is not in a store.
	Uploaded func(ctx context.Context, f shipping.File) io.ReadCloser

	// Store returns the store that holds a place. The Worker does not close it.
	Store func(ctx context.Context, p Place) (*adapters.Store, error)
	// Confirm fails if the attempt has lost its task. It is asked just before
	// each change to the output that would be wrong if it came late.
	Confirm func(ctx context.Context) error
	// Afford, if set, is asked before bytes cross between sites. It fails if a budget or a quota has no
	// room for them, and reports whether there is any limit to ask about.
	Afford func(ctx context.Context, n Need) (limited bool, err error)
	// Progress gets bytes done towards the task's Size, or 0 for any other sign
	// of life. Calls overlap.
	Progress func(bytes int64)
	// Expect, if set, gets the Size of a task that did not know it beforehand.
	Expect func(bytes int64)
	Log    io.Writer
}

// Do makes one attempt at a task. Its errors are all a *Failure, and come with the Traffic so far.
func (w Worker) Do(ctx context.Context, t Task, number int) (Result, error) {
	w.Mover = cmp.Or(w.Mover, &adapters.Mover{TempDir: w.TempDir})
	a := &attempt{Worker: w, Task: t, result: Result{
		Attempt: number, Traffic: Traffic{map[string]int64{}, map[string]int64{}}, SendSpeed: map[string]float64{}, ReceiveSpeed: map[string]float64{},
	}}
	began := time.Now()
	do, ok := map[Kind]func(context.Context) error{
		Check: a.check, Pin: a.pin, Prepare: a.prepare, Survey: a.survey, Pack: a.pack, Copy: a.copy, Map: a.compute, Reduce: a.compute,
		Withdraw: a.withdraw, Claim: a.claim, Publish: a.publish, Seal: a.seal, Retract: a.retract, Stop: a.stop, Clean: a.clean,
		Compare: a.mirror, Mirror: a.mirror,
	}[t.Kind]
	if !ok {
		return Result{}, &Failure{Message: fmt.Sprintf("this agent does not know tasks of kind %q; upgrade it", t.Kind)}
	}
	if err := a.withFiles(ctx, func(ctx context.Context) error { return a.withCluster(ctx, do) }); err != nil {
		failure := a.explain(err)
		a.mu.Lock()
		defer a.mu.Unlock()
		return Result{Traffic: Traffic{maps.Clone(a.result.Sent), maps.Clone(a.result.Received)}}, failure
	}
	a.result.Seconds = time.Since(began).Seconds()
	if t.Private {
		a.result.Counters = nil // a program chooses their names
	}
	return a.result, nil
}

// Discard removes what an attempt that will not win has written.
func (w Worker) Discard(ctx context.Context, t Task, number int) error {
	if t.Scratch.Site == "" {
		return nil
	}
	folder := t.Folder(number)
	store, err := w.Store(ctx, folder)
	if err != nil {
		return err
	}
	return store.DeleteAll(ctx, folder.URL.Key)
}

type attempt struct {
	Worker
	Task
	cancel func(context.Context) error // the cluster's work

	room room

	mu     sync.Mutex
	result Result
}

// explain words an error for the job's owner, and judges whether to try again.
func (a *attempt) explain(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	withheld := ""
	if a.Private {
		withheld = " (the details may quote data that must stay at site " + a.Site + "; its agent's log has them)"
	}
	if e, ok := errors.AsType[*mapreduce.ProgramError](err); ok {
		if a.Private {
			e.Stderr = ""
		}
		return &Failure{Message: e.Error() + withheld + "\nfix the " + e.Role + " and run the job again"}
	}
	if e, ok := errors.AsType[*mapreduce.DataError](err); ok {
		if a.Private {
			fmt.Fprintln(a.Log, e)
			e.Detail = ""
		}
		return &Failure{Message: e.Error() + withheld}
	}
	if e, ok := errors.AsType[*hadoop.Failure](err); ok {
		if a.Private {
			fmt.Fprintln(a.Log, e)
			e.Log = ""
		}
		return &Failure{Message: e.Error() + withheld}
	}
	if errors.Is(err, adapters.ErrChanged) {
		return &Failure{Message: err.Error() + "; run the job again once the input is at rest"}
	}
	return &Failure{Message: err.Error(), Retry: mayPass(err)}
}

// mayPass reports whether another attempt could do better.
func mayPass(err error) bool {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Retry
	}
	final := []error{adapters.ErrChanged, adapters.ErrDenied, adapters.ErrInvalid, adapters.ErrNotFound, shipping.ErrBad}
	return !slices.ContainsFunc(final, func(kind error) bool { return errors.Is(err, kind) }) &&
		!errors.As(err, new(*mapreduce.ProgramError)) && !errors.As(err, new(*mapreduce.DataError)) && !errors.As(err, new(*hadoop.Failure))
}

func failf(format string, args ...any) error { return &Failure{Message: fmt.Sprintf(format, args...)} }

func (a *attempt) clean(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	return store.DeleteAll(ctx, a.Output.URL.Key)
}
