package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hansa/federation/api"
	"hansa/federation/feed"
	"hansa/internal/config"
	"hansa/internal/signin"
	"hansa/internal/terminal"
)

// A feedFile is the content of feed.yaml: a job's, and more.
type feedFile struct {
	Feed feed.Settings `yaml:",inline"`
	Job  jobFile       `yaml:",inline"`
}

// glance is how often a command looks at a feed that it waits for.
const glance = 50 * time.Millisecond

type feedFlags struct {
	account     string
	yes, dryRun bool
}

func newFeeds(a *app) *cobra.Command {
	var f feedFlags
	add := a.reports(command("add FEED.yaml", "Price a feed's backfill, and start it", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		return a.addFeed(ctx, args[0], f)
	}))
	add.Flags().StringVar(&f.account, "as", "", "run it as this service `account`, whose password is asked for or read from standard input")
	add.Flags().BoolVar(&f.yes, "yes", false, "do not ask if the backfill would cost over $10, or finds nothing in an input")
	add.Flags().BoolVar(&f.dryRun, "dry-run", false, "only price the backfill")
	edit := a.onBroker("edit FEED.yaml", "Change the feed of that name, and keep its record", 1, func(ctx context.Context, broker api.Client, args []string) error {
		return a.editFeed(ctx, broker, args[0], f.yes)
	})
	edit.Long = "Change the feed that the file names, from its next job on. No object is counted again.\nIf it runs as a service account, that account's password is asked for or read from standard input."
	edit.Flags().BoolVar(&f.yes, "yes", false, "do not ask if the edit bears on what the feed holds")
	onFeed := func(use, short string, call func(api.Client, context.Context, string) (api.Feed, error)) *cobra.Command {
		return a.onBroker(use, short, 1, func(ctx context.Context, broker api.Client, args []string) error {
			f, err := call(broker, ctx, args[0])
			if err != nil {
				return err
			}
			return a.show(f, feedText(f))
		})
	}
	return family("feeds", "Run a job on a schedule, on data that keeps arriving", add, edit,
		a.onBroker("list", "List the feeds of you and your projects", 0, a.listFeeds),
		onFeed("show NAME", "Show how far a feed has got, and where it is", api.Client.Feed),
		onFeed("pause NAME", "Start no more of a feed's jobs", api.Client.PauseFeed),
		onFeed("resume NAME", "Let a feed catch up, or try again now", api.Client.ResumeFeed),
		a.onBroker("remove NAME", "End a feed and delete what it holds; its inputs and outputs stay", 1, func(ctx context.Context, broker api.Client, args []string) error {
			f, err := a.removeFeed(ctx, broker, args[0])
			if err != nil {
				return err
			}
			return a.show(f, "Removed feed "+f.Name+".")
		}),
		a.onBroker("history NAME", "Print a feed's slots, as a file for `hansa simulate`", 1, func(ctx context.Context, broker api.Client, args []string) error {
			history, err := broker.FeedHistory(ctx, args[0])
			if err != nil {
				return err
			}
			return a.JSON(history)
		}),
	)
}

// loadFeed checks the start only of a new feed, as an old one's need not suit its new schedule.
func loadFeed(ctx context.Context, path string, isNew bool) (d feed.Definition, _ error) {
	var content feedFile
	file, err := config.Load(path, &content)
	if err != nil {
		return d, err
	}
	if content.Job.resolve(file); !content.Job.MRJob.IsZero() {
		err = config.Within("mrjob", content.Job.addScript(ctx, file))
	}
	if err == nil {
		request, mistake := content.Job.request()
		d, err = feed.Definition{Settings: content.Feed, Spec: request.Spec, Files: request.Files}, mistake
	}
	if checked := d; err == nil {
		if !isNew {
			checked.Start = ""
		}
		_, err = feed.New(checked, time.Now())
	}
	return d, file.Locate(err)
}

// accountToken signs in as another account, and leaves the person's own sign-in as it is.
func (a *app) accountToken(ctx context.Context, name string) (string, error) {
	session, hc, err := a.session()
	if err != nil {
		return "", err
	}
	password, err := a.Password("The password of " + name + ": ")
	if err != nil {
		return "", err
	}
	token, err := signin.Browser(ctx, hc, session.Server, func(page string) error { return signin.FillForm(ctx, hc, page, name, password) })
	if err != nil {
		return "", fmt.Errorf("cannot sign in as %s: %w", name, err)
	}
	return token.AccessToken, nil
}

func (a *app) addFeed(ctx context.Context, path string, flags feedFlags) (err error) {
	n := api.NewFeed{Paused: flags.dryRun}
	if n.Definition, err = loadFeed(ctx, path, true); err != nil {
		return err
	}
	n.Spec.AskAbove = map[bool]float64{false: askAboveJob}[flags.yes] // its budget is only each slot's
	broker, err := a.broker()
	if err == nil && flags.account != "" {
		n.AccountToken, err = a.accountToken(ctx, flags.account)
	}
	if err == nil {
		err = a.upload(ctx, broker, n.Files)
	}
	if err != nil {
		return err
	}
	f, err := broker.AddFeed(ctx, n)
	if err != nil {
		return err
	}
	id := f.ID
	for f.State == api.FeedPricing && err == nil {
		a.Status("Listing the inputs, and pricing the backfill")
		time.Sleep(glance)
		f, err = patiently(ctx, func(func()) (api.Feed, error) { return broker.Feed(ctx, id) })
	}
	switch {
	case err != nil:
		return err
	case f.Backfill == nil:
		err = errors.New(f.Reason)
	case !flags.dryRun && f.State == api.FeedPaused:
		if err = a.confirm(backfillText(f.Backfill)); err == nil {
			f, err = broker.ResumeFeed(ctx, id)
		}
	}
	if err != nil || flags.dryRun {
		if _, failed := a.removeFeed(ctx, broker, id); cmp.Or(err, failed) != nil {
			return errors.Join(err, failed)
		}
		return a.show(f, backfillText(f.Backfill)+".")
	}
	return a.show(f, feedText(f))
}

