// Package agent does a site's share of jobs. It dials out to the broker for tasks,
// and gets for each only credentials that are cut down to it.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"hansa/adapters"
	"hansa/adapters/local"
	"hansa/adapters/site"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/internal/signin"
	"hansa/internal/wait"
	"hansa/mapreduce"
	"hansa/mapreduce/embedded"
	"hansa/mapreduce/sandbox"
)

// Options are what an Agent is built from.
type Options struct {
	Settings // after Prepare
	Server   string
	State    string   // a folder of the agent's own
	Secrets  []string // more paths that no job may see
	HTTP     *http.Client
	Log      *slog.Logger
}

// An Agent works for one site.
type Agent struct {
	Options
	lock     *flock.Flock
	own      *adapters.Store // its directories
	engine   mapreduce.Engine
	programs bool

	identity identity
	broker   api.Client
	verifier atomic.Pointer[signin.Verifier]
	sweeping sync.Mutex // held during a sweep that follows a task, and the rest after it
}

// New opens the agent's state, and removes what an earlier run left half done.
func New(ctx context.Context, o Options) (a *Agent, err error) {
	if err := os.MkdirAll(o.State, 0o700); err != nil {
		return nil, err
	}
	a = &Agent{Options: o, lock: flock.New(filepath.Join(o.State, "lock"))}
	if locked, err := a.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another agent is using %s; give each its own `state`", o.State)
	}
	if err := a.open(ctx); err != nil {
		return nil, errors.Join(err, a.lock.Close())
	}
	return a, nil
}

func (a *Agent) workDir() string { return filepath.Join(a.State, "work") }

func (a *Agent) open(ctx context.Context) (err error) {
	directories := map[string]string{federation.ScratchDirectory: filepath.Join(a.State, "scratch")}
	maps.Copy(directories, a.Directories)
	secrets := append([]string{a.State}, a.Secrets...)
	if err := errors.Join(
		os.RemoveAll(a.workDir()), os.MkdirAll(a.workDir(), 0o700), os.MkdirAll(directories[federation.ScratchDirectory], 0o700),
		checkApart(directories, secrets), a.loadIdentity(),
	); err != nil {
		return err
	}
	engine := embedded.Config{TempDir: a.workDir(), CPUs: a.CPUs, Memory: int64(a.Memory)}
	if a.Programs == sandboxed {
		hide := slices.AppendSeq(secrets, maps.Values(directories))
		if engine.Sandbox, err = sandbox.New(ctx, sandbox.Options{Hide: hide, Expose: a.Expose, Memory: int64(a.Memory)}); err != nil {
			a.Log.Warn("no sandbox, so this site runs only built-in operators", "why", err)
		}
	}
	a.programs = engine.Sandbox != nil
	engine.BuiltinsOnly = !a.programs
	a.engine = embedded.New(engine)
	a.own, err = local.OpenDeclared(directories, federation.ScratchDirectory)
	return err
}

// Close releases the agent's state, once Run has returned.
func (a *Agent) Close() error { return errors.Join(a.own.Close(), a.lock.Close()) }

// Handler serves the site's directories to other sites' agents.
func (a *Agent) Handler() http.Handler { return site.Handler(a.own, a.scopes) }

// scopes checks a token for this site, as any relying party would.
func (a *Agent) scopes(ctx context.Context, token string) ([]string, error) {
	claims, err := a.verifier.Load().Verify(ctx, token)
	if err != nil && !errors.Is(err, signin.ErrUnavailable) {
		err = adapters.Errorf(adapters.ErrDenied, "the site does not accept the token: %w", err)
	}
	return claims.Scopes, err
}

// Run does tasks until ctx ends, and then hands back those it has. It outlasts an
// outage of the server, and fails only if the server refuses the agent.
func (a *Agent) Run(ctx context.Context) error {
	if a.identity.ID == "" {
		return ErrNotEnrolled
	}
	var attempts sync.WaitGroup
	defer attempts.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	attempts.Go(func() { a.keepScratchClean(ctx) })
	for slots := make(chan struct{}, a.Tasks); ; {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		var warn sync.Once
		offer, err := api.Persist(ctx, func(err error) {
			warn.Do(func() { a.Log.Warn("cannot reach the broker; will keep trying", "error", err) })
		}, func() (api.Offer, error) { return a.broker.Poll(ctx, api.Poll{Programs: a.programs, Slots: a.Tasks}) })
		if status := api.Status(err); status == http.StatusNotFound || status == http.StatusTooManyRequests {
			// These come from something in between, such as a load balancer that is being set up.
			a.Log.Warn("cannot reach the broker; will keep trying", "error", err)
			wait.Sleep(ctx, 5*time.Second)
		} else if err != nil && ctx.Err() == nil {
			return err
		}
		attempts.Go(func() {
			defer func() { <-slots }()
			if offer.Assignment != nil {
				a.attempt(ctx, *offer.Assignment)
			}
		})
	}
}
