package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hansa/cmd/hansa/server"
	"hansa/internal/config"
	"hansa/internal/database"
	"hansa/internal/terminal"
	"hansa/sts"
	"hansa/sts/accounts"
)

func withAccounts(ctx context.Context, s *server.Settings, use func(*accounts.Store) error) error {
	return s.WithDatabase(ctx, s.Database.STS, func(db *database.DB) error {
		store, err := accounts.Open(ctx, db)
		if err != nil {
			return err
		}
		return use(store)
	})
}

func newUsers(a *app) *cobra.Command {
	// change returns a command that alters the account named by its first argument.
	change := func(use, short, done string, args cobra.PositionalArgs, do func(context.Context, *accounts.Store, []string) error) *cobra.Command {
		return onServer(use, short, args, func(ctx context.Context, s *server.Settings, args []string) error {
			err := withAccounts(ctx, s, func(store *accounts.Store) error { return do(ctx, store, args) })
			if err == nil {
				a.Notef(done, args[0])
			}
			return err
		})
	}
	// anyone is change for a person of any provider.
	anyone := func(use, short, done string, do func(context.Context, *sts.Server, string) error) *cobra.Command {
		return onServer(use, short, cobra.ExactArgs(1), func(ctx context.Context, s *server.Settings, args []string) error {
			err := s.WithTokenService(ctx, func(service *sts.Server) error { return do(ctx, service, args[0]) })
			if err == nil {
				a.Notef(done, args[0])
			}
			return err
		})
	}
	one := cobra.ExactArgs(1)
	var groups []string
	add := change("add NAME", "Add an account; the password is asked for, or piped in", "Added %s.", one,
		func(ctx context.Context, store *accounts.Store, args []string) error {
			password, err := a.NewPassword()
			if err == nil {
				_, err = store.Add(ctx, args[0], password, groups)
			}
			return err
		})
	add.Flags().StringSliceVar(&groups, "group", nil, "put the account in this `group`; may be repeated")
	return family("users", "Manage local accounts, and sign out or disable anyone", add,
		a.reports(onServer("list", "List the local accounts, and everyone else who has signed in", cobra.NoArgs, func(ctx context.Context, s *server.Settings, _ []string) error {
			return s.WithTokenService(ctx, func(service *sts.Server) error { return a.listUsers(ctx, service) })
		})),
		a.reports(onServer("show NAME", "Ask a person's provider about them now", one, func(ctx context.Context, s *server.Settings, args []string) error {
			return s.WithTokenService(ctx, func(service *sts.Server) error { return a.showUser(ctx, service, args[0]) })
		})),
		change("password NAME", "Set a password, which ends the person's sign-ins", "Changed the password of %s.", one,
			func(ctx context.Context, store *accounts.Store, args []string) error {
				password, err := a.NewPassword()
				if err != nil {
					return err
				}
				return store.SetPassword(ctx, args[0], password)
			}),
		change("groups NAME [GROUP]...", "Replace an account's groups", "Changed the groups of %s.", cobra.MinimumNArgs(1),
			func(ctx context.Context, store *accounts.Store, args []string) error {
				return store.SetGroups(ctx, args[0], args[1:])
			}),
		change("set NAME ATTRIBUTE=VALUE...", "Set attributes such as mail; repeat one for several values, or give none to remove it", "Changed the attributes of %s.", cobra.MinimumNArgs(2),
			func(ctx context.Context, store *accounts.Store, args []string) error {
				changes := map[string][]string{}
				for _, arg := range args[1:] {
					name, value, ok := strings.Cut(arg, "=")
					if name = strings.ToLower(name); !ok {
						return config.Errorf(arg, "write ATTRIBUTE=VALUE")
					}
					changes[name] = slices.DeleteFunc(append(changes[name], value), func(value string) bool { return value == "" })
				}
				return store.SetAttributes(ctx, args[0], changes)
			}),
		anyone("disable NAME", "Shut a person out, which ends their sign-ins and jobs", "Disabled %s.",
			func(ctx context.Context, service *sts.Server, name string) error {
				return service.SetDisabled(ctx, name, true)
			}),
		anyone("enable NAME", "Let a person in again", "Enabled %s.",
			func(ctx context.Context, service *sts.Server, name string) error {
				return service.SetDisabled(ctx, name, false)
			}),
		anyone("sign-out NAME", "End a person's sessions and refresh tokens; their jobs run on", "Signed %s out.",
			func(ctx context.Context, service *sts.Server, name string) error { return service.SignOut(ctx, name) }),
		anyone("reset-factors NAME", "Remove a person's second factors, and print a code with which to set up the next",
			"Give that code to %s once you are sure who is asking. It works once, within 7 days.",
			func(ctx context.Context, service *sts.Server, name string) error {
				code, err := service.ResetFactors(ctx, name)
				if err == nil {
					a.Printf("%s", code)
				}
				return err
			}),
	)
}

func (a *app) listUsers(ctx context.Context, service *sts.Server) error {
	type user struct {
		accounts.Account
		Provider string `json:"provider"`
	}
	local, err := service.Accounts.List(ctx)
	others, othersErr := service.People.Find(ctx, "")
	if err := errors.Join(err, othersErr); err != nil {
		return err
	}
	all := []user{}
	for _, account := range local {
		all = append(all, user{account, accounts.Provider})
	}
	for _, e := range others {
		all = append(all, user{accounts.Account{Name: e.Name, Subject: e.ID(), Disabled: e.Disabled}, e.Provider})
	}
	rows := [][]string{{"NAME", "STATE", "GROUPS", "SUBJECT", "PROVIDER"}}
	for _, u := range all {
		state := "active"
		if u.Disabled {
			state = "disabled"
		}
		rows = append(rows, []string{u.Name, state, strings.Join(u.Groups, ", "), u.Subject, u.Provider})
	}
	return a.show(all, terminal.Table(rows))
}

func (a *app) showUser(ctx context.Context, service *sts.Server, name string) error {
	about, err := service.Describe(ctx, name)
	if err != nil {
		return err
	}
	return a.show(about, terminal.Table([][]string{
		{"Name", about.Name}, {"Provider", about.Provider}, {"Subject", about.Subject}, {"State", cmp.Or(about.Refused, "active")},
		{"Groups", strings.Join(about.Groups, ", ")}, {"Second factors", strings.Join(about.Factors, ", ")},
	}))
}
