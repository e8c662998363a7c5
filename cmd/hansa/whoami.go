package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hansa/federation/api"
	"hansa/internal/terminal"
	"hansa/internal/words"
)

func newWhoami(a *app) *cobra.Command {
	var other api.Someone
	cmd := command("whoami", "Show who you are and what you may use", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		broker, err := a.broker()
		if err != nil {
			return err
		}
		var me api.Me
		if other.Name+other.Organisation == "" && other.Groups == nil {
			me, err = broker.Me(ctx)
		} else {
			me, err = broker.Rights(ctx, other)
		}
		if err != nil {
			return err
		}
		return a.show(me, personText(me, broker.Server))
	})
	cmd.Flags().StringVar(&other.Name, "as", "", "for an admin: what the person with this `name` could do")
	cmd.Flags().StringSliceVar(&other.Groups, "group", nil, "for an admin: what someone in this `group` could do; may be repeated")
	cmd.Flags().StringVar(&other.Organisation, "organisation", "", "that someone's `organisation`, if not your own")
	return a.reports(cmd)
}

func personText(me api.Me, server string) string {
	head := fmt.Sprintf("%s at %s\nGroups: %s\nOrganisation: %s", me.Name, server, cmp.Or(strings.Join(me.Groups, ", "), "none"), me.Organisation)
	if !me.AsOf.IsZero() {
		head += "\nThese were their groups when they last came, " + humanize.Time(me.AsOf) + "."
	}
	sections := []string{head}
	table := func(heading []string, rows [][]string) {
		if len(rows) > 0 {
			sections = append(sections, terminal.Table(append([][]string{heading}, rows...)))
		}
	}
	var roles, rights, terms [][]string
	for _, m := range me.Roles {
		roles = append(roles, []string{cmp.Or(m.Project, "all"), m.Organisation, m.Role, m.BudgetText()})
	}
	for _, r := range me.Rights {
		rights = append(rights, []string{r.Site, cloudName(r.Cloud, r.Unfederated), r.Jurisdiction, strings.Join(r.Allow, ", "), strings.Trim(fmt.Sprint(r.Stores), "[]")})
		if r.Lease != nil {
			terms = append(terms, []string{r.Site, r.Lease.Share.String(), r.QuotaText(), r.Until})
		} else if r.Until != "" {
			terms = append(terms, []string{r.Site, "", "", r.Until})
		}
	}
	table([]string{"PROJECT", "OF", "ROLE", "THIS MONTH"}, roles)
	table([]string{"SITE", "CLOUD", "JURISDICTION", "MAY", "STORES"}, rights)
	table([]string{"TERMS AT", "SHARE", "THIS MONTH", "UNTIL"}, terms)
	if len(me.Rights) == 0 {
		sections = append(sections, cmp.Or(me.Refused, "No agreement lets you use any site."))
	}
	for _, r := range me.Lapsed {
		sections = append(sections, fmt.Sprintf("An agreement at %s would allow %s, but %s.", r.Site, strings.Join(r.Allow, ", "), r.Lapse))
	}
	return strings.Join(sections, "\n\n")
}

// showOwnSites is `hansa sites` for someone who has signed in.
func (a *app) showOwnSites(ctx context.Context, broker api.Client) error {
	sites, err := broker.Sites(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"SITE", "CLOUD", "HELD BY", "STATE", "TASKS", "COMPUTE/GB", "EGRESS/GB", "MAY"}}
	for _, s := range sites {
		rows = append(rows, []string{s.Name, s.Cloud, s.Organisation + " in " + s.Jurisdiction, s.State, s.LoadText(),
			words.Dollars(s.Prices.PerGB()), words.Dollars(s.Prices.To("")), strings.Join(s.Allow, ", ")})
	}
	if len(sites) == 0 {
		return a.show(sites, "No agreement lets you use any site.")
	}
	return a.show(sites, terminal.Table(rows))
}
