package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/network"
)

const settingsName = "hansa.yaml"

//go:embed init.yaml
var firstSettings string

func newInit(a *app) *cobra.Command {
	var url string
	cmd := command("init [DIR]", "Set up a server's settings and master key", cobra.MaximumNArgs(1), func(_ context.Context, args []string) error {
		return a.initialise(append(args, ".")[0], url)
	})
	cmd.Long = "Set up a server in DIR, by default this folder: hansa.yaml with one directory site,\nand a state folder with the master key. Whatever exists already is kept."
	cmd.Flags().StringVar(&url, "url", "http://127.0.0.1:8400", "where people and agents will reach the server")
	return cmd
}

func (a *app) initialise(dir, url string) error {
	if err := network.CheckURL(url); err != nil {
		return config.Within("--url", err)
	}
	path := filepath.Join(dir, settingsName)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		tls := ""
		if strings.HasPrefix(url, "https:") {
			tls = "tls: {cert: cert.pem, key: key.pem}\n"
		}
		if err := os.MkdirAll(filepath.Join(dir, "data"), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, fmt.Appendf(nil, firstSettings, url, tls), 0o644); err != nil {
			return err
		}
		a.Notef("Wrote %s.", path)
	} else {
		a.Notef("Keeping %s as it is.", path)
	}
	settings, err := server.Load(path)
	if err != nil {
		return err
	}
	if err := settings.CreateState(); err != nil {
		return err
	}
	a.Notef(`The master key is %s. Back it up: the signing keys cannot be read without it.

Next, in that folder:
  hansa users add NAME --group analysts,hansa-admins
  hansa serve
  hansa login %s`, settings.MasterKey, settings.URL)
	return nil
}
