package portal

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hansa/federation/ledger"
	"hansa/internal/words"
	"hansa/placement"
)

// The drawing of a plan, in its own units. Sources stand on the left, and the site that reduces on the right, above the output's.
const (
	nodeWidth, nodeHeight = 124, 46
	rightColumn           = 376
	rowHeight             = 68
	widestFlow            = 26
	maxFlows              = 12
)

type drawing struct {
	Height int
	Nodes  []node
	Flows  []flow
	Others int // flows that are too small to be drawn
}

type node struct {
	X, Y        int
	Name, Note  string
	Class, Full string
}

type flow struct {
	Path, Class, Label, Note string
	Width                    float64
	X, Y                     int // of the label
}

// A stream is all the moves that share a route and a mode.
type stream struct {
	placement.Move
	inputs []string
}

func streamsOf(plan *placement.Plan) (all []stream) {
	for _, m := range plan.Moves {
		if len(m.Route) == 1 {
			m.Mode, m.GB = "local", 0
		}
		if i := slices.IndexFunc(all, func(s stream) bool { return s.Mode == m.Mode && slices.Equal(s.Route, m.Route) }); i >= 0 {
			all[i].GB, all[i].inputs = all[i].GB+m.GB, append(all[i].inputs, m.Input)
		} else {
			all = append(all, stream{m, []string{m.Input}})
		}
	}
	slices.SortStableFunc(all, func(a, b stream) int { return cmp.Compare(b.GB, a.GB) })
	return all
}

func drawFlows(plan *placement.Plan) drawing {
	streams, output := streamsOf(plan), plan.GBMoved
	widest := 1e-12
	for _, s := range streams {
		widest, output = max(widest, s.GB), output-s.GB*float64(len(s.Route)-1)
	}
	hops := len(plan.OutputRoute) - 1
	if output = max(output, 0) / float64(max(hops, 1)); hops > 0 {
		widest = max(widest, output)
	}
	width := func(gb float64) float64 { return math.Round(10*max(widestFlow*gb/widest, 2)) / 10 }
	d := drawing{Others: max(len(streams)-maxFlows, 0)}
	streams = streams[:len(streams)-d.Others]
	d.Height = max(len(streams), 1)*rowHeight - (rowHeight - nodeHeight) + 16
	middle := 8 + (d.Height-8)/2

	var all float64
	for _, s := range streams {
		all += width(s.GB)
	}
	// The flows arrive side by side, as far as the node's edge has room.
	squeeze, offset := min(1, (nodeHeight-8)/all), -all/2
	for i, s := range streams {
		y, w := 12+i*rowHeight+nodeHeight/2, width(s.GB)
		f := flow{Class: string(s.Mode), Width: w, X: nodeWidth + 10, Y: y - int(w/2) - 6, Label: gigabytes(s.GB), Note: modeNames[s.Mode]}
		f.Path = fmt.Sprintf("M%d %d H236 C306 %[2]d 306 %.1f %d %.1[3]f", nodeWidth, y, float64(middle)+squeeze*(offset+w/2), rightColumn)
		if offset += w; len(s.Route) == 1 {
			f.Label = ""
		} else if len(s.Route) > 2 {
			f.Note += " via " + strings.Join(s.Route[1:len(s.Route)-1], ", ")
		}
		note := strings.TrimPrefix(s.inputs[0][strings.Index(s.inputs[0], ":")+1:], "//")
		if note = strings.TrimPrefix(note, s.Route[0]+"/"); len(s.inputs) > 1 {
			note = fmt.Sprint(len(s.inputs), " inputs")
		}
		d.Flows = append(d.Flows, f)
		d.Nodes = append(d.Nodes, node{Y: y - nodeHeight/2, Name: s.Route[0], Note: note, Full: strings.Join(s.inputs[:min(len(s.inputs), 20)], "\n")})
	}
	reducer := node{X: rightColumn, Y: middle - nodeHeight/2, Name: plan.Site, Note: "reduces", Class: "chosen"}
	if plan.Engine != placement.Embedded {
		reducer.Note += " on " + plan.Engine
	}
	if d.Nodes = append(d.Nodes, reducer); hops > 0 {
		x, y, w := rightColumn+26, reducer.Y+nodeHeight, width(output)
		d.Flows = append(d.Flows, flow{Path: fmt.Sprintf("M%d %d v48", x, y), Class: "output", Width: w, X: x + int(w/2) + 8, Y: y + 29, Label: gigabytes(output)})
		d.Nodes = append(d.Nodes, node{X: rightColumn, Y: y + 48, Name: plan.OutputRoute[hops], Note: "holds the output", Full: strings.Join(plan.OutputRoute, " to ")})
		d.Height = max(d.Height, y+48+nodeHeight+4)
	}
	for i := range d.Nodes {
		n := &d.Nodes[i]
		n.Name, n.Note, n.Full = shorten(n.Name, 12), shorten(n.Note, 16), n.Name+"\n"+n.Full
	}
	return d
}

