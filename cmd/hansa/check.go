package main

import (
	"context"
	"crypto/tls"
	"fmt"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/terminal"
)

// onServer returns a command that acts on a server's settings and databases.
func onServer(use, short string, args cobra.PositionalArgs, run func(context.Context, *server.Settings, []string) error) *cobra.Command {
	var path string
	cmd := command(use, short, args, func(ctx context.Context, args []string) error {
		settings, err := server.Load(path)
		if err != nil {
			return err
		}
		return run(ctx, settings, args)
	})
	cmd.Flags().StringVarP(&path, "config", "c", settingsName, "the server's settings `file`")
	return cmd
}

func newCheck(a *app) *cobra.Command {
	return a.reports(onServer("check", "Validate a server's settings", cobra.NoArgs, func(_ context.Context, s *server.Settings, _ []string) error {
		for _, warning := range s.Tokens.Warnings {
			a.Notef("warning: %s", terminal.Safe(warning))
		}
		if s.TLS.Cert != "" { // only a warning, since settings are often checked away from their secrets
			if _, err := tls.LoadX509KeyPair(s.TLS.Cert, s.TLS.Key); err != nil {
				a.Notef("warning: the server cannot start without its certificate and key, in PEM: %v", err)
			}
		}
		return a.show(map[string]int{"sites": len(s.Sites), "agreements": len(s.Agreements), "parties": len(s.Tokens.Listed)},
			fmt.Sprintf("The settings are valid: %s and %s. Relying parties: %d.", plural(len(s.Sites), "site"), plural(len(s.Agreements), "agreement"), len(s.Tokens.Listed)))
	}))
}
