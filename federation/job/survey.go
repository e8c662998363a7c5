package job

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"hansa/adapters"
	"hansa/adapters/transfer"
)

// A load is what the broker knows of a source, and how far that has got.
type load struct {
	replicas []replica // those that may be read, the source itself first
	sample   *Sample
	// Once it is all mapped, a site has its runs.
	at   string
	runs []chunk
}

// A replica is one place to read a source.
type replica struct {
	*Source
	manifests []Piece
}

func (l *load) size() int64 {
	_, size := sizeOf(l.replicas[0].manifests)
	return size
}

// loads returns the sources as they are before the survey.
func (o *Order) loads() []load {
	loads := make([]load, len(o.Sources))
	for i := range loads {
		source := &o.Sources[i]
		loads[i].replicas = []replica{{Source: source}}
		for j := range source.Replicas {
			loads[i].replicas = append(loads[i].replicas, replica{Source: &source.Replicas[j]})
		}
	}
	return loads
}

func (r *runner) survey(ctx context.Context) error {
	if !r.Slot.replaces() {
		if _, _, err := r.do(ctx, Task{Name: "check", Kind: Check, Site: r.Checker, Output: r.Output}); err != nil {
			return err
		}
	}
	if err := r.pin(ctx); err != nil {
		return err
	}
	if r.loads = r.Order.loads(); r.Slot != nil {
		return r.surveySlot(ctx)
	}
	return each(ctx, len(r.loads), func(ctx context.Context, i int) error {
		_, result, err := r.surveyLoad(ctx, i, r.surveyTask(fmt.Sprint("survey-", i), &r.Sources[i]))
		if err != nil {
			return err
		}
		return r.surveyReplicas(ctx, i, result.Listed)
	})
}

func (r *runner) surveyTask(name string, s *Source) Task {
	return Task{
		Name: name, Kind: Survey, Site: s.Surveyor, Source: s.Inputs[0].URL, Inputs: s.Inputs,
		Scratch: r.site(s.Surveyor).Scratch, Private: s.Private, Fingerprint: len(s.Replicas) > 0,
	}
}

// surveyLoad lists and samples a source, and returns the products that are not its manifests.
func (r *runner) surveyLoad(ctx context.Context, i int, t Task) (others []Piece, _ Result, _ error) {
	t.Sample = r.hasChoice() && r.Spec.Jar == nil // a jar's input need not be lines
	if t.Sample && r.site(t.Site).computes() {
		t.Programs = r.Spec.Job
	}
	pieces, result, err := r.do(ctx, t)
	l := &r.loads[i]
	for _, p := range pieces {
		if p.Form == manifestForm {
			l.replicas[0].manifests = append(l.replicas[0].manifests, p)
		} else {
			others = append(others, p)
		}
	}
	l.sample = result.Sample
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.BytesInput += l.size()
	r.report.Objects += result.Objects
	r.report.Skipped += result.Skipped
	return others, result, err
}

// survey lists the task's inputs into manifests, and samples them.
func (a *attempt) survey(ctx context.Context) (err error) {
	manifests, picks := &manifestWriter{attempt: a, next: Product{Form: manifestForm}}, newPicker()
	var archived Names
	var print fingerprinter
	add := func(name string, o adapters.Object) error {
		if a.Progress(o.Size); o.Archived {
			a.name(&archived, o)
		}
		if a.result.Objects++; a.Fingerprint {
			print.add(name, o)
		}
		picks.offer(o)
		return manifests.add(ctx, o)
	}
	if a.Lookups != nil {
		err = a.listNew(ctx, manifests, add)
	} else {
		err = a.listInputs(ctx, add)
	}
	switch {
	case err != nil:
		return err
	case archived.Count > 0:
		return Archived.failf("restore what is archived, or leave it out of the inputs. That is %s", archived)
	case a.Fingerprint:
		a.result.Listed = print.sum()
	}
	if err := manifests.flush(ctx); err != nil || !a.Sample {
		return err
	}
	return a.sample(ctx, picks)
}

// name adds an object to a list that will leave the site.
func (a *attempt) name(list *Names, o adapters.Object) {
	u := a.Source
	if u.Key = o.Key; !a.Private {
		list.add(1, u)
	} else if list.add(1); list.Count <= maxNames {
		fmt.Fprintf(a.Log, "archived or overwritten: %q\n", u)
	}
}

func (a *attempt) listInputs(ctx context.Context, add func(name string, o adapters.Object) error) error {
	for _, input := range a.Inputs {
		switch err := a.list(ctx, input, add); {
		case errors.Is(err, transfer.ErrNothing) && input.Pattern == "":
			return MissingInput.failf("the input %s does not exist; check its spelling", input)
		case errors.Is(err, transfer.ErrNothing):
			return MissingInput.failf("nothing matches the input %s; check its spelling", input)
		case err != nil:
			return err
		}
	}
	return nil
}

// list calls add for the objects that an input names, with their names below it.
func (a *attempt) list(ctx context.Context, input Place, add func(name string, o adapters.Object) error) error {
	at, err := a.location(ctx, input)
	if err != nil {
		return err
	}
	at.FolderFirst = true // some tools mark a folder with an empty object of its name
	return at.Find(ctx, adapters.Listing{}, func(m transfer.Match, o adapters.Object) error {
		switch name := "/" + strings.TrimPrefix(o.Key, m.Prefix); {
		case m.Single:
			return add("", o)
		case o.IsFolder(), input.isOwnFile() && strings.HasPrefix(o.Key, a.Scratch.URL.Key):
		case strings.Contains(name, "/_") || strings.Contains(name, "/."):
			a.result.Skipped++
		default:
			return add(name, o)
		}
		return nil
	})
}
