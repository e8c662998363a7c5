package placement

import "slices"

// none stands for no site or no link.
const none = -1

// A model is a Job with its names turned into indices.
type model struct {
	Job
	index       map[string]int
	links       []int // from*len(Sites)+to gives an index into Links, or none
	relays      []int
	raw, mapped [][]bool // by input, then site
	everywhere  []bool   // true for every site
	output      []bool   // the sites allowed every input's map output
	mappedGB    float64
	cramped     bool     // some site's room is limited
	engines     []engine // each site's embedded one, and then its cluster

	// Scratch space for score. All zero between calls. Clusters' loads follow all the sites'.
	siteLoad, linkLoad []float64
	stored             []float64
	started            []bool
}

func newModel(job Job) *model {
	n := len(job.Sites)
	m := &model{
		Job:        job,
		index:      map[string]int{},
		links:      slices.Repeat([]int{none}, n*n),
		everywhere: slices.Repeat([]bool{true}, n),
		output:     slices.Repeat([]bool{true}, n),
		siteLoad:   make([]float64, 2*n),
		linkLoad:   make([]float64, len(job.Links)),
		stored:     make([]float64, n),
		started:    make([]bool, n),
	}
	for i, s := range job.Sites {
		m.index[s.Name], m.cramped = i, m.cramped || s.RoomGB > 0
		if s.Relay {
			m.relays = append(m.relays, i)
		}
		if m.engines = append(m.engines, engine{site: i}); s.Cluster != nil {
			m.engines = append(m.engines, engine{i, s.Cluster})
		}
	}
	for i, l := range job.Links {
		m.links[m.index[l.From]*n+m.index[l.To]] = i
	}
	for _, in := range job.Inputs {
		mapped := m.set(in.Replicas, in.RawAllowed, in.MappedAllowed)
		m.raw = append(m.raw, m.set(in.Replicas, in.RawAllowed))
		m.mapped = append(m.mapped, mapped)
		for s, allowed := range mapped {
			m.output[s] = m.output[s] && allowed
		}
		if !in.Mapped {
			m.mappedGB += in.GB * in.MapRatio
		}
	}
	return m
}

func (m *model) set(lists ...[]string) []bool {
	set := make([]bool, len(m.Sites))
	for _, name := range slices.Concat(lists...) {
		if s, ok := m.index[name]; ok {
			set[s] = true
		}
	}
	return set
}

// An engine is a site's cluster, or without one its embedded engine.
type engine struct {
	site    int
	cluster *Cluster
}

func (e engine) name() string {
	if e.cluster == nil {
		return Embedded
	}
	return e.cluster.Engine
}

// load returns an engine's place in siteLoad.
func (m *model) load(e engine) int {
	if e.cluster == nil {
		return e.site
	}
	return len(m.Sites) + e.site
}

// work returns the price and the time of mapping or reducing some GB, while others
// go to or from a cluster through its site's agent.
func (m *model) work(e engine, gb, staged float64) (dollars, seconds float64) {
	if c := e.cluster; c != nil {
		return gb * c.PricePerGB, gb/c.GBPerSecond + staged/c.StageGBPerSecond
	}
	site := &m.Sites[e.site]
	return gb * site.PricePerGB, gb / site.GBPerSecond
}

// A route is the links crossed, in order: none, one or two.
type route struct {
	hops  int
	links [2]int
}

// routes lists the ways between two sites that touch only allowed ones.
func (m *model) routes(from, to int, allowed []bool) []route {
	if !allowed[to] {
		return nil
	}
	if from == to {
		return []route{{}}
	}
	n := len(m.Sites)
	var found []route
	if l := m.links[from*n+to]; l != none {
		found = append(found, route{1, [2]int{l}})
	}
	for _, via := range m.relays {
		first, second := m.links[from*n+via], m.links[via*n+to]
		if via != from && via != to && allowed[via] && first != none && second != none {
			found = append(found, route{2, [2]int{first, second}})
		}
	}
	return found
}

func (m *model) names(from int, r route) []string {
	names := []string{m.Sites[from].Name}
	for _, l := range r.links[:r.hops] {
		names = append(names, m.Links[l].To)
	}
	return names
}

