// Package server wires the token service, the broker and the built-in agents into
// one process.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"hansa/federation/agent"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/partner"
	"hansa/internal/backup"
	"hansa/internal/database"
	"hansa/internal/monitor"
	"hansa/internal/network"
	"hansa/internal/nodes"
	"hansa/internal/seal"
	"hansa/sts"
)

// A Server is one node: the token service, the broker with the built-in agents, or both.
type Server struct {
	Settings *Settings
	Listener net.Listener // without TLS
	HTTP     *http.Client
	Log      *slog.Logger
	// Ready is called once jobs can be submitted.
	Ready func()

	box      *seal.Box
	applied  atomic.Pointer[Settings]
	draining atomic.Bool
	mux      *http.ServeMux
	chores   []func(context.Context)

	// Two databases, so that a huge job cannot stall sign-ins. A node has nil for what it does not serve.
	stsDB, brokerDB *database.DB
	sts             *sts.Server
	broker          *broker.Broker
	agents          []*agent.Agent
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) (err error) {
	defer s.Listener.Close()
	defer func() {
		for _, a := range s.agents {
			_ = a.Close()
		}
		for _, db := range s.databases() {
			err = errors.Join(err, db.Close())
		}
	}()
	c := s.Settings
	if s.box, err = c.Box(); err != nil {
		return err
	}
	s.apply(c)
	s.mux, s.chores = http.NewServeMux(), []func(context.Context){s.watch, s.announce, s.pruneTrails}
	if c.Serve != onlyBroker {
		if err := s.addTokenService(ctx); err != nil {
			return err
		}
	}
	if c.Serve != onlyTokens {
		if err := s.addBroker(ctx); err != nil {
			return err
		}
	}
	s.warn(c)
	return s.serve(ctx)
}

func (s *Server) databases() []*database.DB {
	return slices.DeleteFunc([]*database.DB{s.stsDB, s.brokerDB}, func(db *database.DB) bool { return db == nil })
}

// open opens a database with the tables that both kinds have.
func open(ctx context.Context, source string) (*database.DB, error) {
	db, err := database.Open(ctx, source)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(backup.Migrate(ctx, db), nodes.Migrate(ctx, db)); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func (s *Server) addTokenService(ctx context.Context) (err error) {
	if s.stsDB, err = open(ctx, s.Settings.Database.STS); err != nil {
		return err
	}
	if made, err := backup.Held(ctx, s.stsDB); err != nil {
		return err
	} else if !made.IsZero() {
		return fmt.Errorf("the token service was restored to %s; revoke again what was revoked since, then run `hansa restore --release %s`", made.Format(time.RFC3339), SignIns)
	}
	if s.sts, err = sts.New(ctx, s.tokenSettings(s.Settings), s.stsDB, s.box, s.Log); err != nil {
		return err
	}
	s.mux.Handle("/", (&monitor.Gate{Service: "tokens", Most: 4096, Bytes: 128 << 20, Body: 256 << 10, Log: s.Log}).Guard(s.sts))
	s.chores = append(s.chores, s.sts.Run)
	return nil
}

func (s *Server) addBroker(ctx context.Context) (err error) {
	c := s.Settings
	if s.brokerDB, err = open(ctx, c.Database.Broker); err != nil {
		return err
	}
	s.broker, err = broker.New(ctx, broker.Options{URL: c.URL, Config: &c.Config, DB: s.brokerDB, Box: s.box, HTTP: s.HTTP, Log: s.Log})
	if err != nil {
		return err
	}
	// Each idle agent keeps a few requests waiting.
	s.mux.Handle(api.Prefix+"/", (&monitor.Gate{Service: "broker", Most: 8192, Bytes: 256 << 20, Body: 32 << 20, Log: s.Log}).Guard(s.broker))
	s.mux.Handle("GET "+partner.WellKnown, partner.Answers(s.brokerDB))
	s.chores = append(s.chores, s.broker.Run)
	stores := &monitor.Gate{Service: "stores", Most: 2048, Log: s.Log}
	for _, builtIn := range c.Agents {
		a, err := agent.New(ctx, agent.Options{
			Settings: builtIn.Settings, Server: c.URL, State: filepath.Join(c.State, "agents", builtIn.Site),
			Secrets: c.secrets(), HTTP: s.HTTP, Log: s.Log.With("site", builtIn.Site),
		})
		if err != nil {
			return fmt.Errorf("the agent of site %s: %w", builtIn.Site, err)
		}
		s.agents = append(s.agents, a)
		s.mux.Handle(sitePath(builtIn.Site)+"/", stores.Guard(http.StripPrefix(sitePath(builtIn.Site), a.Handler())))
	}
	return s.addPortal(ctx)
}

func (s *Server) serve(ctx context.Context) error {
	public, err := url.Parse(s.Settings.URL)
	if err != nil {
		return err
	}
	listener, err := s.Settings.Secure(s.Listener, network.Applicant{Host: public.Hostname(), Cache: nodes.ACME{DB: s.databases()[0], Box: s.box}, HTTP: s.HTTP}, s.Log)
	if err != nil {
		return err
	}
	// The services outlive the agents, which hand back their tasks as they stop.
	services, stopServices := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServices()
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return network.Serve(services, listener, s.withHealth(), s.Log) })
	all.Go(func() error { return s.serveMetrics(services) })
	for _, run := range s.chores {
		all.Go(func() error { run(services); return nil })
	}
	all.Go(func() error {
		defer stopServices()
		err := s.runAgents(ctx)
		s.drain()
		return err
	})
	return all.Wait()
}

// runAgents runs the built-in agents until ctx ends.
func (s *Server) runAgents(ctx context.Context) error {
	if err := s.enrolAgents(ctx); err != nil {
		return err
	}
	var agents sync.WaitGroup
	for _, a := range s.agents {
		agents.Go(func() {
			if err := a.Run(ctx); err != nil { // sign-ins and the other sites go on
				a.Log.Error("the built-in agent has stopped", "error", err)
			}
		})
	}
	s.Ready()
	<-ctx.Done()
	agents.Wait()
	return nil
}

// enrolAgents enrols the built-in agents as any other would be.
func (s *Server) enrolAgents(ctx context.Context) error {
	for i, a := range s.agents {
		enrolled, err := broker.Agents(ctx, s.brokerDB)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(enrolled, func(e broker.Agent) bool { return e.ID == a.Identity().ID }) {
			continue
		}
		token, err := broker.Invite(ctx, s.brokerDB, s.Settings.Agents[i].Site)
		if err != nil {
			return err
		}
		if err := a.Enrol(ctx, token); err != nil {
			return fmt.Errorf("the server must be able to reach itself at its url (if its certificate is private, name it in `ca`): %w", err)
		}
	}
	return nil
}
