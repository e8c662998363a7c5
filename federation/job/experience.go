package job

import (
	"math"
	"strings"
	"unicode"
)

// Experience is what jobs have measured, for the plans of later ones.
type Experience struct {
	// Links are speeds in bytes a second, by "FROM TO". They hold for any job, and the rest only for the same programs.
	Links          map[string]float64 `json:"links,omitempty"`
	Sources        map[string]Measure `json:"sources,omitempty" doc:"By the input's name without its digits"`
	BytesPerSecond float64            `json:"bytes_per_second,omitempty" doc:"Of a map task"`
	OutputRatio    float64            `json:"output_ratio,omitempty" doc:"The output's size over the map output's"`
}

// A Measure is what came of mapping a source.
type Measure struct {
	Bytes  int64 `json:"bytes"`
	Tasks  int   `json:"tasks"`
	Mapped int64 `json:"mapped"`
	// Sampled is the ratio that its sample had, which tells whether later data is of the same kind.
	Sampled float64 `json:"sampled"`
}

// series is the same for inputs that differ only in a date or a number.
func (s *Source) series() string {
	return s.site() + " " + strings.Join(strings.FieldsFunc(s.name(), unicode.IsDigit), "")
}

// at scales the measure to another size, if the data is alike and the step is short.
func (m Measure) at(bytes int64, tasks int, s *Sample) (mapped float64, ok bool) {
	within := func(ratio, factor float64) bool { return ratio >= 1/factor && ratio <= factor }
	growth := float64(bytes) / float64(tasks) / (float64(m.Bytes) / float64(m.Tasks))
	if !within(growth, 8) || !within(s.ratio()/m.Sampled, 2) {
		return 0, false
	}
	return float64(m.Mapped) * float64(bytes) / float64(m.Bytes) * math.Pow(growth, s.Mapped.power()-1), true
}

func (r *runner) noteSpeeds(o outcome) {
	note := func(from, to string, speed float64) {
		if r.links == nil {
			r.links = map[string]float64{}
		}
		if r.whole.site(from) != nil && r.whole.site(to) != nil && speed >= 1 {
			r.links[from+" "+to] = max(r.links[from+" "+to], speed)
		}
	}
	for site, speed := range o.result.SendSpeed {
		note(o.Site, site, speed)
	}
	for site, speed := range o.result.ReceiveSpeed {
		note(site, o.Site, speed)
	}
}

// measured returns what a job that has succeeded can teach.
func (r *runner) measured() *Experience {
	if r.plan == nil || r.PlanOnly || !r.whole.hasChoice() {
		return nil
	}
	e := &Experience{Links: r.links, Sources: map[string]Measure{}}
	var mapped, bytes int64
	var seconds float64
	whole := r.Slot == nil
	for _, l := range r.loads {
		size := sizeOfRuns(l.runs)
		if mapped, whole = mapped+size, whole && l.at != ""; l.at != "" && l.size() > 0 && l.sample != nil && l.sample.Tried {
			e.Sources[l.replicas[0].series()] = Measure{l.size(), len(l.replicas[0].manifests), size, l.sample.ratio()}
		}
	}
	for _, t := range r.tallies {
		if t.seconds > 0 {
			bytes, seconds = bytes+t.bytes, seconds+t.seconds
		}
	}
	if seconds > 0 {
		e.BytesPerSecond = float64(bytes) / seconds
	}
	if whole && mapped > 0 {
		e.OutputRatio = float64(r.report.BytesWritten) / float64(mapped)
	}
	return e
}
