package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"hansa/adapters"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/internal/signin"
	"hansa/mapreduce/embedded"
)

// askAboveJob is the estimate, in dollars, from which a job or a backfill on a server asks first.
const askAboveJob = 10

// submitPatience is how long a submission outlasts a server that does not answer.
const submitPatience = 10 * time.Second

// The program's own code is part of a standalone run's memory.
const (
	ownMemory   = 64 << 20
	leastMemory = ownMemory + embedded.LeastMemory
)

func newRun(a *app) *cobra.Command {
	var flags *jobFlags
	var detach bool
	cmd := command("run [JOB.yaml]", "Run a MapReduce job", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		request, dir, err := flags.request(ctx, args)
		if err != nil {
			return a.conclude(api.Job{}, err, "")
		}
		_, err = a.run(ctx, request, how{dir: dir, local: flags.local, yes: flags.yes, memory: flags.memory, detach: detach})
		return err
	})
	cmd.Long = "Run a MapReduce job: on the server if you are signed in, and otherwise on this machine.\nFlags override the job file.\n\n" + exitCodes
	cmd.Example = `  hansa run job.yaml
  hansa run --input books --mapper builtin:words --combiner builtin:sum --reducer builtin:sum --output counts
  hansa run --input s3://logs/2027/ --mapper 'python3 map.py' --file map.py --output s3://results/first/`
	flags = addJobFlags(cmd)
	cmd.Flags().BoolVar(&detach, "detach", false, "print the job's id and leave it running")
	return a.reports(cmd)
}

func newPlan(a *app) *cobra.Command {
	var flags *jobFlags
	cmd := command("plan [JOB.yaml]", "Show where a job would run, and what that would cost", cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			request, dir, err := flags.request(ctx, args)
			if err != nil {
				return a.conclude(api.Job{}, err, "")
			}
			request.PlanOnly = true
			_, err = a.run(ctx, request, how{dir: dir, local: flags.local, memory: flags.memory})
			return err
		})
	cmd.Long = "List a job's inputs, try its programs on a sample where the data lies, and show the\nplan beside the alternatives. Nothing is gathered or written."
	flags = addJobFlags(cmd)
	return a.reports(cmd)
}

// how says how to run a job.
type how struct {
	dir                string // where a standalone job's programs run if it ships no files
	local, detach, yes bool
	memory             config.Bytes // for a standalone job
}

// run runs or plans a job, and prints how it ended.
func (a *app) run(ctx context.Context, request job.Request, h how) (api.Job, error) {
	j, err := a.start(ctx, request, h)
	if request.PlanOnly {
		return j, a.conclude(j, err, planText(j.Report)+"\nPrograms: "+j.Programs)
	} else if err == nil && h.detach {
		a.Notef("Follow it with `hansa jobs wait %s`.", j.ID)
		return j, a.show(j, j.ID)
	}
	return j, a.conclude(j, err, summary(j.Report))
}

// start runs a job where it belongs and, unless told to detach, sees it to its end.
func (a *app) start(ctx context.Context, request job.Request, h how) (_ api.Job, err error) {
	var broker api.Client
	if !h.local {
		broker, err = a.broker()
	}
	switch standalone := h.local || errors.Is(err, signin.ErrNotSignedIn); {
	case standalone && h.detach:
		return api.Job{}, &config.Error{Err: errors.New("--detach needs a server; run `hansa login URL`")}
	case standalone:
		return a.runHere(ctx, request, h)
	case err != nil:
		return api.Job{}, err
	}
	resolveData(new(config.File), &request.Spec) // or the server's refusal would name a path of its own
	request.Spec.AskAbove = askAboveFor(request.Spec, h.yes)
	j, err := a.submit(ctx, broker, request)
	if err != nil {
		return j, err
	}
	if request.PlanOnly {
		a.Notef("Planning on %s.", broker.Server)
		return a.watch(ctx, broker, j)
	}
	a.Notef("Job %s is running on %s.", j.ID, broker.Server)
	if h.detach {
		return j, nil
	}
	if j, err = a.follow(ctx, broker, j); j.Hold != api.ForApproval {
		return j, err
	}
	// It has done nothing that is worth keeping.
	refusal := fmt.Errorf("%w: it would cost about %s; add --yes or a budget to run it", errCancelled, dollars(j.Plan.CostUSD))
	if j, err = broker.Cancel(ctx, j.ID); err == nil {
		j, err = a.watch(ctx, broker, j)
	}
	return j, cmp.Or(err, refusal)
}

