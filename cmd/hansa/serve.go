package main

import (
	"context"
	"net"
	"os"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
)

func newServe() *cobra.Command {
	return onServer("serve", "Run the token service, the broker and the built-in agents", cobra.NoArgs,
		func(ctx context.Context, settings *server.Settings, _ []string) error {
			ctx, stop := untilInterrupt(ctx)
			defer stop()
			hc, err := httpClient(settings.CA)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", settings.Listen)
			if err != nil {
				return err
			}
			log := settings.Log.To(os.Stderr)
			ready := func() {
				log.Info("ready", "url", settings.URL, "listen", settings.Listen, "version", server.Version())
				go paceCollector(ctx)
			}
			return (&server.Server{Settings: settings, Listener: listener, HTTP: hc, Log: log, Ready: ready}).Run(ctx)
		})
}
