// Package placement turns sizes, prices and limits into a plan: which site
// reduces a job's data, and how each input gets there. Start at [Solve].
//
// Everything here is a pure function, so the same Job always gives the same
// Plan. Money is in US dollars, sizes in GB and times in seconds.
package placement

import (
	"errors"
	"fmt"
	"math"
)

// A Site is a place that holds, forwards or processes data.
type Site struct {
	Name     string
	Compute  bool // may map and reduce
	Compress bool // may compress what it holds before sending it
	Relay    bool // may forward data between two other sites

	PricePerGB          float64 // for each GB mapped or reduced
	CompressPricePerGB  float64
	StartFee            float64 // paid once if any map or reduce runs here
	GBPerSecond         float64
	CompressGBPerSecond float64
	RoomGB              float64 // for all that a job leaves or passes here; 0 means no limit

	Why string // why it cannot compute, shown as its exclusion

	// Cluster is a second engine. All the above describe the first, which is [Embedded].
	Cluster *Cluster
}

// Embedded names the engine that a site's agent is.
const Embedded = "embedded"

// A Cluster is an engine that is slow to start, and so takes its work all at once.
// It is started once for each input that it maps for another site, and once to reduce.
type Cluster struct {
	Engine string // its name in a plan
	Why    string // if set, the job cannot use it

	PricePerGB             float64
	StartFee, StartSeconds float64
	GBPerSecond            float64
	// StageGBPerSecond is how fast it is handed what it cannot read in place, and relieved of what it makes.
	StageGBPerSecond float64
}

func (c *Cluster) usable() bool { return c != nil && c.Why == "" }

func (c *Cluster) valid() bool {
	return c == nil || c.Engine != "" && c.Engine != Embedded && c.GBPerSecond > 0 && c.StageGBPerSecond > 0 &&
		amounts(c.PricePerGB, c.StartFee, c.StartSeconds, c.GBPerSecond, c.StageGBPerSecond)
}

// A Link carries data one way. Without one there is no direct route.
type Link struct {
	From, To    string
	PricePerGB  float64
	GBPerSecond float64
}

// An Input is a group of objects with the same replicas, rules and codec.
//
// A site with a replica is always allowed the raw bytes, and a site allowed
// the raw bytes is allowed the map output. Empty lists therefore keep the data
// where it is. The two lists may name sites that the job does not know.
type Input struct {
	Name          string
	GB            float64
	CompressRatio float64 // compressed size over stored size
	MapRatio      float64 // combined map output over stored size
	InPlace       bool    // the cluster at a replica's site can read it where it lies
	// Mapped says that this is map output already. It travels as Raw, and is only reduced.
	Mapped bool

	Replicas      []string
	ReadFees      []float64 // for requests and retrieval at each replica; may be nil
	RawAllowed    []string
	MappedAllowed []string
}

// A Goal is what a plan minimises. The zero value means Cost.
type Goal string

// The goals.
const (
	Cost Goal = "cost"
	Time Goal = "time"
)

// A Job is everything that [Solve] needs to know.
type Job struct {
	Sites  []Site
	Links  []Link
	Inputs []Input

	OutputGB    float64
	Destination string // empty leaves the output at the reduce site

	Goal     Goal
	Deadline float64 // 0 means none
	Budget   float64 // 0 means none
	Site     string  // forces the reduce site
	Engine   string  // forces the engine that reduces
	// Indivisible jobs cannot be mapped at one site and reduced at another.
	Indivisible bool
}

// validate refuses what would give a meaningless plan.
func (j *Job) validate() error {
	if j.Goal != "" && j.Goal != Cost && j.Goal != Time {
		return fmt.Errorf("unknown goal %q: use %s or %s", j.Goal, Cost, Time)
	}
	if !amounts(j.OutputGB, j.Deadline, j.Budget) {
		return errors.New("the output size, deadline and budget must be finite and not negative")
	}
	known := map[string]bool{}
	for _, s := range j.Sites {
		switch {
		case s.Name == "" || known[s.Name]:
			return fmt.Errorf("site name %q is empty or repeated", s.Name)
		case !amounts(s.PricePerGB, s.CompressPricePerGB, s.StartFee, s.GBPerSecond, s.CompressGBPerSecond, s.RoomGB):
			return fmt.Errorf("site %s: prices and speeds must be finite and not negative", s.Name)
		case s.Compute && s.GBPerSecond == 0, s.Compress && s.CompressGBPerSecond == 0:
			return fmt.Errorf("site %s needs a speed above zero", s.Name)
		case !s.Cluster.valid():
			return fmt.Errorf("the cluster of site %s needs a name, speeds above zero and finite prices", s.Name)
		}
		known[s.Name] = true
	}
	for _, name := range []string{j.Destination, j.Site} {
		if name != "" && !known[name] {
			return fmt.Errorf("unknown site %q", name)
		}
	}
	linked := map[[2]string]bool{}
	for _, l := range j.Links {
		ends := [2]string{l.From, l.To}
		switch {
		case !known[l.From] || !known[l.To]:
			return fmt.Errorf("the link from %q to %q names an unknown site", l.From, l.To)
		case linked[ends]:
			return fmt.Errorf("the link from %s to %s is repeated", l.From, l.To)
		case !amounts(l.PricePerGB, l.GBPerSecond) || l.GBPerSecond == 0:
			return fmt.Errorf("the link from %s to %s needs a price and a speed above zero", l.From, l.To)
		}
		linked[ends] = true
	}
	for _, in := range j.Inputs {
		if !amounts(in.GB, in.CompressRatio, in.MapRatio) {
			return fmt.Errorf("input %s: its size and ratios must be finite and not negative", in.Name)
		}
		if !amounts(in.ReadFees...) || in.ReadFees != nil && len(in.ReadFees) != len(in.Replicas) {
			return fmt.Errorf("input %s needs a finite fee for each replica, or none", in.Name)
		}
		if len(in.Replicas) == 0 {
			return fmt.Errorf("input %s is at no site", in.Name)
		}
		for _, name := range in.Replicas {
			if !known[name] {
				return fmt.Errorf("input %s is at unknown site %q", in.Name, name)
			}
		}
	}
	return nil
}

func amounts(values ...float64) bool {
	for _, v := range values {
		if v < 0 || math.IsNaN(v) || math.IsInf(v, 0) {
			return false
		}
	}
	return true
}