// askAboveFor returns when a job asks first. A budget is an answer already.
func askAboveFor(spec job.Spec, yes bool) float64 {
	if yes || spec.Budget > 0 || spec.Mirror != nil {
		return 0
	}
	return askAboveJob
}

func (a *app) upload(ctx context.Context, broker api.Client, files []shipping.File) error {
	if err := shipping.CheckUploads(files); err != nil {
		return config.Within("files", err)
	}
	for _, f := range slices.DeleteFunc(slices.Clone(files), shipping.File.InStore) {
		_, err := patiently(ctx, func(progressed func()) (struct{}, error) {
			return struct{}{}, broker.Upload(ctx, f, func(bytes int64) {
				progressed()
				a.Status("Sending " + f.Name + " " + bar(bytes, f.Size))
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) submit(ctx context.Context, broker api.Client, request job.Request) (api.Job, error) {
	if err := a.upload(ctx, broker, request.Files); err != nil {
		return api.Job{}, err
	}
	key := rand.Text() // so that a retry cannot start a second job
	return patiently(ctx, func(func()) (api.Job, error) { return broker.Submit(ctx, key, api.Submission(request)) })
}

// patiently repeats a call until submitPatience has passed with no progress.
func patiently[T any](ctx context.Context, call func(progressed func()) (T, error)) (T, error) {
	patience, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(submitPatience, cancel)
	defer timer.Stop()
	return api.Persist(patience, func(error) {}, func() (T, error) { return call(func() { timer.Reset(submitPatience) }) })
}

func (a *app) runHere(ctx context.Context, request job.Request, h how) (api.Job, error) {
	ctx, stop := untilInterrupt(ctx)
	defer stop()
	memory := max(cmp.Or(int64(h.memory), embedded.DefaultMemory()), leastMemory) - ownMemory
	debug.SetMemoryLimit(memory) // garbage counts too
	stores, err := a.openStores(true, 0)
	if err != nil {
		return api.Job{}, err
	}
	standalone := &job.Standalone{Dir: h.dir, Memory: memory, Log: a.Terminal, Cache: a.cacheDir(), Open: stores.openForRun}
	var screen sync.Mutex // progress must not draw over a question
	if !h.yes {
		standalone.Approve = func(bytes map[adapters.URL]int64) error {
			screen.Lock()
			defer screen.Unlock()
			return stores.approveRun(bytes)
		}
	}
	j := api.Job{Created: time.Now().UTC(), PlanOnly: request.PlanOnly}
	err = a.showing(func() (err error) { j.Report, err = standalone.Run(ctx, request); return err },
		func() string {
			screen.Lock()
			defer screen.Unlock()
			return localProgress(standalone.Report(), time.Since(j.Created))
		})
	j.Ended = time.Now().UTC()
	return j, err
}

// conclude prints how a job ended, and returns its failure as an error.
func (a *app) conclude(j api.Job, err error, success string) error {
	if err != nil && j.State == "" {
		j.State, j.Error = job.Failed, err.Error() // it never started
	}
	if err == nil {
		err = outcome(j)
	}
	for _, warning := range j.Warnings {
		a.Notef("warning: %s", warning)
	}
	if err != nil {
		success = ""
	}
	return errors.Join(err, a.show(j, success))
}
