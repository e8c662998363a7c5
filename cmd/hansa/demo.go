package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hansa/cmd/hansa/demo"
	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/internal/terminal"
	"hansa/sts/accounts"
)

const demoUser = "demo"

type demoOptions struct {
	input, output string
	keep          bool
}

func newDemo(a *app) *cobra.Command {
	var o demoOptions
	cmd := command("demo", "Start a server and three sites, sign in, and count words", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		ctx, stop := untilInterrupt(ctx)
		defer stop()
		err := a.demo(ctx, o)
		if err != nil && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	})
	cmd.Flags().StringVar(&o.input, "input", "", "spread the files in this `folder` over the sites (default: generated text)")
	cmd.Flags().StringVar(&o.output, "output", "", "keep the part files in this `folder`")
	cmd.Flags().BoolVar(&o.keep, "keep", false, "leave it all running, and print commands to try")
	return a.reports(cmd)
}

func (a *app) demo(ctx context.Context, o demoOptions) error {
	if o.output != "" {
		if err := demo.CheckOutput(o.output); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "hansa-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	folder := demo.Folder(dir)
	a.home = folder.Path("signin") // the person's own sign-in is left alone

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := folder.Prepare(ctx, "http://"+listener.Addr().String(), o.input); err != nil {
		return err
	}
	password := rand.Text()
	settings, err := setUpDemo(ctx, folder, password)
	if err != nil {
		return err
	}
	hc, err := network.Loopback("")
	if err != nil {
		return err
	}
	log, err := os.Create(folder.Path("server.log"))
	if err != nil {
		return err
	}
	defer log.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	ready := func() {
		group.Go(func() error {
			defer stop()
			a.Notef("Started a server at %s, with three directory sites: lubeck, bergen and london.", settings.URL)
			if err := a.demoSignIn(ctx, hc, settings.URL, password); err != nil {
				return err
			}
			if err := a.demoJob(ctx, folder, o.output); err != nil || !o.keep {
				return err
			}
			a.Notef(demoNext, a.home, folder.Job(), folder.Settings(), settings.URL, demoUser, password)
			<-ctx.Done()
			return nil
		})
	}
	group.Go(func() error {
		return (&server.Server{Settings: settings, Listener: listener, HTTP: hc, Log: settings.Log.To(log), Ready: ready}).Run(ctx)
	})
	return group.Wait()
}

const demoNext = `
It is all still running. In another terminal, try these ("hansa" is "go run ./cmd/hansa" in a checkout):
  hansa --home "%[1]s" whoami
  hansa --home "%[1]s" jobs list
  hansa --home "%[1]s" plan "%[2]s" --output site://bergen/results/again/
  hansa --home "%[1]s" run "%[2]s" --output site://bergen/results/again/ --site london
  hansa --home "%[1]s" login %[4]s
    (as %[5]s, with the password %[6]s)
The portal is at %[4]s/portal/, with the same name and password.
Change a price in %[3]s, and plan again.
Ctrl-C stops the demo and removes its files.`

// setUpDemo does what `hansa init` and `hansa users add` do.
func setUpDemo(ctx context.Context, folder demo.Folder, password string) (*server.Settings, error) {
	settings, err := server.Load(folder.Settings())
	if err != nil {
		return nil, err
	}
	if err := settings.CreateState(); err != nil {
		return nil, err
	}
	return settings, withAccounts(ctx, settings, func(store *accounts.Store) error {
		_, err := store.Add(ctx, demoUser, password, []string{"analysts"})
		return err
	})
}

// demoSignIn does what `hansa login` does, and fills in the page for the person.
func (a *app) demoSignIn(ctx context.Context, hc *http.Client, url, password string) error {
	token, err := signin.Browser(ctx, hc, url, func(page string) error { return signin.FillForm(ctx, hc, page, demoUser, password) })
	if err != nil {
		return err
	}
	if _, err := a.keeper().Save(signin.Session{Server: url}, token); err != nil {
		return err
	}
	a.Notef("Signed in once, as %s. Each site checks a token from that sign-in.", demoUser)
	return nil
}

func (a *app) demoJob(ctx context.Context, folder demo.Folder, output string) error {
	request, _, err := addJobFlags(new(cobra.Command)).request(ctx, []string{folder.Job()})
	if err != nil {
		return err
	}
	broker, err := a.broker()
	if err != nil {
		return err
	}
	j, err := a.submit(ctx, broker, request)
	if err == nil {
		j, err = a.watch(ctx, broker, j)
	}
	if err != nil || outcome(j) != nil {
		return a.conclude(j, err, "")
	}
	top, err := folder.Top(10)
	if output != "" {
		err = errors.Join(err, folder.Export(output))
	}
	if err != nil {
		return err
	}
	var rows [][]string
	for _, w := range top {
		rows = append(rows, []string{"", fmt.Sprintf("%.40s", w.Word), fmt.Sprintf("%11s", humanize.Comma(w.Count))})
	}
	text := "Top words:\n" + terminal.Table(rows) + "\n\n" + summary(j.Report)
	if output != "" {
		text += "\nThe part files are in " + output
	}
	return a.show(struct {
		api.Job
		TopWords []demo.Word `json:"top_words"`
	}{j, top}, text)
}
