package online

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Policies names them all. The first two see the future.
var Policies = []string{"optimal", "fixed", "stay", "greedy", "olm", "rfhc", "mpc", "wfa", "auto"}

// Settings choose a policy and tune it.
type Settings struct {
	Policy       string
	Lookahead    int  // for rfhc and mpc
	Perfect      bool // their forecast is the true future
	Phase        int  // for rfhc, from 0 to Lookahead
	Beta1, Beta2 float64
}

// Defaults returns a policy's usual settings, with a Phase of 0.
func Defaults(policy string) Settings {
	return Settings{Policy: policy, Lookahead: 24, Beta1: 0.5, Beta2: 2}
}

// A Result is a policy's choices, and their cost.
type Result struct {
	Policy    string    `json:"policy"`
	Plan      []string  `json:"plan"`
	Cost      float64   `json:"cost"`
	Moves     int       `json:"moves"`
	Breakdown Breakdown `json:"breakdown"`
	Running   []float64 `json:"-"` // the cost up to each slot
}

// Live are the policies that need no future.
var Live = Policies[2:]

// ErrCannotStay is the refusal of the policy stay.
var ErrCannotStay = errors.New("start: the policy stay needs a site that can host")

// Simulate plays an instance's slots to a policy, one at a time.
func Simulate(in *Instance, s Settings) (Result, error) {
	if err := errors.Join(in.Validate(), s.validate()); err != nil {
		return Result{}, err
	}
	m, slots := newModel(in)
	choose, err := m.policy(s, slots)
	if err != nil {
		return Result{}, err
	}
	r, current := Result{Policy: s.Policy, Plan: []string{}}, m.start
	for t := range slots {
		chosen := choose(slots[:t+1:t+1], current)
		if m.charge(&r.Breakdown, &slots[t], current, chosen); chosen != current {
			r.Moves++
		}
		r.Cost, current = r.Breakdown.total(), chosen
		r.Plan, r.Running = append(r.Plan, m.sites[chosen].ID), append(r.Running, r.Cost)
	}
	return r, nil
}

// Next returns the site that a policy chooses for an instance's last slot, when those before it
// were spent at the sites that past names.
func Next(in *Instance, s Settings, past []string) (string, error) {
	if err := errors.Join(in.Validate(), s.validate()); err != nil {
		return "", err
	}
	if len(past) != len(in.Volume)-1 || !slices.Contains(Live, s.Policy) || s.Perfect {
		return "", errors.New("a live choice needs an online policy, and a site for each earlier slot")
	}
	m, slots := newModel(in)
	choose, err := m.policy(s, slots)
	if err != nil {
		return "", err
	}
	current := m.start
	for t, id := range past {
		choose(slots[:t+1:t+1], current) // for what the policy remembers
		if k := in.site(id); k >= 0 {
			current = k
		}
	}
	return m.sites[choose(slots, current)].ID, nil
}

func (s Settings) validate() error {
	const maxLookahead = 10_000
	switch {
	case s.Lookahead < 0 || s.Lookahead > maxLookahead:
		return fmt.Errorf("lookahead: it must be from 0 to %d", maxLookahead)
	case s.Phase < 0 || s.Phase > s.Lookahead:
		return fmt.Errorf("phase: it must be from 0 to the lookahead, %d", s.Lookahead)
	}
	return errors.Join(checkAmounts("beta1", s.Beta1), checkAmounts("beta2", s.Beta2))
}

// policy gives all the slots only to what is meant to see the future.
func (m *model) policy(s Settings, all []slot) (policy, error) {
	expect := m.naive
	if s.Perfect {
		expect = func(seen []slot, n int) []slot { return all[len(seen):min(len(seen)+n, len(all))] }
	}
	switch s.Policy {
	case "optimal":
		return following(m.cheapest(m.start, all)), nil
	case "fixed":
		return m.fixed(all), nil
	case "stay":
		if !m.sites[m.start].hosts() {
			return nil, ErrCannotStay
		}
		return func(_ []slot, current int) int { return current }, nil
	case "greedy":
		return m.greedy(), nil
	case "olm":
		return m.olm(s.Beta1, s.Beta2), nil
	case "rfhc":
		return m.rfhc(expect, s.Lookahead, s.Phase), nil
	case "mpc":
		return m.mpc(expect, s.Lookahead), nil
	case "wfa":
		return m.wfa(), nil
	case "auto":
		return m.auto(), nil
	}
	return nil, fmt.Errorf("policy: %q is not one of %s", s.Policy, strings.Join(Policies, ", "))
}
