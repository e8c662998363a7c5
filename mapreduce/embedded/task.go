package embedded

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/mapreduce"
	"hansa/mapreduce/internal/builtin"
	"hansa/mapreduce/sandbox"
)

const (
	// transfers is how many runs a task fetches or emits at once.
	transfers = 16

	progressEvery = 100 * time.Millisecond
	statusEvery   = 10 * time.Second
)

// A task is the state of one call to Map or Reduce.
type task struct {
	*Engine
	mapreduce.Task
	steps []*step
	shown *sandbox.Files

	inputRecords, outputRecords atomic.Int64
	unreported                  atomic.Int64 // input bytes
	reportedAt, statusAt        atomic.Pointer[time.Time]

	mu       sync.Mutex
	counters map[string]int64

	pool      chunkPool
	allSpools spoolSet
	logMu     sync.Mutex
}

// progress notes a sign of life, and passes it on now and then.
func (t *task) progress(inputBytes int64) {
	if t.Progress == nil {
		return
	}
	t.unreported.Add(inputBytes)
	if isDue(&t.reportedAt, progressEvery) {
		t.Progress(t.unreported.Swap(0))
	}
}

// status passes on what a program says it is doing, or logs it now and then.
func (t *task) status(text string) {
	if t.Status != nil {
		t.Status(text)
	} else if isDue(&t.statusAt, statusEvery) {
		t.log([]byte("status: " + text))
	}
}

// isDue is true for one caller in each interval.
func isDue(at *atomic.Pointer[time.Time], every time.Duration) bool {
	last := at.Load()
	return (last == nil || time.Since(*last) >= every) && at.CompareAndSwap(last, new(time.Now()))
}

// alive is the check that every long loop makes between blocks.
func (t *task) alive(ctx context.Context) error {
	if moved, ok := ctx.Value(watchdogKey{}).(*atomic.Bool); ok {
		moved.Store(true)
	}
	t.progress(0)
	return ctx.Err()
}

type watchdogKey struct{}

// watch returns a context that ends with the cause stalled once the step's
// time-out has passed with no call to alive.
func (s *step) watch(ctx context.Context, stalled error) (context.Context, context.CancelCauseFunc) {
	moved := new(atomic.Bool)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, watchdogKey{}, moved))
	if s.Timeout == 0 {
		return ctx, cancel
	}
	// Counting ticks, not time, forgives a machine that was asleep.
	const ticks = 8
	go func() {
		for still := 0; still < ticks; still++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(s.Timeout / ticks):
			}
			if moved.Swap(false) {
				still = -1
			}
		}
		cancel(stalled)
	}()
	return ctx, cancel
}

// watched does work that waits only for a store, under the step's time-out.
func (s *step) watched(ctx context.Context, work func(context.Context) error) error {
	stalled := fmt.Errorf("no data came for %v (mapreduce.task.timeout)", s.Timeout)
	ctx, cancel := s.watch(ctx, stalled)
	defer cancel(nil)
	err := work(ctx)
	if err != nil && errors.Is(context.Cause(ctx), stalled) {
		return fmt.Errorf("%w: %s", stalled, err.Error()) // it must not pass for a cancellation
	}
	return err
}

func (t *task) log(line []byte) {
	if t.Log != nil {
		t.logMu.Lock()
		defer t.logMu.Unlock()
		_, _ = fmt.Fprintf(t.Log, "%s\n", line) // a lost log line is no reason to fail a job
	}
}

func (t *task) result() mapreduce.Result {
	return mapreduce.Result{InputRecords: t.inputRecords.Load(), OutputRecords: t.outputRecords.Load(), Counters: t.counters}
}

func (t *task) release() {
	if rest := t.unreported.Swap(0); rest > 0 {
		t.Progress(rest)
	}
	t.allSpools.discard()
	if t.shown != nil {
		t.shown.Close()
	}
}

// share has up to limit goroutines divide n items among them, and returns what
// each made. The function next hands out the items' indices, in order.
func share[T any](ctx context.Context, limit, n int, work func(ctx context.Context, next iter.Seq[int]) (T, error)) ([]T, error) {
	var taken atomic.Int64
	next := func(yield func(int) bool) {
		for {
			if i := int(taken.Add(1)) - 1; i >= n || !yield(i) {
				return
			}
		}
	}
	outputs := make([]T, min(limit, n))
	g, ctx := errgroup.WithContext(ctx)
	for i := range outputs {
		g.Go(func() (err error) { outputs[i], err = work(ctx, next); return err })
	}
	return outputs, g.Wait()
}

func receive[T any](ctx context.Context, c <-chan T) (v T, err error) {
	select {
	case v = <-c:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	}
}

// describe turns an operator's complaint into the error that callers know.
func describe(err error) error {
	if bad, ok := errors.AsType[*builtin.BadRecord](err); ok {
		return &mapreduce.DataError{Input: "the input of builtin:" + bad.Operator, Detail: bad.Detail}
	}
	return err
}

// writerFunc and readerFunc let a closure stand as a stream.
type (
	writerFunc func([]byte) (int, error)
	readerFunc func([]byte) (int, error)
)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
func (f readerFunc) Read(p []byte) (int, error)  { return f(p) }
