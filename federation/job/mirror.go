package job

import (
	"context"
	"errors"
	"path"
	"slices"

	"hansa/adapters"
	"hansa/adapters/transfer"
	"hansa/federation"
	"hansa/internal/config"
)

// This file holds the jobs that copy or remove objects and compute nothing. One task compares
// the two sides and then does the work; another attempt finds what is done and sends the rest.

// maxEvents is how many names a job's report holds.
const maxEvents = 1000

// A Mirroring makes a job copy its one input to its output or, with no input, remove its output.
type Mirroring struct {
	transfer.Options
	BytesPerSecond int64 `json:"bytes_per_second,omitempty"`
}

// Mirrored is what came of a Mirroring, or would.
type Mirrored struct {
	transfer.Totals
	Events      []transfer.Event `json:"events,omitempty" doc:"The first failures and, for a plan, actions"`
	EstimateUSD float64          `json:"estimate_usd"`
	Error       string           `json:"error,omitempty"`
}

// A Quote prices a copy, so that the agent that has listed it can tell whether to go on.
type Quote struct {
	PerGB     float64 `json:"per_gb"`
	PerObject float64 `json:"per_object"`
	Budget    float64 `json:"budget"` // 0 means none
}

func (q Quote) estimate(t transfer.Totals) float64 {
	return q.PerGB*float64(t.Bytes)/gigabyte + q.PerObject*float64(t.ToCopy)
}

func (q Quote) refuses(t transfer.Totals) bool { return q.Budget > 0 && q.estimate(t) > q.Budget }

func (s *Spec) parseMirroring() (inputs []adapters.URL, output adapters.URL, err error) {
	if len(s.Inputs) > 1 || !s.IsZero() {
		return nil, output, config.Errorf("mirror", "a copy has one input and no programs")
	}
	for _, input := range append(s.Inputs, s.Output) {
		if output, err = adapters.ParseURL(input); err != nil {
			return nil, output, &config.Error{Err: err}
		}
		inputs = append(inputs, output)
	}
	inputs = inputs[:len(s.Inputs)]
	// Naming the object itself leaves its folder free for other jobs.
	if len(inputs) == 1 && !s.Mirror.Recursive && output == output.Folder() {
		if _, pattern := inputs[0].CutPattern(); pattern == "" {
			output = output.Join(path.Base(inputs[0].Key))
		}
	}
	return inputs, output, federation.CheckAmount("budget", s.Budget)
}

func (a *authoriser) authoriseMirroring(inputs []adapters.URL, output adapters.URL) (*Order, error) {
	pattern := ""
	if len(inputs) == 0 {
		output, pattern = output.CutPattern()
	}
	out, err := a.config.Permit(a.person, federation.Write, output)
	if err != nil {
		return nil, err
	}
	a.Output = inputGrant{out, pattern}.place()
	if len(inputs) == 0 {
		a.Checker, err = a.agentFor(out)
		return a.Order, err
	}
	in, err := a.permitInput(inputs[0])
	if err != nil {
		return nil, err
	}
	if !in.AllowsRaw(out.Site.Holder()) {
		return nil, keptFromOutput(in.Grant, out)
	}
	// An agent at either end spares the data a second crossing.
	carriers := []string{in.Site.Name, out.Site.Name}
	for _, site := range a.Sites {
		if site.Run && in.AllowsRaw(a.config.Site(site.Name).Holder()) {
			carriers = append(carriers, site.Name)
		}
	}
	i := slices.IndexFunc(carriers, func(name string) bool { return a.reaches(name, in.Site.Name) && a.reaches(name, out.Site.Name) })
	if i < 0 {
		return nil, federation.Refuse("no agent that may hold the data can reach both %s and %s; an operator can give one of them an agent or an `address`", in.Site.Name, out.Site.Name)
	}
	a.Checker = carriers[i]
	a.Sources = []Source{{Inputs: []Place{in.place()}, Surveyor: a.Checker}}
	return a.Order, nil
}