func (a *app) editFeed(ctx context.Context, broker api.Client, path string, yes bool) (err error) {
	e := api.FeedEdit{Accept: yes}
	if e.Definition, err = loadFeed(ctx, path, false); err != nil {
		return err
	}
	f, err := broker.Feed(ctx, e.Name)
	if err == nil && f.Account != f.Owner {
		e.AccountToken, err = a.accountToken(ctx, f.Account)
	}
	if err == nil {
		err = a.upload(ctx, broker, e.Files)
	}
	if err != nil {
		return err
	}
	if f, err = broker.EditFeed(ctx, e); api.Status(err) == http.StatusPreconditionFailed {
		if e.Accept, err = true, a.confirm(err.Error()); err == nil {
			f, err = broker.EditFeed(ctx, e)
		}
	}
	for deadline := time.Now().Add(10 * time.Second); err == nil && f.Editing && time.Now().Before(deadline); {
		a.Status("Waiting for the feed's job to end")
		time.Sleep(glance)
		f, err = broker.Feed(ctx, f.ID)
	}
	if err != nil {
		return err
	}
	return a.show(f, feedText(f))
}

// removeFeed waits a while for the feed's data to go.
func (a *app) removeFeed(ctx context.Context, broker api.Client, name string) (api.Feed, error) {
	f, err := broker.RemoveFeed(ctx, name)
	for deadline := time.Now().Add(time.Minute); err == nil; time.Sleep(glance) {
		if _, err = broker.Feed(ctx, f.ID); api.Status(err) == http.StatusNotFound {
			return f, nil
		} else if time.Now().After(deadline) {
			a.Notef("The feed goes once its sites have deleted what it holds.")
			break
		}
		a.Status("Deleting what the feed holds")
	}
	return f, err
}

func backfillText(b *feed.Backfill) string {
	if b.Periods == 0 {
		return "No period is over yet"
	}
	text := fmt.Sprintf("Catching up on %s, with %s in %s, would cost about %s", plural(b.Periods, "period"), size(b.Bytes), plural(b.Objects, "object"), dollars(b.CostUSD))
	if b.Empty != "" {
		text += ". Nothing matches " + b.Empty + " in any of them, so check its spelling"
	}
	return text
}

func (a *app) listFeeds(ctx context.Context, broker api.Client, _ []string) error {
	feeds, err := broker.Feeds(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "STATE", "SCHEDULE", "NEXT PERIOD", "SITE", "HOLDS", "COST", "OWNER"}}
	for _, f := range feeds {
		rows = append(rows, []string{f.Name, f.State, f.Schedule, f.NextPeriod, f.Site, size(f.HeldBytes), dollars(f.Totals.CostUSD), f.Owner})
	}
	return a.show(feeds, terminal.Table(rows))
}

func feedText(f api.Feed) string {
	t := f.Totals
	rows := [][]string{
		{"Feed", f.Name + " (" + f.ID + ")"}, {"State", f.State}, {"Runs as", f.Account + ", in project " + f.Project},
		{"Schedule", fmt.Sprintf("%s from %s, %s", f.Schedule, f.Start, f.Timezone)}, {"Output", f.Output},
		{"Next", fmt.Sprintf("the period %s, due %s", f.NextPeriod, humanize.Time(f.NextRun))},
	}
	add := func(wanted bool, title, text string) {
		if wanted {
			rows = append(rows, []string{title, text})
		}
	}
	if f.Slots == 0 && f.Backfill != nil {
		add(true, "Backfill", backfillText(f.Backfill))
	}
	add(f.Slots > 0, "Holds", fmt.Sprintf("%s of %s at %s, by the policy %s", size(f.HeldBytes), plural(f.HeldPeriods, "period"), f.Site, f.Policy))
	add(f.Slots > 0, "Counted", fmt.Sprintf("%s in %s (%d late), in %s", plural(t.Records, "record"), plural(t.Objects, "object"), t.Late, plural(f.Slots, "slot")))
	add(f.Slots > 0, "Cost", fmt.Sprintf("%s, with %s sent between sites and %s", dollars(t.CostUSD), size(t.BytesMoved), plural(t.Moves, "move")))
	add(t.Overwritten.Count > 0, "Overwritten", t.Overwritten.String())
	add(len(f.Stale) > 0, "To write again", strings.Join(f.Stale, ", "))
	add(f.Editing, "Edit", "takes effect once its job has ended, and its outputs are up to date")
	add(f.Job != "", "Latest job", f.Job)
	return strings.TrimSpace(terminal.Table(rows) + "\n\n" + f.Reason)
}
