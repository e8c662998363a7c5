package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/errgroup"

	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/job"
	"hansa/internal/database"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/internal/wait"
	"hansa/mapreduce"
	"hansa/test/fleet"
)

func init() { benchmarks["fleet"] = crowded }

const (
	crowdSites, crowdAgents = 10, 500
	crowdPeople, crowdJobs  = 60, 10_000
	// idleSite has an agent that waits for work. The others' always find some.
	idleSite = "idle"
)

// A crowd is one node on PostgreSQL, with simulated agents and a queue that stays full.
type crowd struct {
	*fleet.Fleet
	people    []api.Client
	submitted atomic.Int64
	ended     chan struct{} // one for each job

	mu     sync.Mutex
	delays map[string][]float64
}

func crowded(ctx context.Context, o options) (results []result, err error) {
	program, err := buildHansa(ctx, o)
	if err != nil {
		return nil, err
	}
	c := &crowd{ended: make(chan struct{}, crowdJobs), delays: map[string][]float64{}}
	c.Fleet, err = fleet.New(ctx, program, o.dir)
	defer c.Close()
	if err != nil {
		return nil, err
	}
	agents, err := c.gather(ctx)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	all, ctx := errgroup.WithContext(ctx)
	defer func() {
		if stop(); !errors.Is(all.Wait(), context.Canceled) {
			err = errors.Join(err, all.Wait())
		}
	}()
	started := time.Now()
	var submitters errgroup.Group
	submitters.SetLimit(4)
	for range crowdJobs {
		submitters.Go(func() error { return c.submit(ctx, "") })
	}
	if err := submitters.Wait(); err != nil {
		return nil, err
	}
	fmt.Fprintf(os.Stderr, "queued %d jobs in %v\n", crowdJobs, time.Since(started).Round(time.Second))
	for _, agent := range agents[1:] {
		all.Go(func() error { return c.work(ctx, agent) })
	}
	all.Go(func() error { return c.probe(ctx, agents[0]) })
	all.Go(func() (err error) {
		for err == nil {
			select {
			case <-c.ended:
				err = c.submit(ctx, "")
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return err
	})
	return c.soak(ctx, o.soak)
}

func siteName(i int) string { return fmt.Sprint("site-", i%crowdSites) }

// gather starts the node, signs the people in, and enrols the agents, of which the first is the idle one.
func (c *crowd) gather(ctx context.Context) (agents []api.Client, err error) {
	names := []string{idleSite}
	for i := range crowdAgents {
		names = append(names, siteName(i))
	}
	// With this lease no site counts as down while the queue is filled. Agents beat as they would with the default.
	sites, agreements := "lease: 10m\nsites:", "\nagreements:"
	for _, name := range names[:1+crowdSites] {
		site, agreement := fleet.Site(name, "127.0.0.1:1")
		sites, agreements = sites+site, agreements+agreement
	}
	c.Direct = true
	if err := errors.Join(c.Configure(sites+agreements), c.Start(ctx, c.Nodes[0])); err != nil {
		return nil, err
	}
	for i := range crowdPeople {
		name := fmt.Sprint("person-", i)
		if _, err := c.Operate(ctx, "users", "add", name, "--group", "analysts"); err != nil {
			return nil, err
		}
		person, err := c.Client(ctx, name)
		if c.people = append(c.people, person); err != nil {
			return nil, err
		}
	}
	db, err := database.Open(ctx, c.Postgres.Source("broker"))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	for _, site := range names {
		public, key, _ := ed25519.GenerateKey(nil)
		jwk, _ := jose.JSONWebKey{Key: public}.MarshalJSON()
		token, err := broker.Invite(ctx, db, site)
		if err != nil {
			return nil, err
		}
		agent, err := api.Client{Server: c.URL, HTTP: c.HTTP}.Enrol(ctx, api.Enrolment{Token: token, Key: jwk})
		if err != nil {
			return nil, err
		}
		own := network.WithBase(c.HTTP, network.Base(c.HTTP).Clone()) // each has its own connection
		agents = append(agents, api.Client{Server: c.URL, HTTP: signin.NewService(own, c.URL, agent.ID, key).Client(signin.BrokerResource)})
	}
	return agents, nil
}

func (c *crowd) submit(ctx context.Context, site string) error {
	n := int(c.submitted.Add(1))
	if site == "" {
		site = siteName(n / crowdPeople)
	}
	_, err := c.people[n%crowdPeople].Submit(ctx, rand.Text(), api.Submission{Spec: job.Spec{
		Inputs: []string{"site://" + site + "/data/in"}, Output: fmt.Sprintf("site://%s/data/out/%d/", site, n),
		Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("builtin:words")},
	}})
	return err
}

func (c *crowd) note(name string, since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delays[name] = append(c.delays[name], float64(time.Since(since).Microseconds())/1000)
}

// work takes a job's first task, gets its credential, beats for about a minute, and then ends the job.
func (c *crowd) work(ctx context.Context, agent api.Client) error {
	// An agent starts by asking about its scratch, which gets it a connection and a token.
	wait.Sleep(ctx, mathrand.N(time.Minute))
	if _, err := agent.Closed(ctx, api.Folders{}); err != nil {
		return err
	}
	for {
		asked := time.Now()
		offer, err := agent.Poll(ctx, api.Poll{})
		a := offer.Assignment
		if err != nil {
			return err
		} else if a == nil {
			return errors.New("an agent got no task from a full queue")
		}
		if c.note("from a full queue", asked); !a.Task.Kind.Closing() {
			_, err = agent.Credential(ctx, api.CredentialRequest{Lease: a.Lease, Site: a.Task.Site})
			for end := time.Now().Add(30*time.Second + mathrand.N(time.Minute)); time.Now().Before(end) && err == nil; {
				wait.Sleep(ctx, time.Duration(a.BeatMillis)*time.Millisecond)
				_, err = agent.Beat(ctx, api.Beat{Lease: a.Lease, Activity: time.Now().Unix()})
			}
			c.ended <- struct{}{}
		}
		if err = errors.Join(err, finish(ctx, agent, a)); err != nil {
			return err
		}
	}
}

func finish(ctx context.Context, agent api.Client, a *api.Assignment) error {
	outcome := api.Outcome{Lease: a.Lease, Failure: &job.Failure{Message: "the agent is only simulated"}}
	if a.Task.Kind.Closing() {
		outcome = api.Outcome{Lease: a.Lease, Result: new(job.Result)}
	}
	_, err := agent.Finish(ctx, outcome)
	return err
}

// probe times the way from an accepted job to its first task in the hands of an agent that was waiting.
func (c *crowd) probe(ctx context.Context, agent api.Client) error {
	for ; ; wait.Sleep(ctx, time.Second) {
		accepted := make(chan time.Time, 1)
		var failed error
		time.AfterFunc(200*time.Millisecond, func() { failed = c.submit(ctx, idleSite); accepted <- time.Now() })
		for first := false; !first; {
			offer, err := agent.Poll(ctx, api.Poll{})
			if err != nil {
				return err
			} else if offer.Assignment == nil {
				<-accepted
				return errors.Join(failed, errors.New("the idle agent got no task"))
			}
			if first = !offer.Assignment.Task.Kind.Closing(); first {
				c.note("to a waiting agent", <-accepted)
			}
			if err := finish(ctx, agent, offer.Assignment); err != nil {
				return err
			}
		}
	}
}

// soak compares the node's memory in the second quarter of the time with that in the last.
func (c *crowd) soak(ctx context.Context, length time.Duration) (results []result, err error) {
	const samples = 120
	var memory []float64
	for i := range samples {
		wait.Sleep(ctx, length/samples)
		megabytes, err := resident(c.Nodes[0].Process, "VmRSS")
		if memory = append(memory, megabytes); err != nil || ctx.Err() != nil {
			return nil, err
		}
		if i%12 == 11 {
			fmt.Fprintf(os.Stderr, "%.0f MB after %d jobs\n", megabytes, c.submitted.Load())
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range []string{"from a full queue", "to a waiting agent"} {
		delays := slices.Sorted(slices.Values(c.delays[name]))
		r := within("a task "+name+", 99th percentile", delays[len(delays)*99/100], 100, "ms")
		r.Detail += fmt.Sprintf("; the median of %d is %.0f", len(delays), median(delays))
		results = append(results, r)
	}
	early, late := median(memory[samples/4:samples/2]), median(memory[samples*3/4:])
	return append(results, within(fmt.Sprintf("memory late in %v, against a tenth over the early %.0f MB", length, early), late, 1.1*early, "MB")), nil
}
