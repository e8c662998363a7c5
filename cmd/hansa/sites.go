package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hansa/adapters/hdfs"
	"hansa/cmd/hansa/server"
	"hansa/deploy"
	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/partner"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/terminal"
)

func withBroker(ctx context.Context, s *server.Settings, use func(*database.DB) error) error {
	return s.WithDatabase(ctx, s.Database.Broker, func(db *database.DB) (err error) {
		if err := broker.Migrate(ctx, db); err != nil {
			return err
		}
		if s.Partners, err = (partner.Registry{DB: db}).Proofs(ctx); err != nil {
			return err
		}
		return use(db)
	})
}

// onBroker returns a command that acts on a server's settings and its broker's database.
func onBroker(use, short string, args cobra.PositionalArgs, do func(context.Context, *server.Settings, *database.DB, []string) error) *cobra.Command {
	return onServer(use, short, args, func(ctx context.Context, s *server.Settings, args []string) error {
		return withBroker(ctx, s, func(db *database.DB) error { return do(ctx, s, db, args) })
	})
}

func newSites(a *app) *cobra.Command {
	var kerberos bool
	hadoop := a.reports(onServer("hadoop SITE", "Print the settings that make a Hadoop cluster honour Hansa's tokens", cobra.ExactArgs(1),
		func(ctx context.Context, s *server.Settings, args []string) error {
			return a.printHadoopSettings(ctx, s, args[0], kerberos)
		}))
	hadoop.Flags().BoolVar(&kerberos, "kerberos", false, "leave out the empty keytab, as the cluster has a real one")
	list := func(ctx context.Context, s *server.Settings, db *database.DB) error {
		return a.listSites(ctx, s, db, nil)
	}
	cmd := a.reports(a.fromEither("sites", "Show the sites that you may use; set sites up, and manage their agents", a.showOwnSites, list))
	cmd.AddCommand(hadoop, newSitesAdd(a),
		onServer("trust SITE", "Write the cloud's side of the trust again, after a change of agreements or keys", cobra.ExactArgs(1), a.writeTrust),
		a.reports(onBroker("list", "List all the sites and their agents", cobra.NoArgs, a.listSites)),
		onBroker("enrol SITE", "Print a one-time token for a new agent", cobra.ExactArgs(1), a.inviteAgent),
		onBroker("dismiss SITE", "Shut out a site's agents at once", cobra.ExactArgs(1), a.dismissAgents),
		newDrain(a, "drain SITE", "Keep new work off a site, except jobs that cannot do without it", true),
		newDrain(a, "resume SITE", "Let work back onto a drained site", false),
	)
	return cmd
}

func noSite(name string) error {
	return &config.Error{Err: fmt.Errorf("there is no site %q; `hansa sites list` shows them", name)}
}

func (a *app) listSites(ctx context.Context, s *server.Settings, db *database.DB, _ []string) error {
	agents, err := broker.Agents(ctx, db)
	if err != nil {
		return err
	}
	health, err := broker.Health(ctx, db, &s.Config)
	if err != nil {
		return err
	}
	type listed struct {
		Name         string         `json:"name"`
		Cloud        string         `json:"cloud"`
		Region       string         `json:"region"`
		Organisation string         `json:"organisation"`
		Jurisdiction string         `json:"jurisdiction"`
		Unfederated  bool           `json:"unfederated"`
		State        string         `json:"state"`
		Agents       []broker.Agent `json:"agents"`
	}
	all := []listed{}
	rows := [][]string{{"SITE", "CLOUD", "REGION", "HELD BY", "AGENTS"}}
	for _, site := range s.Sites {
		own := slices.DeleteFunc(slices.Clone(agents), func(a broker.Agent) bool { return a.Site != site.Name })
		all = append(all, listed{site.Name, site.Cloud, site.Region, site.Organisation, site.Jurisdiction, site.Unfederated, health[site.Name].State, own})
		summary := "none"
		if len(own) > 0 {
			latest := slices.MaxFunc(own, func(a, b broker.Agent) int { return a.Seen.Compare(b.Seen) })
			summary = fmt.Sprintf("%d, seen %s", len(own), humanize.Time(latest.Seen))
			if slices.ContainsFunc(own, func(a broker.Agent) bool { return !a.Programs }) {
				summary += ", built-in operators only"
			}
		}
		if state := health[site.Name].State; state != api.Up && state != api.NoAgent {
			summary += "; " + state
		}
		rows = append(rows, []string{site.Name, cloudName(site.Cloud, site.Unfederated), site.Region, site.Holder().String(), summary})
	}
	return a.show(all, terminal.Table(rows))
}

func cloudName(cloud string, unfederated bool) string {
	if unfederated {
		return cloud + ", unfederated"
	}
	return cloud
}

func (a *app) printHadoopSettings(ctx context.Context, s *server.Settings, name string, kerberos bool) error {
	if site := s.Site(name); site == nil || site.Cloud != federation.Hadoop {
		return &config.Error{Err: fmt.Errorf("there is no site %q with `cloud: hadoop`; `hansa sites list` shows them", name)}
	}
	certificate, err := s.PinnedCertificate(ctx, name)
	if err != nil {
		return err
	}
	settings := hdfs.Settings(certificate, s.URL+"/")
	if kerberos {
		delete(settings, hdfs.KeytabSetting)
	}
	text, err := deploy.HadoopProperties(settings)
	if err != nil {
		return err
	}
	a.Notef("%s", deploy.HadoopSteps)
	return a.show(settings, string(text))
}

func (a *app) inviteAgent(ctx context.Context, s *server.Settings, db *database.DB, args []string) error {
	site := s.Site(args[0])
	switch {
	case site == nil:
		return noSite(args[0])
	case !site.HasScratch():
		return &config.Error{Err: fmt.Errorf("site %s has no `scratch`, which an agent needs", site.Name)}
	}
	token, err := broker.Invite(ctx, db, args[0])
	if err != nil {
		return err
	}
	a.Printf("%s", token)
	a.Notef("Use it once, within %.0f hours, at the site:\n  hansa agent --server %s --token TOKEN", broker.InvitationLife.Hours(), s.URL)
	if site.Cloud == federation.Directory {
		a.Notef("First say in agent.yaml there where the stores lie:\n  directories: {%s}", strings.Join(directoryEntries(site), ", "))
	}
	return nil
}

// directoryEntries returns what a directory site's agent has to declare.
func directoryEntries(site *federation.Site) (entries []string) {
	for _, store := range site.Stores {
		name, _, _ := strings.Cut(store.URL.Key, "/")
		if entry := cmp.Or(name, "NAME") + ": PATH"; !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (a *app) dismissAgents(ctx context.Context, _ *server.Settings, db *database.DB, args []string) error {
	had, err := broker.Dismiss(ctx, db, args[0])
	if err != nil {
		return err
	}
	if !had {
		return fmt.Errorf("no agent is enrolled at %q; `hansa sites list` shows them", args[0])
	}
	a.Notef("Dismissed the agents of %s.", args[0])
	return nil
}
