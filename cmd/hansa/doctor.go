package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/internal/terminal"
)

func newDoctor(a *app) *cobra.Command {
	var path string
	cmd := a.reports(command("doctor [SITE]...", "Find out why a site refuses you, or whether a server's nodes agree", cobra.ArbitraryArgs,
		func(ctx context.Context, sites []string) error {
			if path != "" {
				return a.compareNodes(ctx, path)
			}
			return a.doctor(ctx, sites)
		}))
	cmd.Long = "Have the server walk each of your sites as you: token, exchange, list, write and engine.\n" +
		"Where you may write, it creates and removes one object of one byte."
	cmd.Flags().StringVarP(&path, "config", "c", "", "in place of that, compare every running node's settings with this `file`")
	return cmd
}

func (a *app) compareNodes(ctx context.Context, path string) error {
	settings, err := server.Load(path)
	if err != nil {
		return err
	}
	peers, err := settings.Peers(ctx)
	if err != nil {
		return err
	} else if len(peers) == 0 {
		return errors.New("no node is running on these databases")
	}
	rows := [][]string{{"NODE", "VERSION", "SETTINGS"}}
	for _, p := range peers {
		verdict := "the same"
		if len(p.Differs) > 0 {
			verdict, err = "differ in "+strings.Join(p.Differs, "; "), fmt.Errorf("not every node runs on what %s says", path)
		}
		rows = append(rows, []string{p.Name, p.Version, verdict})
	}
	return errors.Join(err, a.show(peers, terminal.Table(rows)))
}

func (a *app) doctor(ctx context.Context, sites []string) error {
	broker, err := a.broker()
	if err != nil {
		return err
	}
	if len(sites) == 0 {
		me, err := broker.Me(ctx)
		if err != nil {
			return err
		}
		for _, right := range me.Rights {
			sites = append(sites, right.Site)
		}
	}
	if sites = slices.Compact(slices.Sorted(slices.Values(sites))); len(sites) == 0 {
		return errors.New("no agreement lets you use any site; sign in as someone whom one covers")
	}
	var group errgroup.Group
	group.SetLimit(8)
	found := make([][]api.Finding, len(sites))
	for i, site := range sites {
		group.Go(func() (err error) {
			found[i], err = broker.Examine(ctx, site)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	var lines []string
	failed := 0
	for i, findings := range found {
		lines = append(lines, sites[i])
		for _, f := range findings {
			lines = append(lines, strings.TrimRight(fmt.Sprintf("  %-7s  %-8s  %s", f.State, f.Step, f.Subject), " "))
			if f.State == api.Failed {
				failed++
				lines = append(lines, strings.TrimRight("           "+f.Error+"\n           "+f.Cause, " \n"))
			}
		}
	}
	if failed > 0 {
		err = fmt.Errorf("%s failed", plural(failed, "step"))
	}
	return errors.Join(err, a.show(slices.Concat(found...), strings.Join(lines, "\n")))
}
