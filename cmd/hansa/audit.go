package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/federation/broker"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/terminal"
)

// tableRecords is how many records a table shows unless told. An export has all.
const tableRecords = 50

func newAudit(a *app) *cobra.Command {
	var search api.Search
	var asCSV bool
	show := func(page func(api.Search) (api.Trail, error)) error {
		switch {
		case search.Limit < 0:
			return config.Errorf("--limit", "cannot be negative")
		case asCSV:
			return exportCSV(search, page)
		case a.json:
			return exportJSON(search, page)
		}
		return a.showTrail(search, page)
	}
	cmd := a.fromEither("audit", "Search and export the audit trail, newest first",
		func(ctx context.Context, client api.Client) error {
			return show(func(s api.Search) (api.Trail, error) { return client.Audit(ctx, s) })
		},
		func(ctx context.Context, s *server.Settings, db *database.DB) error {
			return s.WithAuditor(ctx, db, func(auditor broker.Auditor) error {
				return show(func(s api.Search) (api.Trail, error) { return auditor.Search(ctx, s) })
			})
		})
	cmd.Example = "  hansa audit --store s3://eu-logs/ --since 7d     # who read it, and where the data went\n" +
		"  hansa audit --reference ASIA...                  # whose access key is in the cloud's log\n" +
		"  hansa audit --since 2027-01-01 --until 2027-01-31 --csv > january.csv"
	flags := cmd.Flags()
	flags.StringVar(&search.Who, "who", "", "a person's `name` or subject, or a client's id")
	flags.StringVar(&search.Action, "action", "", "such as `data.read` or token.issue")
	flags.StringVar(&search.Store, "store", "", "reads and writes of the store that holds this `URL`")
	flags.StringVar(&search.Target, "target", "", "a site's or partner's `name`, or a party's identifier")
	flags.StringVar(&search.Job, "job", "", "a job's `id`")
	flags.StringVar(&search.Reference, "reference", "", "an AWS access key's `id`, a Keystone audit id, or a refusal's reference")
	flags.StringVar(&search.Text, "text", "", "`words` anywhere in the target or the details")
	flags.BoolVar(&search.Refused, "refused", false, "only refusals")
	flags.StringVar(&search.Since, "since", "", "a date in UTC, a `time`, or how long ago, such as 7d")
	flags.StringVar(&search.Until, "until", "", "likewise; that `day` is included")
	flags.IntVar(&search.Limit, "limit", 0, fmt.Sprintf("how many records; by default %d in a table, and all in an export", tableRecords))
	return a.exports(cmd, &asCSV)
}

func (a *app) showTrail(s api.Search, page func(api.Search) (api.Trail, error)) error {
	s.Limit = cmp.Or(s.Limit, tableRecords)
	rows := [][]string{{"TIME (UTC)", "WHO", "ACTION", "TARGET", "JOB", "DETAILS"}}
	if s.Store != "" {
		rows[0] = []string{"TIME (UTC)", "WHO", "ACTION", "PATH", "JOB", "TASK", "WENT TO", "JOB'S OUTPUT"}
	}
	more, err := s.Each(page, func(r api.Record) error {
		row := []string{r.At.Format("2006-01-02 15:04:05"), cmp.Or(r.Name, r.Actor), r.Action, r.Target, r.Job, r.Details()}
		if r.Refused {
			row[2] += " REFUSED"
		}
		if s.Store != "" {
			row = append(row[:3], r.Detail["path"], r.Job, r.Detail["task"], r.Detail["to"], r.Detail["output"])
		}
		rows = append(rows, row)
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(rows) == 1:
		a.Notef("No record matches.")
		return nil
	}
	if a.Printf("%s", terminal.Table(rows)); more {
		a.Notef("There may be older ones; raise --limit, or export them all with --csv or --json.")
	}
	return nil
}

func exportCSV(s api.Search, page func(api.Search) (api.Trail, error)) error {
	out := csv.NewWriter(os.Stdout)
	if err := out.Write(api.RecordHeading); err != nil {
		return err
	}
	if _, err := s.Each(page, func(r api.Record) error { return out.Write(r.Cells()) }); err != nil {
		return err
	}
	out.Flush()
	return out.Error()
}

// exportJSON writes one list, a record on each line, and holds only a page of it.
func exportJSON(s api.Search, page func(api.Search) (api.Trail, error)) error {
	out, before := bufio.NewWriter(os.Stdout), ""
	fmt.Fprint(out, "[")
	_, err := s.Each(page, func(r api.Record) error {
		text, err := json.Marshal(r)
		_, failed := fmt.Fprintf(out, "%s\n%s", before, text)
		before = ","
		return errors.Join(err, failed)
	})
	if err != nil {
		return err // and the list stays open, so that nobody takes it for the whole
	}
	fmt.Fprintln(out, "\n]")
	return out.Flush()
}
