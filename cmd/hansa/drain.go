package main

import (
	"context"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/internal/database"
)

// newDrain returns `sites drain` or `sites resume`, for a site's admin who has signed in, or an operator at the server.
func newDrain(a *app, use, short string, drained bool) (cmd *cobra.Command) {
	tell := func(site string, h api.Health) {
		a.Notef("Site %s: %s, with %s running and %d waiting.", site, h.State, plural(h.Running, "task"), h.Queued)
	}
	cmd = a.fromEither(use, short, func(ctx context.Context, client api.Client) error {
		name := cmd.Flags().Arg(0)
		if _, err := client.Drain(ctx, name, drained); err != nil {
			return err
		}
		sites, err := client.Sites(ctx)
		for _, site := range sites {
			if site.Name == name {
				tell(name, site.Health)
			}
		}
		return err
	}, func(ctx context.Context, s *server.Settings, db *database.DB) error {
		name := cmd.Flags().Arg(0)
		if s.Site(name) == nil {
			return noSite(name)
		}
		if err := broker.Drain(ctx, db, "", name, drained); err != nil {
			return err
		}
		health, err := broker.Health(ctx, db, &s.Config)
		if err == nil {
			tell(name, health[name])
		}
		return err
	})
	cmd.Args = cobra.ExactArgs(1)
	return cmd
}
