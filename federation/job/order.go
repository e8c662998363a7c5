package job

import (
	"cmp"
	"slices"

	"hansa/federation"
)

// An Order is an authorised job, with the sites as they stood at that moment. It
// is all that Run needs, so a change of configuration cannot alter a job's tasks.
type Order struct {
	ID       string `json:"id"`
	Spec     Spec   `json:"spec"`
	Digest   string `json:"digest"`
	PlanOnly bool   `json:"plan_only,omitempty"`

	Sites   []Site   `json:"sites"`
	Sources []Source `json:"sources"`
	Files   []File   `json:"files,omitempty"`
	Output  Place    `json:"output"`
	Checker string   `json:"checker"` // the site that looks at the output first

	Slot       *Slot      `json:"slot,omitempty"`
	Experience Experience `json:"experience,omitzero"`
	Warnings   []string   `json:"warnings,omitempty"`
}

// A Site is what one job may do at a site.
type Site struct {
	Name         string            `json:"name"`
	Organisation string            `json:"organisation"`
	Scratch      Place             `json:"scratch,omitzero"` // the job's folder; none without an agent
	Run          bool              `json:"run,omitempty"`    // the person may use its capacity
	Why          string            `json:"why,omitempty"`    // the job's programs cannot run on its agent
	Sandbox      bool              `json:"sandbox,omitempty"`
	Cluster      *Cluster          `json:"cluster,omitempty"`
	Reaches      []string          `json:"reaches,omitempty"` // whose stores its agent can use
	Prices       federation.Prices `json:"prices"`
	Bandwidth    int64             `json:"bandwidth"`
	Directory    bool              `json:"directory,omitempty"` // its agent serves its stores, so they go when it does
	Closed       string            `json:"closed,omitempty"`    // these three are its Agent's
	Busy         float64           `json:"busy,omitempty"`
	Room         int64             `json:"room,omitempty"`
}

func (s *Site) hasAgent() bool { return s.Scratch.Site != "" }
func (s *Site) computes() bool { return s.Why == "" }

// bar keeps the job's programs off both of a site's engines.
func (s *Site) bar(why string) {
	if s.Why = cmp.Or(s.Why, why); s.Cluster.usable() {
		cluster := *s.Cluster // which another Order may share
		cluster.Why, s.Cluster = why, &cluster
	}
}

// A Source is a few inputs in one store, which are surveyed and placed together.
type Source struct {
	Inputs   []Place  `json:"inputs"`
	Surveyor string   `json:"surveyor"`
	Raw      []string `json:"raw"`     // the sites that may hold it
	Derived  []string `json:"derived"` // the sites that may hold what the job makes of it
	Private  bool     `json:"private,omitempty"`
	Replicas []Source `json:"replicas,omitempty"` // of its one input
}

func (s *Source) site() string { return s.Inputs[0].Site }

func (s *Source) name() string {
	if len(s.Inputs) > 1 {
		return s.Inputs[0].String() + " and others"
	}
	return s.Inputs[0].String()
}

// hasChoice reports whether a plan has more than one engine to think of.
func (o *Order) hasChoice() bool { return len(o.Sites) > 1 || o.Sites[0].Cluster.usable() }

func (o *Order) site(name string) *Site {
	if i := slices.IndexFunc(o.Sites, func(s Site) bool { return s.Name == name }); i >= 0 {
		return &o.Sites[i]
	}
	return nil
}

// reaches reports whether the agent at one site can use the stores of another.
func (o *Order) reaches(from, to string) bool { return slices.Contains(o.site(from).Reaches, to) }

// Report returns the report of a job that has yet to start.
func (o *Order) Report() Report {
	return Report{ID: o.ID, State: Running, Step: "survey", Output: o.Output.URL.String(), Programs: o.Digest, Warnings: slices.Clone(o.Warnings)}
}
