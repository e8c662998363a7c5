package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"hansa/federation/job"
	"hansa/internal/config"
)

const whereItRuns = `Once you are signed in, work between stores runs on the sites' agents as a job. Otherwise,
or with --local, it uses your own AWS, Google Cloud or OpenStack settings.`

// dataFlags are what cp, sync and rm share.
type dataFlags struct {
	job.Mirroring
	removing                   bool
	dryRun, yes, local, detach bool
	limit                      config.Bytes
}

func (f *dataFlags) add(cmd *cobra.Command) {
	flags := refuseEmpty(cmd, "include", "exclude").Flags()
	flags.StringArrayVar(&f.Include, "include", nil, "take only names that match this `pattern`; may be repeated")
	flags.StringArrayVar(&f.Exclude, "exclude", nil, "leave out names that match this `pattern`; may be repeated")
	flags.BoolVarP(&f.dryRun, "dry-run", "n", false, "show what would be done, and what it would cost")
	flags.BoolVar(&f.local, "local", false, "use your own cloud settings, even if signed in")
	flags.BoolVar(&f.detach, "detach", false, "print the job's id and leave it running")
}

func (f *dataFlags) addForCopy(cmd *cobra.Command) {
	f.add(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask if it would cost over a dollar")
	cmd.Flags().Func("bwlimit", "the most to send or receive in a second, as a `size` such as 10MB", func(text string) error {
		err := f.limit.UnmarshalText([]byte(text))
		f.BytesPerSecond = int64(f.limit)
		return err
	})
}

func newCp(a *app) *cobra.Command {
	var f dataFlags
	cmd := command("cp SOURCE... DESTINATION", "Copy objects between stores and this machine", cobra.MinimumNArgs(2), func(ctx context.Context, args []string) error {
		sources, destination := args[:len(args)-1], args[len(args)-1]
		if len(sources) > 1 && f.Recursive {
			return &config.Error{Err: fmt.Errorf("with -r the contents of %d sources could overwrite each other; give one, or a pattern in quotes", len(sources))}
		}
		destination, err := folderFor(sources, destination)
		for _, source := range sources {
			if err == nil {
				err = a.mirror(ctx, &f, source, destination)
			}
		}
		return err
	})
	cmd.Long = "Copy an object, what matches a pattern, or with -r a folder's contents. What the destination\nhas already is skipped, and what differs is replaced.\n\n" + whereItRuns
	cmd.Example = `  hansa cp report.csv s3://results/2027/
  hansa cp -r s3://eu-logs/2027 gs://archive/logs
  hansa cp 'swift://logs/2027-0[1-3]/*.gz' logs/`
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "r", false, "copy all that is below a folder")
	f.addForCopy(cmd)
	return a.reports(cmd)
}

func newSync(a *app) *cobra.Command {
	var f dataFlags
	cmd := command("sync SOURCE DESTINATION", "Make a folder hold what another does", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		f.Recursive = true
		return a.mirror(ctx, &f, args[0], args[1])
	})
	cmd.Long = "Copy what the destination lacks or has in another version.\n\n" + whereItRuns
	cmd.Flags().BoolVar(&f.Delete, "delete", false, "then delete what the source does not have, if nothing has failed")
	f.addForCopy(cmd)
	return a.reports(cmd)
}

func newRm(a *app) *cobra.Command {
	f := dataFlags{removing: true}
	cmd := command("rm URL...", "Delete objects", cobra.MinimumNArgs(1), func(ctx context.Context, args []string) error {
		for _, target := range args {
			if err := a.mirror(ctx, &f, "", target); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Long = "Delete an object, what matches a pattern, or with -r a folder.\n\n" + whereItRuns
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "r", false, "delete all that is below a folder")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask before emptying a whole store")
	f.add(cmd)
	return a.reports(cmd)
}
