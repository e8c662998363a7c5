package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/internal/terminal"
	"hansa/internal/words"
	"hansa/placement"
)

// maxMoves is how many inputs a plan shows; --json has them all.
const maxMoves = 20

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

var size, dollars, duration = words.Size, words.Dollars, words.Duration

func gigabytes(gb float64) string { return size(int64(gb * 1e9)) }

func stateOf(j api.Job) string {
	if phase := j.Phase(); phase != string(job.Running) {
		return phase
	}
	return "running (" + j.Step + ")"
}

func inputText(r job.Report) string {
	text := size(r.BytesInput) + " in " + plural(r.Objects, "object")
	if r.Skipped > 0 {
		text += fmt.Sprintf(" (left out %s whose names start with _ or .)", humanize.Comma(r.Skipped))
	}
	return text
}

// planText shows the plan beside its alternatives.
func planText(r job.Report) string {
	p := r.Plan
	if p == nil {
		return ""
	}
	candidates := slices.SortedStableFunc(slices.Values(p.Candidates), func(a, b placement.Candidate) int {
		return cmp.Or(cmp.Compare(a.Excluded, b.Excluded), cmp.Compare(a.CostUSD, b.CostUSD))
	})
	sites := [][]string{{"", "REDUCE AT", "COST", "TRANSFER", "COMPUTE", "FEES", "MOVES", "TIME", ""}}
	for _, c := range candidates {
		row := []string{
			"", onEngine(c.Site, c.Engine), dollars(c.CostUSD), dollars(c.Costs.Transfer), dollars(c.Costs.Compute), dollars(c.Costs.Start + c.Costs.Requests),
			gigabytes(c.GBMoved), seconds(c.Seconds), "",
		}
		if c.Excluded != "" {
			row = []string{"", row[1], "-", "-", "-", "-", "-", "-", c.Excluded}
		} else if c.Site == p.Site && c.Engine == p.Engine {
			row[8] = "<- chosen"
		}
		sites = append(sites, row)
	}
	moves := [][]string{{"", "INPUT", "ROUTE", "SENT AS", "SIZE"}}
	for _, m := range p.Moves[:min(len(p.Moves), maxMoves)] {
		row := []string{"", m.Input, "stays at " + p.Site, "-", "-"}
		if len(m.Route) > 1 {
			mode := string(m.Mode)
			if m.Mode == placement.Partial {
				mode = onEngine("partial results", m.Engine)
			}
			row = []string{"", m.Input, strings.Join(m.Route, " > "), mode, gigabytes(m.GB)}
		}
		moves = append(moves, row)
	}
	if more := len(p.Moves) - maxMoves; more > 0 {
		moves = append(moves, []string{"", fmt.Sprintf("and %d more", more)})
	}
	text := fmt.Sprintf("Plan for %s:\n\n%s\n\n%s", inputText(r), terminal.Table(sites), terminal.Table(moves))
	if p.NaiveCostUSD > 0 {
		text += fmt.Sprintf("\n\nThe estimate is %s, %s.", dollars(p.CostUSD), saving(p.CostUSD, p))
	}
	if p.CompressedCostUSD < p.NaiveCostUSD {
		text += fmt.Sprintf(" Sending it compressed would cost %s.", dollars(p.CompressedCostUSD))
	}
	return text
}

func seconds(s float64) string { return duration(time.Duration(s * float64(time.Second))) }

// outcomeText sets what a job has used beside its estimate.
func outcomeText(j api.Job) string {
	p := j.Plan
	rows := [][]string{
		{"", "ESTIMATE", map[bool]string{true: "SO FAR", false: "OUTCOME"}[j.State == job.Running]},
		{"Reduced at", onEngine(p.Site, p.Engine), onEngine(j.Site, j.Engine)},
		{"Moved", gigabytes(p.GBMoved), size(j.BytesMoved)},
		{"Time", seconds(p.Seconds), duration(j.Elapsed())},
		{"Transfer", dollars(p.Costs.Transfer), dollars(j.Costs.Transfer)},
		{"Compute", dollars(p.Costs.Compute), dollars(j.Costs.Compute)},
		{"Start fees", dollars(p.Costs.Start), dollars(j.Costs.Start)},
		{"Requests", dollars(p.Costs.Requests), dollars(j.Costs.Requests)},
		{"Failed attempts", "", dollars(j.WastedUSD)},
		{"Cost", dollars(p.CostUSD), dollars(j.CostUSD + j.WastedUSD)},
	}
	lines := []string{terminal.Table(rows)}
	for _, revision := range j.Revisions {
		lines = append(lines, revisionText(revision))
	}
	return strings.Join(lines, "\n")
}