// An option is one way to handle an input, or the tail: the reduce and the
// output's journey.
type option struct {
	route
	mode              Mode
	from              engine  // does the work at the start of the route
	gb                float64 // sent along the route
	transfer, compute float64 // dollars
	read              float64
	start             float64 // a fee that it shares with no other
	before, after     float64 // seconds of work at each end of the route
	alone             float64 // seconds in all, if it shares nothing
}

func (o *option) cost() float64  { return o.transfer + o.compute + o.read + o.start }
func (o *option) moved() float64 { return o.gb * float64(o.hops) }

// sharesFee reports whether o needs its source's embedded engine, which is paid for once.
func (o *option) sharesFee() bool { return o.mode == Partial && o.from.cluster == nil }

// along completes o for a route.
func (m *model) along(o option, r route) option {
	o.route = r
	if r.hops == 0 {
		o.gb = 0
	}
	var slowest float64
	for _, l := range r.links[:r.hops] {
		o.transfer += o.gb * m.Links[l].PricePerGB
		slowest = max(slowest, o.gb/m.Links[l].GBPerSecond)
	}
	o.alone = o.before + slowest + o.after
	return o
}

// options lists the ways to bring an input to engine k, given the sites that may
// hold its raw bytes and its map output.
func (m *model) options(in Input, k engine, raw, mapped []bool) []option {
	var found []option
	add := func(o option, routes []route) {
		for _, r := range routes {
			found = append(found, m.along(o, r))
		}
	}
	mappedGB, stagedAtHome := in.GB*in.MapRatio, in.GB
	if in.InPlace {
		stagedAtHome = 0
	}
	for i, name := range in.Replicas {
		a := m.index[name]
		source, routes := m.Sites[a], m.routes(a, k.site, raw)
		o := option{mode: Raw, from: engine{site: a}, gb: in.GB}
		if in.ReadFees != nil {
			o.read = in.ReadFees[i]
		}
		if a == k.site {
			o.compute, o.after = m.work(k, in.GB, stagedAtHome)
			add(o, routes)
			continue
		}
		o.compute, o.after = m.work(k, in.GB, in.GB)
		if add(o, routes); in.Mapped {
			continue
		}
		if source.Compress {
			o.mode, o.gb, o.before = Compressed, in.GB*in.CompressRatio, in.GB/source.CompressGBPerSecond
			o.compute += in.GB * source.CompressPricePerGB
			add(o, routes)
		}
		if m.Indivisible {
			continue
		}
		o, routes = option{mode: Partial, from: engine{site: a}, gb: mappedGB, read: o.read}, m.routes(a, k.site, mapped)
		_, o.after = m.work(k, 0, mappedGB)
		if source.Compute {
			o.compute, o.before = m.work(o.from, in.GB, 0)
			add(o, routes)
		}
		if c := source.Cluster; c.usable() {
			o.from.cluster = c
			o.compute, o.before = m.work(o.from, in.GB, stagedAtHome+mappedGB)
			o.start, o.before = c.StartFee, o.before+c.StartSeconds
			add(o, routes)
		}
	}
	return found
}

// tails lists the ways to reduce on k and deliver the output.
func (m *model) tails(k engine, allowed []bool) []option {
	destination := k.site
	if m.Destination != "" {
		destination = m.index[m.Destination]
	}
	o := option{from: k, gb: m.OutputGB, start: m.Sites[k.site].StartFee}
	o.compute, o.before = m.work(k, m.mappedGB, m.OutputGB)
	if c := k.cluster; c != nil {
		o.start, o.before = c.StartFee, o.before+c.StartSeconds
	}
	var found []option
	for _, r := range m.routes(k.site, destination, allowed) {
		found = append(found, m.along(o, r))
	}
	return found
}

// A score is what plans are compared by.
type score struct {
	Costs
	gb, seconds float64
	lacking     float64 // the GB that do not fit, at all sites
	fullest     int     // the site that lacks most
}