// quote prices the requests, and the crossings to and from the agent.
func (o *Order) quote() Quote {
	q := Quote{Budget: o.Spec.Budget}
	if len(o.Sources) == 0 {
		return q
	}
	from, to := o.Sources[0].site(), o.Output.Site
	if q.PerObject = o.site(from).Prices.Requests(1, 0) + o.site(to).Prices.Requests(0, 1); from != to {
		for _, c := range o.Charges(&Task{Site: o.Checker}, Result{Traffic: Traffic{map[string]int64{to: gigabyte}, map[string]int64{from: gigabyte}}}) {
			q.PerGB += c.USD
		}
	}
	return q
}

func (r *runner) mirror(ctx context.Context) error {
	t := Task{Name: "mirror", Kind: Mirror, Site: r.Checker, Output: r.Output, Mirror: r.Spec.Mirror, Quote: r.quote()}
	if r.PlanOnly {
		t.Name, t.Kind = "compare", Compare
	}
	if len(r.Sources) > 0 {
		t.Inputs = r.Sources[0].Inputs
	}
	if err := r.step(ctx, "copy"); err != nil {
		return err
	}
	_, result, err := r.do(ctx, t)
	m := result.Mirrored
	if err != nil {
		return err
	} else if m == nil {
		return t.malformed()
	}
	m.EstimateUSD, r.report.Mirrored = t.Quote.estimate(m.Totals), m
	if !r.PlanOnly && t.Quote.refuses(m.Totals) {
		return OverBudget.failf("the copy would cost $%.2f, which is over its budget of $%.2f", m.EstimateUSD, r.Spec.Budget)
	}
	if m.Error != "" {
		return &Failure{Message: m.Error}
	}
	return nil
}

func (a *attempt) location(ctx context.Context, p Place) (l transfer.Location, err error) {
	l.URL = p.URL
	l.URL.Key += p.Pattern
	l.Store, err = a.Store(ctx, p)
	return l, err
}

// mirror does a Compare or Mirror task.
func (a *attempt) mirror(ctx context.Context) (err error) {
	m := &Mirrored{}
	t := &transfer.Transfer{Options: a.Mirror.Options, Mover: a.Mover, Progress: a.Progress, Report: func(e transfer.Event) {
		if len(m.Events) < maxEvents {
			m.Events = append(m.Events, e)
		}
	}}
	defer t.Close()
	if t.To, err = a.location(ctx, a.Output); err != nil {
		return err
	}
	for _, from := range a.Inputs {
		if t.From, err = a.location(ctx, from); err != nil {
			return err
		}
		t.Together = from.Site == a.Output.Site && from.Role == a.Output.Role
		t.Received = func(bytes int64) { a.crossed(a.result.Received, from.Site, bytes) }
		t.Sent = func(bytes int64) { a.crossed(a.result.Sent, a.Output.Site, bytes) }
	}
	if err = t.Plan(ctx); err != nil {
		return err
	}
	if a.Kind == Compare {
		err = t.Preview()
	} else if !a.Quote.refuses(t.Totals()) {
		if a.Expect != nil {
			a.Expect(t.Totals().Bytes)
		}
		if err = a.affordCopy(ctx, t); err == nil {
			err = t.Run(ctx)
		}
	}
	// Objects that failed by themselves would again, and what was moved must be accounted for.
	if failed, ok := errors.AsType[*transfer.Incomplete](err); ok {
		m.Error, err = failed.Error(), nil
	}
	m.Totals, a.result.Mirrored = t.Totals(), m
	return err
}

// affordCopy asks for a whole copy at once, so that one which would pass a limit does not start.
func (a *attempt) affordCopy(ctx context.Context, t *transfer.Transfer) error {
	if len(a.Inputs) == 0 {
		return nil
	}
	return a.afford(ctx, a.Inputs[0].Site, a.Output.Site, t.Totals().Bytes, t.Totals().ToCopy)
}
