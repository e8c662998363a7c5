package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/network"
)

const settingsName = "hansa.yaml"

//go:embed init.yaml
var firstSettings string

// initOptions fill the template in.
type initOptions struct {
	URL, Organisation, Jurisdiction string
	TokensOnly, TLS                 bool
}

func newInit(a *app) *cobra.Command {
	var o initOptions
	cmd := command("init [DIR]", "Set up a server's settings and master key", cobra.MaximumNArgs(1), func(_ context.Context, args []string) error {
		return a.initialise(append(args, ".")[0], o)
	})
	cmd.Long = "Set up a server in DIR, by default this folder: hansa.yaml with one directory site,\nand a state folder with the master key. Whatever exists already is kept."
	cmd.Flags().StringVar(&o.URL, "url", "http://127.0.0.1:8400", "where people and agents will reach the server")
	cmd.Flags().StringVar(&o.Organisation, "organisation", "home", "your organisation's `name`, by which partners will know it")
	cmd.Flags().StringVar(&o.Jurisdiction, "jurisdiction", "home", "whose `law` the server is under, such as eu")
	cmd.Flags().BoolVar(&o.TokensOnly, "tokens-only", false, "only sign people in to applications, with no sites or jobs")
	return cmd
}

func (a *app) initialise(dir string, o initOptions) error {
	if err := cmp.Or(config.Within("--url", network.CheckURL(o.URL)),
		config.Within("--organisation", config.CheckName(o.Organisation)), config.Within("--jurisdiction", config.CheckName(o.Jurisdiction))); err != nil {
		return err
	}
	path := filepath.Join(dir, settingsName)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := o.write(path); err != nil {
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
	a.Notef("The master key is %s. Back it up: the signing keys cannot be read without it.", settings.MasterKey)
	if _, err := os.Stat(settings.TLS.Cert); settings.TLS.Cert != "" && err != nil {
		a.Notef("Put the TLS certificate in %s and its key in %s, or set tls.acme.", settings.TLS.Cert, settings.TLS.Key)
	}
	if o.TokensOnly {
		a.Notef("\nNext, in that folder:\n  hansa import adfs EXPORT.json, or hansa trust add METADATA\n  hansa serve")
	} else {
		a.Notef("\nNext, in that folder:\n  hansa users add NAME --group analysts,hansa-admins\n  hansa serve\n  hansa login %s", settings.URL)
	}
	return nil
}

func (o initOptions) write(path string) error {
	o.TLS = strings.HasPrefix(strings.ToLower(o.URL), "https:")
	folder := filepath.Dir(path)
	if !o.TokensOnly {
		folder = filepath.Join(folder, "data")
	}
	var text bytes.Buffer
	if err := cmp.Or(template.Must(template.New("").Parse(firstSettings)).Execute(&text, o), os.MkdirAll(folder, 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