// score adds up a tail and the options chosen for some or all inputs. An input
// waits, at each stage, for all the work that the plan puts on that link or site.
func (m *model) score(tail *option, chosen []*option) score {
	k := m.load(tail.from)
	s := score{Costs: Costs{Transfer: tail.transfer, Compute: tail.compute, Start: tail.start}, gb: tail.moved()}
	for _, o := range chosen {
		s.Transfer += o.transfer
		s.Compute += o.compute
		s.Start += o.start
		s.Requests += o.read
		s.gb += o.moved()
		if a := o.from.site; o.sharesFee() && !m.started[a] {
			m.started[a] = true
			s.Start += m.Sites[a].StartFee
		}
		m.siteLoad[m.load(o.from)] += o.before
		m.siteLoad[k] += o.after
		for _, l := range o.links[:o.hops] {
			m.linkLoad[l] += o.gb / m.Links[l].GBPerSecond
		}
	}
	for _, o := range chosen {
		var seconds float64
		for _, l := range o.links[:o.hops] {
			seconds = max(seconds, m.linkLoad[l])
		}
		if o.mode != Raw {
			seconds += m.siteLoad[m.load(o.from)]
		}
		if o.mode != Partial || tail.from.cluster != nil { // a cluster starts once all has come
			seconds += m.siteLoad[k]
		}
		s.seconds = max(s.seconds, seconds)
	}
	if s.seconds += tail.alone; m.cramped {
		s.lacking, s.fullest = m.overflow(tail, chosen)
	}

	m.siteLoad[k] = 0
	for _, o := range chosen {
		m.started[o.from.site], m.siteLoad[m.load(o.from)] = false, 0
		for _, l := range o.links[:o.hops] {
			m.linkLoad[l] = 0
		}
	}
	return s
}

// overflow returns the room that a choice lacks. Scratch data stays until the job ends, so a
// site holds all that it maps, relays or receives, and the reduce site the output too.
func (m *model) overflow(tail *option, chosen []*option) (lacking float64, fullest int) {
	k := tail.from.site
	m.stored[k] = m.mappedGB + m.OutputGB
	for _, o := range append(chosen[:len(chosen):len(chosen)], tail) {
		if o.hops == 2 {
			m.stored[m.index[m.Links[o.links[0]].To]] += o.gb
		}
		if o.mode == Partial {
			m.stored[o.from.site] += o.gb
		} else if o != tail {
			m.stored[k] += o.gb
		}
	}
	var most float64
	for i, gb := range m.stored {
		if room := m.Sites[i].RoomGB; exceeds(gb, room) {
			if lacking += gb - room; gb-room > most {
				most, fullest = gb-room, i
			}
		}
	}
	clear(m.stored)
	return lacking, fullest
}

// better reports whether a is strictly preferable to b. A plan that breaks a
// limit ranks by how far, so the best of a hopeless lot is the nearest miss.
// Raising a cost, size or time never makes a score better, which is what lets
// a partial score stand as a bound.
func (m *model) better(a, b score) bool {
	if c := compare(a.lacking, b.lacking); c != 0 {
		return c < 0
	}
	ca, cb := a.Total(), b.Total()
	if m.Budget > 0 {
		if c := compare(max(ca, m.Budget), max(cb, m.Budget)); c != 0 {
			return c < 0
		}
	}
	if m.Deadline > 0 {
		if c := compare(max(a.seconds, m.Deadline), max(b.seconds, m.Deadline)); c != 0 {
			return c < 0
		}
	}
	if c := compare(a.seconds, b.seconds); c != 0 && m.Goal == Time {
		return c < 0
	}
	return cheaper(ca, cb, a.gb, b.gb, a.seconds, b.seconds)
}

// cheaper orders by cost, then bytes moved, then time.
func cheaper(costA, costB, gbA, gbB, secondsA, secondsB float64) bool {
	if c := compare(costA, costB); c != 0 {
		return c < 0
	}
	if c := compare(gbA, gbB); c != 0 {
		return c < 0
	}
	return compare(secondsA, secondsB) < 0
}

// compare orders two amounts, ignoring rounding. The tolerance is relative
// because a trial job costs millionths of a dollar.
func compare(a, b float64) int {
	const slack = 1 + 1e-9
	switch {
	case a*slack < b:
		return -1
	case b*slack < a:
		return 1
	}
	return 0
}

// exceeds reports whether an amount is over a limit, where 0 means no limit.
func exceeds(amount, limit float64) bool { return limit > 0 && compare(amount, limit) > 0 }
