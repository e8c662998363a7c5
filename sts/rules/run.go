package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hansa/sts/claims"
)

// The limits of one run. Passing one fails the run, as "no match" could lift a denial.
const (
	maxTests  = 5_000_000
	maxClaims = 50_000
	maxBytes  = 16 << 20 // of all the values that it works out
	maxTime   = 10 * time.Second
)

var errTooLarge = fmt.Errorf("the rules make more than %d claims or %d MiB", maxClaims, maxBytes>>20)

// A Store answers the queries of rules.
type Store interface {
	// Query returns the values of each column. In query, {0} stands for params[0],
	// which the store must treat as a value and never as part of the query.
	Query(ctx context.Context, query string, params []string) (columns [][]string, err error)
}

// Options are what a run may use.
type Options struct {
	Stores     map[string]Store // by name in lower case
	IgnoreCase bool             // in == and !=
	// Trace, if set, is told what each rule did.
	Trace func(Step)
}

// A Step is what one rule did.
type Step struct {
	Rule   string      `json:"rule"`
	Line   int         `json:"line"`
	Issued claims.List `json:"issued,omitempty"`
	Added  claims.List `json:"added,omitempty"`
	// Why says what kept the rule from acting.
	Why string `json:"why,omitempty"`
	// CaseOnly holds values that a test told apart from its own by case alone.
	CaseOnly []string `json:"caseOnly,omitempty"`
}

// Run returns the claims that the rules issue. Its error is an *Error.
func (s *Set) Run(ctx context.Context, input claims.List, o Options) (claims.List, error) {
	if s.Len() == 0 {
		return nil, nil
	}
	r := &run{Options: o, ctx: ctx, deadline: time.Now().Add(maxTime), input: input}
	for i, rule := range s.rules {
		r.rule, r.last, r.step = rule, i == len(s.rules)-1, Step{Rule: rule.name, Line: rule.start.line}
		if r.Trace != nil && rule.name == "" {
			r.step.Rule = fmt.Sprint("rule ", i+1)
		}
		if err := r.apply(); err != nil {
			return nil, rule.fail(rule.start, err)
		}
		if r.Trace != nil {
			r.Trace(r.step)
		}
	}
	return r.output, nil
}

type run struct {
	Options
	ctx                    context.Context
	deadline               time.Time
	input, working, output claims.List // working is what the rules have made so far
	tests, made, bytes     int
	byType, byValue        index

	rule  *rule
	last  bool // so no rule will see what it makes
	step  Step
	bound []*claims.Claim // by selector
}

// late reports why a run must stop. Only patterns and stores can take long.
func (r *run) late() error {
	if time.Until(r.deadline) < 0 {
		return context.DeadlineExceeded
	}
	return r.ctx.Err()
}

func (r *run) apply() error {
	for i, a := range r.rule.aggregates {
		picked, err := r.pick(a.tests)
		if err != nil {
			return err
		}
		if !a.holds(len(picked)) {
			r.step.Why = fmt.Sprintf("EXISTS or COUNT %d found %d", i+1, len(picked))
			return nil
		}
	}
	// All is picked before anything is made, so a rule never sees its own results.
	candidates := make([][]*claims.Claim, len(r.rule.selectors))
	for i, s := range r.rule.selectors {
		var err error
		if candidates[i], err = r.pick(s.tests); err != nil {
			return err
		}
		if len(candidates[i]) == 0 {
			if r.Trace != nil {
				r.step.Why = fmt.Sprintf("no claim passes selector %d", i+1)
			}
			return nil
		}
	}
	if len(candidates) == 1 && r.rule.lookup == nil {
		r.reserve(len(candidates[0]))
	}
	r.bound, r.step.Why = r.bound[:0], "no claims pass its selectors together"
	return r.combine(candidates)
}

func (a aggregate) holds(n int) bool {
	switch {
	case n > a.count:
		return a.compare[0] == '>' || a.compare == "!="
	case n < a.count:
		return a.compare[0] == '<' || a.compare == "!="
	}
	return a.compare != "!=" && strings.HasSuffix(a.compare, "=")
}

func (r *run) pick(tests []test) (picked []*claims.Claim, err error) {
	places, narrowed := r.narrow(tests)
	count := len(places)
	if !narrowed {
		count = len(r.input) + len(r.working)
	}
	for i := range count {
		if narrowed {
			i = int(places[count-1-i])
		}
		if ok, err := r.passes(r.claim(i), tests); err != nil {
			return nil, err
		} else if ok {
			picked = append(picked, r.claim(i))
		}
	}
	return picked, nil
}

