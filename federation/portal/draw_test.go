package portal

import (
	"fmt"
	"strings"
	"testing"

	"hansa/federation/ledger"
	"hansa/placement"
)

func TestFlowsAreSizedByTheirBytes(t *testing.T) {
	plan := &placement.Plan{Site: "c", Engine: placement.Embedded, GBMoved: 13, OutputRoute: []string{"c", "d"}, Moves: []placement.Move{
		{Input: "s3://x/1", Mode: placement.Partial, Route: []string{"b", "relay", "c"}, GB: 2},
		{Input: "s3://y/1", Mode: placement.Raw, Route: []string{"a", "c"}, GB: 5},
		{Input: "s3://y/2", Mode: placement.Raw, Route: []string{"a", "c"}, GB: 3},
		{Input: "site://c/data/", Mode: placement.Raw, Route: []string{"c"}, GB: 90},
	}}
	var got []string
	for _, f := range drawFlows(plan).Flows {
		got = append(got, fmt.Sprint(f.Width, " ", strings.TrimSpace(f.Label+" "+f.Note)))
	}
	if want := "26 8.0 GB raw; 6.5 2.0 GB mapped first via relay; 2 stays where it is; 3.3 1.0 GB"; strings.Join(got, "; ") != want {
		t.Errorf("the flows are %q", got)
	}
}

func TestAChartsBarsFitItsScale(t *testing.T) {
	c := chartOf(ledger.Statement{Month: "2028-02", Days: []ledger.Day{{Day: "2028-02-01", USD: 10, SavedUSD: 20}, {Day: "2028-02-29", USD: 4, SavedUSD: -1}}})
	first, last := c.Bars[0], c.Bars[len(c.Bars)-1]
	if c.Top != "$40.00" || c.Spent != 14 || first.Spent != 25 || first.Saved != 50 || first.SavedY != 25 || last.Spent != 10 || last.Saved != 0 {
		t.Errorf("the chart goes to %s, from %+v to %+v", c.Top, first, last)
	}
}
