package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/federation/job"
)

// refresh is how often progress is drawn.
const refresh = 250 * time.Millisecond

// watch shows a job's progress until it ends, through any outage of the server.
// It shows the plan too, if that is made while it watches. It also returns if the job is held.
func (a *app) watch(ctx context.Context, broker api.Client, j api.Job) (api.Job, error) {
	for j.State == job.Running {
		next, err := api.Persist(ctx,
			func(err error) { a.Status(fmt.Sprintf("Waiting for the server, which keeps the job: %v", err)) },
			func() (api.Job, error) { return broker.Job(ctx, j.ID, refresh) })
		if err != nil {
			return j, err
		}
		if j.Plan == nil && next.Plan != nil && !next.PlanOnly {
			a.Notef("\n%s\n", planText(next.Report))
		}
		for _, revision := range next.Revisions[min(len(j.Revisions), len(next.Revisions)):] {
			a.Notef("%s", revisionText(revision))
		}
		if j = next; j.Hold != "" {
			break
		} else if j.State == job.Running {
			a.Status(progress(j))
		}
	}
	return j, nil
}

// follow is watch, with a choice at Ctrl-C, and when the job is held.
func (a *app) follow(ctx context.Context, broker api.Client, j api.Job) (api.Job, error) {
	for {
		watching, stop := untilInterrupt(ctx)
		var err error
		j, err = a.watch(watching, broker, j)
		interrupted := watching.Err() != nil
		stop()
		if err == nil && j.Hold != "" {
			if j, err = a.askToResume(ctx, broker, j); err == nil {
				continue
			}
			interrupted = false
		}
		if err == nil || !interrupted {
			return j, err
		}
		switch a.askWhatNow() {
		case 'c':
			if _, err := broker.Cancel(ctx, j.ID); err != nil {
				a.Notef("Cannot cancel: %v", err)
			}
		case 'd':
			return j, fmt.Errorf("%w; job %s runs on. Follow it with `hansa jobs wait %[2]s`, or stop it with `hansa jobs cancel %[2]s`", errInterrupted, j.ID)
		}
	}
}

// askToResume lets a job that is held go on, if there is someone to agree.
func (a *app) askToResume(ctx context.Context, broker api.Client, j api.Job) (api.Job, error) {
	question := "The job would cost about " + dollars(j.Plan.CostUSD)
	if j.Hold == api.ForBudget {
		question = fmt.Sprintf("The job has passed its budget of %s; it can go on to twice what it has cost", dollars(j.CeilingUSD))
	}
	if !a.Interactive() || a.confirm(question) != nil {
		return j, fmt.Errorf("job %s is paused: %s", j.ID, j.Paused)
	}
	return broker.Resume(ctx, j.ID, api.Resumption{})
}

// askWhatNow returns d, c or w. With nobody to ask it detaches, which loses nothing.
func (a *app) askWhatNow() byte {
	for a.Interactive() {
		answer, err := a.Ask("\nDetach and leave the job running, cancel it, or keep watching? [D/c/w] ")
		if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil || answer == "" {
			break
		}
		if strings.IndexByte("dcw", answer[0]) >= 0 {
			return answer[0]
		}
	}
	return 'd'
}

// outcome returns the error of a job that did not succeed.
func outcome(j api.Job) error {
	switch {
	case j.State == job.Failed:
		return errors.New(j.Error)
	case j.State == job.Cancelled && j.Error != "":
		return fmt.Errorf("%w: %s", errCancelled, j.Error)
	case j.State == job.Cancelled:
		return errCancelled
	}
	return nil
}
