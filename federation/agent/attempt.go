package agent

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"hansa/adapters"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/network"
	"hansa/internal/wait"
)

// lastCalls is how long an agent that is stopping tries to reach the broker or a store.
const lastCalls = 5 * time.Second

var errLost = errors.New("the lease is lost")

type attempt struct {
	*Agent
	api.Assignment
	abort  context.CancelCauseFunc
	log    tail
	stores stores
	http   *http.Client // for stores

	bytes, size, activity atomic.Int64
	status                atomic.Value // a string, once the task's cluster has given one
}

// attempt does one task, and tells the broker how it went.
func (a *Agent) attempt(ctx context.Context, assignment api.Assignment) {
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := &attempt{Agent: a, Assignment: assignment, abort: abort}
	defer t.stores.close()
	log := a.Log.With("job", t.Lease.Job, "task", t.Lease.Task, "attempt", t.Lease.Attempt)

	// The lease is renewed until the outcome is in, however long stopping takes.
	reporting, done := context.WithCancel(context.WithoutCancel(ctx))
	var heart sync.WaitGroup
	defer heart.Wait()
	defer done()
	heart.Go(func() { t.keepAlive(reporting) })

	worker := job.Worker{Engine: a.engine, Store: t.store, Confirm: t.confirm, Afford: t.afford, Progress: t.progress, Expect: t.size.Store, Log: &t.log}
	// Any other task's next attempt writes under another name, and so has no use for old parts.
	if t.http = a.HTTP; t.Task.Mirror != nil {
		t.http = network.Throttle(a.HTTP, t.Task.Mirror.BytesPerSecond)
		worker.Mover = &adapters.Mover{TempDir: a.workDir(), Journal: filepath.Join(a.State, "uploads")}
	}
	worker.Cache, worker.Uploaded, worker.OpenCluster = a.cache(), t.uploaded, t.openCluster
	result, err := t.do(work, worker)
	outcome := api.Outcome{Lease: t.Lease, Log: t.lastLog()}
	if err == nil {
		outcome.Result = &result
	} else if outcome.Bytes, outcome.Traffic = t.bytes.Load(), &result.Traffic; work.Err() == nil {
		if !errors.As(err, &outcome.Failure) {
			outcome.Failure = &job.Failure{Message: err.Error(), Retry: true}
		}
		log.Warn("a task failed", "error", err)
	}

	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastCalls, done) })()
	_, err = api.Persist(reporting, func(error) {}, func() (struct{}, error) { return a.broker.Finish(reporting, outcome) })
	switch {
	case api.Status(err) == http.StatusConflict:
		// Its job may have been cleaned up already, so nobody else will.
		log.Warn("lost a task to another attempt", "cleaning", worker.Discard(reporting, t.Task, t.Lease.Attempt))
	case err != nil:
		log.Warn("cannot report a task's end", "error", err)
	case outcome.Result != nil:
		if log.Info("finished a task"); t.Task.Kind == job.Clean {
			done()
			t.sweepBeside(ctx)
		}
	}
}

func (t *attempt) do(ctx context.Context, w job.Worker) (_ job.Result, err error) {
	if err := t.allow(&t.Task, t.Lease.Attempt); err != nil {
		return job.Result{}, &job.Failure{Message: err.Error()}
	}
	if w.TempDir, err = os.MkdirTemp(t.workDir(), "task"); err != nil {
		return job.Result{}, err
	}
	defer func() { _ = os.RemoveAll(w.TempDir) }()
	return w.Do(ctx, t.Task, t.Lease.Attempt)
}

func (t *attempt) progress(bytes int64) {
	t.bytes.Add(bytes)
	t.activity.Add(1)
}

// ask calls the broker, waiting out an outage. Such a wait is not a stall.
func ask[T any](ctx context.Context, t *attempt, call func() (T, error)) (T, error) {
	reply, err := api.Persist(ctx, func(error) { t.progress(0) }, call)
	if api.Status(err) == http.StatusConflict {
		t.abort(errLost)
	}
	return reply, err
}

func (t *attempt) keepAlive(ctx context.Context) {
	wait.Every(ctx, max(time.Duration(t.BeatMillis), 10)*time.Millisecond, func() {
		// A beat that hangs must not hold up the next.
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		_, _ = t.beat(ctx)
	})
}

func (t *attempt) beat(ctx context.Context) (api.Pulse, error) {
	beat := api.Beat{Lease: t.Lease, Bytes: t.bytes.Load(), Size: t.size.Load(), Activity: t.activity.Load()}
	beat.Status, _ = t.status.Load().(string)
	if !t.Task.Private {
		beat.Log = t.log.ifChanged()
	}
	pulse, err := t.broker.Beat(ctx, beat)
	if api.IsRefusal(err) {
		t.abort(errLost)
	} else if pulse.Stop {
		t.abort(job.ErrStopped)
	}
	return pulse, err
}

func (t *attempt) confirm(ctx context.Context) error {
	pulse, err := ask(ctx, t, func() (api.Pulse, error) { return t.beat(ctx) })
	if pulse.Stop {
		return job.ErrStopped
	}
	return err
}

func (t *attempt) afford(ctx context.Context, n job.Need) (limited bool, err error) {
	room, err := ask(ctx, t, func() (api.Room, error) { return t.broker.Room(ctx, api.RoomRequest{Lease: t.Lease, Need: n}) })
	if api.Status(err) == http.StatusForbidden {
		err = &job.Failure{Message: err.Error(), Cause: job.OverQuota}
	}
	return room.Limited, err
}
