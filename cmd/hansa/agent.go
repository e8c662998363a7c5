package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hansa/federation/agent"
	"hansa/federation/api"
	"hansa/internal/config"
	"hansa/internal/monitor"
	"hansa/internal/network"
)

// agentSettings are the content of agent.yaml.
type agentSettings struct {
	Server            string          `yaml:"server"`
	CA                string          `yaml:"ca"`
	State             string          `yaml:"state"`
	Log               monitor.Logging `yaml:"log"`
	network.Listening `yaml:",inline"`
	agent.Settings    `yaml:",inline"`
}

func newAgent() *cobra.Command {
	var path, token string
	var flags agentSettings
	cmd := command("agent", "Do a site's share of jobs", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		settings, err := loadAgentSettings(path, flags)
		if err != nil {
			return err
		}
		ctx, stop := untilInterrupt(ctx)
		defer stop()
		return runAgent(ctx, settings, cmp.Or(token, os.Getenv("HANSA_ENROL_TOKEN")))
	})
	cmd.Long = "Do a site's share of jobs. The agent dials out to the server and needs no open port.\nIts first run needs a token from `hansa sites enrol SITE`."
	cmd.Flags().StringVarP(&path, "config", "c", "", "the agent's settings `file` (default agent.yaml, if there is one)")
	cmd.Flags().StringVar(&flags.Server, "server", "", "the server's `URL`")
	cmd.Flags().StringVar(&flags.CA, "ca", "", "also trust the certificate authority in this `file`")
	cmd.Flags().StringVar(&flags.State, "state", "", "the agent's own `folder` (default agent-state)")
	cmd.Flags().StringVar(&token, "token", "", "a one-time enrolment token; also $HANSA_ENROL_TOKEN")
	return cmd
}

func loadAgentSettings(path string, flags agentSettings) (*agentSettings, error) {
	s := &agentSettings{State: "agent-state"}
	file, err := config.Load(cmp.Or(path, "agent.yaml"), s)
	if path == "" && errors.Is(err, os.ErrNotExist) {
		file, err = new(config.File), nil
	}
	if err == nil {
		err = file.RefuseBlanks("stores")
	}
	if err != nil {
		return nil, err
	}
	file.Resolve(&s.CA, &s.State)
	new(config.File).Resolve(&flags.CA, &flags.State)
	s.Server, s.CA, s.State = strings.TrimRight(cmp.Or(flags.Server, s.Server), "/"), cmp.Or(flags.CA, s.CA), cmp.Or(flags.State, s.State)
	if s.Server == "" {
		return nil, file.Locate(config.Errorf("server", "is missing; give the server's URL with --server, or in agent.yaml"))
	}
	err = cmp.Or(config.Within("server", network.CheckURL(s.Server)), s.Settings.Prepare(file))
	if err == nil && s.Listen != "" {
		err = s.Listening.Prepare(file)
	}
	return s, file.Locate(err)
}

func runAgent(ctx context.Context, s *agentSettings, token string) error {
	hc, err := httpClient(s.CA)
	if err != nil {
		return err
	}
	options := agent.Options{Settings: s.Settings, Server: s.Server, State: s.State, HTTP: hc, Log: s.Log.To(os.Stderr)}
	if s.TLS.Key != "" {
		options.Secrets = []string{s.TLS.Key}
	}
	a, err := agent.New(ctx, options)
	if err != nil {
		return err
	}
	defer a.Close()
	if token != "" {
		// A service that still passes its first token must be able to restart.
		if err := a.Enrol(ctx, token); err != nil && a.Identity() == (api.Agent{}) {
			return err
		} else if err != nil {
			a.Log.Warn("keeping the earlier enrolment", "error", err)
		}
	}
	if a.Identity() == (api.Agent{}) {
		return agent.ErrNotEnrolled
	}
	group, ctx := errgroup.WithContext(ctx)
	if s.Listen != "" {
		listener, err := s.Open(ctx, a.Log)
		if err != nil {
			return err
		}
		gate := &monitor.Gate{Service: "stores", Most: 2048, Log: a.Log}
		group.Go(func() error { return network.Serve(ctx, listener, gate.Guard(a.Handler()), a.Log) })
	}
	a.Log.Info("ready", "site", a.Identity().Site, "agent", a.Identity().ID)
	group.Go(func() error { return a.Run(ctx) })
	return group.Wait()
}
