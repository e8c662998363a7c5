package job

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/placement"
)

// A Request asks for a job on behalf of a person.
type Request struct {
	Spec     Spec
	Files    []shipping.File
	PlanOnly bool
	Slot     *Slot // if a feed asks
}

func (r *Request) begin() (o *Order, inputs []adapters.URL, output adapters.URL, err error) {
	if inputs, output, err = r.Spec.parse(); err != nil {
		return nil, nil, output, err
	}
	o = &Order{ID: NewID(), Spec: r.Spec, Digest: Digest(r.Spec.Job, r.Files), PlanOnly: r.PlanOnly, Slot: r.Slot}
	return o, inputs, output, config.Within("files", shipping.Check(r.Files))
}

// An Agent is what a site's agents can do.
type Agent struct {
	Programs bool // they have a sandbox
	// Closed says why the site takes no new work. A job that cannot do without it waits for it.
	Closed string
	Busy   float64 // the share of its speed that is not free
	Room   int64   // the bytes of scratch that a job may use; 0 means no limit
}

// Authorise returns the Order for a request, given the sites that have agents.
// A mistake in the request is a *config.Error, and anything that policy does not
// allow is a *federation.Refusal.
func Authorise(c *federation.Config, agents map[string]Agent, p federation.Person, r Request) (*Order, error) {
	o, inputs, output, err := r.begin()
	if err != nil {
		return nil, err
	}
	for _, u := range append(inputs, output) {
		if u.Scheme == "file" {
			return nil, &config.Error{Err: fmt.Errorf("%s is a path on your machine, which no site can reach; name a store, or add --local", u)}
		}
	}
	a := authoriser{Order: o, config: c, person: p, open: map[string]bool{}}
	a.addSites(agents)
	if r.Spec.Mirror != nil {
		return a.authoriseMirroring(inputs, output)
	}
	if r.Slot != nil && r.Slot.Remove {
		o.Output.URL = output
		return o, nil
	}
	var grants []inputGrant
	for _, u := range inputs {
		grant, err := a.permitInput(u)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	out, err := c.Permit(p, federation.Write, output)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(r.Files, shipping.File.InStore) {
		o.Digest = "" // whoever can write to that store decides what the programs do
	}
	if err := a.addSources(grants, out); err != nil {
		return nil, err
	}
	if err := a.addFiles(r.Files, out); err != nil {
		return nil, err
	}
	o.Output = placeOf(out)
	if o.Checker, err = a.agentFor(out); err != nil {
		return nil, err
	}
	if name := o.Spec.Site; name != "" && o.site(name) == nil {
		return nil, federation.Refuse("no agreement lets %s use a site %q; `hansa whoami` lists your sites", p.Name, name)
	}
	// Rules and routes do not depend on sizes, so refuse before touching any data.
	if problem := o.problem(o.loads()); !placement.Possible(problem) {
		_, err = placement.Solve(problem)
		return nil, federation.Refuse("%s", strings.Join(append([]string{unplannable(err)}, a.explainOpen()...), "; "))
	}
	o.Warnings = append(o.Warnings, a.explainOpen()...)
	if o.Slot != nil {
		_, err = o.hosts(o.loads())
	}
	return o, err
}

type authoriser struct {
	*Order
	config *federation.Config
	person federation.Person
	open   map[string]bool // the sites whose scratch people can read
}

func (a *authoriser) explainOpen() (notes []string) {
	for _, site := range a.Sites {
		if a.open[site.Name] && slices.ContainsFunc(a.Sources, func(s Source) bool { return s.site() != site.Name }) {
			notes = append(notes, fmt.Sprintf("site %s takes no other site's input, as people may take credentials that can read its scratch", site.Name))
		}
	}
	return notes
}

func placeOf(g federation.Grant) Place { return Place{Site: g.Site.Name, Role: g.Role, URL: g.URL} }

// An inputGrant is the right to read what an input names.
type inputGrant struct {
	federation.Grant
	pattern string // below the grant's URL
}

func (g inputGrant) place() Place {
	p := placeOf(g.Grant)
	p.Pattern = g.pattern
	return p
}

// permitInput asks for the folder that a pattern starts from. Someone who may not
// read all of that can still mean a name with a * or [ in it.
func (a *authoriser) permitInput(u adapters.URL) (inputGrant, error) {
	folder, pattern := u.CutPattern()
	grant, refusal := a.config.Permit(a.person, federation.Read, folder)
	if refusal == nil || pattern == "" {
		return inputGrant{grant, pattern}, refusal
	}
	if grant, err := a.config.Permit(a.person, federation.Read, u); err == nil {
		return inputGrant{Grant: grant}, nil
	}
	return inputGrant{}, refusal
}

// addSites lists the sites where the person has any standing.
func (a *authoriser) addSites(agents map[string]Agent) {
	for i := range a.config.Sites {
		declared := &a.config.Sites[i]
		standing := a.config.Standing(a.person, declared.Name)
		if !standing.Known {
			continue
		}
		site := Site{
			Name: declared.Name, Organisation: declared.Organisation, Run: standing.Run,
			Prices: declared.Prices, Bandwidth: int64(declared.Bandwidth), Directory: declared.Cloud == federation.Directory,
		}
		agent, enrolled := agents[declared.Name]
		if enrolled && declared.HasScratch() {
			site.Scratch = Place{Site: site.Name, Role: standing.Role, URL: declared.Scratch}.folder(path.Join(a.Slot.folder(), federation.JobFolder+a.ID))
			site.Closed, site.Busy, site.Room = agent.Closed, agent.Busy, cmp.Or(agent.Room, int64(declared.Room))
			site.Reaches, site.Sandbox = a.sitesWhere(declared.Reaches), agent.Programs
			a.open[site.Name] = a.config.ScratchIsOpen(declared)
			if declared.Engine != nil {
				site.Cluster = a.cluster(declared.Engine, standing)
			}
		}
		switch {
		case !site.hasAgent():
			site.Why = "it has no agent"
		case a.Spec.Jar != nil:
			site.Why = "a jar needs a Hadoop cluster"
		case site.Cluster != nil && site.Cluster.Engine == a.Spec.Engine:
			site.Why = asksFor(a.Spec.Engine)
		case !site.Run:
			site.Why = `no agreement allows you "run" there`
		case a.Spec.External() && !agent.Programs:
			site.Why = "it has no sandbox, so it runs only built-in operators"
		}
		a.Sites = append(a.Sites, site)
	}
}

func (a *authoriser) sitesWhere(test func(*federation.Site) bool) []string {
	var names []string
	for i := range a.config.Sites {
		if site := &a.config.Sites[i]; test(site) {
			names = append(names, site.Name)
		}
	}
	return names
}

// agentFor picks the agent that lists a store: its site's own, or else the best
// placed of those that may see its data.
func (a *authoriser) agentFor(g federation.Grant) (string, error) {
	best, most := "", -1
	own := a.site(g.Site.Name)
	if own.hasAgent() {
		if best = own.Name; own.Closed == "" || a.Slot != nil { // a feed's record stays where it is
			return best, nil
		}
	}
	for _, site := range a.Sites {
		declared := a.config.Site(site.Name)
		if g.Site.Cloud == federation.Directory || !a.reaches(site.Name, g.Site.Name) || !g.AllowsRaw(declared.Holder()) {
			continue
		}
		if own.hasAgent() && (site.Closed != "" || !a.reaches(own.Name, site.Name)) {
			continue
		}
		// Whoever fetches the data must be able to read this agent's manifests.
		if n := len(a.sitesWhere(func(s *federation.Site) bool { return s.Reaches(declared) })); n > most {
			best, most = site.Name, n
		}
	}
	if best == "" {
		return "", federation.Refuse("site %s has no agent, and no other site's agent may reach %s; ask its operator to run `hansa agent`", g.Site.Name, g.URL)
	}
	return best, nil
}

// roomFor returns how many inputs, and of how many bytes together, one credential can name beside a task's scratch.
func roomFor(u adapters.URL) (prefixes, bytes int) {
	switch u.Scheme {
	case "s3": // a session policy is short
		return 2, 200
	case "gs": // an access boundary has ten rules
		return 6, 1200
	}
	return 50, 2000 // a token's scopes, once escaped
}

func (a *authoriser) addSources(grants []inputGrant, out federation.Grant) error {
	type key struct {
		store *federation.Store
		role  string
	}
	filling := map[key]int{}
	for n, g := range grants {
		replicas := a.Spec.Replicas[a.Spec.Inputs[n]]
		alone := len(replicas) > 0 || a.Slot != nil
		if i, ok := filling[key{g.Store, g.Role}]; ok && !alone && a.Sources[i].takes(g.URL) {
			a.Sources[i].Inputs = append(a.Sources[i].Inputs, g.place())
			continue
		}
		source, err := a.source(g, out)
		if err == nil {
			err = a.addReplicas(&source, replicas, out)
		}
		if err != nil {
			return err
		}
		if !alone {
			filling[key{g.Store, g.Role}] = len(a.Sources)
		}
		a.Sources = append(a.Sources, source)
	}
	return nil
}

func (a *authoriser) source(g inputGrant, out federation.Grant) (Source, error) {
	if !g.AllowsDerived(out.Site.Holder(), a.Digest) {
		return Source{}, keptFromOutput(g.Grant, out)
	}
	surveyor, err := a.agentFor(g.Grant)
	if err != nil {
		return Source{}, err
	}
	// Whoever can read a site's scratch would get there what no agreement gives them.
	safe := func(s *federation.Site) bool { return s == g.Site || !a.open[s.Name] }
	return Source{
		Inputs:   []Place{g.place()},
		Surveyor: surveyor,
		Raw: a.sitesWhere(func(s *federation.Site) bool {
			return safe(s) && g.AllowsRaw(s.Holder()) && (surveyor == g.Site.Name || s.Reaches(a.config.Site(surveyor)))
		}),
		Derived: a.sitesWhere(func(s *federation.Site) bool {
			return (safe(s) || s == out.Site) && g.AllowsDerived(s.Holder(), a.Digest)
		}),
		Private: !g.AllowsRaw(a.config.Holder()),
	}, nil
}

func keptFromOutput(g, out federation.Grant) error {
	return federation.Refuse("residency: data from %s (%s) may not go to the output's site %s (%s); choose an output that its rule allows, or ask its operator to widen the store's `export`",
		g.URL, g.Site.Holder(), out.Site.Name, out.Site.Holder())
}

func (s *Source) takes(u adapters.URL) bool {
	size := len(u.String())
	for _, input := range s.Inputs {
		size += len(input.URL.String())
	}
	prefixes, bytes := roomFor(u)
	return len(s.Inputs) < prefixes && size <= bytes
}

// StillAllowed checks that a person may, as things stand now, read the job's
// inputs, write its output and use the clusters in its plan, which may be nil.
// Agreements and groups can change while a job runs.
func (o *Order) StillAllowed(c *federation.Config, p federation.Person, plan *placement.Plan) error {
	if plan != nil {
		for _, u := range uses(plan) {
			if u.cluster && !c.Standing(p, u.site).Cluster {
				return federation.Refuse("%s may no longer use the cluster at site %s", p.Name, u.site)
			}
		}
	}
	for _, source := range o.allSources() {
		for _, input := range source.Inputs {
			if _, err := c.Permit(p, federation.Read, input.URL); err != nil {
				return err
			}
		}
	}
	for _, f := range o.Files {
		if _, err := c.Permit(p, federation.Read, f.URL); f.InStore() && err != nil {
			return err
		}
	}
	_, err := c.Permit(p, federation.Write, o.Output.URL)
	return err
}