func (r *run) combine(candidates [][]*claims.Claim) error {
	i := len(r.bound)
	if i == len(candidates) {
		r.step.Why = ""
		return r.act()
	}
	for _, c := range candidates[i] {
		ok, err := r.passes(c, r.rule.selectors[i].joins)
		if ok {
			r.bound = append(r.bound, c)
			err = r.combine(candidates)
			r.bound = r.bound[:i]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) passes(c *claims.Claim, tests []test) (bool, error) {
	if r.tests += 1 + len(tests); r.tests > maxTests {
		return false, errors.New("the rules try too many combinations of claims")
	}
	for i := range tests {
		t := &tests[i]
		ok, err := r.holds(t, read(c, t.field))
		if err != nil || ok == t.negated {
			return false, err
		}
	}
	return true, nil
}

func (r *run) holds(t *test, value string) (bool, error) {
	if t.regex {
		return r.matches(value, t.operand)
	}
	want, err := r.eval(t.operand)
	if value == want || !r.IgnoreCase && r.Trace == nil || !strings.EqualFold(value, want) {
		return value == want, err
	}
	if !r.IgnoreCase && !slices.Contains(r.step.CaseOnly, value) {
		r.step.CaseOnly = append(r.step.CaseOnly, value)
	}
	return r.IgnoreCase, err
}

func read(c *claims.Claim, f field) string {
	if f.name == "properties" {
		return c.Properties[f.key]
	}
	return *locate(c, f)
}

func locate(c *claims.Claim, f field) *string {
	switch f.name {
	case "type":
		return &c.Type
	case "value":
		return &c.Value
	case "issuer":
		return &c.Issuer
	case "originalissuer":
		return &c.OriginalIssuer
	}
	return &c.ValueType
}

func (r *run) eval(e expr) (value string, err error) {
	for i := range e.terms {
		t := &e.terms[i]
		part := t.literal
		if t.field.name != "" {
			part = read(r.bound[t.selector], t.field)
		} else if t.replace != nil {
			if part, err = r.replace(t.replace); err != nil {
				return "", err
			}
		}
		if i > 0 || t.replace != nil {
			if r.bytes += len(value) + len(part); r.bytes > maxBytes {
				return "", errTooLarge
			}
		}
		value += part
	}
	return value, nil
}

func (r *run) act() error {
	switch rule := r.rule; {
	case rule.lookup != nil:
		return r.query(rule.lookup)
	case rule.copied >= 0 && rule.issue:
		return r.emit(*r.bound[rule.copied])
	case rule.copied >= 0:
		return nil
	}
	var c claims.Claim
	for _, a := range r.rule.created {
		value, err := r.eval(a.value)
		switch {
		case err != nil:
			return err
		case a.field.name != "properties":
			*locate(&c, a.field) = value
		case c.Properties == nil:
			c.Properties = map[string]string{a.field.key: value}
		default:
			c.Properties[a.field.key] = value
		}
	}
	return r.emit(c.WithDefaults())
}

// reserve makes room for what the rule is about to make, and a little for the next, which would otherwise copy it all again.
func (r *run) reserve(count int) {
	const spare = 2
	if r.rule.copied < 0 && !r.last {
		r.working = slices.Grow(r.working, count+spare)
	}
	if r.rule.issue {
		r.output = slices.Grow(r.output, count+spare)
	}
}

func (r *run) emit(c claims.Claim) error {
	if r.made, r.bytes = r.made+1, r.bytes+len(c.Type)+len(c.Value); r.made > maxClaims || r.bytes > maxBytes {
		return errTooLarge
	}
	if r.rule.copied < 0 && !r.last {
		r.working = append(r.working, c)
	}
	if r.rule.issue {
		r.output = append(r.output, c)
	}
	if r.Trace != nil && r.rule.issue {
		r.step.Issued = append(r.step.Issued, c)
	} else if r.Trace != nil {
		r.step.Added = append(r.step.Added, c)
	}
	return nil
}

func (r *run) query(l *lookup) (err error) {
	store, ok := r.Stores[strings.ToLower(l.store)]
	if !ok {
		return fmt.Errorf("there is no attribute store %q", l.store)
	}
	params := make([]string, len(l.params))
	for i, param := range l.params {
		if params[i], err = r.eval(param); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithDeadline(r.ctx, r.deadline)
	defer cancel()
	columns, err := store.Query(ctx, l.query, params)
	if err != nil {
		return fmt.Errorf("the attribute store %q: %w", l.store, err)
	}
	if len(columns) != len(l.types) {
		return fmt.Errorf("the query gives %d columns for %d types", len(columns), len(l.types))
	}
	count := 0
	for _, values := range columns {
		count += len(values)
	}
	r.reserve(count)
	for i, values := range columns {
		for _, value := range values {
			if err := r.emit(claims.New(l.types[i], value)); err != nil {
				return err
			}
		}
	}
	return nil
}
