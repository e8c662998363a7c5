// Package server wires the token service, the broker and the built-in agents into
// one process.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"hansa/federation/agent"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/partner"
	"hansa/internal/database"
	"hansa/internal/network"
	"hansa/internal/seal"
	"hansa/sts"
)

// A Server is Hansa's one-process form.
type Server struct {
	Settings *Settings
	Listener net.Listener
	HTTP     *http.Client
	Log      *slog.Logger
	// Ready is called once jobs can be submitted.
	Ready func()

	stsDB    *database.DB
	brokerDB *database.DB
	broker   *broker.Broker
	sts      *sts.Server
	agents   []*agent.Agent
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	defer s.Listener.Close()
	// Two databases, so that a huge job cannot stall sign-ins.
	return s.Settings.WithDatabase(ctx, s.Settings.Database.STS, func(stsDB *database.DB) error {
		return s.Settings.WithDatabase(ctx, s.Settings.Database.Broker, func(brokerDB *database.DB) error {
			s.stsDB, s.brokerDB = stsDB, brokerDB
			defer func() {
				for _, a := range s.agents {
					_ = a.Close()
				}
			}()
			handler, err := s.build(ctx, stsDB)
			if err != nil {
				return err
			}
			return s.serve(ctx, handler)
		})
	})
}

func (s *Server) build(ctx context.Context, stsDB *database.DB) (http.Handler, error) {
	c := s.Settings
	box, err := seal.Load(c.MasterKey)
	if err != nil {
		return nil, err
	}
	s.broker, err = broker.New(ctx, broker.Options{URL: c.URL, Config: &c.Config, DB: s.brokerDB, Box: box, HTTP: s.HTTP, Log: s.Log})
	if err != nil {
		return nil, err
	}
	if s.sts, err = sts.New(ctx, s.tokenSettings(c), stsDB, box, s.Log); err != nil {
		return nil, err
	}
	s.warn(c)
	mux := http.NewServeMux()
	mux.Handle("/", s.sts)
	mux.Handle(api.Prefix+"/", s.broker)
	mux.Handle("GET "+partner.WellKnown, partner.Answers(s.brokerDB))
	for _, builtIn := range c.Agents {
		a, err := agent.New(ctx, agent.Options{
			Settings: builtIn.Settings, Server: c.URL, State: filepath.Join(c.State, "agents", builtIn.Site),
			Secrets: c.secrets(), HTTP: s.HTTP, Log: s.Log.With("site", builtIn.Site),
		})
		if err != nil {
			return nil, fmt.Errorf("the agent of site %s: %w", builtIn.Site, err)
		}
		s.agents = append(s.agents, a)
		mux.Handle(sitePath(builtIn.Site)+"/", http.StripPrefix(sitePath(builtIn.Site), a.Handler()))
	}
	return mux, nil
}

func (s *Server) serve(ctx context.Context, handler http.Handler) error {
	// The services outlive the agents, which hand back their tasks as they stop.
	services, stopServices := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServices()
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return network.Serve(services, s.Listener, handler, s.Log) })
	for _, run := range []func(context.Context){s.sts.Run, s.broker.Run, s.watch, s.pruneTrails} {
		all.Go(func() error { run(services); return nil })
	}
	all.Go(func() error {
		defer stopServices()
		return s.runAgents(ctx)
	})
	return all.Wait()
}

// runAgents enrols the built-in agents as any other would be, and runs them.
func (s *Server) runAgents(ctx context.Context) error {
	enrolled, err := broker.Agents(ctx, s.brokerDB)
	if err != nil {
		return err
	}
	for i, a := range s.agents {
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