func shorten(s string, most int) string {
	if letters := []rune(s); len(letters) > most {
		return string(letters[:most-1]) + "…"
	}
	return s
}

var modeNames = map[placement.Mode]string{placement.Raw: "raw", placement.Compressed: "compressed", placement.Partial: "mapped first", "local": "stays where it is"}

// A candidate is one row of the comparison, with its bar's parts in per cent.
type candidate struct {
	placement.Candidate
	Name   string
	Chosen bool
	Parts  []part
}

type part struct {
	Class, Title string
	X, Width     float64
}

// compare puts the cheapest first, then the baseline, and then those that are excluded.
func compare(plan *placement.Plan) (rows []candidate) {
	dearest := plan.NaiveCostUSD
	for _, c := range plan.Candidates {
		row := candidate{Candidate: c, Name: c.Site, Chosen: c.Site == plan.Site && c.Engine == plan.Engine}
		if c.Engine != placement.Embedded {
			row.Name += " on " + c.Engine
		}
		if rows = append(rows, row); c.Excluded == "" {
			dearest = max(dearest, c.CostUSD)
		}
	}
	slices.SortStableFunc(rows, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.Excluded, b.Excluded), cmp.Compare(a.CostUSD, b.CostUSD))
	})
	scale := 100 / max(dearest, 1e-300)
	usable := 0
	for ; usable < len(rows) && rows[usable].Excluded == ""; usable++ {
		row, x := &rows[usable], 0.0
		for i, usd := range []float64{row.Costs.Transfer, row.Costs.Compute, row.Costs.Start + row.Costs.Requests} {
			kind := []string{"transfer", "compute", "fees"}[i]
			row.Parts, x = append(row.Parts, part{kind, kind + " " + words.Dollars(usd), round(x), round(usd * scale)}), x+usd*scale
		}
	}
	if plan.NaiveCostUSD > 0 {
		rows = slices.Insert(rows, usable, candidate{Candidate: placement.Candidate{CostUSD: plan.NaiveCostUSD}, Name: "all raw to " + plan.NaiveSite,
			Parts: []part{{"baseline", "sending everything raw to the site that holds most", 0, round(plan.NaiveCostUSD * scale)}}})
	}
	return rows
}

func round(x float64) float64 { return math.Round(100*x) / 100 }

// A chart is a month's days, in per cent of its plot.
type chart struct {
	Month        string
	Spent, Saved float64
	Bars         []bar
	Top, Half    string
}

type bar struct {
	X, Width, Middle             float64
	SpentY, Spent, SavedY, Saved float64
	Label, Title                 string
}

func chartOf(s ledger.Statement) chart {
	first, _ := time.Parse(ledger.MonthFormat, s.Month) // the broker's own
	c, highest := chart{Month: first.Format("January"), Saved: s.SavedUSD}, 0.0
	for _, d := range s.Days {
		c.Spent, highest = c.Spent+d.USD, max(highest, d.USD+max(d.SavedUSD, 0))
	}
	if highest == 0 {
		return c
	}
	// The scale ends at 1, 2, 4, 6 or 8 times a power of ten, so that its half is round too.
	power := math.Pow(10, math.Floor(math.Log10(highest)))
	steps := []float64{1, 2, 4, 6, 8, 10, 20}
	top := power * steps[slices.IndexFunc(steps, func(step float64) bool { return step*power >= highest })]
	c.Top, c.Half = price(top), price(top/2)
	days := first.AddDate(0, 1, -1).Day()
	for i := range days {
		day, slot := first.AddDate(0, 0, i), 100/float64(days)
		b := bar{X: round(slot * (float64(i) + 0.15)), Width: round(slot * 0.7), Middle: round(slot * (float64(i) + 0.5))}
		if i%7 == 0 {
			b.Label = fmt.Sprint(i + 1)
		}
		if at := slices.IndexFunc(s.Days, func(d ledger.Day) bool { return d.Day == day.Format(time.DateOnly) }); at >= 0 {
			d := s.Days[at]
			b.Spent, b.Saved = round(100*d.USD/top), round(100*max(d.SavedUSD, 0)/top)
			b.SpentY, b.SavedY = round(100-b.Spent), round(100-b.Spent-b.Saved)
			b.Title = fmt.Sprintf("%s: spent %s, saved %s", day.Format("2 January"), words.Dollars(d.USD), words.Dollars(d.SavedUSD))
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}
