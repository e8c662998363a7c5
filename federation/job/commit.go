package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// cleanPatience is how long a job's end waits for its scratch data to go. A site
// that is down is cleaned when it returns, without keeping the owner waiting.
const cleanPatience = 10 * time.Second

// commit is how far a job has got with its output.
type commit struct {
	site  string  // set once a claim may have been written
	parts []Piece // set once the claim is won
}

// publish writes the parts to the output. Only a verdict of success adds
// _SUCCESS, and only the other verdicts take parts away. So no attempt, however
// late it wakes, can put _SUCCESS over output that its job has taken back.
func (r *runner) publish(ctx context.Context, parts []Piece) error {
	if !r.isWhole(parts) {
		return &Failure{Message: fmt.Sprintf("the agent at site %s did not return every part", r.plan.Site)}
	}
	// The last hop is the publishing itself.
	route := r.plan.OutputRoute
	route = route[:max(len(route)-1, 1)]
	parts, err := r.forward(ctx, "output", parts, route)
	if err != nil {
		return err
	}
	r.commit.site = r.carrier(route[len(route)-1], r.Output.Site)
	if r.Slot.replaces() {
		if err := r.onOutput(ctx, Withdraw); err != nil {
			return err
		}
	}
	if err := r.onOutput(ctx, Claim); err != nil {
		return err
	}
	r.commit.parts = parts
	return r.onOutput(ctx, Publish)
}

func (r *runner) isWhole(parts []Piece) bool {
	for i, part := range parts {
		if part.Form != partForm || part.Index != i {
			return false
		}
	}
	n, fixed := r.Spec.Parts()
	return len(parts) == n || !fixed && len(parts) > n
}

func (r *runner) onOutput(ctx context.Context, kind Kind) error {
	t := Task{Name: string(kind), Kind: kind, Site: r.commit.site, Pieces: r.commit.parts, Output: r.Output, Programs: r.Spec.Job}
	switch kind {
	case Publish:
		t.Size, _ = sizeOf(t.Pieces)
	case Withdraw:
		t.Replaces = r.Slot.Replaces
	}
	_, _, err := r.do(ctx, t)
	return err
}

// close carries out the verdict, removes scratch data and notes the job's end.
func (r *runner) close(ctx context.Context, verdict Verdict) error {
	var err error
	stands := verdict.State == Succeeded
	switch {
	case r.commit.site == "":
	case stands:
		if err = r.onOutput(ctx, Seal); errors.As(err, new(*Failure)) {
			verdict, err = Verdict{State: Failed, Reason: "the parts are written, but _SUCCESS may not be: " + err.Error()}, nil
		}
	default:
		err = r.warn(r.onOutput(ctx, Retract), "unfinished output may be left in "+r.report.Output)
	}
	if err != nil {
		return err
	}

	cleaned := make(chan error, 1)
	go func() { cleaned <- r.clean(ctx, stands) }()
	select {
	case err = <-cleaned:
		cleaned <- err
	case <-time.After(cleanPatience):
	}
	if err == nil {
		err = r.note(ctx, func(report *Report) {
			report.State, report.Error, report.Cause, report.Step = verdict.State, verdict.Reason, verdict.Cause, ""
			if stands {
				report.Slot, report.Measured = r.slot, r.measured()
			}
		})
	}
	return errors.Join(err, <-cleaned)
}

// clean removes the folders that tasks may have written to. If a feed's job stands, it keeps
// those that the feed now holds, and removes those that it held before.
func (r *runner) clean(ctx context.Context, stands bool) error {
	folders := maps.Clone(r.touched)
	if stands && r.slot != nil {
		for _, kept := range r.Slot.Holding.all() {
			folders[kept.Folder] = true
		}
		for _, kept := range r.slot.Holding.all() {
			delete(folders, kept.Folder)
		}
	}
	delete(folders, Place{})
	all := slices.SortedFunc(maps.Keys(folders), func(a, b Place) int { return strings.Compare(a.String(), b.String()) })
	return each(ctx, len(all), func(ctx context.Context, i int) error {
		folder, name := all[i], "clean-"+all[i].Site
		if site := r.whole.site(folder.Site); site == nil || folder != site.Scratch {
			name += "-" + shortHash(folder)
		} else if err := r.stopCluster(ctx, folder.Site); err != nil {
			return err
		}
		_, _, err := r.do(ctx, Task{Name: name, Kind: Clean, Site: folder.Site, Output: folder})
		return r.warn(err, "scratch data may be left in "+folder.String())
	})
}

// warn turns a Failure into a warning, and passes on any other error.
func (r *runner) warn(err error, consequence string) error {
	if !errors.As(err, new(*Failure)) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Warnings = append(r.report.Warnings, consequence+": "+err.Error())
	return nil
}
