package main

import (
	"context"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"hansa/federation/api"
	"hansa/federation/handoff"
)

// notFound is a shell's exit code for a command that it cannot find.
const notFound = 127

func newExec(a *app) *cobra.Command {
	var role string
	var static bool
	cmd := command("exec SITE -- COMMAND [ARG]...", "Run a tool with a site's credentials", cobra.MinimumNArgs(2), func(ctx context.Context, args []string) error {
		program, err := exec.LookPath(args[1])
		if err != nil {
			return &exitError{err, notFound}
		}
		variables, err := a.variables(ctx, api.TakeRequest{Site: args[0], Role: role, Unexchanged: !static}, static)
		if err != nil {
			return err
		}
		return become(program, args[1:], variables.Apply(os.Environ()))
	})
	cmd.Args = cobra.MinimumNArgs(2) // the tool's own may be empty
	cmd.Long = "Run a tool with a site's credentials in place of your others for that cloud. AWS's and\n" +
		"Google's tools renew them as they run. The exit code is the tool's."
	cmd.Example = "  hansa exec aws-eu -- aws s3 ls s3://eu-logs/\n  hansa exec lab -- openstack container list"
	cmd.Flags().StringVar(&role, "role", "", roleHelp)
	cmd.Flags().BoolVar(&static, "static", false, "put the keys themselves in variables, for a tool that cannot run a helper")
	return cmd
}

func (a *app) variables(ctx context.Context, req api.TakeRequest, static bool) (handoff.Variables, error) {
	taken, err := a.take(ctx, req)
	if err != nil || static {
		return handoff.Keys(taken), err
	}
	profiles, err := a.profiles()
	if err != nil {
		return nil, err
	}
	return profiles.Renewing(taken)
}
