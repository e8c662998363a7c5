package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"hansa/placement/online"
)

// A market is regions' prices and two real loads, as the files in --data have them.
type market struct {
	regions        []string
	store          map[string]float64    // per GB and month
	links          map[[2]string]float64 // per GB
	flights, cases [][]float64
}

var errNoData = errors.New("it needs --data, a folder of prices and traces as in docs/arriving-data.md")

func readMarket(dir string) (*market, error) {
	if dir == "" {
		return nil, errNoData
	}
	m := &market{store: map[string]float64{}, links: map[[2]string]float64{}}
	numbers := func(cells []string) (row []float64) {
		for _, cell := range cells {
			n, _ := strconv.ParseFloat(cell, 64) // the columns read here have no gaps
			row = append(row, n)
		}
		return row
	}
	for _, table := range []struct {
		name string
		take func(row []string)
	}{
		{"storage.csv", func(row []string) { m.store[row[0]] = numbers(row)[1] }},
		{"links.csv", func(row []string) {
			if m.links[[2]string{row[0], row[1]}] = numbers(row)[2]; m.store[row[0]] > 0 && (m.regions == nil || m.regions[len(m.regions)-1] != row[0]) {
				m.regions = append(m.regions, row[0])
			}
		}},
		{"trace_hourly_flights.csv", func(row []string) { m.flights = append(m.flights, numbers(row[1:])) }},
		{"trace_daily_cases.csv", func(row []string) { m.cases = append(m.cases, numbers(row[1:])) }},
	} {
		f, err := os.Open(filepath.Join(dir, table.name))
		if err != nil {
			return nil, err
		}
		rows, err := csv.NewReader(f).ReadAll()
		if _ = f.Close(); err != nil || len(rows) < 2 {
			return nil, fmt.Errorf("%s is empty or not CSV: %w", table.name, err)
		}
		for _, row := range rows[1:] {
			table.take(row)
		}
	}
	return m, nil
}

func between(r *rand.Rand, least, most float64) float64 { return least + (most-least)*r.Float64() }

// instance picks regions at random, and adds private sites up to the number wanted: two at least.
func (m *market) instance(r *rand.Rand, sites, sources, slotsInMonth int) *online.Instance {
	in := &online.Instance{SwitchFee: between(r, 0, 5), Rescan: between(r, 0, 0.2), Period: new(24)}
	for _, i := range r.Perm(len(m.regions))[:min(sites-2, len(m.regions))] {
		in.Sites = append(in.Sites, online.Site{ID: m.regions[i], Store: m.store[m.regions[i]]})
	}
	for len(in.Sites) < sites {
		in.Sites = append(in.Sites, online.Site{ID: fmt.Sprint("private-", len(in.Sites)), Store: between(r, 0.01, 0.03)})
	}
	for i := range in.Sites {
		from, egress := &in.Sites[i], between(r, 0.03, 0.12)
		from.Store, from.Compute = from.Store/float64(slotsInMonth), between(r, 0.004, 0.008)
		var row []float64
		for _, to := range in.Sites {
			price, listed := m.links[[2]string{from.ID, to.ID}]
			if !listed {
				price = egress
			}
			row = append(row, price)
		}
		in.Price = append(in.Price, row)
	}
	for _, i := range r.Perm(sites)[:sources] {
		in.Sources = append(in.Sources, in.Sites[i].ID)
	}
	for range 1 + r.IntN(48) {
		in.History = append(in.History, 1)
	}
	in.Start = in.Sources[0]
	return in
}

// A load changes an instance whose sources are steady.
type load func(r *rand.Rand, in *online.Instance)

func steady(r *rand.Rand, in *online.Instance, slots int) {
	levels := make([]float64, len(in.Sources))
	for d := range levels {
		levels[d] = between(r, 5, 50)
	}
	for range slots {
		row := make([]float64, len(levels))
		for d, level := range levels {
			row[d] = level * max(0, 1+0.2*r.NormFloat64())
		}
		in.Volume = append(in.Volume, row)
	}
}

func daily(r *rand.Rand, in *online.Instance) {
	for d := range in.Sources {
		zone := r.IntN(24)
		for t, row := range in.Volume {
			row[d] *= 1 + 0.8*math.Sin(2*math.Pi*float64(t+zone)/24)
		}
	}
}

// surges multiplies one source after another, with pauses between.
func surges(shortest, longest, pause int, least, most float64) load {
	return func(r *rand.Rand, in *online.Instance) {
		for t := 0; t < len(in.Volume); t += r.IntN(2*pause + 1) {
			d, factor := r.IntN(len(in.Sources)), between(r, least, most)
			for end := min(t+shortest+r.IntN(longest-shortest+1), len(in.Volume)); t < end; t++ {
				in.Volume[t][d] *= factor
			}
		}
	}
}

var shift, burst = surges(40, 200, 0, 5, 20), surges(1, 6, 30, 5, 30)

func spot(r *rand.Rand, in *online.Instance) {
	factors := make([]float64, len(in.Sites))
	for k := range in.Sites {
		in.Sites[k].Compute *= 10
	}
	for t := range in.Volume {
		for k := range factors {
			if t == 0 || r.IntN(48) == 0 {
				factors[k] = between(r, 0.3, 1.5)
			}
		}
		in.ComputeFactor = append(in.ComputeFactor, append([]float64(nil), factors...))
	}
}

func (m *market) flightLoad(r *rand.Rand, in *online.Instance) {
	start := r.IntN(len(m.flights) - len(in.Volume) - 24)
	for d := range in.Sources {
		zone, scale := r.IntN(24), between(r, 0.5, 4)
		for t, row := range in.Volume {
			row[d] = scale * m.flights[start+zone+t][d%len(m.flights[0])]
		}
	}
}

func (m *market) caseLoad(r *rand.Rand, in *online.Instance) {
	countries := r.Perm(len(m.cases[0]))[:len(in.Sources)]
	in.Volume, in.Period = nil, new(7)
	for _, day := range m.cases {
		row := make([]float64, len(countries))
		for d, country := range countries {
			row[d] = day[country] / 100
		}
		in.Volume = append(in.Volume, row)
	}
	for k := range in.Sites {
		in.Sites[k].Store *= 24
	}
}
