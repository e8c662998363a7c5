package feed

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hansa/federation/job"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/placement"
)

var now = time.Date(2027, 3, 10, 12, 34, 56, 0, time.UTC)

func define(s Settings, input, output string) Definition {
	s.Name = "f"
	return Definition{Settings: s, Spec: job.Spec{Inputs: []string{input}, Output: output, Job: mapreduce.Job{Mapper: mapreduce.ParseProgram("cat")}}}
}

func mustFeed(t *testing.T, s Settings, input string) *Feed {
	t.Helper()
	f, err := New(define(s, input, "s3://out/%F/%H%M/"), now)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestLookups(t *testing.T) {
	for _, c := range []struct{ schedule, input, want string }{
		{"hourly", "s3://b/logs/%Y/%m/%d/%H/", "s3://b/logs/ [{25 2027/03/02/01/} {24 2027/03/02/00/} {23 2027/03/01/23/}]"},
		{"hourly", "s3://b/logs/%F/", "s3://b/logs/ [{25 2027-03-02/} {23 2027-03-01/}]"},
		{"hourly", "s3://b/inbox", "s3://b/inbox [{25 }]"},
		{"hourly", "s3://b/*/100%%-%Y%m.csv", "s3://b/ [{25 */100%-202703.csv}]"},
		{"2h", "s3://b/%F/a,%H/", `s3://b/ [{25 2027-03-03/{a\,02,a\,03}} {24 2027-03-03/{a\,00,a\,01}} {23 2027-03-02/{a\,22,a\,23}}]`},
		{"weekly", "s3://b/%Y/%m/", "s3://b/ [{25 2027/08/}]"},
		{"monthly", "s3://b/%Y%m/", "s3://b/ [{25 202904/} {24 202903/} {23 202902/}]"},
	} {
		r := mustFeed(t, Settings{Schedule: c.schedule, Start: "2027-03-01", Window: "3"}, c.input).Request("id", new(State), Step{Slot, 25})
		if got := fmt.Sprint(r.Spec.Inputs[0], " ", r.Slot.Lookups[0]); got != c.want {
			t.Errorf("%s, %s: got %s", c.schedule, c.input, got)
		}
	}
}

// No output's name comes twice, and no slot runs before the clocks have shown its period's end.
func TestClockChanges(t *testing.T) {
	for zone, start := range map[string]string{"Europe/London": "2027-10-31", "America/New_York": "2027-03-14", "Europe/Berlin": "2027-03-28", "Asia/Kathmandu": "2027-01-01"} {
		f := mustFeed(t, Settings{Schedule: "hourly", Timezone: zone, Start: start}, "s3://b/%F/%H/")
		for period := range 24 {
			output := f.Request("id", new(State), Step{Slot, period}).Spec.Output
			if due := f.Due(period); output != fmt.Sprintf("s3://out/%s/%02d00/", start, period) || wall(due.In(f.zone)).Before(f.begins(period+1)) || due.After(f.Due(period+1)) {
				t.Errorf("%s: %s is due at %v", zone, output, due)
			}
		}
		if want := map[string]float64{"Europe/London": 25, "Asia/Kathmandu": 24}[zone]; f.Due(23).Sub(f.Due(-1)).Hours() != max(want, 23) {
			t.Errorf("%s: the day has %v", zone, f.Due(23).Sub(f.Due(-1)))
		}
	}
}

func TestDefaults(t *testing.T) {
	f := mustFeed(t, Settings{Schedule: "Daily", Timezone: "Pacific/Auckland", Window: "36h", Delay: config.Duration(time.Hour)}, "s3://b/%F/")
	if f.Start != "2027-03-11 00:00:00" || f.window != 2 || f.Overdue(now) != 0 || f.Overdue(now.Add(day)) != 1 || f.Due(0).UTC().Hour() != 12 {
		t.Errorf("it starts at %s, with a window of %d, and is due at %v", f.Start, f.window, f.Due(0))
	}
}

func TestMistakes(t *testing.T) {
	const in, out = "s3://b/in/%F/", "s3://b/out/%F/"
	daily := Settings{Schedule: "daily"}
	for says, d := range map[string]Definition{
		"schedule: should be":  define(Settings{Schedule: "0 * * * *"}, in, out),
		"divides a day":        define(Settings{Schedule: "7m"}, in, out),
		"timezone":             define(Settings{Schedule: "daily", Timezone: "Mars"}, in, out),
		"start: should look":   define(Settings{Schedule: "daily", Start: "01/02/2027"}, in, out),
		"use 2027-01-02 00:00": define(Settings{Schedule: "daily", Start: "2027-01-02 06:00"}, in, out),
		"window":               define(Settings{Schedule: "daily", Window: "0"}, in, out),
		"policy":               define(Settings{Schedule: "daily", Policy: "optimal"}, in, out),
		"webhook":              define(Settings{Schedule: "daily", Webhook: "http://example.org"}, in, out),
		"differ for each":      define(Settings{Schedule: "hourly"}, in, out),
		"needs %Y":             define(daily, "s3://b/in/%m-%d/", out),
		"after % comes":        define(daily, "s3://b/in%20x/", out),
		"only in the path":     define(daily, "s3://b-%Y/", out),
		"write *":              define(daily, "s3://b/in/%F/%H%M%S", out),
		"within inputs[0]":     define(daily, "s3://b/", out),
		"read what it writes":  define(daily, "s3://b/*/%F/", out),
	} {
		if _, err := New(d, now); !errors.As(err, new(*config.Error)) || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestALateObjectMakesEveryOutputThatCoversItStale(t *testing.T) {
	f := mustFeed(t, Settings{Schedule: "hourly", Start: "2027-03-01", Window: "6", Span: "3"}, "s3://b/%F/%H/")
	s := &State{Backfill: &Backfill{}, Next: 10}
	report := job.Report{State: job.Succeeded, Plan: new(placement.Plan), Slot: &job.SlotReport{Arrived: map[int]int64{5: 1, 9: 2, 10: 7}}}
	f.Apply(s, Step{Slot, 10}, report)
	if step, _ := f.Next(s, now); !slices.Equal(s.Stale, []int{5, 6, 7, 9}) || s.Totals.Late != 3 || step != (Step{Rewrite, 5}) {
		t.Errorf("%v are stale, %d were late, and next comes %v", s.Stale, s.Totals.Late, step)
	}
	if slot := f.Request("id", s, Step{Slot, 10}).Slot; slot.Oldest != f.Request("id", s, Step{Rewrite, 5}).Slot.First {
		t.Errorf("the slot keeps the periods from %d", slot.Oldest)
	}
}

func TestAnEditLeavesNoGapAndLooksAtNothingForgotten(t *testing.T) {
	const input = "s3://b/%F/%H/"
	for _, c := range []struct {
		settings Settings
		output   string
		want     string // the next two slots, or the mistake
	}{
		{Settings{Schedule: "hourly", Window: "100"}, "s3://out/%F/%H%M/", "s3://out/2027-03-10/1000/ [{10 2027-03-10/10/} {9 2027-03-10/09/}] s3://out/2027-03-10/1100/"},
		{Settings{Schedule: "4h"}, "s3://out/%F/%H%M/", "s3://out/2027-03-10/1000/ [{10 2027-03-10/{10,11}}] s3://out/2027-03-10/1200/"},
		{Settings{Schedule: "30m"}, "s3://out/%F/%H%M/", "s3://out/2027-03-10/1000/ [{10 2027-03-10/10/}] s3://out/2027-03-10/1030/"},
		{Settings{Schedule: "daily"}, "s3://out/%F/", "overlaps s3://out/2027-03-10/0900/"},
		{Settings{Schedule: "monthly"}, "s3://months/%F/", "2027-03-31/23}}] s3://months/2027-04-01/"},
		{Settings{Schedule: "hourly", Start: "2027-03-09"}, "s3://out/%F/%H%M/", "start: cannot be changed"},
	} {
		f, s := mustFeed(t, Settings{Schedule: "hourly", Start: "2027-03-10", Window: "2"}, input), &State{Next: 10}
		var edit Edit
		next, err := f.Redefine(s, define(c.settings, input, c.output), now)
		if err == nil {
			edit, _, err = f.Compare(s, next, false)
		}
		if err == nil {
			next, err = f.Edited(s, edit)
		}
		got := fmt.Sprint(err)
		if err == nil {
			r := next.Request("id", s, Step{Slot, 10})
			got = fmt.Sprint(r.Spec.Output, " ", r.Slot.Lookups[0], " ", next.Request("id", s, Step{Slot, 11}).Spec.Output)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c.settings, got)
		}
	}
}

// A store may trust one program with its data. That must not free what another has made.
func TestAnEditKeepsNothingThatOtherRulesBind(t *testing.T) {
	f := mustFeed(t, Settings{Schedule: "hourly"}, "s3://b/in/")
	reduced, moved := *f, mustFeed(t, Settings{Schedule: "hourly"}, "s3://c/in/")
	reduced.Spec.Reducer = mapreduce.ParseProgram("uniq")
	for i, c := range []struct {
		next            *Feed
		trusted, closes bool
	}{{f, true, false}, {&reduced, false, false}, {&reduced, true, true}, {moved, false, true}} {
		if e, warning, err := f.Compare(&State{Next: 1}, c.next, c.trusted); err != nil || (e.Closes != "") != c.closes || (warning != "") != c.closes {
			t.Errorf("case %d: %q, %q, %v", i, e.Closes, warning, err)
		}
	}
}
