package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"hansa/internal/config"
	"hansa/internal/terminal"
	"hansa/placement/online"
	"hansa/placement/plot"
)

func newSimulate(a *app) *cobra.Command {
	s := online.Defaults("auto")
	var forecast, picture, feedName string
	var compare bool
	var cmd *cobra.Command
	cmd = command("simulate [FILE]", "Try placement policies on data that keeps arriving", cobra.MaximumNArgs(1), func(ctx context.Context, args []string) error {
		if s.Perfect = forecast == "perfect"; !s.Perfect && forecast != "naive" {
			return config.Errorf("forecast", "should be naive or perfect")
		}
		if !cmd.Flags().Changed("phase") {
			s.Phase = rand.IntN(max(s.Lookahead, 0) + 1)
		}
		in, err := a.loadInstance(ctx, args, feedName)
		if err != nil {
			return err
		}
		policies := []string{s.Policy}
		if compare {
			policies = online.Policies
		}
		var results []online.Result
		for _, s.Policy = range policies {
			r, err := online.Simulate(in, s)
			if compare && errors.Is(err, online.ErrCannotStay) {
				continue
			} else if err != nil {
				return &config.Error{Err: err}
			}
			results = append(results, r)
		}
		if picture != "" {
			if err := os.WriteFile(picture, []byte(plot.SVG(in, results)), 0o666); err != nil {
				return err
			}
		}
		if !compare {
			return a.JSON(results[0])
		}
		return a.show(results, comparison(results))
	})
	flags := cmd.Flags()
	flags.StringVar(&s.Policy, "policy", s.Policy, "one of "+strings.Join(online.Policies, ", "))
	flags.StringVar(&feedName, "feed", "", "replay the history of the feed with this `name`, in place of a file")
	flags.BoolVar(&compare, "compare", false, "set every policy beside the optimum")
	flags.StringVar(&picture, "plot", "", "draw the load, the sites chosen and the cost in this SVG `file`")
	flags.IntVar(&s.Lookahead, "lookahead", s.Lookahead, "the slots that rfhc and mpc plan ahead")
	flags.StringVar(&forecast, "forecast", "naive", "what they expect: naive, or the perfect truth")
	flags.IntVar(&s.Phase, "phase", 0, "the slot at which rfhc's blocks begin (default at random)")
	flags.Float64Var(&s.Beta1, "beta1", s.Beta1, "olm's dearest move, in slots at the new site")
	flags.Float64Var(&s.Beta2, "beta2", s.Beta2, "what olm pays before it moves again, in last moves")
	return a.reports(cmd)
}

func (a *app) loadInstance(ctx context.Context, args []string, feedName string) (*online.Instance, error) {
	if (len(args) == 0) == (feedName == "") {
		return nil, &config.Error{Err: errors.New("give either a file or --feed")}
	}
	if len(args) > 0 {
		in := new(online.Instance)
		return in, config.LoadJSON(args[0], in)
	}
	broker, err := a.broker()
	if err != nil {
		return nil, err
	}
	history, err := broker.FeedHistory(ctx, feedName)
	return &history.Market, err
}

// comparison takes the optimum first.
func comparison(results []online.Result) string {
	rows := [][]string{{"POLICY", "COST", "RATIO", "MOVES", "OF WHICH MIGRATION"}}
	for _, r := range results {
		ratio := cmp.Or(r.Cost, 1e-300) / cmp.Or(results[0].Cost, 1e-300)
		rows = append(rows, []string{r.Policy, dollars(r.Cost), fmt.Sprintf("%.4g", ratio), fmt.Sprint(r.Moves), dollars(r.Breakdown.Migration)})
	}
	return terminal.Table(rows)
}
