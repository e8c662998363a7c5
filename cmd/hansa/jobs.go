package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/terminal"
)

// onBroker returns a command that reports, and that needs a sign-in.
func (a *app) onBroker(use, short string, args int, run func(context.Context, api.Client, []string) error) *cobra.Command {
	return a.reports(command(use, short, cobra.ExactArgs(args), func(ctx context.Context, args []string) error {
		broker, err := a.broker()
		if err != nil {
			return err
		}
		return run(ctx, broker, args)
	}))
}

func newJobs(a *app) *cobra.Command {
	var listing api.Listing
	list := a.onBroker("list", "List your jobs, newest first", 0, func(ctx context.Context, broker api.Client, _ []string) error {
		return a.listJobs(ctx, broker, listing)
	})
	list.Flags().IntVar(&listing.Limit, "limit", 20, "how many to list")
	list.Flags().BoolVar(&listing.All, "all", false, "other people's too, in the projects where you have a role")
	list.Flags().StringVar(&listing.Project, "project", "", "everyone's in the project with this `name`")
	list.Flags().StringVar(&listing.State, "state", "", "only those that are `running`, succeeded, failed or cancelled")
	list.Flags().StringVar(&listing.Before, "before", "", "only those older than the job with this `id`")
	var resumption api.Resumption
	resume := a.onBroker("resume ID", "Let a job go on that waits for an approval or a budget", 1, func(ctx context.Context, broker api.Client, args []string) error {
		j, err := broker.Resume(ctx, args[0], resumption)
		if err != nil {
			return err
		}
		return a.show(j, fmt.Sprintf("Job %s goes on, up to %s.", j.ID, dollars(j.CeilingUSD)))
	})
	resume.Flags().Float64Var(&resumption.Budget, "budget", 0, "the `dollars` that it may cost in all (default twice what it has)")
	return family("jobs", "List, follow and cancel your jobs", list, resume,
		a.onBroker("show ID", "Show a job's plan, progress and outcome", 1, a.showJob),
		a.onBroker("logs ID", "Show what a job's programs wrote to standard error", 1, a.showLogs),
		a.onBroker("wait ID", "Follow a job to its end, and exit as it did", 1, a.waitForJob),
		a.onBroker("cancel ID", "Stop a job, and remove what it wrote", 1, a.cancelJob),
	)
}

func (a *app) listJobs(ctx context.Context, broker api.Client, listing api.Listing) error {
	jobs, err := broker.List(ctx, listing)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "STATE", "SUBMITTED", "TOOK", "SITE", "OUTPUT"}}
	shared := listing.All || listing.Project != ""
	if shared {
		rows[0] = append(rows[0], "PROJECT", "OWNER")
	}
	for _, j := range jobs {
		row := []string{j.ID, stateOf(j), humanize.Time(j.Created), duration(j.Elapsed()), j.Site, j.Output, j.Project, j.Owner}
		rows = append(rows, row[:len(rows[0])])
	}
	return a.show(jobs, terminal.Table(rows))
}

func (a *app) showJob(ctx context.Context, broker api.Client, args []string) error {
	j, err := broker.Job(ctx, args[0], 0)
	if err != nil {
		return err
	}
	sections := []string{terminal.Table([][]string{
		{"Job", j.ID}, {"State", stateOf(j)}, {"Owner", j.Owner}, {"Project", j.Project + " of " + j.Organisation},
		{"Submitted", j.Created.Local().Format("2006-01-02 15:04:05 MST")}, {"Took", duration(j.Elapsed())},
		{"Output", j.Output}, {"Programs", j.Programs},
	})}
	if j.Plan != nil {
		sections = append(sections, planText(j.Report))
	}
	if j.Plan != nil && !j.PlanOnly {
		sections = append(sections, outcomeText(j))
	}
	switch j.State {
	case job.Running:
		sections = append(sections, progress(j))
	case job.Succeeded:
		sections = append(sections, summary(j.Report))
	default:
		sections = append(sections, j.Error)
	}
	return a.show(j, strings.Join(append(sections, j.Warnings...), "\n\n"))
}

func (a *app) showLogs(ctx context.Context, broker api.Client, args []string) error {
	logs, err := broker.Logs(ctx, args[0])
	if err != nil {
		return err
	}
	if len(logs) == 0 {
		a.Notef("The job's programs have written nothing to standard error.")
	}
	var text strings.Builder
	for _, l := range logs {
		fmt.Fprintf(&text, "==> %s, attempt %d, at %s\n%s", l.Task, l.Attempt, l.Site, l.Text)
		if cause, _, _ := strings.Cut(l.Error, "\n"); cause != "" {
			fmt.Fprintf(&text, "==> failed: %s\n", cause)
		}
	}
	return a.show(logs, strings.TrimSuffix(text.String(), "\n"))
}

func (a *app) waitForJob(ctx context.Context, broker api.Client, args []string) error {
	j, err := broker.Job(ctx, args[0], 0)
	if err != nil {
		return err
	}
	j, err = a.follow(ctx, broker, j)
	return a.conclude(j, err, summary(j.Report))
}

func (a *app) cancelJob(ctx context.Context, broker api.Client, args []string) error {
	j, err := broker.Cancel(ctx, args[0])
	if err == nil {
		j, err = a.watch(ctx, broker, j)
	}
	if err != nil {
		return err
	}
	return a.show(j, strings.Join(append([]string{"Cancelled job " + j.ID + "."}, j.Warnings...), "\n"))
}
