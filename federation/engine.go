package federation

import (
	"cmp"
	"slices"

	"hansa/adapters"
	"hansa/internal/config"
	"hansa/mapreduce/clusters"
)

// assumedSpeed is an Engine's Speed unless its operator knows better.
const assumedSpeed = 4

// An Engine is a Hadoop cluster that a site has beside its agent's embedded engine.
type Engine struct {
	clusters.Config `yaml:",inline"`
	Prices          EnginePrices `yaml:"prices"`
	// StartTime is how long a job of no size takes.
	StartTime config.Duration `yaml:"start_time"`
	// Speed is how many times as fast as the site's agent the cluster maps.
	Speed float64 `yaml:"speed"`
	// InPlace is what the cluster can read by itself. The agent copies anything else to scratch.
	InPlace []adapters.URL `yaml:"in_place"`

	fresh bool
}

// EnginePrices are in US dollars. The pointers tell an unknown price from zero.
type EnginePrices struct {
	Compute *float64 `yaml:"compute"` // per GB mapped or reduced
	Start   *float64 `yaml:"start"`   // each time that it is given work
}

// Fresh reports whether a cluster is made for each task.
func (e *Engine) Fresh() bool { return e.fresh }

func (e *Engine) prepare(c *Config, s *Site) error {
	traits, err := e.Check(s.Config)
	if err != nil {
		return err
	}
	e.fresh, e.StartTime, e.Speed = traits.Fresh, cmp.Or(e.StartTime, config.Duration(traits.StartTime)), cmp.Or(e.Speed, assumedSpeed)
	if e.InPlace == nil && traits.AsPerson {
		for _, store := range s.Stores {
			e.InPlace = append(e.InPlace, store.URL)
		}
	}
	for i, u := range e.InPlace {
		e.InPlace[i] = u.Folder()
		if !slices.ContainsFunc(s.Stores, func(store Store) bool { return store.URL.Contains(u.Folder()) }) {
			return config.Errorf("in_place", "%s is in no store of site %s", u, s.Name)
		}
	}
	e.listPrices(c, s, traits)
	switch p := &e.Prices; {
	case p.Compute == nil:
		return config.Errorf("prices.compute", "is missing; give the dollars per GB mapped or reduced on the cluster, even if 0")
	case p.Start == nil && e.fresh:
		return config.Errorf("prices.start", "is missing; give the dollars that a new cluster costs before it does any work")
	case p.Start == nil:
		p.Start = new(float64)
	}
	return cmp.Or(CheckAmount("speed", e.Speed), CheckAmount("prices.compute", *e.Prices.Compute), CheckAmount("prices.start", *e.Prices.Start))
}
