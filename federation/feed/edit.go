package feed

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
)

// A Seam is where a feed's edits join it to its past. The zero value is that of one that has had none.
type Seam struct {
	// Period is the first since the feed last closed its periods. It Begins, by the wall clock, where
	// the one before it ended, and so may be shorter than the rest.
	Period int       `json:"period"`
	Begins time.Time `json:"begins,omitzero"`
	// Open is the first period whose objects the feed still knows, however wide its window has grown.
	Open int `json:"open"`
	// Alike is the first slot that had today's inputs and periods.
	Alike int `json:"alike"`
}

// An Edit is a new definition, and how it takes over from the old one.
type Edit struct {
	Definition
	// Closes says why what the feed holds is of no more use, if so.
	Closes string `json:"closes,omitempty"`
	// Heirs gives, for each new input, the old one whose record of consumed objects it takes.
	Heirs map[int]int `json:"heirs,omitempty"`
}

// Redefine checks a definition as one that is to replace f's.
func (f *Feed) Redefine(s *State, d Definition, now time.Time) (*Feed, error) {
	if d.Name != f.Name {
		return nil, config.Errorf("name", "cannot be changed from %s", f.Name)
	}
	if start, err := parseStart(cmp.Or(d.Start, f.Start)); err != nil || start.Format(time.DateTime) != f.Start {
		return nil, config.Errorf("start", "cannot be changed from %s, as the feed goes on from where it is", f.Start)
	}
	d.Start, d.Seam = f.Start, Seam{Begins: f.begins(s.Next)}
	next, err := New(d, now)
	if err != nil {
		return nil, err
	}
	if next.step != f.step && next.Overdue(now) > MaxBackfill {
		return nil, config.Errorf("schedule", "would leave over %d periods to catch up on; let the feed catch up first", MaxBackfill)
	}
	earlier, first := strings.TrimSuffix(f.outputOf(s.Next-1), "/")+"/", strings.TrimSuffix(next.outputOf(0), "/")+"/"
	if s.Next > f.Seam.Period && (strings.HasPrefix(earlier, first) || strings.HasPrefix(first, earlier)) {
		return nil, config.Errorf("output", "would next be %s, which overlaps %s that the feed has written; choose another", first, earlier)
	}
	return next, nil
}

// Compare returns the edit that turns f into next, and what its owner must be told first, if anything.
// With trusted, a store lets next's map output go further than its input.
func (f *Feed) Compare(s *State, next *Feed, trusted bool) (e Edit, warning string, err error) {
	e.Definition = next.Definition
	if e.Heirs, err = f.heirs(next); err != nil {
		return e, "", err
	}
	before, after := f.Spec.MapSide(), next.Spec.MapSide()
	// What is held is bound by the rules of the inputs, programs and files that made it, and later jobs know only their own.
	otherRules := job.Digest(f.Spec.Job, f.Files) != job.Digest(next.Spec.Job, next.Files) && (trusted || slices.ContainsFunc(f.Files, shipping.File.InStore))
	switch {
	case f.step != next.step:
		e.Closes = "another schedule"
	case f.span != next.span:
		e.Closes = "another span"
	case *before.Reducers != *after.Reducers || !maps.Equal(before.Properties, after.Properties):
		e.Closes = "other reducers or properties"
	case slices.ContainsFunc(f.Spec.Inputs, func(input string) bool { return !slices.Contains(next.Spec.Inputs, input) }):
		e.Closes = "an input gone"
	case otherRules:
		e.Closes = "other programs, under these stores' rules"
	}
	switch {
	case s.Next == 0 || f.held() == 0 && next.span == 1:
	case e.Closes != "":
		warning = fmt.Sprintf("With %s, the feed closes its periods so far: their outputs stay, but their late objects no longer count, and no new output spans them", e.Closes)
	case job.Digest(before, f.Files) != job.Digest(after, next.Files):
		warning = "What the feed holds is not mapped again, so an output that is written again, or that spans earlier periods, joins the old mapper's records with the new one's"
	}
	return e, warning, nil
}

// heirs pairs each of next's inputs with the same old one, or else with one that it replaces and that can name the same objects.
func (f *Feed) heirs(next *Feed) (map[int]int, error) {
	heirs := map[int]int{}
	for i, input := range next.inputs {
		if same := slices.Index(f.Spec.Inputs, next.Spec.Inputs[i]); same >= 0 {
			heirs[i] = same
			continue
		}
		for j, old := range f.inputs {
			if slices.Contains(next.Spec.Inputs, f.Spec.Inputs[j]) || !strings.HasPrefix(input.folder, old.folder) && !strings.HasPrefix(old.folder, input.folder) {
				continue
			} else if _, two := heirs[i]; two {
				return nil, config.Errorf(fmt.Sprintf("inputs[%d]", i), "overlaps two of the inputs that it replaces, so an object could count twice; change one at a time")
			}
			heirs[i] = j
		}
	}
	return heirs, nil
}

// Due reports whether an edit can take effect, once no job is running. Periods are not closed with outputs still to write again.
func (e *Edit) Due(s *State) bool { return e != nil && (e.Closes == "" || len(s.Stale) == 0) }

// Edited returns the feed as it is from its next job on, and brings its state up to date.
func (f *Feed) Edited(s *State, e Edit) (*Feed, error) {
	e.Seam = f.Seam
	if e.Seam.Open = f.firstOpen(s.Next); e.Closes != "" {
		e.Seam = Seam{Period: s.Next, Begins: f.begins(s.Next), Open: s.Next}
	}
	if e.Closes != "" || !slices.Equal(e.Spec.Inputs, f.Spec.Inputs) {
		e.Seam.Alike, s.Recent, s.Market = s.Next, job.Choice{}, nil
	}
	if e.Spec.AskAbove = f.Spec.AskAbove; s.Next == 0 {
		s.Backfill = nil // it has yet to start, so it is priced again
	}
	if e.Spec.Output != f.Spec.Output {
		s.Written = nil // and so they are never taken back
	}
	// Every record also stays under a number below zero, so that the next job removes those that have no heir.
	seen := map[int]job.Kept{}
	for _, kept := range s.Holding.Seen {
		seen[-1-len(seen)] = kept
	}
	for i, j := range e.Heirs {
		if kept, ok := s.Holding.Seen[j]; ok {
			seen[i] = kept
		}
	}
	s.Holding.Seen = seen
	return New(e.Definition, time.Time{})
}