func revisionText(r job.Revision) string {
	return fmt.Sprintf("Planned again, to reduce at %s: %s.", onEngine(r.Plan.Site, r.Plan.Engine), r.Why)
}

// onEngine names the engine only if it is a cluster.
func onEngine(what, engine string) string {
	if engine == placement.Embedded {
		return what
	}
	return what + " on " + engine
}

func saving(cost float64, p *placement.Plan) string {
	baseline := fmt.Sprintf("sending everything raw to %s (%s)", p.NaiveSite, dollars(p.NaiveCostUSD))
	switch percent := math.Round(100 * (1 - cost/p.NaiveCostUSD)); {
	case percent > 0:
		return fmt.Sprintf("%.0f%% less than %s", min(percent, 99), baseline)
	case percent < 0:
		return fmt.Sprintf("%.0f%% more than %s", -percent, baseline)
	}
	return "the same as " + baseline
}

// summary describes a job that has succeeded.
func summary(r job.Report) string {
	if r.Mirrored != nil {
		return mirrorSummary(*r.Mirrored, false)
	}
	if r.Plan == nil {
		return ""
	}
	lines := []string{
		fmt.Sprintf("Read %s.", inputText(r)),
		fmt.Sprintf("Wrote %s (%s) to %s", plural(r.OutputRecords, "record"), size(r.BytesWritten), r.Output),
	}
	if len(r.Plan.Candidates) > 1 {
		lines = append(lines, fmt.Sprintf("Moved %s between sites, and reduced at %s.", size(r.BytesMoved), onEngine(r.Site, r.Engine)))
	}
	if r.Plan.NaiveCostUSD > 0 {
		lines = append(lines, fmt.Sprintf("That cost %s, %s.", dollars(r.CostUSD), saving(r.CostUSD, r.Plan)))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Counters)) {
		lines = append(lines, fmt.Sprintf("  %s = %d", name, r.Counters[name]))
	}
	return strings.Join(lines, "\n")
}

// progress shows what each site is doing for a running job.
func progress(j api.Job) string {
	head := fmt.Sprintf("Job %s: %s, %s", j.ID, stateOf(j), duration(j.Elapsed()))
	if j.Paused != "" {
		head += "\n" + j.Paused
	}
	var rows [][]string
	for _, w := range j.Work {
		open := w.Queued + w.Running
		if open == 0 && (w.Bytes == 0 || w.Kind == job.Publish) {
			continue
		}
		amount, note := bar(w.BytesDone, w.Bytes), fmt.Sprintf("%d/%d tasks", w.Done, w.Done+open)
		if open > 0 && !slices.ContainsFunc(j.Work, func(o api.Work) bool { return o.Site == w.Site && o.Running > 0 }) {
			note += ", waiting for the site's agent"
		}
		if w.Kind == job.Mirror {
			note += pace(w.BytesDone, w.Bytes, j.Elapsed())
		}
		if w.Status != "" {
			note += ", " + w.Status
		}
		rows = append(rows, []string{"", w.Site, string(w.Kind), amount, note})
	}
	return strings.TrimSpace(head + "\n" + terminal.Table(rows))
}

func localProgress(r job.Report, took time.Duration) string {
	switch {
	case r.Plan == nil:
		return "Listing the input, " + duration(took)
	case r.Step == "commit":
		return "Writing the output, " + duration(took)
	case r.BytesRead == r.BytesInput:
		return "Reducing, " + duration(took)
	}
	return fmt.Sprintf("Mapping %s, %s", bar(r.BytesRead, r.BytesInput), duration(took))
}

func bar(done, total int64) string {
	const width = 16
	if total <= 0 && done <= 0 {
		return ""
	} else if total <= 0 {
		return size(done)
	}
	filled := int(width * min(float64(done)/float64(total), 1))
	return fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), size(done), size(total))
}
