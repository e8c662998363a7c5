package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/federation/ledger"
	"hansa/internal/database"
	"hansa/internal/signin"
	"hansa/internal/terminal"
	"hansa/internal/words"
)

// fromEither returns a command that asks the server that the person has signed in to. With --config, or
// in a server's folder with no sign-in, it reads that server's databases, which works while it is down.
func (a *app) fromEither(use, short string, remote func(context.Context, api.Client) error, local func(context.Context, *server.Settings, *database.DB) error) *cobra.Command {
	var path string
	cmd := command(use, short, cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if path == "" {
			client, err := a.broker()
			if err == nil {
				return remote(ctx, client)
			} else if _, missing := os.Stat(settingsName); missing != nil || !errors.Is(err, signin.ErrNotSignedIn) {
				return err
			}
		}
		s, err := server.Load(cmp.Or(path, settingsName))
		if err != nil {
			return err
		}
		return withBroker(ctx, s, func(db *database.DB) error { return local(ctx, s, db) })
	})
	cmd.Flags().StringVarP(&path, "config", "c", "", "go straight to the databases of the server with this settings `file`, with every right")
	return cmd
}

// exports gives a command the flags --json and --csv.
func (a *app) exports(cmd *cobra.Command, asCSV *bool) *cobra.Command {
	a.reports(cmd).Flags().BoolVar(asCSV, "csv", false, "print the result as CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	return cmd
}

func newUsage(a *app) *cobra.Command {
	var request ledger.Request
	var asCSV bool
	show := func(draw func(ledger.Request) (ledger.Statement, error)) error {
		statement, err := ledger.Whole(request, draw)
		switch {
		case err != nil:
			return err
		case asCSV:
			return csv.NewWriter(os.Stdout).WriteAll(statement.Cells())
		}
		return a.show(statement, statementText(statement))
	}
	cmd := a.fromEither("usage", "Show a month's statement, and who owes whom",
		func(ctx context.Context, client api.Client) error {
			return show(func(r ledger.Request) (ledger.Statement, error) { return client.Usage(ctx, r) })
		},
		func(ctx context.Context, _ *server.Settings, db *database.DB) error {
			return show(func(r ledger.Request) (ledger.Statement, error) {
				return broker.Usage(ctx, db, ledger.View{All: true}, r)
			})
		})
	flags := cmd.Flags()
	flags.StringVar(&request.Month, "month", "", "such as `2027-01`, in UTC; by default, this month")
	flags.StringVar(&request.By, "by", ledger.ByProject, "a line for each `project`, person, site or job")
	flags.StringVar(&request.Organisation, "organisation", "", "only what the organisation with this `name` owes or is owed")
	flags.StringVar(&request.Project, "project", "", "only the project with this `name`")
	return a.exports(cmd, &asCSV)
}

func statementText(s ledger.Statement) string {
	if len(s.Lines) == 0 {
		return "Nothing was used in " + s.Month + "."
	}
	rows := [][]string{{"ORGANISATION", strings.ToUpper(s.By), "AT SITES OF", "MOVED", "COMPUTED", "COST", "OF WHICH FAILED", "STORAGE"}}
	for _, l := range s.Lines {
		rows = append(rows, []string{l.Organisation, cmp.Or(l.Name, "(all)"), l.Provider, words.Size(l.Moved), words.Size(l.Computed),
			words.Dollars(l.USD), words.Dollars(l.FailedUSD), words.Dollars(l.StorageUSD)})
	}
	text := fmt.Sprintf("Statement for %s\n\n%s\n\nIn all, %s.", s.Month, terminal.Table(rows), words.Dollars(s.USD))
	if s.SavedUSD > 0 {
		text += fmt.Sprintf(" Placement saved %s over sending everything raw.", words.Dollars(s.SavedUSD))
	}
	lines := []string{text}
	for _, d := range s.Debts {
		lines = append(lines, fmt.Sprintf("%s owes %s %s.", d.From, d.To, words.Dollars(d.USD)))
	}
	return strings.Join(lines, "\n")
}
