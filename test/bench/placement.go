package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"hansa/placement/online"
)

const (
	instancesOfEach = 30
	hoursInMonth    = 730
)

// placing measures one job's savings and planning, and the policies for data that keeps arriving.
func placing(ctx context.Context, o options) (results []result, _ error) {
	for _, part := range []struct {
		name string
		run  func(context.Context, options) ([]result, error)
	}{{"savings", savings}, {"planning", planning}, {"policies", policies}, {"year", year}} {
		if !o.wants(part.name) {
			continue
		}
		some, err := part.run(ctx, o)
		if errors.Is(err, errNoData) {
			fmt.Fprintf(os.Stderr, "leaving out %s: %v\n", part.name, err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", part.name, err)
		}
		results = append(results, some...)
	}
	return results, nil
}

// policies measures how far the online policies are above the optimum.
func policies(ctx context.Context, o options) ([]result, error) {
	m, err := readMarket(o.data)
	if err != nil {
		return nil, err
	}
	families := []struct {
		name  string
		loads []load
	}{
		{"steady", nil}, {"daily", []load{daily}}, {"shift", []load{shift}}, {"burst", []load{burst}}, {"spot", []load{spot}},
		{"mixed", []load{daily, shift, burst, spot}}, {"flights", []load{m.flightLoad}}, {"cases", []load{m.caseLoad}},
	}
	means := map[string]float64{}
	for f, family := range families {
		excess := map[string]float64{}
		for i := range instancesOfEach {
			r := rand.New(rand.NewPCG(o.seed, uint64(f*instancesOfEach+i)))
			in := m.instance(r, 12, 4+r.IntN(5), hoursInMonth)
			steady(r, in, 672)
			for _, change := range family.loads {
				change(r, in)
			}
			var optimum float64
			for _, policy := range online.Policies {
				s := online.Defaults(policy)
				s.Phase = r.IntN(s.Lookahead + 1)
				outcome, err := online.Simulate(in, s)
				if err != nil || ctx.Err() != nil {
					return nil, fmt.Errorf("%s: %w", policy, cmp.Or(err, ctx.Err()))
				}
				optimum = cmp.Or(optimum, outcome.Cost)
				excess[policy] += 100 * (outcome.Cost/optimum - 1) / instancesOfEach
			}
		}
		fmt.Fprintf(os.Stderr, "%-8s", family.name)
		for _, policy := range online.Policies[1:] {
			means[policy] += excess[policy] / float64(len(families))
			fmt.Fprintf(os.Stderr, "  %s %.1f", policy, excess[policy])
		}
		fmt.Fprintln(os.Stderr)
	}
	return []result{
		within("auto above the optimum", means["auto"], 6, "%"),
		within(fmt.Sprintf("auto's share of olm's %.1f%%", means["olm"]), means["auto"]/means["olm"], 0.25, ""),
	}, nil
}

// year times the simulation of one, in hourly slots.
func year(_ context.Context, o options) (results []result, _ error) {
	m, err := readMarket(o.data)
	if err != nil {
		return nil, err
	}
	r := rand.New(rand.NewPCG(o.seed, 0))
	year := m.instance(r, 50, 8, hoursInMonth)
	year.History = slices.Repeat([]float64{1}, 48)
	steady(r, year, 365*24)
	daily(r, year)
	shift(r, year)
	for i, policy := range []string{"optimal", "auto"} {
		start := time.Now()
		if _, err := online.Simulate(year, online.Defaults(policy)); err != nil {
			return nil, err
		}
		results = append(results, within("a year at 50 sites, "+policy, time.Since(start).Seconds(), []float64{1, 10}[i], "s"))
	}
	return results, nil
}
