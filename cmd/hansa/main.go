// Command hansa signs a person in once, and runs their MapReduce jobs wherever
// their scattered data is cheapest to gather.
package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/federation/api"
	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/internal/signin"
	"hansa/internal/terminal"
)

const exitCodes = `Exit codes:
  0    success
  1    the job or the command failed
  2    a mistake in the command line, a job file or the settings
  3    not signed in, or the sign-in has ended
  4    refused by an agreement, a role or a residency rule
  5    the job was cancelled
  130  interrupted; a job on a server runs on`

var (
	errCancelled   = errors.New("the job was cancelled")
	errInterrupted = errors.New("interrupted")
)

// app is what all commands share.
type app struct {
	*terminal.Terminal
	home string
	json bool
}

func main() { os.Exit(execute()) }

func execute() int {
	a := &app{Terminal: terminal.New()}
	started := false
	root := newRoot(a)
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case !started:
		a.Notef("hansa: %v\nSee `%s --help`.", err, cmd.CommandPath())
		return 2
	}
	code := exitCode(err)
	if code == 3 {
		a.Notef("hansa: %v; %s", err, a.loginHint())
	} else {
		a.Notef("hansa: %v", err)
	}
	if own, ok := errors.AsType[*exitError](err); ok {
		return own.code
	}
	return code
}

// An exitError is for a command that keeps another tool's exit codes.
type exitError struct {
	error
	code int
}

func (e *exitError) Unwrap() error { return e.error }

func exitCode(err error) int {
	switch status := api.Status(err); {
	case errors.As(err, new(*config.Error)), status == http.StatusUnprocessableEntity:
		return 2
	case errors.Is(err, signin.ErrNotSignedIn), errors.Is(err, signin.ErrExpired):
		return 3
	case status == http.StatusForbidden:
		return 4
	case errors.Is(err, errCancelled):
		return 5
	case errors.Is(err, errInterrupted):
		return 130
	}
	return 1
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "hansa",
		Short:         "Sign in once, and compute across clouds",
		Long:          "Sign in once, and run MapReduce wherever your scattered data is cheapest to gather.\n\n" + exitCodes,
		Version:       server.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.home, "home", os.Getenv("HANSA_HOME"), "keep the sign-in in this `folder`; also $HANSA_HOME")
	root.AddCommand(newDemo(a), newHadoopTask())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"For analysts:", []*cobra.Command{newLogin(a), newLogout(a), newWhoami(a), newToken(a), newCredentials(a), newExec(a), newRun(a), newPlan(a), newStreaming(a), newJobs(a), newFeeds(a)}},
		{"For data:", []*cobra.Command{newLs(a), newCat(a), newCp(a), newSync(a), newRm(a)}},
		{"For operators:", []*cobra.Command{newInit(a), newCheck(a), newDoctor(a), newUsers(a), newKeys(a), newTrust(a), newRules(a), newMetadata(a), newImport(a), newSites(a), newPartners(a), newUsage(a), newAudit(a), newPrices(a), newSimulate(a), newServe(), newProxy(a), newAgent(), newBackup(a), newRestore(a)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// command returns a command whose run function needs only a context and its arguments.
func command(use, short string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.MatchAll(args, noneEmpty),
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

// family returns a command that only holds others, and refuses an unknown one.
func family(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(members...)
	return cmd
}

// reports gives a command the flag --json.
func (a *app) reports(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
	return cmd
}

// show prints a result: v as JSON if that was asked for, and otherwise text.
func (a *app) show(v any, text string) error {
	if a.json {
		return a.JSON(v)
	}
	if text != "" {
		a.Printf("%s", text)
	}
	return nil
}

// untilInterrupt returns a context that the first Ctrl-C ends. A second ends the process.
func untilInterrupt(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// httpClient trusts caFile as well as the system's authorities. Tests set
// HANSA_LOOPBACK_ONLY, so that no mistake in them can reach a real cloud.
func httpClient(caFile string) (*http.Client, error) {
	if os.Getenv("HANSA_LOOPBACK_ONLY") != "" {
		return network.Loopback(caFile)
	}
	return network.Client(caFile)
}
