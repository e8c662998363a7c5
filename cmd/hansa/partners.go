package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/partner"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/network"
	"hansa/internal/terminal"
)

func newPartners(a *app) *cobra.Command {
	onRegistry := func(use, short string, args int, do func(context.Context, *server.Settings, partner.Registry, []string) error) *cobra.Command {
		return a.reports(onBroker(use, short, cobra.ExactArgs(args), func(ctx context.Context, s *server.Settings, db *database.DB, args []string) error {
			hc, err := httpClient(s.CA)
			if err != nil {
				return err
			}
			return do(ctx, s, partner.Registry{DB: db, HTTP: hc, Config: &s.Config}, args)
		}))
	}
	var request partner.Request
	ask := onRegistry("ask URL", "Ask another server to take this organisation as a partner", 1, func(ctx context.Context, s *server.Settings, r partner.Registry, args []string) error {
		request.Name, request.URL = cmp.Or(request.Name, s.Organisation), s.URL
		return a.askToJoin(ctx, r, strings.TrimRight(args[0], "/"), request)
	})
	ask.Flags().StringVar(&request.Name, "name", "", "go by this `name` there; by default, the settings' organisation")
	ask.Flags().StringVar(&request.Contact, "contact", "", "how its operator can reach you, such as a mail `address`")
	ask.Flags().StringArrayVar(&request.Pins, "pin", nil, "a TLS key that this server will show later, as `sha256:HEX`; may be repeated")
	cmd := family("partners", "Join another server, and decide on those that ask to join this one", ask,
		onRegistry("list", "List partners, requests to join, and this server's own requests", 0, a.listPartners),
		onRegistry("leave URL", "Stop proving this organisation to another server", 1, func(ctx context.Context, _ *server.Settings, r partner.Registry, args []string) error {
			if had, err := r.Leave(ctx, strings.TrimRight(args[0], "/")); err != nil || !had {
				return cmp.Or(err, fmt.Errorf("this server has not asked to join %s; `hansa partners list` shows those that it has", args[0]))
			}
			a.Notef("Within an hour %s will count this organisation as unproven. Stop your agents that work for it.", args[0])
			return nil
		}))
	for _, name := range slices.Sorted(maps.Keys(broker.Decisions)) {
		decision := broker.Decisions[name]
		cmd.AddCommand(onRegistry(name+" NAME|ID", decision.Summary, 1, func(ctx context.Context, _ *server.Settings, r partner.Registry, args []string) error {
			p, err := decision.Do(r, ctx, args[0])
			if err != nil {
				return err
			}
			if name == "approve" {
				defer a.Notef("It can use nothing until an agreement names it: who: {organisation: %s}.\nIts people sign in through a provider called %[1]s.", p.Name)
			}
			return a.show(p, fmt.Sprintf("%s at %s: %s", p.Name, p.URL, standingText(p.Standing)))
		}))
	}
	return cmd
}

func standingText(s partner.Standing) string {
	if s.State != partner.Asked && s.State != partner.Approved {
		return s.State
	}
	return strings.TrimSuffix(fmt.Sprintf("%s, %s; %s", s.State, s.Proof, s.Why), "; ")
}

func (a *app) askToJoin(ctx context.Context, r partner.Registry, host string, request partner.Request) error {
	if err := network.CheckURL(host); err != nil {
		return &config.Error{Err: err}
	}
	m, err := r.Join(ctx, host, &request, api.Client{Server: host, HTTP: r.HTTP}.AskToJoin)
	if err != nil {
		return err
	}
	defer a.Notef("Tell its operator the request's id, so that they approve yours and no other: hansa partners approve %s", m.ID)
	return a.show(m, fmt.Sprintf("Asked %s to take %s as a partner. The request is %s.", host, request.Name, m.ID))
}

func (a *app) listPartners(ctx context.Context, _ *server.Settings, r partner.Registry, _ []string) error {
	partners, err := r.List(ctx)
	if err != nil {
		return err
	}
	own, err := r.Memberships(ctx)
	if err != nil {
		return err
	}
	type membership struct {
		partner.Membership
		Standing string `json:"standing"`
	}
	var tables []string
	rows := [][]string{{"PARTNER", "REQUEST", "HOST", "CONTACT", "STANDING"}}
	for _, p := range partners {
		rows = append(rows, []string{p.Name, p.ID, p.URL, p.Contact, standingText(p.Standing)})
	}
	if len(partners) > 0 {
		tables = append(tables, terminal.Table(rows))
	}
	memberships, rows := []membership{}, [][]string{{"ASKED TO JOIN", "REQUEST", "STANDING"}}
	for _, m := range own {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		standing, err := api.Client{Server: m.Server, HTTP: r.HTTP}.Joined(brief, m.ID)
		cancel()
		text := standingText(standing)
		if err != nil {
			text = "unknown: " + err.Error()
		}
		memberships, rows = append(memberships, membership{m, text}), append(rows, []string{m.Server, m.ID, text})
	}
	if len(own) > 0 {
		tables = append(tables, terminal.Table(rows))
	}
	return a.show(map[string]any{"partners": partners, "memberships": memberships},
		cmp.Or(strings.Join(tables, "\n\n"), "Nobody has asked to join this server, and it has asked to join no other."))
}
