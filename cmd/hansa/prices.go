package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation"
	"hansa/federation/prices"
	"hansa/internal/terminal"
)

func newPrices(a *app) *cobra.Command {
	var path string
	export := command("export", "Print the price table as CSV", cobra.NoArgs, func(context.Context, []string) error {
		table, err := server.LoadPrices(path)
		if err != nil {
			return err
		}
		return a.show(table, strings.TrimSuffix(string(table.CSV()), "\n"))
	})
	take := command("import FILE", "Use a CSV file's prices in place of the built-in ones", cobra.ExactArgs(1), func(_ context.Context, args []string) error {
		changes, err := server.ImportPrices(path, args[0])
		if err != nil {
			return err
		}
		a.Notef("Rows that differ from the built-in table: %d. A running server takes them up by itself.", len(changes))
		return a.show(changes, "")
	})
	for _, cmd := range []*cobra.Command{export, take} {
		a.reports(cmd).Flags().StringVarP(&path, "config", "c", settingsName, "the server's settings `file`")
	}
	return family("prices", "Show, export and change the prices that plans use", export, take,
		a.reports(onServer("show", "Show each site's prices, and how old they are", cobra.NoArgs, a.showPrices)))
}

func (a *app) showPrices(_ context.Context, s *server.Settings, _ []string) error {
	type priced struct {
		Site string `json:"site"`
		federation.Prices
		From prices.Table `json:"listed"`
	}
	known := func(price *float64) string {
		if price == nil {
			return "-"
		}
		return dollars(*price)
	}
	all := []priced{}
	rows := [][]string{{"SITE", "EGRESS/GB", "COMPUTE/GB", "STORAGE/GB-MONTH", "GET/1000", "LIST PRICES OF", "OTHER ROUTES"}}
	for _, site := range s.Sites {
		p := site.Prices
		var dates, routes []string
		for _, row := range p.Listed {
			dates = append(dates, row.AsOf)
		}
		slices.Sort(dates)
		for _, to := range slices.Sorted(maps.Keys(p.EgressTo)) {
			routes = append(routes, to+" "+dollars(p.EgressTo[to]))
		}
		all = append(all, priced{site.Name, p, p.Listed})
		rows = append(rows, []string{site.Name, known(p.Egress), known(p.Compute), known(p.Storage), known(p.Get), strings.Join(slices.Compact(dates), ", "), strings.Join(routes, ", ")})
	}
	return a.show(all, terminal.Table(rows))
}
