// Package feed runs a job on data that keeps arriving. It decides what a feed's next job is, and
// what a finished one changes. It has no I/O and no clock: the broker keeps the [State] and runs the jobs.
package feed

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/internal/network"
	"hansa/placement"
	"hansa/placement/online"
)

// The limits of one feed.
const (
	MaxInputs   = 100
	MaxHeld     = 1000   // periods
	MaxHeldRuns = 10_000 // periods times reducers
	MaxBackfill = 10_000 // periods
)

const defaultWindow = "24"

// Settings are what a feed has beyond its job.
type Settings struct {
	Name     string          `json:"name" yaml:"name"`
	Schedule string          `json:"schedule" yaml:"schedule" doc:"hourly, daily, weekly, monthly, or a length such as 15m or 2d"`
	Timezone string          `json:"timezone,omitempty" yaml:"timezone"`
	Start    string          `json:"start,omitempty" yaml:"start" doc:"When the first period begins; by default the one now running"`
	Delay    config.Duration `json:"delay,omitempty" yaml:"delay" doc:"From a period's end to its slot"`
	Window   string          `json:"window,omitempty" yaml:"window" doc:"The latest periods, whose late objects still count: a number or a length"`
	Span     string          `json:"span,omitempty" yaml:"span" doc:"The periods that each output covers: a number or a length"`
	Policy   string          `json:"policy,omitempty" yaml:"policy"`
	Webhook  string          `json:"webhook,omitempty" yaml:"webhook" doc:"Called when the feed fails. It is never shown again."`
}

// A Definition is a feed as a person writes it. Its job's inputs and output may hold date patterns.
type Definition struct {
	Settings
	Spec  job.Spec        `json:"spec"`
	Files []shipping.File `json:"files,omitempty"`
	Seam  Seam            `json:"seam,omitzero" hidden:"true"` // which only an edit sets
}

// A Feed is a Definition that has been checked, with its defaults filled in.
type Feed struct {
	Definition
	calendar
	inputs       []pattern
	output       pattern
	window, span int
}

// New checks a definition, and reports the first mistake as a *config.Error. The time gives the default start.
func New(d Definition, now time.Time) (f *Feed, err error) {
	d.Timezone, d.Policy = cmp.Or(d.Timezone, "UTC"), cmp.Or(strings.ToLower(d.Policy), "auto")
	d.Window, d.Span = cmp.Or(d.Window, defaultWindow), cmp.Or(d.Span, "1")
	f = &Feed{Definition: d}
	if err := cmp.Or(config.Within("name", config.CheckName(d.Name)), d.Spec.Validate(), f.checkJob()); err != nil {
		return nil, err
	}
	if f.calendar, err = newCalendar(&d, now); err != nil {
		return nil, err
	}
	if d.Seam.Begins.IsZero() {
		f.Start = f.start.Format(time.DateTime)
	}
	if f.window, err = f.periods("window", d.Window); err != nil {
		return nil, err
	}
	if f.span, err = f.periods("span", d.Span); err != nil {
		return nil, err
	}
	if held := f.window + f.span - 1; held > MaxHeld || held*d.Spec.NumReducers() > MaxHeldRuns {
		return nil, config.Errorf("window", "with the span it holds %d periods; the limit is %d, and %d for periods times reducers", held, MaxHeld, MaxHeldRuns)
	}
	return f, f.parsePatterns()
}

func (f *Feed) checkJob() error {
	switch s := f.Spec; {
	case !slices.Contains(online.Live, f.Policy):
		return config.Errorf("policy", "should be one of %s", strings.Join(online.Live, ", "))
	case f.Webhook != "" && network.CheckURL(f.Webhook) != nil:
		return config.Errorf("webhook", "should be an https URL")
	case len(s.Inputs) > MaxInputs:
		return config.Errorf("inputs", "a feed has at most %d", MaxInputs)
	case s.Jar != nil || s.Mirror != nil:
		return config.Errorf("jar", "a feed holds map output, so it needs a mapper and a reducer")
	case s.Engine != "" && s.Engine != placement.Embedded:
		return config.Errorf("engine", "a feed runs on the sites' agents")
	case len(s.Replicas) > 0:
		return config.Errorf("replicas", "a feed knows an object by its version in one store, so it cannot use them")
	}
	return nil
}

// periods reads a number of them, or a length that is rounded up to one.
func (f *Feed) periods(key, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if length, notLength := parseLength(text); err != nil && notLength == nil {
		n, err = int((length+f.length()-1)/f.length()), nil
	}
	if err != nil || n < 1 || n > MaxHeld {
		return 0, config.Errorf(key, "should be from 1 to %d periods, as a number or a length such as 48h or 7d", MaxHeld)
	}
	return n, nil
}

func (f *Feed) parsePatterns() (err error) {
	for i, input := range f.Spec.Inputs {
		p, err := parsePattern(input)
		if err == nil && f.length()/p.grain() > maxAlternatives {
			err = fmt.Errorf("%s names over %d places in a period; write * for its last field", input, maxAlternatives)
		}
		if err != nil {
			return config.Within(fmt.Sprintf("inputs[%d]", i), err)
		}
		f.inputs = append(f.inputs, p)
	}
	if f.output, err = parsePattern(f.Spec.Output); err != nil {
		return config.Within("output", err)
	}
	if depth := f.output.depth; depth < 2 || f.step > 0 && (depth < 3 || f.output.grain() > f.step) {
		return config.Errorf("output", "must differ for each period; put the date in it, as in %%Y-%%m-%%d/%%H/")
	}
	for i, input := range f.inputs {
		if feedsOn(input, f.output, f.start) {
			return config.Errorf("output", "lies within inputs[%d], so the feed would read what it writes", i)
		}
	}
	return nil
}

// Label names a period by when it begins.
func (f *Feed) Label(period int) string {
	layout := time.DateTime
	switch begins := f.begins(period); {
	case f.step%day == 0 && begins.Equal(begins.Truncate(day)):
		layout = time.DateOnly
	case f.step%time.Minute == 0 && begins.Second() == 0:
		layout = "2006-01-02 15:04"
	}
	return f.begins(period).Format(layout)
}

// Due returns when a period's slot runs.
func (f *Feed) Due(period int) time.Time { return f.due(period) }

// Overdue counts the slots that are due at a time, up to one more than MaxBackfill.
func (f *Feed) Overdue(now time.Time) int { return f.dueBy(now, MaxBackfill+1) }
