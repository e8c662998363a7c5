package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/mapreduce/streaming"
)

const streamingHelp = `Run a Hadoop Streaming job unedited: write "hansa streaming" for "hadoop jar hadoop-streaming.jar".
It runs on the server if you are signed in, and otherwise on this machine.

Hadoop's options:
  -input PATH...  -output PATH         paths or URLs; inputs may be patterns
  -mapper CMD  -combiner CMD           no shell: words end at spaces and quotes
  -reducer CMD|aggregate|NONE  -numReduceTasks N
  -D NAME=VALUE  -conf FILE  -cmdenv NAME=VALUE
  -files A,B#NAME  -archives A#NAME  -file PATH...
  -inputformat CLASS  -outputformat CLASS  -partitioner CLASS
  -fs URL  -jt local  -background  -verbose

Exit codes, as Hadoop's:
  0  success
  1  the job failed, or the command line is wrong
  2  a file to ship is missing
  5  the output exists, an input is missing, or the job could not be submitted
  6  interrupted or cancelled`

func newStreaming(a *app) *cobra.Command {
	var place placeFlags
	var dryRun bool
	var cmd *cobra.Command
	cmd = command("streaming -input PATH -output PATH -mapper CMD [OPTION]...", "Run a Hadoop Streaming command line", cobra.ArbitraryArgs,
		func(ctx context.Context, args []string) error {
			args, err := takeOwnFlags(cmd.Flags(), args)
			var c *streaming.Command
			if err == nil {
				c, err = streaming.Parse(args)
			}
			if errors.Is(err, streaming.ErrHelp) {
				return cmd.Help()
			} else if err != nil {
				return &exitError{a.conclude(api.Job{}, err, ""), 1}
			}
			return a.runStreaming(ctx, c, place, dryRun)
		})
	cmd.Args = cobra.ArbitraryArgs // Hadoop's rules hold for empty ones
	cmd.Long, cmd.DisableFlagParsing, cmd.DisableFlagsInUseLine = streamingHelp, true, true
	cmd.Example = `  hansa streaming -files map.py,reduce.py -input 'logs/2027-*' -output counts -mapper map.py -reducer reduce.py`
	place.add(cmd.Flags())
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show where it would run, and what that would cost")
	return a.reports(cmd)
}

// takeOwnFlags sets Hansa's own flags, and returns the rest.
func takeOwnFlags(flags *pflag.FlagSet, args []string) (rest []string, err error) {
	var own []string
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		flag := flags.Lookup(strings.TrimPrefix(name, "--"))
		if flag == nil || !strings.HasPrefix(name, "--") || flag.Name == "help" {
			rest = append(rest, args[i])
			continue
		}
		own = append(own, args[i])
		if flag.NoOptDefVal == "" && !hasValue && i+1 < len(args) {
			i++
			own = append(own, args[i])
		}
	}
	return rest, flags.Parse(own)
}

func (a *app) runStreaming(ctx context.Context, c *streaming.Command, place placeFlags, dryRun bool) error {
	for _, warning := range c.Warnings {
		a.Notef("warning: %s", warning)
	}
	j := jobFile{Spec: job.Spec{Inputs: c.Inputs, Output: c.Output, Job: c.Job}, Files: c.Files, Archives: c.Archives}
	place.override(&j)
	request, err := j.request()
	if errors.Is(err, fs.ErrNotExist) {
		return &exitError{a.conclude(api.Job{}, err, ""), 2}
	} else if err != nil {
		return &exitError{a.conclude(api.Job{}, err, ""), 1}
	}
	if request.PlanOnly = dryRun; c.Verbose {
		text, _ := json.MarshalIndent(request, "", "  ")
		a.Notef("%s", text)
	}
	ended, err := a.run(ctx, request, how{local: place.local || c.Local, yes: place.yes, memory: place.memory, detach: c.Background && !dryRun})
	if err == nil {
		return nil
	}
	code, known := map[job.Cause]int{job.MissingFile: 2, job.OutputExists: 5, job.MissingInput: 5}[ended.Cause]
	switch {
	case known:
	case errors.Is(err, errInterrupted), errors.Is(err, errCancelled):
		code = 6
	case ended.ID == "":
		code = 5
	default:
		code = 1
	}
	return &exitError{err, code}
}
