package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// An exclusion says why a site cannot be the reduce site. One with no
// constraint is no fault: the job asked for another site.
type exclusion struct{ constraint, reason string }

// barred gives the reasons against engine k that need no look at routes.
func (m *model) barred(k engine) exclusion {
	site := m.Sites[k.site]
	otherEngine := m.Engine != "" && m.Engine != k.name()
	switch {
	case m.Site != "" && m.Site != site.Name:
		return exclusion{"", "the job asks for " + m.Site}
	case otherEngine && (k.cluster != nil || site.Cluster != nil && site.Cluster.Engine == m.Engine):
		return exclusion{"", "the job asks for the " + m.Engine + " engine"}
	case otherEngine:
		return exclusion{Compute, "it has no " + m.Engine + " engine"}
	case k.cluster != nil && !k.cluster.usable():
		return exclusion{Compute, k.cluster.Why}
	case k.cluster == nil && !site.Compute:
		return exclusion{Compute, cmp.Or(site.Why, "it runs no jobs")}
	case !m.output[k.site]:
		return exclusion{Residency, m.confined(k.site)}
	}
	return exclusion{}
}

// confined names an input of which site k may hold nothing.
func (m *model) confined(k int) string {
	i := slices.IndexFunc(m.mapped, func(allowed []bool) bool { return !allowed[k] })
	var allowed []string
	for s, ok := range m.mapped[i] {
		if ok {
			allowed = append(allowed, m.Sites[s].Name)
		}
	}
	return fmt.Sprintf("residency keeps %s within %s", m.Inputs[i].Name, few(allowed, ", "))
}

// stranded explains why input i cannot reach engine k, whose site is allowed its map output.
func (m *model) stranded(i int, k engine) exclusion {
	in := m.Inputs[i]
	at := few(in.Replicas, ", ")
	switch {
	case len(m.options(in, k, m.everywhere, m.everywhere)) == 0:
		return exclusion{Route, fmt.Sprintf("%s has no route from %s", in.Name, at)}
	case len(m.options(in, k, m.mapped[i], m.mapped[i])) > 0:
		return exclusion{Residency, fmt.Sprintf("residency lets %s come only once mapped, and %s cannot map it", in.Name, at)}
	}
	return exclusion{Residency, fmt.Sprintf("residency keeps %s out of every relay from %s", in.Name, at)}
}

// undeliverable explains why the output cannot leave engine k.
func (m *model) undeliverable(k engine) exclusion {
	if len(m.tails(k, m.everywhere)) == 0 {
		return exclusion{Route, "the output has no route to " + m.Destination}
	}
	return exclusion{Residency, "residency keeps the output off every route to " + m.Destination}
}

// noSite is the error for a job that would fail with no deadline or budget too.
func (m *model) noSite(exclusions []exclusion, candidates []Candidate) *Infeasible {
	if d, ok := m.index[m.Destination]; ok && !m.output[d] {
		message := fmt.Sprintf("the output cannot go to %s: %s", m.Destination, m.confined(d))
		return &Infeasible{Constraint: Residency, Message: message, Candidates: candidates}
	}
	// Lead with the sites that came closest.
	e := &Infeasible{Constraint: Compute, Message: "no site can run this job", Candidates: candidates}
	var reasons, bare []string
	for _, constraint := range []string{Route, Residency, Compute} {
		for i, why := range exclusions {
			if why.constraint != constraint {
				continue
			}
			if reasons == nil {
				e.Constraint = constraint
			}
			reasons = append(reasons, fmt.Sprintf("not at %s (%s)", m.label(m.engines[i]), why.reason))
			bare = append(bare, why.reason)
		}
	}
	if m.Site != "" {
		e.Message = fmt.Sprintf("the job cannot run at %s: %s", m.Site, strings.Join(slices.Compact(bare), ", and "))
	} else if reasons != nil {
		e.Message += ": " + few(reasons, "; ")
	}
	return e
}

// label names an engine in a message.
func (m *model) label(k engine) string {
	if k.cluster == nil {
		return m.Sites[k.site].Name
	}
	return m.Sites[k.site].Name + " on " + k.name()
}

// overLimit says which of the job's limits a score breaks, if any.
func (m *model) overLimit(s score) string {
	switch {
	case s.lacking > 0:
		return fmt.Sprintf("it would need %s GB more room, most at %s", roundUp(s.lacking), m.Sites[s.fullest].Name)
	case exceeds(s.Total(), m.Budget):
		return fmt.Sprintf("it would cost $%s, over the budget", roundUp(s.Total()))
	case exceeds(s.seconds, m.Deadline):
		return fmt.Sprintf("it would take %ss, over the deadline", roundUp(s.seconds))
	}
	return ""
}

// nearestMiss is the error for a job whose best plan breaks a limit.
func (m *model) nearestMiss(s *search, proven bool, candidates []Candidate) *Infeasible {
	found := ""
	if !proven {
		found = " found"
	}
	site, v := m.label(s.tail.from), s.value
	if v.lacking > 0 {
		message := fmt.Sprintf("there is too little room: the nearest plan%s, at %s, needs %s GB more, most at %s", found, site, roundUp(v.lacking), m.Sites[v.fullest].Name)
		return &Infeasible{Capacity, message, v.lacking, candidates}
	}
	if exceeds(v.Total(), m.Budget) {
		message := fmt.Sprintf("the budget of $%s is too low: the cheapest plan%s, at %s, needs $%s", plain(m.Budget), found, site, roundUp(v.Total()))
		if exceeds(v.seconds, m.Deadline) {
			message += fmt.Sprintf(" and a deadline of %ss", roundUp(v.seconds))
		}
		return &Infeasible{Budget, message, v.Total(), candidates}
	}
	if m.Budget > 0 {
		found += " within the budget"
	}
	message := fmt.Sprintf("the deadline of %ss is too short: the fastest plan%s, at %s, needs %ss", plain(m.Deadline), found, site, roundUp(v.seconds))
	return &Infeasible{Deadline, message, v.seconds, candidates}
}

// roundUp prints three significant digits, never less than the amount, so that
// a suggested limit works when it is typed back in.
func roundUp(amount float64) string {
	decimals := max(0, 2-int(math.Floor(math.Log10(amount))))
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Ceil(amount*scale*(1-1e-12))/scale, 'f', decimals, 64)
}

func plain(amount float64) string { return strconv.FormatFloat(amount, 'f', -1, 64) }

// few joins the start of a list, to keep a message short.
func few(items []string, separator string) string {
	const most = 4
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}
